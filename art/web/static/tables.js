// Sortable tables, from a run's result set or from a tool's text that contains rows.
import { createElement, formatCount, setChildren } from "./dom.js";

const NUMERIC_CELL_PATTERN = /^(-?[\d.,]+(e[-+]?\d+)?|NULL|)$/;
const ROW_BATCH_SIZE = 250;
const COLLATOR = new Intl.Collator(undefined, { numeric: true });

const isPlainObject = (value) => value?.constructor === Object;

function formatCell(value) {
  if (value === null) return "NULL";
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/** A JSON.parse reviver that keeps each number's source text, so that long numbers lose no digits. */
function preserveNumberText(_, value, { source } = {}) {
  return (typeof value === "number" && JSON.rawJSON?.(source)) || value;
}

/** Parse a JSON object, or a list of objects. */
function parseJsonTable(text) {
  let value;
  try {
    value = JSON.parse(text, preserveNumberText);
  } catch {
    return null;
  }
  const records = Array.isArray(value) ? value : [value];
  if (!records.every(isPlainObject)) return null;
  const columns = [...new Set(records.flatMap(Object.keys))];
  if (!columns.length) return null;
  const rows = records.map((record) => columns.map((column) => record[column]));
  return { columns, rows, footer: rows.length > 1 && formatCount(rows.length, "row") };
}

/** Parse pipe-delimited lines. A last line with no delimiter is a footer, such as the total row count. */
function parsePipeTable(text) {
  const lines = text.split("\n").map((line) => line.split(" | "));
  const footer = lines.at(-1).length === 1 && lines.pop()[0];
  const [columns = [], ...rows] = lines;
  const isRectangular = rows.length > 0 && columns.length > 1 && rows.every((cells) => cells.length === columns.length);
  return isRectangular ? { columns, rows, footer, isPreview: Boolean(footer) } : null;
}

/** Return null if `text` contains no rows. */
export function renderTextAsTable(text) {
  const table = parseJsonTable(text) ?? parsePipeTable(text);
  return table && renderTable(table);
}

/** Render `rows`, whose cells are JSON values, with a header that sorts them. Rows are added as the user scrolls. */
export function renderTable({ columns, rows, footer, isPreview }) {
  const isNumeric = columns.map((_, index) => rows.every((row) => NUMERIC_CELL_PATTERN.test(formatCell(row[index]))));
  const getCellClass = (index) => (isNumeric[index] ? "number" : "");
  const renderRow = (row) =>
    createElement("tr", row.map((cell, index) => createElement(`td.${getCellClass(index)}`, formatCell(cell))));
  const body = createElement("tbody");
  let sortedRows = rows;
  const appendRows = () => {
    const start = body.children.length;
    body.append(...sortedRows.slice(start, start + ROW_BATCH_SIZE).map(renderRow));
  };

  const sortRows = (columnIndex) => {
    const isDescending = headerCells[columnIndex].ariaSort === "ascending";
    for (const cell of headerCells) cell.ariaSort = null;
    headerCells[columnIndex].ariaSort = isDescending ? "descending" : "ascending";
    sortedRows = rows.toSorted((left, right) =>
      compareCells(left[columnIndex], right[columnIndex], isNumeric[columnIndex], isDescending),
    );
    container.scrollTop = 0;
    setChildren(body);
    appendRows();
  };
  const headerCells = columns.map((name, index) => {
    const button = createElement("button.sort-button", { type: "button", onclick: () => sortRows(index) }, name);
    // Sorting a preview would suggest that its first row is the whole result's.
    return createElement(`th.${getCellClass(index)}`, rows.length > 1 && !isPreview ? button : name);
  });

  const table = createElement("table", createElement("thead", createElement("tr", headerCells)), body);
  const container = createElement("div.table", { tabIndex: 0 }, table, footer && createElement("p.muted", footer));
  container.onscroll = () => {
    if (container.scrollTop + 2 * container.clientHeight >= container.scrollHeight) appendRows();
  };
  appendRows();
  return container;
}

/** Missing values sort last in both directions. */
function compareCells(left, right, isNumeric, isDescending) {
  const [leftText, rightText] = [left, right].map(formatCell);
  const [isLeftMissing, isRightMissing] = [leftText, rightText].map((text) => text === "" || text === "NULL");
  if (isLeftMissing || isRightMissing) return isLeftMissing - isRightMissing;
  // The collator also orders integers that are too long for a double.
  const order = (isNumeric && Number(leftText) - Number(rightText)) || COLLATOR.compare(leftText, rightText);
  return isDescending ? -order : order;
}
