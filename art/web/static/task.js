// The task editor. The file on disk is the source of truth, and is polled for external changes.
import { requestJson } from "./api.js";
import {
  buildTaskUrl, confirmBeforeUnload, createButton, createErrorNotice, createNotice, formatCount, getElement, pageData,
  preventReentry, setChildren,
} from "./dom.js";
import { Editor } from "./editor.js";

const NEW_TASK_TEXT = "Description: What this kind of question asks for.\n\nInput: What is 6 times 7?\nQ1: [calc] 6 * 7\n#1: 42\nAns: #1\n";
const PATH_LABELS = { yours: "The file is", shipped: "Saving makes your own copy, in", new: "Saving makes the file" };
const TEXT_KEPT_MESSAGE = "Its text is still here, and Save makes the file again.";
const CONFLICT_ERROR = { message: "The file was changed elsewhere, so this text cannot be saved over it. Copy what you want to keep." };
const OVERWRITE_WARNING = "This text does not have the change that was made elsewhere.";
const POLL_INTERVAL_MS = 1500;

const editor = new Editor("The task's file", pageData.state === "new" ? NEW_TASK_TEXT : pageData.text);
/** The file as /task/file last returned it. */
let currentFile;
/** The editor's text when it was last loaded or saved. */
let savedText;
/** Whether the editor's text predates an external change, because loading that change was undone. */
let isExternalChangeUndone = false;
let isWriting = false;
let writeCount = 0;

const hasUnsavedChanges = () => editor.text !== savedText;
const fetchFile = () => requestJson(`/task/file?${new URLSearchParams({ name: currentFile.name })}`);

function renderState() {
  getElement("state").textContent = hasUnsavedChanges() ? "not saved" : currentFile.state;
  getElement("state").classList.toggle("warning", hasUnsavedChanges());
}

/** Use `file` as the base version for the next write, and show `noticeContent` if there is any. */
function setCurrentFile(file, text, ...noticeContent) {
  currentFile = file;
  savedText = text;
  setChildren(getElement("file-notices"), noticeContent.length && createNotice("warning", ...noticeContent));
  getElement("file-path").textContent = `${PATH_LABELS[file.state]} ${file.path}`;
  getElement("file-actions").hidden = file.state !== "yours";
  renderState();
}

function loadExternalChange(file) {
  isExternalChangeUndone = false;
  editor.replaceText(file.text, () => {
    isExternalChangeUndone = true;
    setChildren(getElement("file-notices"), createNotice("warning", OVERWRITE_WARNING));
  });
  const undoButton = createButton("Undo", () => editor.undoReplacement());
  setCurrentFile(file, editor.text, "The file was changed elsewhere. This is its new text.", undoButton);
  return checkText();
}

function renderFindings({ problems = [], warnings = [] }, ...notices) {
  editor.markProblemLines([...problems, ...warnings].map(({ line }) => line));
  const renderFinding = (variant, { line, message }) =>
    createNotice(variant, message, createButton("Go to the line", () => editor.goToLine(line)));
  setChildren(
    getElement("problems"),
    notices,
    problems.map((finding) => renderFinding("error", finding)),
    warnings.map((finding) => renderFinding("warning", finding)),
  );
}

const renderError = (error) => renderFindings({}, createErrorNotice(error));

/** Run `art check` on the editor's text. With `fix`, results are filled in. `successMessage` precedes the summary. */
async function checkText({ fix = false, successMessage = "" } = {}) {
  const text = editor.text;
  try {
    const report = await requestJson("/task/check", { text, fix });
    if (editor.text !== text) return;
    editor.replaceText(report.text);
    const isValid = !report.problems.length && !report.warnings.length;
    const summary = [
      successMessage,
      fix && `${formatCount(report.fixed, "result")} written in${report.fixed ? ", and not saved yet" : ""}.`,
      isValid && `${formatCount(report.demonstrations, "demonstration")}, and no problem found.`,
    ].filter(Boolean);
    renderFindings(report, summary.length && createNotice(isValid ? "success" : "neutral", summary.join(" ")));
  } catch (error) {
    if (editor.text !== text) return;
    renderFindings({}, successMessage && createNotice("success", successMessage), createErrorNotice(error));
  }
}

function renderConflict() {
  const reloadFile = () => fetchFile().then(loadExternalChange, renderError);
  setChildren(getElement("file-notices"), createErrorNotice(CONFLICT_ERROR, reloadFile));
}

/** Change the file, unless its version has changed. `onSuccess` receives the new file; `pastParticiple` names the change. */
async function sendWrite(path, body, pastParticiple, onSuccess) {
  isWriting = true;
  writeCount++;
  try {
    onSuccess(await requestJson(path, { name: currentFile.name, version: currentFile.version, ...body }));
  } catch (error) {
    const writeError = { ...error, message: `Not ${pastParticiple}. ${error.message}` };
    if (error.code === "stale") renderConflict();
    if (error.code !== "invalid_text") return renderError(writeError);
    renderFindings({ problems: [writeError] });
    editor.goToLine(error.line);
  } finally {
    isWriting = false;
  }
}

function saveFile() {
  if (isExternalChangeUndone && hasUnsavedChanges() && !confirm(`${OVERWRITE_WARNING} Overwrite that change?`)) return;
  const text = editor.text;
  return sendWrite("/task/file", { text }, "saved", (file) => {
    // If another process wrote straight after this save, keep the old version so that `pollFile` detects the change.
    const isOwnWrite = file.text.trimEnd() === text.trimEnd();
    isExternalChangeUndone = false;
    setCurrentFile(isOwnWrite ? file : currentFile, text);
    if (!hasUnsavedChanges()) checkText({ successMessage: "Saved." });
  });
}

function renameFile() {
  const name = prompt("The task's new name", currentFile.name)?.trim();
  if (!name || name === currentFile.name) return;
  return sendWrite("/task/rename", { new_name: name }, "renamed", (file) => {
    setCurrentFile(file, savedText);
    history.replaceState(null, "", buildTaskUrl(file.name));
    getElement("name").textContent = file.name;
    document.title = `${file.name} · ART`;
    renderFindings({}, createNotice("success", "Renamed."));
  });
}

function deleteFile() {
  if (!confirm(`Delete ${currentFile.path}?`)) return;
  return sendWrite("/task/delete", {}, "deleted", (file) => {
    setCurrentFile(file, savedText, `Deleted. ${TEXT_KEPT_MESSAGE}`);
    renderFindings({});
  });
}

async function pollFile() {
  const initialWriteCount = writeCount;
  const file = document.hidden || isWriting ? null : await fetchFile().catch(() => null);
  if (file && writeCount === initialWriteCount && file.version !== currentFile.version) handleExternalChange(file);
  setTimeout(pollFile, POLL_INTERVAL_MS);
}

function handleExternalChange(file) {
  if (currentFile.state === "yours" && file.state !== "yours") {
    setCurrentFile(file, savedText, `The file was renamed or deleted elsewhere. ${TEXT_KEPT_MESSAGE}`);
    renderFindings({});
  } else if (!hasUnsavedChanges()) {
    loadExternalChange(file);
  } else if (!getElement("file-notices").querySelector(".error")) {
    renderConflict();
  }
}

getElement("editor").append(editor.element);
editor.onchange = () => {
  renderState();
  // A summary applies only to the checked text. Problems stay, because the user is working through them.
  for (const summary of getElement("problems").querySelectorAll(".success, .neutral")) summary.remove();
};
const handlersByButtonId = {
  save: saveFile,
  rename: renameFile,
  delete: deleteFile,
  check: () => checkText(),
  fill: () => checkText({ fix: true }),
};
for (const [buttonId, handler] of Object.entries(handlersByButtonId)) {
  getElement(buttonId).onclick = preventReentry(handler);
  getElement(buttonId).disabled = false;
}
addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  getElement("save").click();
});
confirmBeforeUnload(hasUnsavedChanges);
setCurrentFile(pageData, editor.text);
checkText();
if (/^#L\d+$/.test(location.hash)) editor.goToLine(Number(location.hash.slice(2)));
setTimeout(pollFile, POLL_INTERVAL_MS);
