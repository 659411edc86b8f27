// The JavaScript client, in real tabs on another origin than the node's.

/* global client, join, rows, volunteer, volunteers */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { callers } from "./support/callers.js";
import { STRIPES_STUDY, readParameters, stripes } from "./support/files.js";
import { scenario } from "./support/scenario.js";
import { until } from "./support/until.js";

const example = (file) => fileURLToPath(new URL(`../examples/tensorflow/${file}`, import.meta.url));
const inEach = (tabs, work, argument) => Promise.all(tabs.map(({ page }, index) => page.evaluate(work, [index, argument])));
const total = (vectors) => vectors[0].map((_, place) => vectors.reduce((sum, vector) => sum + vector[place], 0));

const vectorStudy = (length, volunteers, more = "") => `
name = "Sums"
data = { kind = "vector", length = ${length} }
aggregate.bound = 4096
start.volunteers = ${volunteers}
${more}`;

scenario("five tabs submit vectors, and the sum is right to the stated precision", async (world) => {
  const [LENGTH, UNIT] = [1000, 4096 / 2 ** 24];
  const node = await world.node(["serve", "--state", "node"]);
  const { run, join_url: url } = await node.call("POST", "/runs", vectorStudy(LENGTH, 5));
  const tabs = await callers(world, url, 5);
  const [{ page }] = tabs;
  await inEach(tabs, async () => void (window.volunteer = await join()));
  const study = await page.evaluate(() => volunteer.study);
  assert.equal(study.name, "Sums");
  assert.match(study.terms.map(({ text }) => text).join(" "), /the vector that you submit/);

  const refusals = await page.evaluate(() => {
    const vectors = [new Float32Array(999), new Float32Array(1000).fill(NaN, 7, 8), new Float32Array(1000).fill(200), [1]];
    return Promise.all(vectors.map((vector) => volunteer.submit(vector).catch(({ message }) => message)));
  });
  assert.match(refusals[0], /999.*1,?000|1,?000.*999/);
  assert.match(refusals[1], /NaN|finite/);
  assert.match(refusals[2], /6,?324.*4,?096/);
  assert.match(refusals[3], /Float32Array/);

  const make = (entry) => tabs.map((_, tab) => Array.from({ length: LENGTH }, (_, place) => Math.fround(entry(tab, place))));
  const rounds = [
    { vectors: make((tab, place) => ((place * (tab + 3)) % 201) - 100), tolerance: 0 },
    { vectors: make((tab, place) => 10 ** (tab - 2) * Math.sin(place + tab)), tolerance: 5 * UNIT },
    // One vector at the bound beside tiny ones: none is scaled, up or down.
    { vectors: make((tab, place) => (place === tab ? (tab ? 1 : 4096) : 0)), tolerance: 0 },
  ];
  for (const [index, { vectors, tolerance }] of rounds.entries()) {
    const start = () => node.call("POST", `/runs/${run}/rounds`);
    // A vector may come before its round or after. The client takes a copy at once.
    if (index % 2) await start();
    const submit = ([tab, vectors]) => {
      const vector = Float32Array.from(vectors[tab]);
      window.counted = volunteer.submit(vector);
      vector.fill(0);
    };
    await inEach(tabs, submit, vectors);
    if (index % 2 === 0) await start();
    const { counted, sum } = await node.call("GET", `/runs/${run}/rounds/${index + 1}`);
    assert.equal(counted, 5);
    assert.equal(sum.length, LENGTH);
    const gap = Math.max(...total(vectors).map((value, place) => Math.abs(value - sum[place])));
    assert.ok(gap <= tolerance, `round ${index + 1} is out by ${gap}`);
    assert.deepEqual(await inEach(tabs, () => window.counted), tabs.map(() => ({ round: index + 1 })));
  }
  assert.ok((await page.evaluate(() => window.probe.peers())).length > 0, "the shares go from tab to tab");

  await page.evaluate(() => void (window.late = volunteer.submit(new Float32Array(1000)).catch(({ message }) => message)));
  await node.call("POST", `/runs/${run}/stop`);
  assert.match(await page.evaluate(() => window.late), /not counted.*stopped the run/);
  assert.equal((await page.evaluate(() => volunteer.finished)).left, false);
  await assert.rejects(page.evaluate(() => volunteer.submit(new Float32Array(1000))), /no longer in the run/);
  await assert.rejects(page.evaluate(() => join()), /stopped the run/);

  const waiting = () =>
    new Promise((resolve) => (window.next = join({ wait: true, onStatus: ({ state }) => state === "finished" && resolve() })));
  await page.evaluate(waiting);
  await node.call("POST", "/runs", vectorStudy(7, 5));
  assert.equal(await page.evaluate(async () => (await window.next).study.length), 7);
  for (const tab of tabs) assert.deepEqual(tab.errors, []);
});

scenario("over a relay no tab links to another, and fit gives a vector from the controller's model", async (world) => {
  const node = await world.node(["serve", "--state", "node"]);
  const [tab] = await callers(world, node.url, 1);
  const { page } = tab;
  await assert.rejects(page.evaluate(() => client.join("localhost")), /no join link/);
  await assert.rejects(page.evaluate(() => join({ fitt() {} })), /no option `fitt`/);
  await assert.rejects(page.evaluate(() => join({ signal: AbortSignal.timeout(200) })), /timed out/);

  // Each join is a volunteer of its own, and waits for the node's first run.
  await page.evaluate(() => {
    const fit = (share) => ([model], { key, step }) => ({ tensors: [model.map((value, place) => value * share + key[place] * step)] });
    const described = (share, site) => join({ fit: fit(share), properties: () => ({ site }) });
    window.joining = Promise.all([1, 2, 3].map((share) => described(share, "north")));
    described(1000, "south").catch(() => {});
  });
  const more = `config = { key = [1, 2, 255], step = 0.5 }\nselect = { site = "north", cores = 1, mobile = false }
    network = [{ name = "hidden", driver = "relay" }]`;
  const { run } = await node.call("POST", "/runs", vectorStudy(3, 3, more));
  await page.evaluate(async () => void (window.volunteers = await window.joining));
  const collect = async () => node.call("GET", `/runs/${run}/rounds/${(await node.call("POST", `/runs/${run}/rounds`)).round}`);
  assert.deepEqual((await collect()).sum, [1.5, 3, 382.5]);
  await node.call("PUT", `/runs/${run}/globals/model`, [10, 20, 30]);
  assert.deepEqual((await collect()).sum, [61.5, 123, 562.5]);
  assert.deepEqual(await page.evaluate(() => [...volunteers[0].globals.model.values]), [10, 20, 30]);
  assert.equal(await page.evaluate(() => window.probe.made()), 0);

  await page.evaluate(() => volunteers[0].leave());
  assert.equal(await page.evaluate(async () => (await volunteers[0].finished).left), true);
  assert.deepEqual(tab.errors, []);
});

scenario("a vector that was not dealt waits for the next attempt, and one that was is never dealt again", async (world) => {
  const node = await world.node(["serve", "--state", "node"]);
  const { run } = await node.call("POST", "/runs", vectorStudy(1, 3));
  const [{ page }, quitter] = await callers(world, node.url, 2);
  await page.evaluate(async () => void (window.volunteers = await Promise.all([join(), join()])));
  await quitter.page.evaluate(async () => void (window.volunteer = await join()));
  const submit = (value) =>
    page.evaluate((value) => {
      const outcome = (volunteer) => volunteer.submit(Float32Array.of(value)).catch(({ message }) => message);
      window.outcomes = Promise.all(volunteers.map(outcome));
    }, value);
  const replace = (value) =>
    quitter.page.evaluate(async (value) => {
      await volunteer.leave();
      window.volunteer = await join();
      return volunteer.submit(Float32Array.of(value));
    }, value);

  // Two are too few for a cohort, so nothing is dealt until the third is replaced.
  await submit(1);
  await quitter.page.evaluate(() => void (window.asked = new Promise((resolve) => volunteer.addEventListener("round", resolve))));
  await node.call("POST", `/runs/${run}/rounds`);
  await quitter.page.evaluate(() => window.asked.then(() => {}));
  await quitter.page.evaluate(() => volunteer.leave());
  await node.event("waiting", ({ volunteers }) => volunteers === 2);
  assert.deepEqual(await replace(10), { round: 1 });
  assert.deepEqual(await page.evaluate(() => window.outcomes), [{ round: 1 }, { round: 1 }]);
  assert.deepEqual((await node.call("GET", `/runs/${run}/rounds/1`)).sum, [12]);

  // The third leaves as the first share of the others reaches it.
  await quitter.page.evaluate(() => {
    const { postMessage } = Worker.prototype;
    let jobs = 0;
    Worker.prototype.postMessage = function (...message) {
      // Being asked, answering and entering the cohort come first. Its own deal is next, and is never made.
      if (++jobs <= 3) return postMessage.apply(this, message);
      if (jobs > 4) {
        Worker.prototype.postMessage = postMessage;
        volunteer.leave();
      }
    };
    volunteer.submit(Float32Array.of(20)).catch(() => {});
  });
  await submit(2);
  await node.call("POST", `/runs/${run}/rounds`);
  await quitter.page.evaluate(() => volunteer.finished);
  const replaced = replace(300);
  for (const outcome of await page.evaluate(() => window.outcomes)) assert.match(outcome, /never dealt twice/);
  await submit(30);
  assert.deepEqual(await replaced, { round: 2 });
  assert.deepEqual((await node.call("GET", `/runs/${run}/rounds/2`)).sum, [360]);
});

const TASKS_STUDY = `
name = "Tasks of our own"
data = { kind = "table", columns = [{ name = "height", scale = 2 }, { name = "weight", scale = 2 }] }
start.volunteers = 4
train.rounds = 1

[globals]
factor = { values = [[10]] }
items = { values = ${JSON.stringify(Array.from({ length: 23 }, (_, item) => [item, 1]))} }

[[task]]
name = "weigh"
on = "volunteers"
run = "weigh"
config = { extra = 1 }
inputs = { factor = "broadcast", rows = "local" }
outputs = { totals = { mode = "sum", length = 3, bound = 4096 } }

[[task]]
name = "square"
on = "volunteers"
run = "square"
after = ["weigh"]
inputs = { items = "scatter", totals = "broadcast" }
outputs = { squares = { mode = "gather", columns = 2 } }`;

scenario("JavaScript tasks broadcast, sum, scatter and gather, while a tab leaves with its part", async (world) => {
  const node = await world.node(["serve", "--state", "node"]);
  const { run } = await node.call("POST", "/runs", TASKS_STUDY);
  const tabs = await callers(world, node.url, 4);
  const [leaver, guarded] = tabs;
  await assert.rejects(leaver.page.evaluate(() => join()), /option `data`/);
  await assert.rejects(leaver.page.evaluate(() => join({ data: new Blob(["a,b\n1,2\n"]) })), /height/);

  await inEach(tabs, async ([tab]) => {
    const weigh = ({ factor, rows: own }, { extra }) => {
      const sum = (column) => rows(own).reduce((sum, row) => sum + row[column] * factor.values[0], 0);
      return { totals: [sum(0), sum(1), extra] };
    };
    const square = ({ items, totals }) => {
      window.held = rows(items).length;
      if (tab === 0) return new Promise(() => {});
      return { squares: rows(items).map(([item, one]) => [item ** 2, one * totals.values[2]]) };
    };
    const data = new File([`height,weight\n${tab},1\n${tab + 1},2\n`], "mine.csv");
    window.volunteer = await join({ data, tasks: { weigh, square: tab === 1 ? square : { run: square, public: true } } });
    volunteer.addEventListener("problem", ({ detail }) => (window.problem = detail));
  });
  assert.ok((await until("the first tab to hold a part", () => leaver.page.evaluate(() => window.held))) >= 5);
  await leaver.page.close();

  assert.equal((await node.finished()).status, "completed");
  assert.deepEqual((await node.call("GET", `/runs/${run}/globals/totals`)).flat(), [160, 120, 4]);
  const squares = Array.from({ length: 23 }, (_, item) => [item ** 2, 4]);
  assert.deepEqual(await node.call("GET", `/runs/${run}/globals/squares`), squares);

  // A function that is not marked as public is never run for a gather.
  const [held, problem] = await guarded.page.evaluate(() => [window.held, window.problem]);
  assert.equal(held, undefined);
  assert.equal(problem.code, "error");
  assert.match(problem.message, /public: true/);
});

scenario("a callback that throws, overruns or is missing gives its code, and its text stays in the tab", async (world) => {
  const SECRET = "patient 4711 has no pulse";
  const node = await world.node(["serve", "--state", "node"]);
  const [{ page }] = await callers(world, node.url, 1);
  const study = `
    name = "Callbacks"
    data = { kind = "tensors", shapes = [[2, 2], [1]] }
    start.volunteers = 6
    train = { rounds = 4, deadline = 8 }
    aggregate.bound = 16
    metrics.accuracy = [0, 1]`;
  const { run } = await node.call("POST", "/runs", study);
  const { problems, aborted, tensors } = await page.evaluate(async (secret) => {
    const good = {
      parameters: () => [Float32Array.of(1, 2, 3, 4), Float32Array.of(5)],
      fit: (tensors) => ({ tensors: tensors.map((tensor) => tensor.map((value) => value + 1)), examples: 10 }),
      evaluate: ([, [bias]]) => ({ loss: bias / 4, examples: 10, metrics: { accuracy: 0.75 } }),
    };
    let aborted = false;
    const fits = [
      () => Promise.reject(new Error(secret)),
      (_, __, { signal }) => new Promise(() => (signal.onabort = () => (aborted = true))),
      () => ({ tensors: [new Float32Array(3), new Float32Array(1)], examples: 1 }),
      good.fit,
    ];
    const faulty = await join({ ...good, fit: (...given) => fits[given[1].round - 1](...given) });
    const lacking = await join({ ...good, fit: undefined });
    const problems = [faulty, lacking].map((volunteer) => {
      const heard = [];
      volunteer.addEventListener("problem", ({ detail }) => heard.push(detail));
      return heard;
    });
    const all = [faulty, lacking, ...(await Promise.all(Array(4).fill(good).map(join)))];
    const [{ tensors }] = await Promise.all(all.map(({ finished }) => finished));
    return { problems, aborted, tensors: tensors.flatMap((tensor) => [...tensor]) };
  }, SECRET);

  const [[thrown, overrun, misfit, ...more], [missing]] = problems;
  assert.deepEqual(thrown, { callback: "fit", code: "error", message: SECRET });
  assert.deepEqual([overrun.code, aborted], ["deadline", true]);
  assert.match(misfit.message, /3 numbers.* 4/);
  assert.deepEqual(more, []);
  assert.equal(missing.code, "not_implemented");

  const { model } = await node.finished();
  const rounds = node.all("round");
  // A failure is dealt as zeros, and the node learns only how many there were.
  const counts = rounds.map(({ counted, not_finite: failed, overran }) => [counted, failed, overran]);
  assert.deepEqual(counts, [[5, 1, 0], [5, 1, 1], [5, 1, 0], [5, 0, 0]]);
  const { loss, metrics } = rounds.at(-1);
  for (const [found, wanted] of [[metrics.accuracy, 0.75], [loss, 2.25], ...tensors.map((value, place) => [value, place + 5])]) {
    assert.ok(Math.abs(found - wanted) < 0.01, `${found} is not ${wanted}`);
  }
  assert.deepEqual(readParameters(path.resolve(world.folder, model)).sort(), tensors);
  assert.deepEqual(new Set(node.all("declined").map(({ code }) => code)), new Set(["not_implemented"]));

  const files = readdirSync(path.join(world.folder, "node"), { recursive: true, withFileTypes: true }).filter((it) => it.isFile());
  const stored = files.map((file) => readFileSync(path.join(file.parentPath, file.name), "latin1"));
  const log = JSON.stringify(await node.call("GET", `/runs/${run}/log`));
  assert.ok(![node.log, log, ...stored].some((text) => text.includes("4711 has")));
});

scenario("a caller's file trains the study's own model", async (world) => {
  const node = await world.node(["serve", world.write("study.toml", STRIPES_STUDY)], { "start.volunteers": 3, "train.rounds": 4 });
  const [{ page }] = await callers(world, node.url, 1);
  const files = [1, 2, 3].map((seed) => [...stripes(seed)]);
  const parameters = await page.evaluate(async (files) => {
    const volunteers = await Promise.all(files.map((file) => join({ data: new Blob([Uint8Array.from(file)]) })));
    const [{ tensors }] = await Promise.all(volunteers.map(({ finished }) => finished));
    return [...tensors[0]];
  }, files);
  const { accuracy, model } = await node.finished();
  assert.ok(accuracy > 0.9, `the accuracy is ${accuracy}`);
  assert.deepEqual(parameters.sort(), readParameters(path.resolve(world.folder, model)).sort());
});

scenario("the TensorFlow.js example learns what no tab sees alone", async (world) => {
  const node = await world.node(["serve", example("study.toml")]);
  const server = spawn(process.execPath, [example("serve.js"), "0"], { stdio: ["ignore", "pipe", "inherit"] });
  try {
    const [address] = await once(server.stdout, "data");
    const tabs = await world.openMany(String(address).trim(), 3);
    for (const [index, tab] of tabs.entries()) {
      await tab.page.getByLabel("Join link").fill(node.url);
      await tab.page.getByLabel("Slice").selectOption(`${index + 1}`);
      await tab.press("Join");
    }
    const { status, accuracy } = await node.finished();
    assert.equal(status, "completed");
    const [, whole] = await tabs[0].shows(/right on ([\d.]+)% of the whole disc/);
    world.note(`accuracy by round: ${node.all("round").map((round) => round.accuracy?.toFixed(2)).join(" ")}; on the whole disc ${whole}%`);
    assert.ok(accuracy >= 0.9 && Number(whole) >= 90);
    const origins = new Set(tabs.flatMap((tab) => tab.requests).filter((url) => !url.startsWith("blob:")).map((url) => new URL(url).host));
    assert.deepEqual([...origins].sort(), [node.url, String(address)].map((url) => new URL(url).host).sort());
  } finally {
    server.kill();
  }
});
