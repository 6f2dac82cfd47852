// The form that saves a program as a demonstration, or first compares the marked runs with and without it.
import { requestJson, requestStream } from "./api.js";
import {
  buildTaskUrl, createButton, createElement, createErrorNotice, createNotice, formatCount, getElement, pageData,
  preventReentry, setChildren,
} from "./dom.js";
import { refreshFeedback } from "./feedback.js";
import { appendTermProposals } from "./term_proposals.js";

const CHANGE_VARIANTS = { broken: "error", fixed: "success", "still wrong": "warning" };

/** The last arguments of `renderSaveForm`, and the task name at that time. */
let formState = {};
let savedText = null;
let comparisonController = null;

const getTaskName = () => getElement("save-task").value.trim();
const buildSaveBody = () => ({ ...formState.buildDraftBody(), task: getTaskName() });
const refreshSaveForm = () => renderSaveForm(formState.view, formState.isEditable, formState.buildDraftBody);

export const isSaved = (text) => text === savedText;

export function setTaskName(name) {
  getElement("save-task").value = name ?? "";
}

/** `buildDraftBody` returns the body of a save request, without its `task`. */
export function renderSaveForm(view, isEditable, buildDraftBody) {
  const taskName = getTaskName();
  if (view.text !== formState.view?.text || taskName !== formState.taskName) {
    comparisonController?.abort();
    setChildren(getElement("tried"));
    setChildren(getElement("saved"));
  }
  formState = { view, isEditable, buildDraftBody, taskName };
  const isComplete = Boolean(view.text) && !view.problem && view.finished;
  getElement("save-hint").textContent = isComplete ? getTaskHint(taskName) : "A program can be saved once it has an answer.";
  for (const buttonId of ["save-button", "compare-button"]) getElement(buttonId).disabled = !isComplete || !isEditable;
}

function getTaskHint(taskName) {
  if (!taskName) return "Choose one, or name a new one.";
  // The same rule as resolve_task_name on the server.
  const replaceSpaces = (name) => name.replace(/\s+/g, "_");
  const isMatch = (name) => replaceSpaces(name).toLowerCase() === replaceSpaces(taskName).toLowerCase();
  const existingName = Object.hasOwn(pageData.tasks, taskName) ? taskName : Object.keys(pageData.tasks).find(isMatch);
  if (!existingName) return `This starts a new task, ${replaceSpaces(taskName)}.`;
  if (pageData.tasks[existingName] === "shipped") return `${existingName} is shipped, so you get your own copy of it.`;
  return `It is added to the task ${existingName}.`;
}

/** `confirmations` holds the request flags that the user has agreed to so far. */
async function saveDemonstration(confirmations) {
  const { text } = formState.view;
  try {
    const { task, warning } = await requestJson("/draft/save", { ...buildSaveBody(), ...confirmations });
    if (!Object.hasOwn(pageData.tasks, task)) getElement("task").add(new Option(task), 1);
    savedText = text;
    pageData.tasks[task] = "yours";
    setTaskName(task);
    refreshSaveForm();
    const link = createElement("a", { href: buildTaskUrl(task) }, task);
    const successNotice = createNotice("success", "Saved in ", link, ". Ask a similar question to see it used.");
    setChildren(getElement("saved"), successNotice, warning && createNotice("warning", warning));
    refreshFeedback();
    await appendTermProposals(getElement("saved"), buildSaveBody(), renderComparisonRow);
  } catch (error) {
    setChildren(getElement("saved"), renderSaveError(error, confirmations));
  }
}

function renderSaveError(error, confirmations) {
  const renderConfirmation = (message, label, flags) =>
    createNotice("warning", message, createButton(label, () => saveDemonstration({ ...confirmations, ...flags })));
  if (error.code === "same_input") {
    return renderConfirmation("This task has another program for the same question.", "Replace it", { replace: true });
  }
  if (error.code === "still_wrong") return renderConfirmation(error.message, "Save it all the same", { force: true });
  return createErrorNotice(error);
}

async function compareMarkedRuns() {
  const controller = new AbortController();
  comparisonController = controller;
  const output = getElement("tried");
  const progress = createElement("span", "Finding the marked questions that it bears on.");
  const renderProgress = (_, { done, total }) =>
    setChildren(progress, `Asked ${done} of ${formatCount(total, "question")}, with it and without.`);
  const stopButton = createElement("button", { type: "button", onclick: () => controller.abort() }, "Stop");
  setChildren(output, createNotice("neutral", progress, stopButton));
  output.scrollIntoView({ block: "nearest" });
  try {
    setChildren(output, renderComparison(await requestStream("/draft/try", buildSaveBody(), controller.signal, renderProgress)));
  } catch (error) {
    setChildren(output, !controller.signal.aborted && createErrorNotice(error));
  }
}

function renderComparison({ marked_count, rows, verdict, truncated }) {
  if (!marked_count) {
    return createNotice("neutral", "There is nothing to try it on. Mark runs as right, or as wrong with the right answer.");
  }
  const markedQuestions = formatCount(marked_count, "marked question");
  if (!rows.length) return createNotice("neutral", `It would be shown for none of the ${markedQuestions}.`);
  const filterRows = (change) => rows.filter((row) => row.change === change);
  const coverage = truncated
    ? `The latest ${rows.length} of the marked questions that it bears on were asked.`
    : `It bears on ${rows.length} of ${markedQuestions}.`;
  const mainChange = ["broken", "fixed"].find((change) => filterRows(change).length);
  return [
    createNotice(CHANGE_VARIANTS[mainChange] ?? "neutral", createElement("b", verdict), ` ${coverage}`),
    Object.keys(CHANGE_VARIANTS).flatMap(filterRows).map(renderComparisonRow),
  ];
}

function renderComparisonRow({ id, question, change, before, after, expected }) {
  return createElement(
    "a.list-item",
    { href: `run?id=${id}`, target: "_blank", title: question },
    createElement("span.truncate", question),
    createElement(`span.tag.${CHANGE_VARIANTS[change]}`, change),
    createElement("span.muted.truncate", `${before} → ${after}`, change !== "fixed" && `, not ${expected}`),
  );
}

getElement("save-task").oninput = refreshSaveForm;
getElement("save").onsubmit = preventReentry((event) =>
  event.submitter === getElement("compare-button") ? compareMarkedRuns() : saveDemonstration({}),
);
