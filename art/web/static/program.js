// Rendering a program. `view` and `actions` are defined in workbench.js.
import { buildTaskUrl, createButton, createElement, createMessage, createNotice, formatCount, pageData } from "./dom.js";
import { createAnswerForm, createStepForm, createTextForm, isAwaitingResult, isModelStep } from "./forms.js";
import { renderResultTable } from "./results.js";
import { renderTextAsTable } from "./tables.js";

const ANSWER_SOURCE_LABELS = {
  tool: "Computed by a tool",
  passage: "Drawn from retrieved text",
  model: "The model's own: no tool computed it from what was given",
};
const MAX_SHORT_ANSWER_LENGTH = 60;

// Keys that identify the parts of a program in `view.userEdits`.
export const getCallKey = (step) => `[${step.tool}] ${step.argument}`;
export const getResultKey = (step) => `${getCallKey(step)}\n${step.result ?? step.error}`;
export const getAnswerKey = (raw_answer) => `Ans: ${raw_answer}`;

const createRow = (...cells) => createElement("div.step", cells);
const createMarker = (text) => createElement("span.marker", text);
const renderReasoning = (text) => text && createElement("p.reasoning", text);
const isRefusal = (text) => Boolean(text?.includes(pageData.refusalMessage));

/** Return the CSS class and the label for the author of the part `key`. */
function getAuthor({ userEdits, run }, key) {
  if (userEdits.has(key)) return { className: "by-user", label: "You wrote" };
  return { className: "by-model", label: run?.reused ? "From a demonstration" : "The model wrote" };
}

/** Create a button that opens the form for `target`, and regains the focus when that form closes. */
function createEditButton(label, accessibleName, target, actions) {
  const button = createButton(label, () => actions.openForm(target), "link-button");
  button.dataset.focus = target;
  button.ariaLabel = accessibleName;
  return button;
}

export function renderProgram(view, actions, state) {
  const { isRunning, editTarget, isEditable } = state;
  if (editTarget === "text") return createTextForm(view, actions);
  const isAddingStep = editTarget === view.steps.length + 1;
  const isEditingAnswer = editTarget === "answer";
  const renderFormRow = () => createRow(createMarker(`Q${editTarget}`), createStepForm(view, editTarget, actions));
  return [
    view.earlier.map(renderEarlierTurn),
    createRow(createMarker("In"), createElement("p.turn-text", view.question)),
    view.steps.map((_, index) => (editTarget === index + 1 ? renderFormRow() : renderStep(view, index + 1, actions, state))),
    isAddingStep && renderFormRow(),
    isEditingAnswer && createRow(createMarker("Ans"), createAnswerForm(view, actions)),
    isRunning && renderPartialReply(view),
    !isRunning && !isEditingAnswer && !isAddingStep && renderFinalRow(view, actions, isEditable),
    !isRunning && renderThinking(view),
    isEditable && renderFooter(view, actions),
  ];
}

/** Render the warnings about the run, or about the last edit. */
export function renderNotices({ run, notes, problem, steps, isInterrupted }) {
  const unfinishedStep = isInterrupted && steps.find(isAwaitingResult);
  const mayHaveSideEffects = unfinishedStep && !pageData.tools[unfinishedStep.tool]?.isReadOnly;
  const warnings = [
    ...notes.filter((note) => !(problem && note.endsWith(problem))),
    ...(run?.warnings ?? []),
    mayHaveSideEffects && `${unfinishedStep.tool} had begun, and may still take effect. Check that before you repeat it.`,
    run?.assumed?.length && [
      "The model assumed ",
      createElement("b", run.assumed.join(", ")),
      ". That is in neither the question nor a result.",
    ],
  ];
  const [, task, line] = run?.reused?.match(/(.*):(\d+)$/) ?? [];
  const link = task && createElement("a", { href: buildTaskUrl(task, line) }, run.reused);
  const audit = [
    run?.user && run.user !== pageData.user && `Asked by ${run.user}.`,
    ...(run?.approvals ?? []).map(({ tool, decision, user }) => `${user} ${decision} the call to ${tool}.`),
  ].filter(Boolean);
  return [
    audit.length && createElement("p.muted", audit.join(" ")),
    warnings.filter(Boolean).map((warning) => createNotice("warning", warning)),
    link && createNotice("neutral", "The model was not asked. This is the program of ", link, ", with this question's values."),
  ];
}

function renderEarlierTurn({ question, answer }) {
  const content = answer ? (renderTextAsTable(answer) ?? answer) : "No answer";
  return createElement(
    "div.step.earlier-turn",
    createMarker("In"),
    createElement("p.turn-text", question),
    createMarker("Ans"),
    createElement("div.turn-text", content),
  );
}

function renderStep(view, number, actions, { isRunning, isEditable }) {
  const step = view.steps[number - 1];
  const editButton = isEditable && createEditButton("Edit", `Edit step ${number}`, number, actions);
  const callText = createElement("pre", createElement("b", `[${step.tool}] `), step.argument);
  const callAuthor = getAuthor(view, getCallKey(step));
  const call = createMessage(callAuthor.className, callAuthor.label, editButton, renderReasoning(step.reasoning), callText);
  const resultText = step.result ?? step.error;
  if (resultText === null) {
    if (!isRunning || !isAwaitingResult(step)) return createRow(createMarker(`Q${number}`), call);
    const progress = createMessage("tool-result.by-tool.busy", `${step.tool} is running`, null, createElement("pre"));
    return createRow(createMarker(`Q${number}`), call, createMarker(`#${number}`), progress);
  }
  const buttons = isEditable && [
    createButton("Go on from here", () => actions.applyEdit({ keep: number }, { resume: true }), "link-button"),
    step.error === null &&
      createButton("Answer with this", () => actions.applyEdit({ keep: number, answer: `#${number}` }), "link-button"),
  ];
  const resultAuthor = getResultAuthor(view, step);
  const content = renderTextAsTable(resultText) ?? createElement("pre", resultText);
  const result = createMessage(resultAuthor.className, resultAuthor.label, buttons, content);
  return createRow(createMarker(`Q${number}`), call, createMarker(`#${number}`), result);
}

function getResultAuthor(view, step) {
  if (isModelStep(step) || view.userEdits.has(getResultKey(step))) return getAuthor(view, getResultKey(step));
  if (isRefusal(step.error)) return { className: "tool-result.by-user", label: "The call was refused" };
  if (step.error !== null) return { className: "tool-result.failed", label: `${step.tool} failed` };
  return { className: "tool-result.by-tool", label: `${step.tool} returned` };
}

function renderPartialReply({ steps, partialReply: { line, reasoning, retryMessage } }) {
  if (isAwaitingResult(steps.at(-1))) return null;
  if (retryMessage) {
    const label = "The model does not answer. Trying again";
    return createRow(createMarker(""), createMessage("failed.busy", label, null, createElement("pre", retryMessage)));
  }
  const label = line === undefined ? "Waiting for the model" : "The model is writing";
  const partialLine = createElement("pre", { id: "partial-line" }, line);
  return createRow(createMarker(""), createMessage("by-model.busy", label, null, renderReasoning(reasoning), partialLine));
}

/** Render the model's thinking that is not part of the program. */
function renderThinking({ run, steps, reasoning }) {
  const programReasoning = [...steps.map((step) => step.reasoning), reasoning].join("\n");
  const otherThinking = run?.thinking?.filter((text) => !programReasoning.includes(text.trim())) ?? [];
  if (!otherThinking.length) return null;
  const summary = createElement("summary.muted", "What else the model thought");
  return createElement("details.thinking", summary, otherThinking.map(renderReasoning));
}

/** Render the pending call, the answer, or the reason why there is no answer. */
function renderFinalRow(view, actions, isEditable) {
  if (view.run?.pending) return createRow(createMarker(""), renderPendingCall(view.run, actions, isEditable));
  if (!view.text) return null;
  const label = view.raw_answer === null ? "Write it" : "Edit";
  const editButton = isEditable && createEditButton(label, "Edit the answer", "answer", actions);
  const message = view.answer === null ? renderMissingAnswer(view, actions, isEditable, editButton) : renderAnswer(view, editButton);
  return createRow(createMarker("Ans"), message);
}

function renderAnswer(view, editButton) {
  const { run, answer, raw_answer } = view;
  const details = [
    raw_answer !== null && raw_answer !== answer && `Written as ${raw_answer}`,
    run?.status === "guessed" ? `Only a guess, as no program worked: ${run.reason}` : ANSWER_SOURCE_LABELS[run?.answer_source],
    run?.agreement && `${Math.round(run.agreement * run.votes.length)} of ${run.votes.length} samples agree`,
  ];
  const sourceItems = run?.sources.map((source) => createElement("li", source));
  const lengthClass = answer.length > MAX_SHORT_ANSWER_LENGTH ? "long" : "";
  const resultTable = renderResultTable(run);
  const isTableAnswer = resultTable && run.answer_source === "tool" && raw_answer === `#${view.steps.length}`;
  const answerContent = isTableAnswer ? resultTable : (renderTextAsTable(answer) ?? answer);
  const content = [
    renderReasoning(view.reasoning),
    createElement(`div.answer.${lengthClass}`, { id: "answer" }, answerContent),
    createElement("p.answer-details.muted", renderOriginTag(run), " ", details.filter(Boolean).join(" · ")),
    !isTableAnswer && resultTable,
    sourceItems?.length && createElement("ul.sources.muted", { ariaLabel: "Sources" }, sourceItems),
  ];
  const author = getAuthor(view, getAnswerKey(raw_answer));
  return createMessage(author.className, author.label.replace("wrote", "answered"), editButton, content);
}

/** Say whether the program is a saved demonstration's, which someone approved, or a new one. */
function renderOriginTag(run) {
  if (!run) return createElement("span.tag.warning", "Edited program");
  return run.reused ? createElement("span.tag.success", "Approved program") : createElement("span.tag", "Generated program");
}

function renderMissingAnswer(view, actions, isEditable, editButton) {
  const { run } = view;
  const isRefused = run?.status === "tool_failed" && isRefusal(run.reason);
  const draftStatus = view.finished && !view.problem ? "declined" : "";
  const status = isRefused ? "call refused" : (run?.status ?? draftStatus);
  const label = status ? `No answer: ${status.replaceAll("_", " ")}` : "No answer yet";
  const unfinishedStepNumber = view.steps.findIndex(isAwaitingResult) + 1;
  const continueButton = unfinishedStepNumber
    ? createButton(`Finish step ${unfinishedStepNumber}`, () => actions.openForm(unfinishedStepNumber), "link-button")
    : !view.finished && createButton("Let the model go on", () => actions.applyEdit({}, { resume: true }), "link-button");
  const className = run && !isRefused && status !== "declined" ? "failed" : "by-user";
  const reason = !isRefused && createElement("p", run?.reason ?? view.problem);
  return createMessage(className, label, [isEditable && continueButton, editButton], reason);
}

/** Control and format characters, such as bidirectional overrides, could hide what is being approved. */
function escapeInvisibleCharacters(text) {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);
}

function renderPendingCall(run, actions, isEditable) {
  const { id, tool, arguments: callArguments } = run.pending;
  const argumentLines = Object.entries(callArguments).map(([name, value]) =>
    createElement("pre", createElement("b", `${name}: `), escapeInvisibleCharacters(value)),
  );
  const buttons = createElement(
    "div.toolbar",
    createButton("Approve", () => actions.decideApproval(id, true), "primary"),
    createButton("Refuse", () => actions.decideApproval(id, false)),
  );
  if (!id) {
    const explanation = `It has been decided already, or needs other tools or data: try 'art resume ${run.id}'.`;
    return createMessage("by-user", `${tool} cannot be decided here`, null, argumentLines, createElement("p.muted", explanation));
  }
  if (!pageData.canApprove) return createMessage("by-user", `${tool} waits for an admin's approval`, null, argumentLines);
  return createMessage("by-user", `${tool} waits for your approval`, null, argumentLines, isEditable && buttons);
}

function renderFooter({ run, steps }, actions) {
  const isDeclined = steps.at(-1)?.tool === "decline";
  const addButton = !isDeclined && createEditButton("+ Add a step", "Add a step", steps.length + 1, actions);
  const tokenCount = run && formatCount(run.usage.prompt_tokens + run.usage.completion_tokens, "token");
  const usage = run && createElement("span.muted", `${run.seconds.toFixed(1)} s · ${tokenCount}`);
  return createElement("div.toolbar.program-footer", addButton, usage);
}
