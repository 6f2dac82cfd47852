// Renders and filters the list of rows. All data is inserted as text nodes, never as HTML.
const getElement = (id) => document.getElementById(id);
const { results, verdictLabels } = JSON.parse(getElement("data").textContent);
const PAGE_SIZE = 100;
const CHANGE_SORT_ORDER = { fixed: 0, broken: 1, "": 2 };
const rows = results.files.flatMap((file, fileIndex) =>
  file.rows.map((row) => ({ ...row, file: file.name, fileIndex, text: buildSearchText(row) })),
);
let visibleRowCount = PAGE_SIZE;

function buildSearchText(row) {
  const runs = Object.values(row.runs).flat();
  const fields = [row.id, row.question, ...row.targets, ...runs.flatMap((run) => [run.answer, run.program])];
  return fields.join("\n").toLowerCase();
}

function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function computeMeanScore(runs) {
  const scores = runs.map((run) => run.score).filter((value) => value !== null);
  return scores.length ? scores.reduce((sum, value) => sum + value) / scores.length : NaN;
}

function classifyChange(row, strategy) {
  if (!strategy.baseline) return "";
  const difference = computeMeanScore(row.runs[strategy.name]) - computeMeanScore(row.runs[strategy.baseline]);
  if (difference > 0) return "fixed";
  return difference < 0 ? "broken" : "";
}

function hasKind(runs, kind) {
  return runs.some((run) => run.kind === kind);
}

function createRunCard(name, run, seed) {
  const title = createElement("h4", "", seed === undefined ? name : `${name}, seed ${seed}`);
  const answer = run.answer ?? `No answer (${run.status}). ${run.reason ?? ""}`;
  title.append(createElement("span", `tag ${run.kind}`, verdictLabels[run.kind]));
  const program = run.program && createElement("pre", "", run.program);
  return createElement("div", "run", title, createElement("p", "", answer), program);
}

function createRowCard(row, strategy) {
  const [run] = row.runs[strategy.name];
  const card = createElement(
    "details",
    "row",
    createElement(
      "summary",
      "",
      createElement("span", `tag ${row.change || run.kind}`, row.change || verdictLabels[run.kind]),
      createElement("span", "question", row.question),
      createElement("span", "answer", run.answer ?? (run.pending_call ? `pauses on ${run.pending_call}` : "no answer")),
      createElement("span", "answer faint", `target ${row.targets[0]}`),
    ),
  );
  const renderDetails = () => {
    const note = row.in_library ? " · also a demonstration, which it was not shown" : "";
    const cards = results.strategies.flatMap(({ name }) =>
      row.runs[name].map((seedRun, seedIndex) => createRunCard(name, seedRun, results.setup.seeds[seedIndex])),
    );
    const caption = `${row.file}, id ${row.id}, line ${row.line}${note} · accepted: ${row.targets.join(" | ")}`;
    card.append(
      createElement("p", "faint", caption),
      createElement("pre", "", row.question),
      createElement("div", "runs", ...cards),
    );
  };
  card.addEventListener("toggle", renderDetails, { once: true });
  return card;
}

function renderRows() {
  const strategy = results.strategies[getElement("strategy").value];
  const fileFilter = getElement("file").value;
  const kindFilter = getElement("show").value;
  const query = getElement("search").value.toLowerCase();
  const matchingRows = rows
    .map((row) => ({ ...row, change: classifyChange(row, strategy) }))
    .filter((row) => (fileFilter === "" || row.fileIndex === Number(fileFilter)) && row.text.includes(query))
    .filter((row) => !kindFilter || row.change === kindFilter || hasKind(row.runs[strategy.name], kindFilter))
    .sort((left, right) => CHANGE_SORT_ORDER[left.change] - CHANGE_SORT_ORDER[right.change]);
  const cards = matchingRows.slice(0, visibleRowCount).map((row) => createRowCard(row, strategy));
  getElement("rows").replaceChildren(...cards);
  getElement("count").textContent = `${matchingRows.length} of ${rows.length}`;
  getElement("count").append(strategy.baseline ? `; fixed and broken against ${strategy.baseline}` : "");
  getElement("more").hidden = matchingRows.length <= visibleRowCount;
}

for (const id of ["strategy", "file", "show", "search"]) {
  getElement(id).addEventListener("input", () => {
    visibleRowCount = PAGE_SIZE;
    renderRows();
  });
}
getElement("more").addEventListener("click", () => {
  visibleRowCount += PAGE_SIZE;
  renderRows();
});
renderRows();
