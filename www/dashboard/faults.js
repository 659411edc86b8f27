// What went wrong in a run's rounds.

import { counted, find, grouped, html, show, write } from "../dom.js";
import { addUp } from "./plots.js";

/** @import { Attempt } from "./events.js" */

/** The most attempts that are listed. */
const LISTED = 100;

/** @param {Attempt[]} attempts */
export function showFaults(attempts) {
  const rejected = addUp(attempts.map((attempt) => attempt.rejected));
  const others = addUp(attempts.flatMap(({ reasons }) => Object.values(reasons))) - rejected;
  const failed = attempts.filter(({ event }) => event === "round_failed").length;
  const marked = attempts.filter(({ remarks }) => remarks.length);
  const totals = `${counted(rejected, "update")} rejected · ${counted(others, "other fault")} · ${counted(failed, "failed attempt")}`;
  const cut = marked.length > LISTED ? `. The latest ${LISTED} attempts with any are listed` : "";
  write("faults-words", marked.length ? totals + cut : "None.");
  show("faults-frame", marked.length);

  const rows = marked.slice(-LISTED).reverse().map(({ event, round, remarks }) => {
    const when = html("td", {}, grouped(round), event === "round" ? "" : ", failed");
    return html("tr", {}, when, html("td", {}, ...remarks.map((remark) => html("p", {}, remark))));
  });
  find("faults", HTMLElement).replaceChildren(...rows);
}
