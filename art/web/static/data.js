// The Data page: row counts, descriptions, terms, and adding files and databases.
import { requestJson } from "./api.js";
import {
  createButton, createElement, createErrorNotice, createNotice, formatCount, getElement, pageData, preventReentry, setChildren,
} from "./dom.js";

const renderStatus = (...content) => setChildren(getElement("add-status"), content);

/** Counting can scan a whole table, so tables are counted one at a time, and only once they scroll into view. */
function observeRowCounts() {
  let queue = Promise.resolve();
  const observer = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      observer.unobserve(target);
      queue = queue.then(() => loadRowCount(target));
    }
  });
  for (const element of document.querySelectorAll(".row-count")) observer.observe(element);
}

async function loadRowCount(element) {
  const path = `/data/row-count?${new URLSearchParams({ table: element.dataset.table })}`;
  const { row_count, error } = await requestJson(path).catch(({ message }) => ({ error: message }));
  element.textContent = error ? "rows not counted" : formatCount(row_count, "row");
  element.title = error ?? "";
}

async function saveDescription({ target: field }) {
  const { table, column } = field.dataset;
  const status = field.closest("details").querySelector(".save-status");
  try {
    await requestJson("/data/description", { table, column, description: field.value });
    setChildren(status, createElement("p.muted", `Saved the description of ${column ?? table}.`));
  } catch (error) {
    setChildren(status, createErrorNotice({ message: `Not saved. ${error.message}` }));
  }
}

async function submitTerm({ target: form, submitter }) {
  const existingName = form.dataset.name;
  try {
    if (submitter?.name === "delete") {
      if (!confirm(`Delete the term ${existingName}?`)) return;
      await requestJson("/data/term/delete", { name: existingName });
    } else {
      const fields = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));
      const synonyms = fields.synonyms.split("\n").map((synonym) => synonym.trim()).filter(Boolean);
      await requestJson("/data/term", { name: existingName, ...fields, synonyms, replace: Boolean(existingName) });
    }
    location.reload();
  } catch (error) {
    setChildren(form.querySelector(".save-status"), createErrorNotice({ message: `Not saved. ${error.message}` }));
  }
}

/** Return false if the user chose to keep an existing file of the same name. */
async function uploadFile(file, replace = false) {
  if (file.size > pageData.maxUploadBytes) {
    throw { message: `It is larger than ${pageData.maxUploadBytes / 1e6} MB. List it in art.toml instead.` };
  }
  try {
    await requestJson(`/data/upload?${new URLSearchParams({ name: file.name, replace })}`, file);
    return true;
  } catch (error) {
    if (error.code !== "file_exists") throw error;
    return confirm(`${error.message} Replace it?`) && uploadFile(file, true);
  }
}

async function uploadSelectedFiles() {
  const errorNotices = [];
  let addedCount = 0;
  for (const file of [...getElement("files").files]) {
    renderStatus(createNotice("neutral", `Reading ${file.name}.`));
    try {
      if (await uploadFile(file)) addedCount++;
    } catch (error) {
      errorNotices.push(createErrorNotice({ message: `${file.name} was not added. ${error.message}` }));
    }
  }
  getElement("files").value = "";
  if (addedCount && !errorNotices.length) return location.reload();
  renderStatus(errorNotices, addedCount && createReloadNotice("success", `Added ${formatCount(addedCount, "file")}.`));
}

async function connectDatabase() {
  renderStatus(createNotice("neutral", "Connecting."));
  try {
    const { stored_url, is_password_omitted } = await requestJson("/data/database", { url: getElement("database-url").value });
    getElement("database-url").value = "";
    if (!is_password_omitted) return location.reload();
    const message = `Connected. art.toml has ${stored_url}, without the password: set that variable before the next start.`;
    renderStatus(createReloadNotice("warning", message));
  } catch (error) {
    renderStatus(createErrorNotice(error));
  }
}

function createReloadNotice(variant, message) {
  return createNotice(variant, message, createButton("Show the new data", () => location.reload()));
}

for (const field of document.querySelectorAll(".description")) field.onchange = saveDescription;
for (const form of document.querySelectorAll(".term-form")) form.onsubmit = preventReentry(submitTerm);
if (getElement("upload-form")) {
  getElement("files").onchange = preventReentry(uploadSelectedFiles);
  getElement("database-form").onsubmit = preventReentry(connectDatabase);
  for (const id of ["files", "connect"]) getElement(id).disabled = false;
}
observeRowCounts();
