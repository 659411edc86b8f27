// The list of runs, and the state of the one that is shown.

import { counted, find, grouped, html, sentence, show, write } from "../dom.js";

/** @import { Run } from "./events.js" */

const list = find("runs", HTMLElement);

/** @param {Run} run */
const statusOf = ({ status, sub_status }) => (sub_status || status).replaceAll("_", " ");

/**
 * Buttons are kept and only their words change, so that the keyboard keeps its place.
 * @param {Run[]} runs
 * @param {number | undefined} shown
 * @param {(run: number) => void} choose
 */
export function showRuns(runs, shown, choose) {
  show("runs-card", runs.length);
  for (const run of [...runs].sort((one, other) => one.run - other.run)) {
    const id = `run-${run.run}`;
    if (!document.getElementById(id)) {
      const name = html("strong", {}, `${run.run}. `, html("bdi", {}, run.name));
      const button = html("button", { id, type: "button" }, name, html("span", { id: `${id}-words`, class: "note" }));
      button.addEventListener("click", () => choose(run.run));
      list.prepend(html("li", {}, button));
    }
    write(`${id}-words`, [statusOf(run), counted(run.rounds_done, "round"), ...run.overrides].join(" · "));
    find(id, HTMLElement).setAttribute("aria-current", String(run.run === shown));
  }
}

/** @param {Run | undefined} run */
export function showRun(run) {
  const active = run && run.status !== "finished";
  const state = !run ? "idle" : !active ? (run.sub_status === "failed" ? "failed" : "finished") : run.waiting || run.status !== "running" ? "waiting" : "running";
  document.body.dataset.state = state;
  document.body.classList.toggle("under-way", Boolean(run?.rounds_done));
  document.title = `${run ? `${run.name} · ` : ""}tabswarm dashboard`;
  write("name", run?.name ?? "No run yet");
  write("overrides", run?.overrides.join("  ") ?? "");
  write("words", run ? wordsFor(run) : "The node waits for a run. Submit a study with “tabswarm run STUDY”.");
  for (const id of ["facts", "progress", "run-parts"]) show(id, run);
  show("start", run?.can_start);
  show("stop", active);
  show("download", run?.has_model && run.rounds_done);
  showResults(run);
  if (!run) return;

  write("number", String(run.run));
  write("status", statusOf(run));
  write("epsilon", run.budget === null ? "No noise" : `ε ${(run.epsilon ?? 0).toFixed(2)} of ${run.budget.toFixed(2)}`);
  Object.assign(find("bar", HTMLProgressElement), { max: Math.max(1, run.rounds), value: run.rounds_done });
  const task = state === "running" && run.task ? ` · now: ${run.task}` : "";
  const planned = !run.has_controller && run.graph.tasks.some(({ phase }) => phase === "round");
  show("bar", planned);
  write("round", `${planned ? `${grouped(run.rounds_done)} of ${counted(run.rounds, "round")}` : counted(run.rounds_done, "round")} done${task}`);
}

/**
 * Offers the globals that tasks give, the last first. The model has its own button.
 * @param {Run | undefined} run
 */
function showResults(run) {
  const given = run?.graph.tasks.flatMap(({ outputs }) => Object.keys(outputs)).reverse();
  const tags = [...new Set(given)].filter((tag) => run && tag in run.graph.globals && !(run.has_model && tag === "model"));
  const choice = find("result", HTMLSelectElement);
  if (String(tags) !== String([...choice.options].map(({ value }) => value))) choice.replaceChildren(...tags.map((tag) => new Option(tag)));
  show("results-card", tags.length && (run?.rounds_done || run?.status === "finished"));
}

/**
 * These words are read aloud when they change, so they leave out what changes every round.
 * @param {Run} run
 */
function wordsFor(run) {
  if (run.status === "finished") return sentence(run.details || `The run has ended: ${statusOf(run)}`);
  if (run.waiting) return sentence(run.waiting);
  return { pending: "This run waits for the one before it to end.", starting: "Starting…", running: "The run is under way." }[run.status];
}
