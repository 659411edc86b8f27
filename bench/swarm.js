// Whole runs: `simulate` beside Flower's simulation, and what volunteers in real tabs download and wait for. Linux only.
//
//   scripts/bench swarm [--only simulation,joining,rounds]

import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { downloaded } from "../tests/support/download.js";
import { stripes } from "../tests/support/files.js";
import { counting, meshed, relayed } from "../tests/support/scenario.js";
import { runParts } from "./parts.js";
import { descendants, processorSeconds } from "./processes.js";
import { heading, ratios, row } from "./report.js";

const local = (file) => fileURLToPath(new URL(file, import.meta.url));
const overrides = (settings) => settings.flatMap((setting) => ["--set", setting]);
const secondsSince = (start) => (performance.now() - start) / 1000;

/** The cost of each round of a program that is held to one core. The first has the start-up in it. */
async function roundCosts(world, executable, words, volunteers, rounds) {
  const core = readFileSync("/proc/self/status", "utf8").match(/Cpus_allowed_list:\s*(\d+)/)[1];
  const others = new Set(descendants());
  const program = world.startWith({ executable, within: ["taskset", "-c", core] }, ...words, "--json");
  const costs = { clock: [], processor: [] };
  let [start, used] = [performance.now(), 0];
  for (let round = 0; round < rounds; round++) {
    // On a slow machine Flower's start outlasts a test's patience.
    while (!program.all("round")[round] && program.status === undefined && secondsSince(start) < 300) await sleep(10);
    const { counted } = await program.until("another round", () => program.all("round")[round]);
    if (counted !== volunteers) throw new Error(`${program.name} counted ${counted} updates`);
    const total = processorSeconds(descendants().filter((pid) => !others.has(pid)));
    costs.clock.push(secondsSince(start));
    costs.processor.push(total - used);
    [start, used] = [performance.now(), total];
  }
  await program.exit();
  return costs;
}

async function simulation(world, { binary }) {
  const [VOLUNTEERS, ROUNDS] = [100, 5];
  heading(`${VOLUNTEERS} simulated volunteers with 600 images each train 784-128-10 for one epoch a round, on one core`);
  const data = world.write("images.npz", stripes(1, 600 * VOLUNTEERS, 28));
  // One more round keeps the processes alive while the last is measured.
  const settings = ["model.preset='mlp'", `train={rounds=${ROUNDS + 1},epochs=1,holdout=0}`, "aggregate.cap=600"];
  const study = [local("../crates/node/demo/study.toml"), ...overrides(settings), "--state", "simulation"];
  const words = ["simulate", ...study, "--data", data, "--peers", VOLUNTEERS, "--no-plots"];
  const ours = await roundCosts(world, binary, words, VOLUNTEERS, ROUNDS);
  const script = [local("flower_simulation.py"), data, VOLUNTEERS, ROUNDS + 1];
  const theirs = await roundCosts(world, process.env.PYTHON, script, VOLUNTEERS, ROUNDS);

  for (const [name, { clock, processor }] of [["tabswarm, masked and proven", ours], ["Flower, unmasked", theirs]]) {
    row(`${name}: start and round one`, clock[0], "s");
    row("  each later round", clock.slice(1), "s");
    row("  its processor time", processor.slice(1), "s");
  }
  row("a later round, in processor time", ratios(theirs.processor.slice(1), ours.processor.slice(1)), "×");
  row("a later round, by the clock", ratios(theirs.clock.slice(1), ours.clock.slice(1)), "×", { atLeast: 3 });
}

/** Runs in a page. It notes when a button was last pressed, and when each state was first shown. */
function noteTimes() {
  window.times = {};
  addEventListener("click", () => (window.times.pressed = performance.now()), true);
  const observer = new MutationObserver((changes) => {
    for (const state of [...changes.map(({ oldValue }) => oldValue), document.body.dataset.state]) {
      window.times[state] ??= performance.now();
    }
  });
  observer.observe(document, { subtree: true, attributeFilter: ["data-state"], attributeOldValue: true });
}

async function joining(world) {
  heading("A tab with an empty cache joins two native volunteers who are waiting for it");
  const [times, sizes] = [[], {}];
  for (let turn = 0; turn < 5; turn++) {
    // With a cap no statistics come first, so the first work is training.
    const settings = { "model.preset": "'mlp'", "aggregate.cap": 120, name: `'Turn ${turn}'` };
    const node = await world.serveStripes(3, settings);
    const natives = [world.native(node.url), world.native(node.url)];
    await node.until("two volunteers", () => node.all("joined").length === 2);
    const profile = await world.profile();
    await profile.addInitScript(noteTimes);
    const tab = await world.volunteer(node.url, profile);
    await node.event("round", counting(3));
    times.push(await tab.page.evaluate(() => window.times));
    for (const encoding of ["br", "gzip"]) sizes[encoding] = await downloaded(tab, encoding);
    await profile.close();
    await Promise.all([node, ...natives].map((program) => program.kill()));
  }
  const between = (from, to) => times.map((time) => (time[to] - (time[from] ?? 0)) / 1000);
  row("from opening the link to the study's terms", between(undefined, "needs-data"), "s");
  row("from Join to training", between("pressed", "training"), "s", { atMost: 2 });
  row("from Join to dealing the first update", between("pressed", "sharing"), "s");
  row("all that it downloaded, with brotli", sizes.br / 1000, "kB", { atMost: 1000 });
  row("the same with gzip, as over plain HTTP", sizes.gzip / 1000, "kB");
}

async function rounds(world) {
  const TABS = 8;
  heading(`${TABS} tabs train on a small table`);
  const settings = { "start.volunteers": TABS, "train.rounds": 100_000 };
  const node = await world.node(["serve", local("../examples/table/study.toml"), "--state", "table"], settings);
  const tabs = await world.openMany(node.url, TABS);
  let start;
  for (const tab of tabs) {
    await tab.reaches("needs-data");
    await tab.page.setInputFiles("input[type=file]", local("../examples/table/north.csv"));
    await tab.join();
    start = performance.now();
  }
  await meshed(tabs);
  row("from the last Join until all are linked", secondsSince(start), "s");
  await node.nextRounds(2);
  const [used, done] = [processorSeconds(descendants()), await node.nextRounds(20)];
  const processor = (processorSeconds(descendants()) - used) / done.length;
  if (relayed(done) || !done.every(counting(TABS))) throw new Error("a tab was not counted, or lost a link");
  row("a round", done.map(({ seconds }) => seconds), "s", { atMost: 0.5 });
  for (const phase in done[0].phases) row(`  ${phase}`, done.map(({ phases }) => phases[phase]), "s");
  row("its processor time, in the browser and the node", processor, "s");
  await Promise.all([node.kill(), ...tabs.map((tab) => tab.page.context().close())]);
}

await runParts({ simulation, joining, rounds }, {});
