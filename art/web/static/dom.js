// DOM helpers. Strings are only ever inserted as text nodes, never as HTML.
export const getElement = (id) => document.getElementById(id);

/** The JSON that the template embedded in the page. */
export const pageData = JSON.parse(getElement("data")?.textContent ?? "{}");

/** Create an element from `selector` ("tag.class.class"), an optional properties object, and children. */
export function createElement(selector, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElement(tagName);
  element.className = classNames.join(" ");
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return setChildren(element, ...children);
}

/** Replace the children of `element`. Nested arrays are flattened, and falsy values are skipped. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Wrap `handler` so that it ignores events while it runs. Its form, or else its button, is `aria-busy` meanwhile. */
export function preventReentry(handler) {
  return async (event) => {
    const busyElement = event.currentTarget.closest("form") ?? event.currentTarget;
    event.preventDefault();
    if (busyElement.ariaBusy) return;
    busyElement.ariaBusy = "true";
    try {
      await handler(event);
    } finally {
      busyElement.ariaBusy = null;
    }
  };
}

export function createButton(label, handler, className = "") {
  return createElement(`button.${className}`, { type: "button", onclick: preventReentry(handler) }, label);
}

export function buildTaskUrl(name, lineNumber) {
  const fragment = lineNumber ? `#L${lineNumber}` : "";
  return `task?${new URLSearchParams({ name })}${fragment}`;
}

export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Create the box that shows one call, result or answer of a program, with its author and action buttons. */
export function createMessage(className, author, actions, ...content) {
  return createElement(
    `div.message.${className}`,
    createElement("span.author", author),
    createElement("div.content", content),
    createElement("div.actions", actions),
  );
}

/** `variant` is "success", "warning", "error" or "neutral". */
export const createNotice = (variant, ...content) => createElement(`div.notice.${variant}`, content);

/** Show an API error object. With `onReload`, the notice offers to discard local edits. */
export function createErrorNotice({ message, task, line }, onReload) {
  const link = task && createElement("a", { href: buildTaskUrl(task, line) }, `Open line ${line}`);
  const reloadButton = onReload && createButton("Drop my edits and load it", onReload);
  return createNotice("error", message, " ", link, reloadButton);
}

/** Make Enter click the form's primary button. Shift+Enter still inserts a newline. */
export function submitOnEnter(field) {
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) field.form.querySelector(".primary").click();
  });
  return field;
}

/** Make each example button copy its text into `field`, and then call `onSelect`. */
export function bindExampleButtons(field, onSelect) {
  for (const exampleButton of document.querySelectorAll(".examples button")) {
    exampleButton.onclick = () => {
      field.value = exampleButton.textContent;
      onSelect();
    };
  }
}

export function confirmBeforeUnload(hasUnsavedChanges) {
  addEventListener("beforeunload", (event) => {
    if (hasUnsavedChanges()) event.preventDefault();
  });
}
