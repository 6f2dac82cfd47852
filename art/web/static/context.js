// The Context field: the JSON that tools receive as `context`. It is stored for the lifetime of the tab.
import { getElement } from "./dom.js";

/** Null if the key has a fixed context. */
const field = getElement("context");

/** Return the field's value. Throws an error object if it is not JSON. */
export function parseContext() {
  try {
    return JSON.parse(field?.value.trim() || "null");
  } catch (error) {
    throw { message: `The context is not JSON: ${error.message}` };
  }
}

function setFieldVisible(isVisible) {
  getElement("context-field").hidden = !isVisible;
  getElement("show-context").hidden = isVisible;
}

if (getElement("show-context")) {
  field.value = sessionStorage.getItem("art-context") ?? "";
  field.oninput = () => {
    field.setCustomValidity("");
    sessionStorage.setItem("art-context", field.value);
  };
  getElement("show-context").onclick = () => {
    setFieldVisible(true);
    field.focus();
  };
  // A context that is in use is never hidden.
  setFieldVisible(Boolean(field.value.trim()));
}
