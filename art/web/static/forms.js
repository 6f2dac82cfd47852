// The forms that edit a step, the answer, or the whole program. A form stays open until the server accepts its edit.
import { createButton, createElement, createErrorNotice, pageData, setChildren, submitOnEnter } from "./dom.js";
import { Editor } from "./editor.js";

const DEFAULT_TOOL = "calc" in pageData.tools ? "calc" : (Object.keys(pageData.tools)[0] ?? "think");
const REASONING_LABEL = "Reasoning. The model imitates it too, so keep it true or leave it empty";

export const isModelStep = (step) => Object.hasOwn(pageData.modelSteps, step.tool);
export const isAwaitingResult = (step) => step && !isModelStep(step) && step.result === null && step.error === null;

function createField(value, className = "code") {
  return submitOnEnter(createElement(`textarea.${className}`, { value, spellcheck: false }));
}

/** `getSubmitOptions` returns [label, handler] pairs for the form's current state. The first is the default. */
function createForm(selector, actions, content, getSubmitOptions, onError) {
  const toolbar = createElement("div.toolbar");
  const errorRegion = createElement("div", { role: "alert" });
  const showError = (error) => {
    setChildren(errorRegion, createErrorNotice(error));
    onError?.(error);
  };
  const renderButtons = () => {
    const buttons = getSubmitOptions().map(([label, handler], index) =>
      createButton(label, () => handler().catch(showError), index === 0 ? "primary" : ""),
    );
    setChildren(toolbar, buttons, createButton("Cancel", actions.closeForm));
  };
  const form = createElement(selector, content, toolbar, errorRegion);
  form.onchange = (event) => {
    if (event.target.matches("select")) renderButtons();
  };
  form.onkeydown = (event) => {
    if (event.key === "Escape") actions.closeForm();
  };
  form.onsubmit = (event) => event.preventDefault();
  renderButtons();
  return form;
}

export function createStepForm(view, number, actions) {
  const step = view.steps[number - 1] ?? { tool: view.steps.at(-1)?.tool ?? DEFAULT_TOOL, argument: "", result: "" };
  const tools = { ...pageData.tools, ...pageData.modelSteps };
  tools[step.tool] ??= { description: "This server has no such tool." };
  const toolSelect = createElement("select", Object.keys(tools).map((name) => new Option(name, name, false, name === step.tool)));
  const reasoningField = createField(step.reasoning ?? "", "");
  const argumentField = createField(step.argument);
  const resultField = createField(step.result ?? "");
  const resultLabel = createElement("label", "Result, since this step is not run from here", resultField);
  const hint = createElement("p.muted");

  const { pending } = view.run ?? {};
  const isUnfinishedStep = number === view.steps.findIndex(isAwaitingResult) + 1;
  const isPendingCall = () =>
    pageData.canApprove && isUnfinishedStep && pending?.id && pending.tool === step.tool && toolSelect.value === step.tool;
  toolSelect.onchange = () => {
    const { usage, description, isReplayable, hasNoResult } = tools[toolSelect.value];
    const referenceHint = number > 1 && ` #${number - 1} stands for the result before.`;
    setChildren(hint, usage && createElement("code", `${usage} `), description, referenceHint);
    resultLabel.hidden = isReplayable || hasNoResult || isPendingCall();
  };
  toolSelect.onchange();

  const readStep = () => ({
    number,
    tool: toolSelect.value,
    argument: argumentField.value.trim(),
    result: resultLabel.hidden ? "" : resultField.value,
    reasoning: reasoningField.value,
  });
  const content = [
    createElement("label", REASONING_LABEL, reasoningField),
    createElement("label", "Tool", toolSelect),
    createElement("label", "Argument", argumentField),
    hint,
    resultLabel,
  ];
  const editOptions = [
    ["Run and go on", () => actions.applyEdit({ keep: number, step: readStep() }, { resume: true })],
    [number > view.steps.length ? "Only run it" : "Run and keep the rest", () => actions.applyEdit({ step: readStep() })],
  ];
  const amendOptions = [["Change the waiting call", () => actions.amendPendingCall(readStep())]];
  return createForm("form.message.by-user", actions, content, () => (isPendingCall() ? amendOptions : editOptions));
}

export function createAnswerForm(view, actions) {
  const lastResultNumber = view.steps.findLastIndex((step) => step.result !== null) + 1;
  const reference = lastResultNumber ? `#${lastResultNumber}` : "";
  const reasoningField = createField(view.reasoning ?? "", "");
  const answerField = createField(view.raw_answer ?? reference);
  const content = [
    createElement("label", REASONING_LABEL, reasoningField),
    createElement("label", "Answer", answerField),
    reference && createElement("p.muted", `${reference} stands for that step's result, which teaches better than a copy of it.`),
  ];
  const applyAnswer = () => actions.applyEdit({ answer: answerField.value.trim(), reasoning: reasoningField.value });
  return createForm("form.message.by-user", actions, content, () => [["Use this answer", applyAnswer]]);
}

export function createTextForm(view, actions) {
  const editor = new Editor("The program", view.text);
  const applyText = () => actions.applyEdit({ new_text: editor.text });
  const markErrorLine = ({ code, line }) => {
    if (code !== "invalid_text") return;
    editor.markProblemLines([line]);
    editor.goToLine(line);
  };
  return createForm("form", actions, editor.element, () => [["Run the changes", applyText]], markErrorLine);
}
