// The terms that a saved correction implies. Each applies only after the user confirms it.
import { requestJson } from "./api.js";
import { createButton, createElement, createErrorNotice, createNotice, setChildren } from "./dom.js";

/** `body` is that of the save request. `renderChange` renders the effect on one marked run. */
export async function appendTermProposals(container, body, renderChange) {
  // If the program changes meanwhile, `container` is emptied, and a late response stays invisible.
  const output = container.appendChild(createElement("div"));
  try {
    const { proposals } = await requestJson("/draft/terms", body);
    setChildren(output, proposals.map((proposal) => renderProposal(proposal, body, renderChange)));
  } catch (error) {
    setChildren(output, createErrorNotice(error));
  }
}

function renderProposal({ summary, name, definition, is_new, effect, changes }, body, renderChange) {
  const section = createElement("section.term-proposal");
  const errorOutput = createElement("div");
  const nameInput = createElement("input", { value: name, readOnly: !is_new, autocomplete: "off" });
  const saveButton = createButton("Save the term", saveTerm, "primary full-width");
  // The enclosing form would otherwise save the demonstration again.
  nameInput.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    saveButton.click();
  };

  async function saveTerm() {
    try {
      const saved = await requestJson("/draft/terms/save", { ...body, summary, name: nameInput.value });
      setChildren(section, createNotice("success", `The term ${saved.name} now applies to every question that uses it.`));
    } catch (error) {
      setChildren(errorOutput, createErrorNotice(error));
    }
  }

  const isHarmful = changes.some(({ change }) => change === "broken");
  return setChildren(
    section,
    createElement("label", is_new ? "Make it a rule, named" : "Change the term", nameInput),
    createElement("p", createElement("code", definition)),
    createNotice(isHarmful ? "error" : "neutral", effect),
    changes.map(renderChange),
    saveButton,
    errorOutput,
  );
}
