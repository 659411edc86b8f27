// Every reader and every interface, at small, large and odd sizes. These have no peer and no target: the rates show
// which is furthest from the hardware. Linux only.
//
//   scripts/bench width [--only readers,vectors,routes] [--match CSV] [--turns 3]

/* global join, volunteer */

import { execFileSync } from "node:child_process";
import path from "node:path";

import { callers } from "../tests/support/callers.js";
import { floatsNpy } from "../tests/support/files.js";
import { runParts } from "./parts.js";
import { processorSeconds, tabProcesses } from "./processes.js";
import { heading, inTurns, row } from "./report.js";
import { SAMPLES } from "./samples.js";

async function milliseconds(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Runs in a page. It gives the milliseconds from the choice of a file until the tab can join. */
function timeReading() {
  window.reading = new Promise((resolve) => {
    let start;
    addEventListener("change", () => (start = performance.now()), true);
    const observer = new MutationObserver(() => document.body.dataset.state === "ready" && resolve(performance.now() - start));
    observer.observe(document.body, { attributeFilter: ["data-state"] });
  });
}

async function readers(world, { binary, match, turns }) {
  const run = (...words) => execFileSync(binary, words, { cwd: world.folder, stdio: "pipe", maxBuffer: 1 << 30 });
  for (const [index, [name, rows, make]] of SAMPLES.entries()) {
    if (!name.includes(match)) continue;
    const { study, file } = make(rows);
    const [data, state] = [world.write("sample", file), `model-${index}`];
    world.write("study.toml", study);
    if (JSON.parse(run("check", "study.toml", "--data", data, "--json")).rows !== rows) throw new Error(`${name} lost rows`);
    run("simulate", "study.toml", "--data", world.write("few", make(30).file), "--peers", "3", "--no-plots", "--state", state);
    const node = await world.node(["serve", "study.toml", "--state", `node-${index}`]);
    const used = [];
    const times = await inTurns(turns, {
      "check --data": () => milliseconds(() => run("check", "study.toml", "--data", data)),
      predict: () => milliseconds(() => run("predict", "--state", state, "--data", data)),
      async "in a tab"() {
        const tab = await world.open(node.url);
        await tab.reaches("needs-data");
        await tab.page.evaluate(timeReading);
        const before = processorSeconds(tabProcesses());
        await tab.page.setInputFiles("input[type=file]", path.join(world.folder, data));
        await tab.reaches("ready");
        used.push(1000 * (processorSeconds(tabProcesses()) - before));
        return tab.page.evaluate(() => window.reading).finally(() => tab.page.context().close());
      },
    });
    heading(`${name}: ${rows.toLocaleString("en-GB")} rows in ${(file.length / 1e6).toFixed(2)} MB`);
    for (const [way, figures] of Object.entries(times)) row(way, figures, "ms");
    row("  its processor time", used, "ms");
    await node.kill();
  }
}

const vectorStudy = (length) => `name = "Sums"\ndata = { kind = "vector", length = ${length} }\naggregate.bound = 4096`;

async function vectors(world, { turns }) {
  for (const length of [1, 1000, 65_537, 1_000_000]) {
    heading(`The sum of three vectors of ${length.toLocaleString("en-GB")}, from asking for a round to its answer`);
    const node = await world.node(["serve", "--state", `sums-${length}`]);
    const sum = (run, round, accept) => node.request("GET", `/runs/${run}/rounds/${round}`, undefined, { accept });
    const read = (run, round, accept) => milliseconds(async () => (await sum(run, round, accept)).arrayBuffer());
    // The first round waits for the volunteers and their links, and is left out.
    async function rounds(run, submit) {
      const times = [];
      for (let round = 1; round <= turns + 1; round++) {
        const ask = () => node.call("POST", `/runs/${run}/rounds`).then(() => sum(run, round, "application/x-npy"));
        times.push(await milliseconds(() => Promise.all([submit(), ask().then((answer) => answer.arrayBuffer())])));
      }
      return times.slice(1);
    }

    const { run, join_url: url } = await node.call("POST", "/runs", vectorStudy(length));
    const vector = new Float32Array(length).fill(0.5);
    const natives = [1, 2, 3].map(() => world.submitter(url, Array(turns + 1).fill(vector)));
    row("join --vectors", await rounds(run, () => {}), "ms");
    const reads = await inTurns(turns, { ".npy": () => read(run, 1, "application/x-npy"), JSON: () => read(run, 1, "*/*") });
    for (const [form, figures] of Object.entries(reads)) row(`  GET that sum again, as ${form}`, figures, "ms");
    await node.call("POST", `/runs/${run}/stop`);
    await Promise.all(natives.map((native) => native.kill()));

    const second = await node.call("POST", "/runs", vectorStudy(length));
    const tabs = await callers(world, second.join_url, 3);
    const inEach = (work) => Promise.all(tabs.map(({ page }) => page.evaluate(work, length)));
    await inEach(async () => void (window.volunteer = await join()));
    const submit = () => inEach((length) => volunteer.submit(new Float32Array(length).fill(0.5)));
    row("submit, in tabs", await rounds(second.run, submit), "ms");
    await Promise.all([node.kill(), ...tabs.map((tab) => tab.page.context().close())]);
  }
}

async function routes(world, { turns }) {
  heading("HTTP routes, from the request to the end of the answer");
  const node = await world.node(["serve", "--state", "routes"]);
  async function time(label, ...request) {
    async function once() {
      const response = await node.request(...request);
      if (!response.ok) throw new Error(`${label} gave ${response.status}: ${await response.text()}`);
      await response.arrayBuffer();
    }
    row(label, (await inTurns(3 * turns, { once: () => milliseconds(once) })).once, "ms");
  }
  await time("POST /api/runs", "POST", "/runs", vectorStudy(1000));
  for (const route of ["/runs", "/runs/1", "/runs/1/log", "/runs/1/volunteers", "/node", "/metrics"]) {
    await time(`GET /api${route}`, "GET", route);
  }
  for (const length of [3, 1_000_003]) {
    const numbers = Array.from({ length }, (_, index) => Math.sin(index));
    const forms = { "application/json": JSON.stringify(numbers), "application/x-npy": floatsNpy([length], numbers) };
    for (const [type, body] of Object.entries(forms)) {
      const what = `a global of ${length.toLocaleString("en-GB")}, as ${type}`;
      await time(`PUT ${what}`, "PUT", "/runs/1/globals/numbers", body, { "content-type": type });
      await time(`GET ${what}`, "GET", "/runs/1/globals/numbers", undefined, { accept: type });
    }
  }
  await node.kill();
}

await runParts({ readers, vectors, routes }, { match: "", turns: 3 });
