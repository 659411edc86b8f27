// Draws what the client gives it.

import { barRow, counted, find, grouped, html, prose, say, show, write } from "./dom.js";
import { showLinks } from "./links.js";
import { Pace } from "./pace.js";
import { showMeasure } from "./plot.js";
import { showList, showReading } from "./reading.js";
import * as result from "./result.js";

export { showScores } from "./plot.js";
export { showAnswer } from "./result.js";

/** @import { Comparison, DataSummary, Progress, Status, Study } from "./pkg/tabswarm_web.js" */

/** More classes than this are summed up in one line. */
const CLASSES_SHOWN = 20;

/** @type {Study | undefined} */
let study;
/** @type {Status | undefined} */
let latest;
const [runPace, workPace] = [new Pace(), new Pace()];
let shownData = "";
let announced = "";

/** @param {Study} offered */
export function showStudy(offered) {
  study = offered;
  write("name", study.name);
  write("description", study.description);
  write("contact", study.contact);
  const facts = [];
  if (study.model) facts.push(["Model", study.model], ["Parameters", grouped(study.parameters)]);
  else if (study.kind) facts.push(["Tasks", study.tasks.join(", ")]);
  facts.push(["Rounds", grouped(study.rounds)]);
  find("facts", Element).replaceChildren(...facts.map(([title, text]) => entry(title, text)));
  say("wanted", study.wanted);
  showMeasure(study);
  show("contact-line", study.contact);
  show("privacy", study.budget);
  find("preview", Element).classList.toggle("labelled", study.labelled);
  show("scores", study.model);
  show("own", study.reads);
  find("terms", Element).replaceChildren(...study.terms.map(({ title, text }) => entry(title, text)));
  result.clear();
  runPace.reset();
}

/**
 * @param {string} title
 * @param {string} text
 */
const entry = (title, text) => html("div", {}, html("dt", {}, title), html("dd", {}, ...prose(text)));

/** @param {Progress} progress */
export function showProgress(progress) {
  const { status, key, joined } = progress;
  const { state } = status;
  if (state !== latest?.state) showWork();
  latest = status;
  document.body.dataset.state = state;
  document.body.classList.toggle("watching", joined || state === "finished");
  write("key", key);
  show("identity", key);
  write("words", status.words);
  say("problem", status.problem ?? "");
  show("problem", status.problem);
  // A screen reader hears of each change but the steps of a round, which pass in seconds.
  const phase = joined && state !== "reconnecting" ? (status.paused ? "Paused. " : "Joined. ") : "";
  const odd = status.oddities.length ? " Your data looks unlike the others’: see “Check your data”." : "";
  if ((phase || state) + odd !== announced) write("announcement", phase + status.words + odd);
  announced = (phase || state) + odd;

  showControls(progress);
  for (const id of ["facts", "before"]) show(id, study);
  show("during", study && !study.foreign);
  if (!study) return;
  // Chromium does not discard a hidden tab whose title changes, to save memory.
  document.title = `${joined && status.round ? `Round ${grouped(status.round)} · ` : ""}${study.name} · tabswarm`;
  showRound(study, progress);
  showData(study, progress);
  show("odd", status.oddities.length);
  showList("oddities", status.oddities);
  showBudget(study, status.epsilon_spent);
  showLinks(progress);
  show("more", study.public && state !== "finished" && state !== "error");
}

/** @param {number} [share] How much of the worker's job is done, while it has one. */
export function showWork(share) {
  const reading = share !== undefined && latest?.state === "loading";
  show("work", share !== undefined);
  show("work-words", reading);
  if (share === undefined) return workPace.reset();
  find("work", HTMLProgressElement).value = share || 0;
  write("work-words", [`${Math.floor(100 * share)}% read`, workPace.left(share, 1)].filter(Boolean).join(" · "));
}

/** @param {Uint8Array<ArrayBuffer>} file */
export function showModel(file) {
  if (study) result.showResult(file, study, latest?.data);
}

/** @param {Comparison} [comparison] */
export function showComparison(comparison) {
  showWork();
  result.showComparison(comparison);
}

/**
 * For what goes wrong outside the client.
 * @param {string} problem
 */
export function showFailure(problem) {
  const idle = { run: 0, round: 0, counted: 0, links: [], oddities: [], paused: false };
  const traffic = { direct: 0, turn: 0, via_tab: 0, via_relay: 0, relayed: 0 };
  showProgress({
    status: { state: "error", words: "Stopped.", problem, traffic, ...idle },
    key: "",
    joined: false,
    staying: false,
  });
}

/** @param {Progress} progress */
function showControls({ status: { state, paused }, joined, staying }) {
  const focused = document.activeElement;
  const over = state === "finished" || state === "error";
  const mayJoin = state === "ready" || state === "left";
  find("join", HTMLButtonElement).disabled = !mayJoin;
  find("leave", HTMLButtonElement).disabled = !joined && !staying;
  find("file", HTMLInputElement).disabled = joined || over || state === "left" || !study?.reads;
  show("chooser", !joined && !over && state !== "left");
  show("join", !over);
  show("pause", joined);
  write("pause", paused ? "Resume" : "Pause");
  show("leave", !over || staying);
  show("staying", staying);
  show("reload", state === "error" && !study?.foreign);
  show("agreement", mayJoin);
  // A control that is switched off would otherwise take the keyboard's place with it.
  if (focused?.matches(":disabled, [hidden], [hidden] *")) find("words", HTMLElement).focus({ preventScroll: true });
}

/**
 * @param {Study} study
 * @param {Progress} progress
 */
function showRound({ rounds }, { status, joined }) {
  const finished = status.state === "finished";
  show("progress", status.round > 0 && (joined || finished));
  Object.assign(find("bar", HTMLProgressElement), { max: rounds, value: status.round - (finished ? 0 : 1) });
  const own = status.counted ? ` · you are in ${counted(status.counted, "sum")}` : "";
  if (!joined || status.paused || status.state === "reconnecting") runPace.reset();
  const left = runPace.left(status.round, rounds + 1);
  write("round", `Round ${grouped(status.round)} of ${grouped(rounds)}${own}${left && ` · ${left}`}`);
}

/**
 * @param {Study} study
 * @param {Progress} progress
 */
function showData(study, { status: { state, data: read }, file }) {
  // While a file is being read, the summary is still that of the one before.
  const data = state === "loading" ? undefined : read;
  const text = JSON.stringify([data, file, study.public, study.model]);
  if (text === shownData) return;
  shownData = text;
  const source = file ?? "This tab’s slice of the node’s public data";
  const heldOut = data?.held_out ? `, and ${grouped(data.held_out)} to test with` : "";
  const nothing = study.public && !file ? "The node hands each tab a slice of public data." : "No file has been read.";
  const use = study.model ? `${counted(data?.training ?? 0, "example")} to train on${heldOut}` : counted(data?.reading.rows ?? 0, "example");
  write("data-words", data ? `${source}: ${use}.` : nothing);
  write("choose", file ? "Choose another file" : study.public ? "Choose your own file" : "Choose a file");
  find("classes", Element).replaceChildren(...classBars(data?.classes ?? []));
  show("classes", data?.classes.length);
  showReading(data?.reading, study.kind === "images");
}

/** @param {DataSummary["classes"]} classes */
function classBars(classes) {
  const listed = classes.length > CLASSES_SHOWN ? classes.slice(0, CLASSES_SHOWN - 1) : classes;
  const max = Math.max(1, ...listed.map(([, count]) => count));
  const rows = listed.map(([name, value]) => barRow(name, value, max, grouped(value)));
  const rest = classes.length - listed.length;
  return rest ? [...rows, html("li", { class: "rest" }, `and ${grouped(rest)} more classes`)] : rows;
}

/**
 * @param {Study} study
 * @param {number | undefined} spent
 */
function showBudget({ budget }, spent) {
  if (!budget) return;
  write("epsilon", spent === undefined ? "" : `ε ${spent.toFixed(2)}`);
  Object.assign(find("spent", HTMLProgressElement), { max: budget.epsilon, value: spent ?? 0 });
  const limit = `ε ${budget.epsilon.toFixed(2)} at δ ${budget.delta.toExponential()}`;
  write("budget", `The limit for ${budget.protects} is ${limit}. All tabs of this browser share one count.`);
}
