// The protocol's cost beside its peers, in processor time on one thread each:
// scripts/bench protocol [--repeats 5] [--only native|tab|large]
//
// Natively a round meets Flower's SecAgg+ and Prio, and in a real tab it meets Prio. Prio takes some 20 s, and so runs once.
// `--only large` measures a tab's memory with 10,000,000 parameters instead. It needs minutes, and about 12 GB.

import { execFileSync } from "node:child_process";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { binary } from "../tests/support/program.js";
import { sum } from "./processes.js";
import { heading, inTurns, ratios, row } from "./report.js";
import { roundsInTab } from "./seated.js";
import { MILLION } from "./studies.js";
import { trial } from "./trial.js";

const COHORT = 16;
/** The phases of bench/round.rs that only the proof needs. */
const PROOF = ["prove", "query", "decide"];

const TEN_MILLION = {
  parameters: 10_007_315,
  examples: 8,
  settings: {
    ...MILLION.settings,
    model: `{layers=[${'{kind="dense",units=3143},{kind="relu"},'.repeat(2)}]}`,
  },
};

/** Runs a program that prints JSON. */
function figures(program, ...words) {
  if (!program) throw new Error("run this through scripts/bench, which installs the peers");
  const env = { ...process.env, RAYON_NUM_THREADS: "1" };
  return JSON.parse(execFileSync(program, words.map(String), { env, encoding: "utf8" }));
}

/** Milliseconds by role, with the proof and without. */
function ours(cohort, length, ...noise) {
  const round = figures(path.join(path.dirname(binary), "examples/round"), cohort, length, ...noise);
  const whole = (phases) => sum(Object.values(phases));
  const unproven = (phases) => whole(phases) - sum(PROOF.map((phase) => phases[phase] ?? 0));
  const [volunteer, node] = [whole(round.volunteer), whole(round.node)];
  return { ...round, volunteer, node, masking: unproven(round.volunteer), unmasking: unproven(round.node) };
}

const flower = (length) => figures(process.env.PYTHON, fileURLToPath(new URL("secaggplus.py", import.meta.url)), COHORT, length);
const each = (turns, name) => turns.map((turn) => turn[name]);

function compare([label, mine], [peer, theirs], atLeast) {
  row(label, mine, "ms");
  row(`  ${peer}`, theirs, "ms");
  row("  ratio", ratios(theirs, mine), "×", { atLeast });
}

async function natively(repeats, prio) {
  const race = (length) => inTurns(repeats, { ours: () => ours(COHORT, length), flower: () => flower(length) });
  heading(`${COHORT} × 100,000, native`);
  const short = await race(100_000);
  compare(["a volunteer, with the proof", each(short.ours, "volunteer")], ["Flower's client", each(short.flower, "client")], 2);

  heading(`${COHORT} × 1,000,000, native`);
  const long = await race(1_000_000);
  compare(["a volunteer, without the proof", each(long.ours, "masking")], ["Flower's client", each(long.flower, "client")], 3);
  compare(["the node, without the proof", each(long.ours, "unmasking")], ["Flower's server", each(long.flower, "server")], 5);
  compare(["the node, with the proof", each(long.ours, "node")], [`Prio's aggregators, one report × ${COHORT}`, COHORT * prio.aggregators], 200);
  row("a volunteer, with the proof", each(long.ours, "volunteer"), "ms");
  row("a volunteer's upload", long.ours[0].upload / 1e6, "bytes a value");
  row("  Prio's", prio.bytes / 1e6, "bytes a value");
  row("the node's intake", long.ours[0].intake / 1e6, "bytes a value");

  heading("Other shapes, native and with the proof: a volunteer, the node, a volunteer's upload and the node's intake");
  for (const shape of [[8, 100], [16, 100], [6, 44_426], [3, 1_000_000], [8, 100_000, 1]]) {
    const { turns } = await inTurns(repeats, { turns: () => ours(...shape) });
    row(`${shape[0]} × ${shape[1].toLocaleString("en-GB")}${shape[2] ? ", with noise" : ""}`, each(turns, "volunteer"), "ms");
    row("", each(turns, "node"), "ms");
    for (const name of ["upload", "intake"]) row("", turns[0][name] / 1e3, "kB");
  }
}

async function inTab(world, repeats, prio) {
  heading(`${COHORT} × 1,000,000, in a tab among native volunteers`);
  const { worker, tab } = await roundsInTab(world, MILLION, { cohort: COHORT, tabs: 1, warmUp: 2, rounds: repeats });
  compare(["the tab's worker", worker], ["Prio's client and aggregators, one report", prio.client + prio.aggregators], 50);
  row("all the tab's threads, with the network", tab, "ms");
}

async function large(world) {
  heading("10,000,000 parameters: the peak of a tab's process over two rounds");
  for (const [cohort, tabs] of [[3, 3], [COHORT, 1]]) {
    const { peaks, worker } = await roundsInTab(world, TEN_MILLION, { cohort, tabs, warmUp: 0, rounds: 2 });
    row(`a cohort of ${cohort}, the largest of ${tabs}`, Math.max(...peaks), "MB", { atMost: 1000 });
    row("  a round in the worker", worker, "ms");
  }
}

await trial({ repeats: 5, only: "" }, async (world, { repeats, only }) => {
  if (!["", "native", "tab", "large"].includes(only)) throw new Error("--only takes native, tab or large");
  if (only === "large") return large(world);
  const prio = figures(process.env.PRIO, 1_000_000);
  if (only !== "tab") await natively(repeats, prio);
  if (only !== "native") await inTab(world, repeats, prio);
});
