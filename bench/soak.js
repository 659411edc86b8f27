// Whether memory and connections stay flat, in the node and in a tab, while other volunteers come and go. Linux only.
//
//   scripts/isolated node bench/soak.js [--minutes 60] [--step 5] [--samples target/soak.jsonl] [--binary PATH]
//
// Every `--step` seconds a round starts, a tab goes in the middle of it and comes back or is replaced, and a native
// volunteer is replaced. No garbage collection is forced.

import { appendFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { stripes } from "../tests/support/files.js";
import { meshed } from "../tests/support/scenario.js";
import { until } from "../tests/support/until.js";
import { descendants, openFiles, processorSeconds, resident, sum, tabProcesses, threads } from "./processes.js";
import { PACED, paceRound } from "./studies.js";
import { printErrors, printRow, trial } from "./trial.js";

const [VISITORS, NATIVES] = [2, 2];
/** The table's columns. The first is left out of the verdict, as caches fill and code is compiled in it. */
const PERIODS = 6;
/** The most `RTCPeerConnection`s that a page may hold. */
const BROWSER_LIMIT = 500;

/**
 * What must stay flat. Garbage comes and goes, so each is judged by its least value in a period, which may rise by a
 * tenth or by this much, whichever is more.
 */
const SLACK = {
  "node: resident MB": 2,
  "node: open files": 4,
  "node: sockets": 2,
  "node: threads": 4,
  "tab: resident MB": 10,
  "tab: JavaScript heap MB": 1,
  "tab: page's wasm MB": 0.5,
  "tab: worker's wasm MB": 0.5,
  "tab: DOM nodes": 200,
  "tab: listeners": 50,
  "tab: RTCPeerConnections held": 20,
  "tab: links open": 1,
};

/** The ways in which a tab goes. Each gives the tab that takes its place. */
async function close(tab, arrive) {
  await tab.page.close();
  return arrive();
}

async function leave(tab) {
  await tab.press("Leave");
  await tab.reaches("left");
  await tab.press("Join");
  return tab;
}

async function reload(tab) {
  await tab.page.reload();
  await tab.choose(stripes(0));
  await until(`${tab.name} to read its file`, async () => !["needs-data", "loading"].includes(await tab.state()));
  if ((await tab.state()) === "ready") await tab.join();
  return tab;
}

/** Loading a page costs most, so it is done in two steps of five. */
const GOINGS = [close, leave, reload, leave, leave];

/** Gives a function that measures the node and the tab, which must be the only one so far. */
async function gauges(node, state, tab) {
  const pid = await until("the tab's worker", () => tabProcesses()[0]);
  const session = await tab.page.context().newCDPSession(tab.page);
  await session.send("Performance.enable");
  const glue = tab.requests.find((url) => url.includes("tabswarm_web.js"));
  // Initialising the module again only gives its exports.
  const wasm = (place) => place.evaluate(async (url) => (await (await import(url)).default()).memory.buffer.byteLength / 1e6, glue);
  const size = (name) => statSync(path.join(state, name), { throwIfNoEntry: false })?.size ?? 0;

  return async () => {
    const { metrics } = await session.send("Performance.getMetrics");
    const metric = (wanted) => metrics.find(({ name }) => name === wanted).value;
    const files = openFiles(node.pid);
    return {
      "node: resident MB": resident(node.pid),
      "node: open files": files.length,
      "node: sockets": files.filter((file) => file.startsWith("socket:")).length,
      "node: threads": threads(node.pid).length,
      "tab: resident MB": resident(pid),
      "tab: JavaScript heap MB": metric("JSHeapUsedSize") / 1e6,
      "tab: page's wasm MB": await wasm(tab.page),
      "tab: worker's wasm MB": await wasm(tab.page.workers()[0]),
      "tab: DOM nodes": metric("Nodes"),
      "tab: listeners": metric("JSEventListeners"),
      "tab: RTCPeerConnections held": metric("RTCPeerConnections"),
      "tab: links open": (await tab.peers()).length,
      totals: {
        "rounds done": node.all("round").length,
        "rounds failed": node.all("round_failed").length,
        "sums that the tab is in": Number((await tab.text()).match(/you are in ([\d,]+)/)?.[1].replaceAll(",", "") ?? 0),
        "volunteers seen": new Set(node.all("joined").map(({ peer }) => peer)).size,
        "RTCPeerConnections made": await tab.page.evaluate(() => window.probe.made()),
        "state folder MB": sum(readdirSync(state, { recursive: true }).map(size)) / 1e6,
      },
    };
  };
}

const figure = (name, value) => value.toFixed(name.endsWith("MB") ? 1 : 0);

function report(world, samples, minutes) {
  const end = (period) => (minutes * (period + 1)) / PERIODS;
  const periodOf = ({ minute }) => Math.min(PERIODS - 1, Math.floor((minute / minutes) * PERIODS));
  const periods = Array.from({ length: PERIODS }, (_, period) => samples.filter((sample) => periodOf(sample) === period));
  if (periods.some((period) => period.length === 0)) throw new Error("a period has no sample: give more --minutes");
  const extreme = (which, period, name) => which(...period.map((sample) => sample[name]));
  const row = (name, cell) => printRow([name, ...periods.map(cell)], 30, 14);

  row("Least–most, up to minute", (_, period) => +end(period).toFixed(1));
  for (const name of Object.keys(SLACK)) {
    row(name, (period) => [Math.min, Math.max].map((which) => figure(name, extreme(which, period, name))).join("–"));
  }
  console.log("\nSo far");
  for (const name of Object.keys(samples[0].totals)) row(name, (period) => figure(name, period.at(-1).totals[name]));

  console.log();
  for (const [name, slack] of Object.entries(SLACK)) {
    const [early, late] = [periods[1], periods.at(-1)].map((period) => extreme(Math.min, period, name));
    world.expect(late - early <= Math.max(slack, early / 10), `${name} is flat: ${figure(name, early)}, then ${figure(name, late)}`);
  }
  const { totals } = samples.at(-1);
  world.expect(totals["RTCPeerConnections made"] > BROWSER_LIMIT, `the tab made more than ${BROWSER_LIMIT} connections`);
  world.expect(totals["sums that the tab is in"] >= 0.95 * totals["rounds done"], "it is in 95% of the sums");
  world.expect(totals["rounds failed"] <= 0.05 * totals["rounds done"], "at most 5% of the rounds failed");
}

await trial({ minutes: 60, step: 5, samples: "target/soak.jsonl" }, async (world, options) => {
  const node = await world.serveStripes(3, PACED);
  const staying = await world.volunteer(node.url);
  const measure = await gauges(node, path.join(world.folder, "node"), staying);

  const profile = await world.profile();
  const arrive = () => world.volunteer(node.url, profile);
  const [visitors, natives, samples] = [[], [], []];
  while (visitors.length < VISITORS) visitors.push(await arrive());
  while (natives.length < NATIVES) natives.push(world.native(node.url));
  const present = () => node.events.findLast(({ event }) => event === "joined" || event === "left")?.volunteers;
  const everybody = () => node.until("everybody to have joined", () => present() === 1 + VISITORS + NATIVES);
  await everybody();

  writeFileSync(options.samples, "");
  const used = () => processorSeconds([process.pid, ...descendants()]);
  const [started, usedBefore] = [performance.now(), used()];
  const seconds = () => (performance.now() - started) / 1000;
  for (let round = 1; seconds() < 60 * options.minutes; round++) {
    const next = sleep(1000 * options.step);
    await paceRound(node, async () => visitors.push(await GOINGS[round % GOINGS.length](visitors.shift(), arrive)));
    await natives.shift().kill();
    natives.push(world.native(node.url));
    await next;
    await everybody();
    samples.push({ minute: seconds() / 60, ...(await measure()) });
    appendFileSync(options.samples, `${JSON.stringify(samples.at(-1))}\n`);
  }

  console.log(`${(seconds() / 60).toFixed(1)} minutes, on ${((used() - usedBefore) / seconds()).toFixed(2)} of a core\n`);
  report(world, samples, options.minutes);
  world.expect(printErrors([staying]) === 0, "the tab logged no error");
  const linked = await meshed([staying, ...visitors]).then(() => true, () => false);
  world.expect(linked, "it still links to every other tab");
});
