// Training speed in one Chromium, on one thread each: the shipped worker against TensorFlow.js.
// The contenders take turns, so that whatever disturbs the machine disturbs them alike.

import { mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";

import { chromium } from "playwright-core";

import { chromiumFlags, locate } from "../tests/support/chromium.js";
import { Program } from "../tests/support/program.js";
import { MODELS } from "./models.js";
import { tabswarm } from "./tabswarm.js";
import { tensorflow } from "./tensorflow.js";

/** Seconds of untimed training, in which the browser compiles each contender's hot code. */
const WARM_UP = 3;

const { values } = parseArgs({
  options: {
    seconds: { type: "string", default: "1" },
    repeats: { type: "string", default: "7" },
    json: { type: "boolean" },
  },
});
const [seconds, repeats] = [Number(values.seconds), Number(values.repeats)];
if (!(seconds > 0 && Number.isInteger(repeats) && repeats > 0)) {
  throw new Error("--seconds takes a positive number, and --repeats a positive whole one");
}

/** One row for each contender. A contender is a function that trains for so many seconds, and gives its speed. */
async function race(model, contenders) {
  const rows = [];
  for (const [name, train] of Object.entries(contenders)) {
    try {
      await train(WARM_UP);
      rows.push({ name, train, speeds: [] });
    } catch (error) {
      const kernel = error.message.match(/Kernel '\w+' not registered/);
      if (!kernel) throw error;
      rows.push({ name, cannot: kernel[0] });
    }
  }
  for (let turn = 0; turn < repeats; turn++) {
    for (const { train, speeds } of rows) speeds?.push(await train(seconds));
  }
  return rows.map(({ name, speeds, cannot }) => ({
    model: model.name,
    batch: model.batch,
    contender: name,
    cannot,
    samples_per_second: speeds && spread(speeds),
    // Each ratio is of two turns that ran side by side.
    ratio: speeds && spread(speeds.map((speed, turn) => rows[0].speeds[turn] / speed)),
  }));
}

function spread(figures) {
  const sorted = figures.toSorted((a, b) => a - b);
  const median = (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
  return { median, least: sorted[0], most: sorted.at(-1) };
}

function print({ model, batch, contender, cannot, samples_per_second: speed, ratio }) {
  const range = ({ median, least, most }, digits, unit) => {
    const text = (figure) => figure.toLocaleString("en-GB", { minimumFractionDigits: digits, maximumFractionDigits: digits });
    return `${text(median)}${unit} (${text(least)} to ${text(most)})`;
  };
  const ours = contender === "tabswarm";
  if (ours) console.log(`\n${model}, batch ${batch}`);
  const figures = cannot ? `cannot train it: ${cannot}` : range(speed, 0, " samples/s");
  console.log(`  ${contender.padEnd(11)}${ours || cannot ? figures : `${figures.padEnd(44)}tabswarm ${range(ratio, 1, "×")}`}`);
}

const folder = mkdtempSync(path.join(tmpdir(), "tabswarm-bench-"));
// With no volunteers the node only serves the client, and takes no processor time.
const node = new Program(["demo", "--volunteers", "0", "--no-open", "--listen", "127.0.0.1:0", "--json"], folder);
let browser;
try {
  const { origin } = new URL((await node.event("listening")).join_url);
  browser = await chromium.launch({ executablePath: locate("chromium"), args: chromiumFlags() });
  if (!values.json) {
    console.log(`Chromium ${browser.version()} on ${cpus()[0].model}. SGD with momentum, one thread each.`);
    console.log(`The median of ${repeats} turns of ${seconds} s, with the least and the most.`);
  }
  for (const model of MODELS) {
    const context = await browser.newContext();
    const rows = await race(model, {
      tabswarm: await tabswarm(context, model),
      "tfjs wasm": await tensorflow(context, origin, model, "wasm"),
      "tfjs cpu": await tensorflow(context, origin, model, "cpu"),
    });
    rows.forEach((row) => (values.json ? console.log(JSON.stringify(row)) : print(row)));
    await context.close();
  }
} finally {
  await browser?.close();
  await node.kill();
  rmSync(folder, { recursive: true });
}
