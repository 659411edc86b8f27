// Whether 32 real tabs finish the demo. Linux only.
//
//   taskset -c 0,1 scripts/isolated node bench/tabs.js [--tabs 32] [--rounds N] [--binary PATH]
//
// A run that is cut to `--rounds` is not held to the demo's accuracy.

import { availableParallelism } from "node:os";

import { relayed } from "../tests/support/scenario.js";
import { descendants, peakResident, processorSeconds, proportional, resident, sum, tabProcesses } from "./processes.js";
import { printErrors, printRow, trial } from "./trial.js";

const ACCURACY = 0.8;
/** The least share of all the updates that must be in a sum. */
const COUNTED = 0.95;

/** Each attempt at a round as it ends, until the run does. */
async function* attempts(node) {
  for (let index = 0; ; index++) {
    const event = await node.until("the node's next event", () => node.events[index]);
    if (event.event === "finished") return;
    if (event.event === "round" || event.event === "round_failed") yield event;
  }
}

/** How many of their cohorts' members the tabs say that they reach by each route. */
async function routes(tabs) {
  const read = () => [...document.querySelectorAll(".links tbody tr")].map(({ id, cells }) => [id, Number(cells[1].textContent)]);
  const tables = await Promise.all(tabs.map(({ page }) => page.evaluate(read)));
  return tables[0].map(([route], row) => `${sum(tables.map((table) => table[row][1]))} ${route}`).join(", ");
}

await trial({ tabs: 32, rounds: 0 }, async (world, options) => {
  const settings = { "start.volunteers": options.tabs, ...(options.rounds && { "train.rounds": options.rounds }) };
  const node = await world.node(["demo", "--volunteers", 0], settings);
  const tabs = await world.openMany(node.url, options.tabs);
  for (const tab of tabs) await tab.join();

  const browser = () => descendants().filter((pid) => pid !== node.pid);
  const [started, usedBefore] = [performance.now(), processorSeconds(browser())];
  const most = { browser: 0, tab: 0, node: 0 };
  const row = (...cells) => printRow(cells, 9, 12);
  console.log(`${tabs.length} tabs on ${availableParallelism()} cores\n`);
  row("Round", "counted", "cohorts", "seconds", "accuracy", "relayed kB", "browser MB");
  for await (const { event, round, counted, cohorts, seconds, accuracy, bytes, reasons } of attempts(node)) {
    const memory = sum(browser().map(proportional));
    most.browser = Math.max(most.browser, memory);
    most.tab = Math.max(most.tab, ...tabProcesses().map(resident));
    most.node = Math.max(most.node, peakResident(node.pid));
    const score = event === "round" ? `${(100 * accuracy).toFixed(1)}%` : "failed";
    row(round, counted, cohorts, seconds.toFixed(1), score, (bytes.relayed / 1e3).toFixed(0), memory.toFixed(0));
    if (Object.keys(reasons).length) console.log(`  left out: ${JSON.stringify(reasons)}`);
  }

  const { status, accuracy } = await node.finished();
  const [seconds, used] = [(performance.now() - started) / 1000, processorSeconds(browser()) - usedBefore];
  for (const tab of tabs) await tab.reaches("finished");
  const rounds = node.all("round");
  const counted = sum(rounds.map((round) => round.counted)) / (tabs.length * rounds.length);
  console.log(`\n${rounds.length} rounds in ${seconds.toFixed(0)} s, for which the browser ran ${used.toFixed(0)} s`);
  console.log(`Routes at the end: ${await routes(tabs)}. The node relayed ${relayed(rounds)} bytes of shares`);
  console.log(`Most memory: browser ${most.browser.toFixed(0)} MB, one tab ${most.tab.toFixed(0)} MB, node ${most.node.toFixed(0)} MB\n`);

  world.expect(status === "completed", "the run is complete, and every tab has its model");
  world.expect(counted >= COUNTED, `${100 * COUNTED}% of the updates are counted: ${(100 * counted).toFixed(1)}%`);
  if (!options.rounds) world.expect(accuracy >= ACCURACY, `the accuracy is ${100 * ACCURACY}%: ${(100 * accuracy).toFixed(1)}%`);
  world.expect(printErrors(tabs) === 0, "no tab logged an error");
});
