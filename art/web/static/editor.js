// A textarea for programs, with line numbers, syntax highlighting and problem markers.
import { createElement, setChildren } from "./dom.js";

const LINE_CLASSES = [
  [/^(Q\d+|Ans):/, "by-model"],
  [/^#\d+:/, "by-tool"],
  [/^(#|---)/, "comment"],
];

export class Editor {
  onchange = () => {};
  #replacements = []; // Setting `value` from a script clears the browser's own undo history.

  constructor(label, text) {
    this.highlightLayer = createElement("div", { ariaHidden: "true" });
    this.field = createElement("textarea", { ariaLabel: label, spellcheck: false, value: text });
    this.field.oninput = () => this.#handleChange();
    this.field.onkeydown = (event) => {
      const isUndoKey = event.key === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey;
      if (!isUndoKey || this.text !== this.#replacements.at(-1)?.after) return;
      event.preventDefault();
      this.undoReplacement();
    };
    this.element = createElement("div.editor", this.highlightLayer, this.field);
    this.#renderLines();
  }

  get text() {
    return this.field.value;
  }

  /** Replace the text. `undoReplacement` and Ctrl+Z restore the previous text, and then call `onUndo`. */
  replaceText(text, onUndo) {
    if (text === this.text) return;
    this.#replacements.push({ before: this.text, after: text, onUndo });
    this.field.value = text;
    this.#handleChange();
  }

  undoReplacement() {
    if (!this.#replacements.length) return;
    const { before, onUndo } = this.#replacements.pop();
    this.field.value = before;
    this.#handleChange();
    onUndo?.();
  }

  /** Highlight `lineNumbers` as problems until the next change, which may move the lines. */
  markProblemLines(lineNumbers) {
    [...this.highlightLayer.children].forEach((line, index) => {
      line.classList.toggle("problem-line", lineNumbers.includes(index + 1));
    });
  }

  goToLine(lineNumber) {
    const lineEnd = this.text.split("\n", lineNumber).join("\n").length;
    this.field.setSelectionRange(lineEnd, lineEnd);
    this.field.focus({ preventScroll: true });
    [...this.highlightLayer.children].forEach((line, index) => line.classList.toggle("current-line", index + 1 === lineNumber));
    this.highlightLayer.children[lineNumber - 1]?.scrollIntoView({ block: "nearest" });
  }

  #handleChange() {
    this.#renderLines();
    this.onchange();
  }

  #renderLines() {
    let className = "";
    const lines = this.text.split("\n").map((line) => {
      // An indented line continues the previous field, and keeps its class.
      if (/^\S/.test(line)) className = LINE_CLASSES.find(([pattern]) => pattern.test(line))?.[1] ?? "";
      return createElement(`div.${className}`, line);
    });
    setChildren(this.highlightLayer, lines);
  }
}
