// The Python controller and client of examples/python, with the real binary.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

import { binary } from "./support/program.js";
import { scenario } from "./support/scenario.js";

const inProject = (name) => fileURLToPath(new URL(`../${name}`, import.meta.url));
const LOGISTIC = inProject("examples/python/logistic.py");
const TRIALS = inProject("tests/support/trials.py");
const FILES = ["north", "south", "coast"].map((name) => inProject(`examples/table/${name}.csv`));

const executable = ["python3", "/usr/bin/python3"].find((name) => spawnSync(name, ["-c", "import numpy"]).status === 0);
assert.ok(executable, "No Python here has NumPy. scripts/test installs it.");

/** A node with no run, and a way to start Python scripts that know its token. */
async function begin(world) {
  const node = await world.node(["serve", "--state", "node"]);
  const { api_url: api, token } = await node.event("listening");
  const variables = {
    TABSWARM: binary,
    TABSWARM_TOKEN: token,
    PYTHONPATH: inProject("examples/python"),
    PYTHONDONTWRITEBYTECODE: "1",
    // NumPy may be installed in the user's own home.
    HOME: process.env.HOME,
  };
  return { node, api, python: (...words) => world.startWith({ executable, variables }, ...words) };
}

/** The JSON lines of a script that has succeeded. */
async function results(script) {
  assert.equal(await script.exit(), 0);
  return script.log.split("\n").filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
}

scenario("Python clients fit the logistic regression that NumPy fits with all the files at hand", async (world) => {
  const { node, api, python } = await begin(world);
  const controller = python(LOGISTIC, "organise", api, "--rounds", 8);
  const clients = FILES.map((file, site) => python(LOGISTIC, "join", node.url, file, "--yes", "--state", `site-${site}`));

  for (const client of clients) {
    assert.equal(await client.exit(), 0);
    assert.equal(client.log.match(/^Round \d: counted$/gm).length, 8);
  }
  const lines = await results(controller);
  const rounds = lines.filter((line) => line.round);
  assert.deepEqual(rounds.map(({ counted }) => counted), Array(8).fill(3));

  const [expected] = await results(python(TRIALS, "descend", 8, ...FILES));
  const error = Math.max(...Object.values(lines.at(-1).weights).map((weight, at) => Math.abs(weight - expected.weights[at])));
  world.note(`loss ${rounds[0].loss.toFixed(3)} to ${rounds[7].loss.toFixed(3)}; weights within ${error.toExponential(1)}`);
  assert.ok(error < 1e-5);
  assert.ok(rounds[7].loss < 0.8 * rounds[0].loss);
});

scenario("a vector that does not fit is refused with its fault, and a stopped run gives 409", async (world) => {
  const { api, python } = await begin(world);
  const [found] = await results(python(TRIALS, "refusals", api));
  assert.match(found.short, /has 9 numbers, and the study takes 10/);
  assert.match(found.long, /has 11 numbers, and the study takes 10/);
  assert.match(found.matrix, /2 dimensions, of sizes \[2, 5\]/);
  assert.match(found.nan, /NaN at index 3/);
  assert.match(found.norm, /norm of 6, and the study's bound is 5/);
  assert.match(found.complex, /real numbers/);
  assert.deepEqual(found.sum, [0, 3, -1.5, 0, 0, 0, 0, 0, 0, 3]);
  assert.equal(found.stopped, 409);
});

scenario("a sum has noise of the stated scale", async (world) => {
  const { api, python } = await begin(world);
  const [length, bound, noise] = [20_000, 3, 2];
  const [found] = await results(python(TRIALS, "noise", api, length, bound, noise));
  // Each of 3 volunteers adds enough that any 2 make the whole. The limits are 6 standard errors.
  const stated = noise * bound * Math.sqrt(3 / 2);
  world.note(`standard deviation ${found.deviation.toFixed(3)}, stated ${stated.toFixed(3)}`);
  assert.equal(found.counted, 3);
  assert.ok(Math.abs(found.deviation / stated - 1) < 6 / Math.sqrt(2 * length));
  assert.ok(Math.abs(found.mean) < (6 * stated) / Math.sqrt(length));
  assert.ok(Math.abs(found.within_one - 0.6827) < 6 * Math.sqrt(0.22 / length));
});
