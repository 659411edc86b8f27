// Training speed beside the peers, on one thread each: scripts/bench training [--seconds 1] [--repeats 5] [--only tab|native]
//
// In one Chromium the shipped worker meets TensorFlow.js, and natively the trainer meets PyTorch and Opacus.
// With --layers it times tabswarm alone, on many kinds and sizes of layer, and --only takes a pattern for the cases' names.

import { mkdtempSync, rmSync } from "node:fs";
import { availableParallelism, cpus, tmpdir } from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";

import { chromium } from "playwright-core";

import { chromiumFlags, locate } from "../tests/support/chromium.js";
import { Program } from "../tests/support/program.js";
import { timeLayers } from "./layers.js";
import { LENET, MLP, TABLE, caseOf } from "./models.js";
import { heading, inTurns, note, ratios, row } from "./report.js";
import { tabswarm } from "./tabswarm.js";
import { tensorflow } from "./tensorflow.js";
import { native, pytorch, speed, wasm } from "./trainers.js";

/** Processor seconds of untimed training, in which each contender's hot code is compiled. */
const WARM_UP = 3;

/** How many times quicker than a peer tabswarm is to be. */
const IN_A_TAB = [
  [TABLE, { "TensorFlow.js wasm": 15 }],
  [MLP, { "TensorFlow.js wasm": 8 }],
  [LENET, { "TensorFlow.js cpu": 120 }],
];
const NATIVELY = [
  [LENET, "sgd", "PyTorch", 2],
  [MLP, "private", "Opacus with ghost clipping", 2],
];

const { values } = parseArgs({
  options: {
    seconds: { type: "string", default: "1" },
    repeats: { type: "string", default: "5" },
    only: { type: "string", default: "" },
    layers: { type: "boolean" },
  },
});
const [seconds, repeats] = [Number(values.seconds), Number(values.repeats)];
if (!(seconds > 0 && Number.isInteger(repeats) && repeats > 0)) {
  throw new Error("--seconds takes a positive number, and --repeats a positive whole one");
}
if (!values.layers && !["", "tab", "native"].includes(values.only)) throw new Error("--only takes tab or native");

async function race(title, contenders, targets) {
  heading(title);
  const able = {};
  for (const [name, contender] of Object.entries(contenders)) {
    try {
      for (const start = await contender.clock(); (await contender.clock()) < start + WARM_UP; ) await contender.train(1);
      able[name] = () => speed(contender, seconds);
    } catch (error) {
      const kernel = error.message.match(/Kernel '\w+' not registered/);
      if (!kernel || name in targets) throw error;
      note(name, `cannot train it: ${kernel[0]}`);
    }
  }
  const { tabswarm: ours, ...peers } = await inTurns(repeats, able);
  row("tabswarm", ours, "examples/s");
  for (const [name, theirs] of Object.entries(peers)) {
    row(name, theirs, "examples/s");
    row(`beside ${name}`, ratios(ours, theirs), "×", { atLeast: targets[name] });
  }
}

async function inChromium(flags, use) {
  const browser = await chromium.launch({ executablePath: locate("chromium"), args: [...chromiumFlags(), ...flags] });
  try {
    console.log(`Chromium ${browser.version()}.`);
    await use(browser);
  } finally {
    await browser.close();
  }
}

async function raceInTabs(browser) {
  const folder = mkdtempSync(path.join(tmpdir(), "tabswarm-bench-"));
  // With no volunteers the node only serves the client, and takes no processor time.
  const node = new Program(["demo", "--volunteers", "0", "--no-open", "--listen", "127.0.0.1:0", "--json"], folder);
  try {
    const { origin } = new URL((await node.event("listening")).join_url);
    for (const [model, targets] of IN_A_TAB) {
      const context = await browser.newContext();
      const contenders = {
        tabswarm: await tabswarm(context, model),
        "TensorFlow.js wasm": await tensorflow(context, origin, model, "wasm"),
        "TensorFlow.js cpu": await tensorflow(context, origin, model, "cpu"),
      };
      await race(`${model.name} in a tab, batch ${model.batch}`, contenders, targets);
      await context.close();
    }
  } finally {
    await node.kill();
    rmSync(folder, { recursive: true });
  }
}

async function raceNatively(ours) {
  const theirs = await pytorch();
  try {
    for (const [model, work, peer, target] of NATIVELY) {
      const request = { ...caseOf(model), work };
      const contenders = { tabswarm: await ours.prepare(request), [peer]: await theirs.prepare(request) };
      const title = `${model.name} natively${work === "private" ? " with DP-SGD" : ""}, batch ${model.batch}`;
      await race(title, contenders, { [peer]: target });
    }
  } finally {
    theirs.close();
  }
}

/** By the clock, unlike all the rest, so it means something only on a machine that is otherwise idle. */
async function raceThreads(ours) {
  const most = Math.min(availableParallelism(), 4);
  const on = (threads) => async () => {
    const { train } = await ours.prepare({ ...caseOf(LENET), work: "sgd", threads });
    return speed({ train, clock: () => performance.now() / 1000 }, seconds);
  };
  const { one, several } = await inTurns(repeats, { one: on(1), several: on(most) });
  heading(`${LENET.name} natively on ${most} threads, by the clock`);
  row("beside one thread", ratios(several, one), "×");
}

console.log(`${cpus()[0].model}. One thread each, by processor time. The median of ${repeats} turns.`);
const ours = await native();
try {
  if (values.layers) {
    // Every function is optimised at once, which spares each case its own warming up.
    await inChromium(["--js-flags=--no-liftoff"], async (browser) => {
      await timeLayers({ native: ours, wasm: await wasm(browser) }, { only: values.only, seconds: seconds / 20, repeats });
    });
  } else {
    if (values.only !== "native") await inChromium([], raceInTabs);
    if (values.only !== "tab") {
      await raceNatively(ours);
      await raceThreads(ours);
    }
  }
} finally {
  ours.close();
}
