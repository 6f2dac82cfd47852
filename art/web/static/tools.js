// The Tools page: calling one tool.
import { requestJson } from "./api.js";
import { parseContext } from "./context.js";
import {
  bindExampleButtons, createElement, createErrorNotice, createMessage, getElement, preventReentry, setChildren, submitOnEnter,
} from "./dom.js";
import { renderTextAsTable } from "./tables.js";

/** A fast tool returns between two accidental presses, so the form ignores a second one for this long. */
const SIDE_EFFECT_COOLDOWN_MS = 1000;

const form = getElement("tool-form");

async function callTool() {
  const { name, approval } = form.dataset;
  const output = getElement("outcome");
  setChildren(output, createMessage("tool-result.by-tool.busy", `${name} is running`, null, createElement("pre")));
  try {
    const body = { name, argument: getElement("argument").value.trim(), approved: approval === "true", context: parseContext() };
    setChildren(output, renderOutcome(name, await requestJson("/tools/run", body)));
  } catch (error) {
    setChildren(output, createErrorNotice(error));
  }
}

function renderOutcome(toolName, { text, failed, sources, seconds }) {
  return createMessage(
    failed ? "tool-result.failed" : "tool-result.by-tool",
    failed ? `${toolName} failed` : `${toolName} returned`,
    createElement("span.muted", `${Math.ceil(seconds * 1000)} ms`),
    renderTextAsTable(text) ?? createElement("pre", text),
    sources.length && createElement("p.muted", `From ${sources.join(", ")}`),
  );
}

if (form) {
  const isReadOnly = "readOnly" in form.dataset;
  const argumentField = getElement("argument");
  const waitForCooldown = () => new Promise((resolve) => setTimeout(resolve, SIDE_EFFECT_COOLDOWN_MS));
  form.onsubmit = preventReentry(isReadOnly ? callTool : () => Promise.all([callTool(), waitForCooldown()]));
  getElement("run").disabled = false;
  // A tool that has side effects or needs approval runs only from the button.
  if (isReadOnly) submitOnEnter(argumentField);
  bindExampleButtons(argumentField, () => (isReadOnly ? getElement("run").click() : argumentField.focus()));
}
