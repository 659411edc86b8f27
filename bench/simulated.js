// How `simulate` grows from a thousand volunteers to ten thousand, of whom a tenth leave in each round. Linux only.
//
//   node bench/simulated.js [--volunteers 10000] [--parameters 1000] [--rounds 2] [--binary PATH]

import { setTimeout as sleep } from "node:timers/promises";

import { STRIPES_STUDY, stripes } from "../tests/support/files.js";
import { peakResident, processorSeconds } from "./processes.js";
import { sized } from "./studies.js";
import { printRow, trial } from "./trial.js";

const LEAVING = 0.1;
const COUNTED = 0.85;
/** Ten times the volunteers may cost this many times as much, and still be called linear. */
const GROWTH = 12;

await trial({ volunteers: 10_000, parameters: 1000, rounds: 2 }, async (world, { rounds, ...options }) => {
  const { parameters, examples, settings } = sized(options.parameters);
  const keys = { ...settings, "train.rounds": rounds, measure: "{statistics=false,report=false}" };
  const overrides = Object.entries(keys).flatMap(([key, value]) => ["--set", `${key}=${value}`]);
  const row = (...cells) => printRow(cells, 11, 16);
  console.log(`${rounds} rounds of ${parameters} parameters\n`);
  row("Volunteers", "least counted", "of the rest, ≥", "processor s", "MB at the peak");

  const measure = async (volunteers) => {
    const files = [world.write("study.toml", STRIPES_STUDY), "--data", world.write("all.npz", stripes(1, volunteers * examples))];
    const run = world.start("simulate", ...files, "--peers", volunteers, "--dropout", LEAVING, "--no-plots", "--json", ...overrides);
    // A child's time is added to its parent's once it has ended.
    const before = processorSeconds([process.pid]);
    let megabytes = 0;
    for (; run.status === undefined; await sleep(200)) megabytes = Math.max(megabytes, peakResident(run.pid));
    if (run.status !== 0) throw new Error("the simulation failed");
    const seconds = processorSeconds([process.pid]) - before;
    const counted = Math.min(...run.all("round").map((round) => round.counted));
    // One who leaves late is still counted, so the least is what remains if all who left were.
    const share = (counted - volunteers * LEAVING) / (volunteers * (1 - LEAVING));
    row(volunteers, counted, `${(100 * share).toFixed(1)}%`, seconds.toFixed(1), megabytes.toFixed(0));
    return { share, seconds, megabytes };
  };
  const [few, many] = [await measure(options.volunteers / 10), await measure(options.volunteers)];

  console.log();
  world.expect(many.share >= COUNTED, `at least ${100 * COUNTED}% of those who stay are counted`);
  for (const [name, key] of [["time", "seconds"], ["memory", "megabytes"]]) {
    world.expect(many[key] <= GROWTH * few[key], `${name} grows linearly: ${(many[key] / few[key]).toFixed(1)} times`);
  }
});
