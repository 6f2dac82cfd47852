// The panel that marks the answer on the page as right or wrong.
import { fetchRunRecord, requestJson } from "./api.js";
import {
  buildTaskUrl, createButton, createElement, createErrorNotice, getElement, pageData, preventReentry, setChildren,
} from "./dom.js";

let currentRun = null;
/** The answer of the edited program: null if it has none yet, and undefined if the run is not edited. */
let editedAnswer;

const hasDifferentAnswer = () => editedAnswer !== undefined && (editedAnswer === null || editedAnswer !== currentRun.answer);

/** Show the feedback of `run`. Null hides the panel. */
export function renderFeedback(run) {
  currentRun = run;
  getElement("feedback").hidden = !run;
  if (!run) return;
  const { correct, answer, note, correction } = run.feedback ?? {};
  renderControls();
  getElement("right-answer").value = answer ?? "";
  getElement("note").value = note ?? "";
  const expectedAnswer = correct === false && answer && `It should be ${answer}. `;
  const status = describeReviewStatus(run);
  const dismissButton =
    pageData.canReview &&
    run.review_reason &&
    createButton("Take it off", () => sendFeedback(`/run/dismiss?id=${run.id}`, {}), "link-button");
  setChildren(
    getElement("marked"),
    status && createElement("p.muted", expectedAnswer, status, dismissButton),
    pageData.canReview && correction && renderCorrectionLink(correction),
  );
}

export function setEditedAnswer(answer) {
  editedAnswer = answer;
  if (currentRun) renderControls();
}

/** Feedback is stored on the run, so an edited answer can only be confirmed as the right one. */
function renderControls() {
  const { correct, answer, settled } = currentRun.feedback ?? {};
  const isEdited = hasDifferentAnswer();
  getElement("feedback-title").textContent = isEdited ? "Is your correction right?" : "Was it right?";
  getElement("right").disabled = editedAnswer === null;
  getElement("right").ariaPressed = isEdited ? Boolean(answer) && answer === editedAnswer : correct === true;
  getElement("wrong").hidden = isEdited;
  getElement("wrong").ariaPressed = correct === false;
  getElement("wrong-fields").hidden = isEdited || correct !== false || Boolean(settled);
}

function describeReviewStatus({ feedback, review_reason }) {
  if (feedback?.settled) return "It needs no more review.";
  if (review_reason) return "It is on the review list.";
  return feedback?.correct && "Marked right.";
}

function renderCorrectionLink({ task, user }) {
  const link = createElement("a", { href: buildTaskUrl(task) }, task);
  return createElement("p.muted", "Its correction", user && ` by ${user}`, " is in ", link, ".");
}

export const refreshFeedback = () => currentRun && sendFeedback();

/** POST `body` to `path`, if one is given, and then show the feedback that the server has stored. */
async function sendFeedback(path, body) {
  const run = currentRun;
  try {
    if (path) await requestJson(path, body);
    const updatedRun = await fetchRunRecord(run.id);
    if (currentRun === run) renderFeedback(updatedRun);
  } catch (error) {
    setChildren(getElement("marked"), createErrorNotice(error));
  }
}

const markRun = (feedback) => sendFeedback(`/v1/runs/${currentRun.id}/feedback`, feedback);
const markRunWrong = () => markRun({ correct: false, answer: getElement("right-answer").value, note: getElement("note").value });
const confirmEditedAnswer = () => sendFeedback(`/run/confirm?id=${currentRun.id}`, { answer: editedAnswer });

getElement("right").onclick = preventReentry(() => (hasDifferentAnswer() ? confirmEditedAnswer() : markRun({ correct: true })));
getElement("wrong").onclick = preventReentry(async () => {
  await markRunWrong();
  getElement("right-answer").focus();
});
getElement("feedback").onsubmit = preventReentry(markRunWrong);
