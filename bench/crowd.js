// A thousand native volunteers, each a process with a socket of its own, on one node. Linux only.
//
//   scripts/isolated node bench/crowd.js [--volunteers 1000] [--parameters 100000] [--rounds 5] [--binary PATH]

import { setTimeout as sleep } from "node:timers/promises";

import { stripes } from "../tests/support/files.js";
import { peakResident, processorSeconds, resident } from "./processes.js";
import { sized } from "./studies.js";
import { printRow, trial } from "./trial.js";

const MEGABYTES = 500;
/** They all share one address, as a school does. */
const AT_ONCE = 300;

await trial({ volunteers: 1000, parameters: 100_000, rounds: 5 }, async (world, { volunteers, rounds, ...options }) => {
  const { parameters, examples, settings } = sized(options.parameters);
  const node = await world.serveStripes(volunteers, { ...settings, "train.rounds": rounds });
  const idle = resident(node.pid);
  for (let count = 1; count <= volunteers; count++) {
    const data = world.write(`${count}.npz`, stripes(count, examples));
    world.start("join", node.url, "--data", data, "--yes", "--state", `volunteer-${count}`);
    if (count % AT_ONCE === 0 || count === volunteers) await node.event("joined", () => node.all("joined").length >= count);
  }
  console.log(`${volunteers} volunteers and ${parameters} parameters. The node had ${idle.toFixed(0)} MB, and ${resident(node.pid).toFixed(0)} MB once all had joined.\n`);

  const row = (...cells) => printRow(cells, 6, 13);
  row("Round", "counted", "cohorts", "seconds", "node's time", "relayed MB", "other MB", "node's MB", "at its peak");
  let spent = processorSeconds([node.pid]);
  while (node.all("round").length < rounds) {
    const seen = node.all("round").length;
    // On two cores, the volunteers' work may take longer than a test would wait.
    while (node.all("round").length === seen && node.status === undefined) await sleep(100);
    const { round, counted, cohorts, seconds, bytes } = await node.until("a round", () => node.all("round")[seen]);
    const before = spent;
    spent = processorSeconds([node.pid]);
    const megabytes = [bytes.relayed / 1e6, (bytes.node_in + bytes.node_out) / 1e6, resident(node.pid), peakResident(node.pid)];
    row(round, counted, cohorts, seconds.toFixed(1), (spent - before).toFixed(1), ...megabytes.map((figure) => figure.toFixed(0)));
  }
  const { status } = await node.finished();

  console.log();
  const peak = peakResident(node.pid);
  world.expect(status === "completed" && node.all("round").length === rounds, "every round completes, at its first attempt");
  world.expect(node.all("round").every(({ counted }) => counted === volunteers), "everybody is counted in every round");
  world.expect(peak < MEGABYTES, `the node stays under ${MEGABYTES} MB: its peak is ${peak.toFixed(0)}`);
});
