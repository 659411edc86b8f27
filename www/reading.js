// The data as it was read: its first rows, and what is wrong with it.

import { counted, find, grouped, html, prose, sentence, show, write } from "./dom.js";

/** @import { Reading } from "./pkg/tabswarm_web.js" */

/**
 * @param {Reading | undefined} reading
 * @param {boolean} photos
 */
export function showReading(reading, photos) {
  show("reading", reading && reading.preview.rows.length + reading.warnings.length);
  if (!reading) return;
  const { rows, skipped, missing, warnings, problems, preview } = reading;
  const counts = [`${counted(rows, photos ? "photo" : "row")} read`, `${grouped(skipped)} left out`];
  if (!photos) counts.push(counted(missing, "missing cell"));
  write("reading-words", `${counts.join(" · ")}. Only you see this.`);
  showList("warnings", warnings);

  show("preview-frame", preview.rows.length);
  fill("preview", preview.columns, preview.rows.map((row) => row.map((cell) => cell ?? html("em", {}, "missing"))));
  show("problems-part", problems.length);
  write("problems-title", `Problems by row and column (${grouped(problems.length)} listed)`);
  const cells = problems.map(({ row, column, message }) => [String(row ?? ""), column ?? "", html("span", {}, ...prose(sentence(message)))]);
  fill("problems", ["Row", "Column or file", "Problem"], cells);
}

/**
 * @param {string} id
 * @param {string[]} clauses
 */
export function showList(id, clauses) {
  const list = find(id, Element);
  const lines = clauses.map((clause) => html("li", {}, ...prose(sentence(clause))));
  if (list.textContent !== lines.map((line) => line.textContent).join("")) list.replaceChildren(...lines);
  show(id, lines.length);
}

/**
 * @param {string} id
 * @param {string[]} columns
 * @param {(Node | string)[][]} rows
 */
function fill(id, columns, rows) {
  const head = html("tr", {}, ...columns.map((name) => html("th", { scope: "col", dir: "auto" }, name)));
  const body = rows.map((row) => html("tr", {}, ...row.map((cell) => html("td", { dir: "auto" }, cell))));
  find(id, Element).replaceChildren(html("thead", {}, head), html("tbody", {}, ...body));
}
