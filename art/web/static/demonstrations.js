// The panel that lists a run's demonstrations, and the dialog that shows its prompt.
import { requestJson } from "./api.js";
import { buildTaskUrl, createElement, createErrorNotice, createNotice, getElement, pageData, setChildren } from "./dom.js";

/** `request` is the body of the request that started `run`. */
export function renderDemonstrations(run, request) {
  getElement("demonstrations-panel").hidden = Boolean(run.reused);
  // The nearest task is last in the prompt, even if only through one repeated demonstration.
  const demonstrationsByTask = Map.groupBy(run.demonstrations.toReversed(), ({ task }) => task);
  const groups = [...demonstrationsByTask].map(([task, demonstrations]) => renderTaskGroup(task, demonstrations));
  setChildren(getElement("demonstrations"), groups.length ? groups : createElement("p.muted", "The model was shown none."));

  // Requested now and not on click, because saving a demonstration changes the prompt.
  const promptContent = requestJson("/prompt", request).then((prompt) => renderPrompt(prompt, run), createErrorNotice);
  getElement("show-prompt").onclick = async () => {
    setChildren(getElement("prompt-parts"), await promptContent);
    getElement("prompt").showModal();
  };
}

function renderTaskGroup(task, demonstrations) {
  const isFirstOccurrence = ({ line }, index) => demonstrations.findIndex((other) => other.line === line) === index;
  return [
    createElement("h3", task, " ", createElement("span.muted", `· ${demonstrations.at(-1).reason}`)),
    demonstrations
      .filter(isFirstOccurrence)
      .toSorted((left, right) => right.score - left.score)
      .map(renderDemonstration),
  ];
}

function renderDemonstration({ task, line, input, score }) {
  // A demonstration that a data source generated has no file to link to.
  const linkProperties = Object.hasOwn(pageData.tasks, task) && { href: buildTaskUrl(task, line), target: "_blank" };
  return createElement(
    "a.list-item",
    { title: input, ...linkProperties },
    createElement("span.truncate", input),
    createElement("span.muted", { title: "Its similarity to the question" }, score?.toFixed(2)),
  );
}

function renderPrompt(prompt, run) {
  // Only a logged run has a `time`. Its instructions or tools may have changed since then.
  const isOriginalPrompt = !run.time && JSON.stringify(prompt.demonstrations) === JSON.stringify(run.demonstrations);
  return [
    !isOriginalPrompt && createNotice("warning", "This is the prompt that the question gets now. The run's may have differed."),
    prompt.parts.map(([role, text]) => [role !== "document" && createElement("span.tag", role), createElement("pre", text)]),
  ];
}
