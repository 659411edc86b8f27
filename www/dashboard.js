// The organiser's dashboard: it asks the node what is new, and passes on the organiser's word.

import { Declined, Refused, call, read, readAfter, save, takeToken } from "./dashboard/api.js";
import { showFaults } from "./dashboard/faults.js";
import { showInvite } from "./dashboard/invite.js";
import { addToLog, clearLog } from "./dashboard/log.js";
import { showPlots } from "./dashboard/plots.js";
import { showRun, showRuns } from "./dashboard/runs.js";
import { showVolunteers } from "./dashboard/volunteers.js";
import { find, sentence, show, write } from "./dom.js";

/** @import { Attempt, Finished, LogEntry, Run } from "./dashboard/events.js" */

/** Milliseconds between two looks at the node. */
const PAUSE = 1000;

/**
 * What has been read of the run that is shown.
 * @type {{run: number, attempts: (Attempt & {seq: number})[], logged: number, finished?: Finished} | undefined}
 */
let shown;
/**
 * The run that the organiser picked. Without one, the page follows the node from run to run.
 * @type {number | undefined}
 */
let picked;
let hurry = () => {};

async function refresh() {
  /** @type {[any, Run[]]} */
  const [node, runs] = await Promise.all([read("/node"), read("/runs")]);
  const present = node.run ?? Math.max(0, ...runs.map(({ run }) => run));
  if (picked === present) picked = undefined;
  const run = runs.find(({ run }) => run === (picked ?? present));
  const before = shown?.run === run?.run ? shown : undefined;
  const route = `/runs/${run?.run}`;
  /** @type {[(Attempt & {seq: number})[], LogEntry[], any[]]} */
  const [attempts, entries, volunteers] = run
    ? await Promise.all([
        readAfter(`${route}/rounds`, before?.attempts.at(-1)?.seq ?? 0),
        readAfter(`${route}/log`, before?.logged ?? 0),
        read(`${route}/volunteers`),
      ])
    : [[], [], []];
  // A round may have ended between the two looks.
  if (run) run.rounds_done = Math.max(run.rounds_done, attempts.filter(({ event }) => event === "round").at(-1)?.round ?? 0);

  show("board", true);
  showInvite(node);
  showRun(run);
  showRuns(runs, run?.run, (chosen) => {
    picked = chosen;
    hurry();
  });
  if (!run) return;
  const finished = entries.map(({ event }) => event).find((event) => event?.event === "finished") ?? before?.finished;
  shown = { run: run.run, attempts: (before?.attempts ?? []).concat(attempts), logged: entries.at(-1)?.seq ?? before?.logged ?? 0, finished };
  if (!before) clearLog();
  addToLog(entries);
  showVolunteers(volunteers);
  if (before && !attempts.length && finished === before.finished) return;
  showPlots({ ...shown, planned: run.rounds, budget: run.budget });
  showFaults(shown.attempts);
  show("no-plots", !finished && !find("plots", HTMLElement).children.length);
}

async function watch() {
  for (;;) {
    const hurried = new Promise((resolve) => (hurry = () => resolve(undefined)));
    try {
      await refresh();
      write("away", "");
    } catch (error) {
      if (error instanceof Refused) return lock();
      document.body.dataset.state = "reconnecting";
      write("away", `${wordsOfError(error)} This page keeps trying.`);
    }
    await Promise.race([hurried, new Promise((resolve) => setTimeout(resolve, document.hidden ? 10 * PAUSE : PAUSE))]);
  }
}

/** @param {unknown} error */
const wordsOfError = (error) => (error instanceof Declined ? sentence(error.message) : "The node does not answer.");

function lock() {
  document.body.dataset.state = "locked";
  document.title = "tabswarm dashboard";
  find("board", HTMLElement).remove();
  write("away", "");
  show("locked", true);
}

/**
 * Does what a button asks for, and says so if it fails.
 * @param {string} id
 * @param {() => Promise<unknown>} action
 */
function onPress(id, action) {
  find(id, HTMLButtonElement).addEventListener("click", async () => {
    write("problem", "");
    await action().catch((error) => write("problem", wordsOfError(error)));
    hurry();
  });
}

/**
 * The button goes once it has worked, so the keyboard moves to the words that tell of it.
 * @param {number | undefined} run
 * @param {"start" | "stop"} order
 */
async function tell(run, order) {
  await call(`/runs/${run}/${order}`, { method: "POST" });
  find("words", HTMLElement).focus();
}

/**
 * The run that the question is about. The next one may begin while it is open.
 * @type {number | undefined}
 */
let doomed;

onPress("start", () => tell(shown?.run, "start"));
onPress("stop", async () => {
  doomed = shown?.run;
  write("confirm-title", `Stop run ${doomed}?`);
  find("confirm", HTMLDialogElement).showModal();
});
onPress("really-stop", () => tell(doomed, "stop"));
onPress("download", () => save(`/runs/${shown?.run}/model`, `run-${shown?.run}.safetensors`));
onPress("download-result", () => {
  const tag = find("result", HTMLSelectElement).value;
  return save(`/runs/${shown?.run}/globals/${tag}`, `run-${shown?.run}-${tag.replace(/_csv$/, ".csv")}`);
});

for (const button of document.querySelectorAll("dialog button")) {
  button.addEventListener("click", () => button.closest("dialog")?.close());
}
document.addEventListener("visibilitychange", () => hurry());
// A link with another token, pasted into this tab, loads nothing by itself.
addEventListener("hashchange", () => location.reload());
takeToken();
watch();
