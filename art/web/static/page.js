// Setup that every page runs.
import "./api.js";

/** A fast handler ends between the two clicks of a double click, so the second would run it again or hit a new button. */
function ignoreRepeatedActivation(event) {
  const isRepeat = event.type === "click" ? event.detail > 1 : event.repeat && event.key === "Enter";
  if (!isRepeat || !event.target.closest("button:not(#undo, .sort-button)")) return;
  event.preventDefault();
  event.stopPropagation();
}

for (const eventType of ["click", "keydown"]) addEventListener(eventType, ignoreRepeatedActivation, { capture: true });

for (const timeElement of document.querySelectorAll("time")) {
  const format = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
  timeElement.textContent = new Date(timeElement.dateTime).toLocaleString([], format);
}
