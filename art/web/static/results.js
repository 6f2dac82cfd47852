// The result set of a run: its row count, downloads, chart and table.
import { createElement, formatCount } from "./dom.js";
import { renderTable } from "./tables.js";

const DOWNLOAD_FORMATS = { csv: "CSV", xlsx: "Excel" };

/** Rendered elements by run, so that the sort order and the chart survive a redraw of the page. */
const elementCache = new WeakMap();

const buildTableUrl = (run, format) => `run/table?${new URLSearchParams({ id: run.id, format })}`;

/** Return null if `run` has no result set, or if that is a single value. */
export function renderResultTable(run) {
  if (!run?.table || run.table.rows.length * run.table.columns.length <= 1) return null;
  if (!elementCache.has(run)) elementCache.set(run, createResultTable(run));
  return elementCache.get(run);
}

function createResultTable(run) {
  const links = Object.entries(DOWNLOAD_FORMATS).map(([format, label]) =>
    createElement("a.button.link-button", { href: buildTableUrl(run, format), download: "" }, `Download ${label}`),
  );
  // An <img> cannot run scripts. It stays hidden if the server finds no chart for these columns.
  const chart = createElement("img.chart", { src: buildTableUrl(run, "svg"), alt: "Chart of the result", hidden: true });
  chart.onload = () => {
    chart.hidden = false;
  };
  const rowCount = createElement("b.grow", formatCount(run.table.rows.length, "row"));
  return createElement("div.result-table", createElement("div.toolbar", rowCount, links), renderTable(run.table), chart);
}
