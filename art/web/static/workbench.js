// The Ask page: running a question and correcting its program. The server stores no draft, so each edit sends `view.text`.
import { fetchRunRecord, requestJson, requestStream } from "./api.js";
import { parseContext } from "./context.js";
import { renderDemonstrations } from "./demonstrations.js";
import {
  bindExampleButtons, confirmBeforeUnload, createButton, createElement, createErrorNotice, createNotice, getElement,
  pageData, preventReentry, setChildren, submitOnEnter,
} from "./dom.js";
import { renderFeedback, setEditedAnswer } from "./feedback.js";
import { getAnswerKey, getCallKey, getResultKey, renderNotices, renderProgram } from "./program.js";
import { isSaved, renderSaveForm, setTaskName } from "./saving.js";

/** The program as /draft/edit returns it, plus its `run` until it is edited, and the keys of `userEdits`. */
let view;
let undoStack = [];
/** The program's source: its `request`, its `run` or a report row's `targets`, and any `environmentMismatch`. */
let origin = {};
/** The AbortController of the generation in progress, or null. */
let generation = null;
/** What the open form edits: a step number, "answer" or "text". Null if no form is open. */
let editTarget = null;

const hasUnsavedChanges = () => undoStack.length > 0 && !isSaved(view.text);
const buildDraftBody = () => ({ text: view.text, request: { ...origin.request, context: parseContext() } });

function createEmptyView(question, earlier = []) {
  return { question, earlier, steps: [], notes: [], answer: null, raw_answer: null, userEdits: new Set() };
}

function renderPage(error) {
  const isRunning = Boolean(generation);
  const isEditable = pageData.canReview && Boolean(view.text) && !isRunning && !editTarget && !origin.environmentMismatch;
  setChildren(getElement("program"), renderProgram(view, actions, { isRunning, editTarget, isEditable }));
  setChildren(getElement("origin"), renderOriginNotices());
  const announcement = !isRunning && view.answer && createElement("p.visually-hidden", `The answer is ${view.answer}`);
  setChildren(getElement("notes"), error && createErrorNotice(error), !isRunning && renderNotices(view), announcement);
  getElement("welcome").hidden = true;
  getElement("workspace").hidden = false;
  getElement("stop").hidden = !isRunning;
  getElement("submit").disabled = isRunning;
  getElement("undo").hidden = !isEditable || !undoStack.length;
  getElement("edit-as-text").hidden = !isEditable;
  renderSubmitButtons();
  setEditedAnswer(view.run || isRunning ? undefined : getDraftAnswer());
  renderSaveForm(view, isEditable, () => ({ ...buildDraftBody(), run: origin.run?.id, targets: origin.targets }));
}

/** Return the draft's answer as feedback stores it, or null if it is incomplete or its question was edited. */
function getDraftAnswer() {
  const hasRunQuestion = view.question === undoStack[0]?.question;
  return hasRunQuestion && view.finished && !view.problem ? (view.answer ?? "declined") : null;
}

/** Return the `history` and the `earlier` turns of a follow-up, or null if there is no conversation to continue. */
function getConversation() {
  if (generation || origin.environmentMismatch) return null;
  if (view.text && !view.run?.pending) {
    const earlier = [...view.earlier, { question: view.question, answer: view.answer }];
    return { history: [{ program: view.text }], earlier };
  }
  // The last question was stopped, failed or is paused, so the conversation is the one that it followed.
  const { history } = origin.request;
  return history?.length ? { history, earlier: view.earlier } : null;
}

/** Enter clicks the primary button, which is "Follow up" once there is a conversation. */
function renderSubmitButtons() {
  const canFollowUp = Boolean(getConversation());
  const isFollowUpDefault = canFollowUp && view.earlier.length > 0;
  getElement("follow-up").hidden = !canFollowUp;
  getElement("follow-up").classList.toggle("primary", isFollowUpDefault);
  getElement("submit").classList.toggle("primary", !isFollowUpDefault);
}

function renderOriginNotices() {
  const { environmentMismatch, targets, isCorrect, run } = origin;
  const enableEditing = () => {
    origin.environmentMismatch = null;
    renderPage();
  };
  const discardEdits = () => {
    view = undoStack[0];
    undoStack = [];
    actions.closeForm();
  };
  const hasPendingCall = run?.pending?.id && pageData.canApprove && undoStack.length > 0 && !generation;
  return [
    environmentMismatch &&
      createNotice("warning", environmentMismatch, createButton("Correct it with this server's data and tools", enableEditing)),
    targets &&
      createNotice("warning", "The report expects ", createElement("b", targets.join(" or ")), isCorrect ? ", and now has it." : "."),
    hasPendingCall &&
      createNotice("warning", `The run's call to ${run.pending.tool} still waits.`, createButton("Drop my edits and decide", discardEdits)),
  ];
}

/** If rendering removed the focused element, focus the button that opens the form for `target`. */
function restoreFocus(target) {
  if (document.activeElement === document.body) document.querySelector(`[data-focus="${target}"]`)?.focus();
}

/** Update `view.partialReply`: the `reasoning` so far, the current `line`, or the `retryMessage`. */
function handleRunEvent(name, { line, message, run, number, ...step }) {
  const { partialReply } = view;
  if (name === "writing" && partialReply.line !== undefined) {
    partialReply.line = line;
    getElement("partial-line")?.replaceChildren(line);
    return;
  }
  if (name === "writing") {
    view.partialReply = { line };
  } else if (name === "reasoning") {
    view.partialReply = { line: "", reasoning: `${partialReply.reasoning ?? ""}${line}\n` };
  } else if (name === "retrying") {
    view.partialReply = { retryMessage: message };
  } else {
    // With several samples, each one starts again at step 1.
    const steps = name === "step_started" ? view.steps.slice(0, number - 1) : [...view.steps];
    steps[number - 1] = { ...steps[number - 1], ...step };
    view = { ...view, steps, partialReply: {}, runId: run ?? view.runId };
  }
  renderPage();
}

/** As `handleRunEvent`, and put the run's id in the URL as soon as it is known, so that a reload finds the run. */
function handleLoggedRunEvent(name, data) {
  if (data.run) history.replaceState(null, "", `run?id=${data.run}`);
  handleRunEvent(name, data);
}

/** Stream a generation. `buildView` converts its result; `recoverView` returns the view if the stream is interrupted. */
async function streamGeneration(path, body, { onEvent, buildView, recoverView }) {
  const controller = new AbortController();
  let streamError;
  generation = controller;
  editTarget = null;
  view = { ...view, partialReply: {} };
  renderPage();
  try {
    view = await buildView(await requestStream(path, body, controller.signal, onEvent));
  } catch (error) {
    streamError = !controller.signal.aborted && error;
    view = await recoverView().catch(() => ({ ...view, text: null, isInterrupted: true }));
    view.notes = streamError ? [] : ["Stopped."];
  }
  generation = null;
  renderPage(streamError);
  restoreFocus("answer");
}

function streamRun(path, body) {
  const recoverView = async () => (view.runId ? loadRunView(await fetchRunRecord(view.runId)) : view);
  renderFeedback(null);
  return streamGeneration(path, { ...body, stream: true }, { onEvent: handleLoggedRunEvent, buildView: loadRunView, recoverView });
}

/** Make `run` the page's origin, render the side panels for it, and return its view. */
async function loadRunView(run) {
  history.replaceState(null, "", `run?id=${run.id}`);
  const text = `${run.program}\n`;
  const draft = await requestJson("/draft/parse", { text }).catch((error) => ({ text, problem: error.message }));
  origin = { request: { question: run.question, ...run.request }, ...origin, run, environmentMismatch: run.environment_mismatch };
  renderFeedback(run);
  if (pageData.canReview) renderDemonstrations(run, origin.request);
  setTaskName(origin.request.task ?? pageData.task ?? run.feedback?.correction?.task ?? run.reused?.replace(/:\d+$/, ""));
  return {
    ...createEmptyView(run.question),
    ...draft,
    steps: run.steps.map((step, index) => ({ ...draft.steps?.[index], ...step })),
    answer: run.answer,
    run,
    isInterrupted: run.status === "cancelled",
    userEdits: view?.userEdits ?? new Set(),
  };
}

/** Return the view of an edited `draft`. Each new part that no tool returned is attributed to the user. */
function buildEditedView(draft) {
  const listPartKeys = ({ steps, raw_answer }) => [
    ...steps.map(getCallKey),
    ...steps.filter((step) => !pageData.tools[step.tool]?.isReplayable).map(getResultKey),
    getAnswerKey(raw_answer),
  ];
  const previousKeys = new Set(listPartKeys(view));
  const editedKeys = listPartKeys(draft).filter((key) => view.userEdits.has(key) || !previousKeys.has(key));
  return { ...draft, userEdits: new Set(editedKeys) };
}

/** Let the model continue the draft from its last step. */
function resumeDraft() {
  const initialView = view;
  const body = buildDraftBody();
  const buildView = (draft) => ({ ...draft, notes: [...initialView.notes, ...draft.notes], userEdits: initialView.userEdits });
  const keepFinishedSteps = async () => {
    let draft = initialView;
    for (const [index, step] of view.steps.entries()) {
      if (index < initialView.steps.length || step.result === null) continue;
      const { tool, argument, result, reasoning } = step;
      const newStep = { number: draft.steps.length + 1, tool, argument, result, reasoning };
      draft = await requestJson("/draft/edit", { ...body, text: draft.text, step: newStep }).catch(() => draft);
    }
    return buildView(draft);
  };
  return streamGeneration("/draft/go-on", body, { onEvent: handleRunEvent, buildView, recoverView: keepFinishedSteps });
}

/** The callbacks of the program's buttons and forms. */
const actions = {
  openForm(target) {
    editTarget = target;
    renderPage();
    const field = getElement("program").querySelector("textarea.code, .editor textarea");
    field.focus();
    field.setSelectionRange(field.value.length, field.value.length);
  },

  closeForm() {
    const target = editTarget;
    editTarget = null;
    renderPage();
    restoreFocus(target);
  },

  /** If the server rejects `edit` while a form is open, the error is thrown for that form to show. */
  async applyEdit(edit, { resume = false } = {}) {
    const previousView = view;
    try {
      const draft = await requestJson("/draft/edit", { ...buildDraftBody(), ...edit });
      if (view !== previousView) return; // Another action replaced the view during the request.
      undoStack.push(view);
      view = buildEditedView(draft);
    } catch (error) {
      if (editTarget) throw error;
      return renderPage(error);
    }
    // The model must not continue after an edited step that failed or has no result yet.
    const lastStep = view.steps.at(-1);
    const isStepIncomplete =
      edit.step && (lastStep.error || (lastStep.result === null && Object.hasOwn(pageData.tools, lastStep.tool)));
    return resume && !view.finished && !isStepIncomplete ? resumeDraft() : actions.closeForm();
  },

  async amendPendingCall({ number, argument, reasoning }) {
    view = await loadRunView(await requestJson("/draft/amend", { approval: view.run.pending.id, argument, reasoning }));
    view.userEdits.add(getCallKey(view.steps[number - 1]));
    actions.closeForm();
  },

  decideApproval(approvalId, approved) {
    // If the stream is interrupted the call may have run, so only the server's record can restore the buttons.
    view = { ...view, run: null, text: null, runId: view.run.id };
    return streamRun(`/v1/approvals/${approvalId}`, { approved });
  },
};

function submitQuestion(event) {
  const isFollowUp = event.submitter === getElement("follow-up");
  const request = { question: getElement("question").value, task: getElement("task").value || null };
  try {
    request.context = parseContext();
  } catch (error) {
    getElement("context").setCustomValidity(error.message);
    return getElement("context").reportValidity();
  }
  if (hasUnsavedChanges() && !confirm("Your correction is not saved. Ask this question all the same?")) return;
  const conversation = isFollowUp ? getConversation() : null;
  request.history = conversation?.history;
  view = createEmptyView(request.question, conversation?.earlier);
  undoStack = [];
  origin = { request };
  // The run has no id before its first step, so a reload restores the question from this state.
  history.replaceState({ request: { ...request, context: null }, earlier: view.earlier }, "", "./");
  getElement("demonstrations-panel").hidden = true;
  getElement("question").select();
  return streamRun("/v1/solve", request);
}

/** Show the logged run `runId`, a report's `row`, the question that a reload interrupted, or else the welcome text. */
async function loadInitialView({ runId, row }) {
  if (!runId && !row && !history.state) {
    getElement("welcome").hidden = false;
    return;
  }
  getElement("demonstrations-panel").hidden = true;
  renderFeedback(null);
  if (runId) {
    view = await loadRunView(await fetchRunRecord(runId));
  } else if (!row) {
    const { request, earlier } = history.state;
    origin = { request };
    view = { ...createEmptyView(request.question, earlier), notes: ["The run stopped before its first step. Ask it again."] };
    getElement("task").value = request.task ?? "";
  } else {
    view = { ...createEmptyView(""), ...(await requestJson("/draft/parse", { text: row.text })) };
    origin = { ...row, request: { question: view.question, ...row.request } };
    setTaskName(row.request.task);
  }
  getElement("question").value = origin.request.question;
  renderPage();
}

submitOnEnter(getElement("question"));
bindExampleButtons(getElement("question"), () => getElement("submit").click());
getElement("ask").onsubmit = preventReentry(submitQuestion);
getElement("submit").disabled = false;
getElement("stop").onclick = () => generation.abort();
getElement("edit-as-text").onclick = () => actions.openForm("text");
getElement("undo").onclick = () => {
  view = undoStack.pop();
  renderPage();
  restoreFocus("text");
};
confirmBeforeUnload(hasUnsavedChanges);
loadInitialView(pageData).catch((error) => getElement("ask").after(createErrorNotice(error)));
