// Tasks that are written outside our crates, in crates/node/examples/sprouts.rs, with a node that has none of them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { binary } from "./support/program.js";
import { scenario } from "./support/scenario.js";

const executable = path.join(path.dirname(binary), "examples/sprouts");
const FILES = ["north", "south", "coast"].map((name) => fileURLToPath(new URL(`../examples/table/${name}.csv`, import.meta.url)));
const PLANS = Array.from({ length: 23 }, (_, plan) => 12 + plan / 2);

const bandOf = (temperature) => [14, 17, 20].filter((edge) => edge <= temperature).length;

/** The trays in each band, and those that sprouted, in all the files. */
function pooledBands() {
  const bands = Array.from({ length: 4 }, () => [0, 0]);
  for (const file of FILES) {
    const text = readFileSync(file, "utf8").toLowerCase().trim();
    const plain = text.includes(";") ? text.replaceAll(",", ".").replaceAll(";", ",") : text;
    const [names, ...rows] = plain.split(/\r?\n/).map((line) => line.split(","));
    for (const row of rows) {
      const [temperature, sprouted] = ["temperature", "sprouted"].map((name) => row[names.indexOf(name)]);
      if (Number.isNaN(parseFloat(temperature))) continue;
      bands[bandOf(Number(temperature))][0] += 1;
      bands[bandOf(Number(temperature))][1] += Number(sprouted === "yes");
    }
  }
  return bands;
}

async function serve(world) {
  const printer = world.startWith({ executable }, "study");
  assert.equal(await printer.exit(), 0);
  return world.node(["serve", world.write("sprouts.toml", printer.log), "--state", "node"]);
}

const join = (world, node, site, variables) =>
  world.startWith({ executable, variables }, "join", node.url, "--data", FILES[site % 3], "--yes", "--state", `site-${site}`);

/** The sizes of the parts that these volunteers have begun, the larger first. */
const parts = (volunteers) =>
  volunteers
    .flatMap(({ log }) => [...log.matchAll(/^Forecasting (\d+) plans/gm)].map(([, size]) => Number(size)))
    .sort((one, other) => other - one);

async function checkResults(node) {
  assert.equal((await node.finished()).status, "completed");
  const bands = pooledBands();
  assert.deepEqual(await node.call("GET", "/runs/1/globals/bands"), bands);
  const chance = ([trays, sprouted]) => (sprouted + 1) / (trays + 2);
  const chances = PLANS.map((plan) => [plan, chance(bands[bandOf(plan)])]);
  assert.deepEqual(await node.call("GET", "/runs/1/globals/chances"), chances);
}

scenario("a program's own tasks broadcast, read local rows, sum, scatter and gather", async (world) => {
  const node = await serve(world);
  // It cannot run the tasks, and says so without holding the others up.
  const stock = world.start("join", node.url, "--data", FILES[0], "--yes", "--state", "stock");
  await node.event("joined");
  const volunteers = [0, 1, 2].map((site) => join(world, node, site));
  await checkResults(node);
  for (const volunteer of [stock, ...volunteers]) assert.equal(await volunteer.exit(), 0);
  assert.match(stock.log, /does not implement "sprouts\.tally"/);
});

scenario("every item comes back once and in order when volunteers leave with their parts", async (world) => {
  const node = await serve(world);
  const slow = [0, 1, 2].map((site) => join(world, node, site, { SPROUTS_DELAY: "3600" }));
  await node.until("each volunteer to hold a part", () => parts(slow).length === 3);
  assert.deepEqual(parts(slow), [8, 8, 7]);

  const quick = [3, 4].map((site) => join(world, node, site));
  await node.event("joined", ({ volunteers }) => volunteers === 5);
  assert.deepEqual(parts(quick), []);
  assert.deepEqual(await Promise.all(["SIGKILL", "SIGINT", "SIGKILL"].map((signal, at) => slow[at].kill(signal))), ["SIGKILL", 0, "SIGKILL"]);

  await checkResults(node);
  for (const volunteer of quick) assert.equal(await volunteer.exit(), 0);
  assert.deepEqual(parts(quick), [8, 8, 7]);
});
