// What `simulate` and `check` tell the organiser: the file of plots, the graph, and the terminal's progress bar.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import { STRIPES_STUDY, stripes } from "./support/files.js";
import { scenario } from "./support/scenario.js";

const example = (name) => fileURLToPath(new URL(`../examples/${name}`, import.meta.url));
const SITES = ["north", "south", "coast"].map((site) => example(`table/${site}.csv`));
const VECTORS = `name = "Sums"\ndata = { kind = "vector", length = 4 }\naggregate.bound = 10.0`;
const OWN_TASK = `${readFileSync(example("table/study.toml"), "utf8").split("[model]")[0]}
[[task]]
name = "count"
on = "volunteers"
run = "my.count"
inputs = { rows = "local" }
outputs = { total = { mode = "sum", length = 1, bound = 1000.0 } }`;

const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** The words that simulate a few rounds of stripes. */
function simulation(world, rounds) {
  const files = [world.write("stripes.toml", STRIPES_STUDY), "--data", world.write("all.npz", stripes(1, 600))];
  return ["simulate", ...files, "--set", `train.rounds=${rounds}`];
}

/** Opens the file that a simulation wrote. */
function openPlots(world, { events }) {
  return world.open(pathToFileURL(path.resolve(world.folder, events.at(-1).plots)).href);
}

scenario("the plots are one file, with each alone and all pooled beside the federated result", async (world) => {
  const name = "</script><!-- <b>{script}</b>";
  const flags = ["--peers", 6, "--split", "labels:1", "--test", world.write("test.npz", stripes(0)), "--json"];
  const words = [...simulation(world, 8), ...flags, "--set", `name=${name}`];
  const run = await world.run(...words);
  const [{ federated, alone, pooled }, end] = [run.all("baselines")[0], run.events.at(-1)];
  assert.equal(path.dirname(end.plots), path.dirname(end.model));
  assert.ok(run.log.includes(`The plots are in ${end.plots}`));

  // A volunteer who has seen one class of three always guesses it.
  assert.deepEqual(alone.map(({ accuracy }) => percent(accuracy)), Array(6).fill("33.3%"));
  assert.equal(federated.accuracy, end.accuracy);
  assert.ok(pooled.accuracy > 0.95, run.log);

  const tab = await openPlots(world, run);
  await tab.shows(/same 120 test examples/);
  assert.equal(await tab.page.locator("h1").innerText(), name);
  const figures = await tab.page.locator("#comparison .figure").allInnerTexts();
  assert.deepEqual(figures, [percent(end.accuracy), "33.3%", percent(pooled.accuracy)]);
  await tab.page.getByRole("region", { name: "Accuracy", exact: true }).getByText("Each alone 33.3%").waitFor();
  assert.equal(await tab.page.locator(".plot .curve").count(), 2);
  assert.deepEqual([tab.requests, tab.errors], [[tab.page.url()], []]);

  const plain = await world.run(...words, "--no-plots");
  const { model, plots } = plain.events.at(-1);
  assert.deepEqual([plots, plain.all("baselines")], [undefined, []]);
  assert.equal(existsSync(path.resolve(world.folder, model, "../plots.html")), false);
  assert.deepEqual(...[model, end.model].map((file) => readFileSync(path.resolve(world.folder, file))));
});

scenario("a graph's own metrics are plotted", async (world) => {
  const run = await world.run("simulate", example("kmeans/study.toml"), "--plots", "here.html", "--json", "--data", ...SITES);
  assert.equal(run.status, 0, run.log);
  assert.deepEqual([run.events.at(-1).plots, run.events.at(-1).model], ["here.html", null]);
  const tab = await openPlots(world, run);
  await tab.page.getByRole("region", { name: "Loss" }).locator(".curve").waitFor({ state: "attached" });
  assert.doesNotMatch(await tab.text(), /pooled/);
});

scenario("a slow volunteer shows in the time that training takes", async (world) => {
  const training = async (factor) => {
    const flags = ["--peers", 3, "--set", "train.epochs=200", "--set", "train.deadline=1000", "--no-plots", "--json"];
    return (await world.run(...simulation(world, 1), ...flags, "--slow", `1:${factor}`)).all("round")[0].phases.training;
  };
  const ratio = (await training(1000)) / (await training(100));
  assert.ok(ratio > 8 && ratio < 11, `${ratio}`);
});

scenario("check names the code that volunteers must bring, and simulate refuses to do without it", async (world) => {
  const tensors = `name = "Own"\ndata = { kind = "tensors", shapes = [[2, 3], [3]] }`;
  for (const [study, needed, supplied, refusal] of [
    [VECTORS, "submit", ["submit"], /volunteers' own code does the computing/],
    [tensors, "fit", ["evaluate", "fit", "parameters"], /volunteers' own code does the computing/],
    [OWN_TASK, "my.count", ["my.count"], /`my.count` is not built in/],
  ]) {
    const checked = await world.run("check", world.write("study.toml", study), "--json");
    assert.deepEqual(checked.events[0]?.volunteers_supply, supplied, checked.log);
    assert.ok(checked.log.includes(`Volunteers must supply \`${needed}\` in`), checked.log);
    const simulated = await world.run("simulate", "study.toml", "--data", ...SITES);
    assert.equal(simulated.status, 1);
    assert.match(simulated.log, refusal);
  }

  const { events, log } = await world.run("check", example("kmeans/study.toml"), "--json");
  const { tasks, networks, globals } = events[0].graph;
  assert.deepEqual(tasks.map(({ name }) => name), ["assign", "update", "scheduler"]);
  assert.deepEqual([networks, globals.centroids], [[{ name: "cohorts", driver: "mesh" }], { table: { rows: 3, columns: 4 } }]);
  assert.match(log, /assign +kmeans\.assign[^]*Networks\n +cohorts +mesh\nGlobals\n[^]*centroids +a table of 3 × 4[^]*the page is enough/);
});

scenario("the progress bar is drawn only at a terminal, and leaves every line whole", async (world) => {
  const words = [...simulation(world, 5), "--peers", 3, "--no-plots"];
  const atTerminal = async (flags) => {
    const within = ["sh", "-c", `TERM=xterm exec script -qec "$* ${flags}" /dev/null`, "sh"];
    const program = world.startWith({ within }, ...words);
    await program.exit();
    return program.log;
  };
  // The log ends a line at each carriage return, so a bar that is wiped has a line to itself.
  const [BAR, WIPE] = [/^.*\d\/5 rounds.*\n/gm, "\x1b[2K"];
  const piped = (await world.run(...words, "--state", "a")).log;
  assert.doesNotMatch(piped, BAR);
  assert.ok(!piped.includes("\x1b"));

  const shown = await atTerminal("--state b");
  assert.match(shown, /4\/5 rounds, about .* left/);
  const lines = (text) => text.split("\n").filter(Boolean);
  assert.deepEqual(lines(shown.replace(BAR, "").replaceAll(WIPE, "")), lines(piped.replace("a/runs", "b/runs")));

  const mixed = (await atTerminal("--state c --json")).replaceAll(WIPE, "").split("\n");
  const events = mixed.filter((line) => line.includes('"event"')).map((line) => JSON.parse(line));
  assert.equal(events.filter(({ event }) => event === "round").length, 5);
});
