// A node that is killed, runs out of disk, or is started twice.

/* global join, outcomes */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, rmSync, statSync, statfsSync, writeFileSync } from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { callers } from "./support/callers.js";
import { STRIPES_STUDY, readParameters } from "./support/files.js";
import { scenario } from "./support/scenario.js";
import { until } from "./support/until.js";

const range = (length) => Array.from({ length }, (_, index) => index);

/** One node after another on one folder and one port. */
class Lives {
  all = [];
  #state = 20;

  static async begin(world, study) {
    const words = ["serve", world.write("study.toml", study), "--state", "node"];
    const first = await world.node(words);
    const again = () => world.start(...words, "--listen", new URL(first.url).host, "--json");
    return Object.assign(new Lives(), { all: [first], url: first.url, again });
  }

  get node() {
    return this.all.at(-1);
  }

  /** The rounds that any of them reported. */
  get reported() {
    return this.all.flatMap((node) => node.all("round"));
  }

  #random() {
    return (this.#state = (this.#state * 48271) % 2147483647) / 2147483647;
  }

  /** Kills the node at a seeded moment: mostly within two rounds of its volunteers' return, sometimes as it starts. */
  async killAndRestart(whenBack = () => {}) {
    if (this.all.length > 1 && this.#random() < 0.15) {
      await sleep(40 * this.#random());
    } else {
      await this.node.event("joined", ({ volunteers }) => volunteers === 3);
      await whenBack();
      const times = this.reported.map(({ seconds }) => 1000 * seconds).sort((a, b) => a - b);
      await sleep(2 * (times[times.length >> 1] ?? 500) * this.#random());
    }
    assert.equal(await this.node.kill(), "SIGKILL", "the node was still up");
    this.all.push(this.again());
  }

  /** Every start had the same link and token, and the store has every round that was reported, once. */
  async check() {
    const starts = this.all.flatMap((node) => node.all("listening"));
    for (const { join_url: url, token, run } of starts) assert.deepEqual([url, token, run], [this.url, starts[0].token, 1]);
    return checkRounds(this.node, this.reported);
  }
}

async function checkRounds(node, reported) {
  const stored = (await node.call("GET", "/runs/1/rounds")).filter(({ event }) => event === "round");
  assert.deepEqual(stored.map(({ round }) => round - 1), range(stored.length));
  assert.equal(new Set(reported.map(({ round }) => round)).size, reported.length, "no round was reported twice");
  for (const event of reported) assert.deepEqual({ ...stored[event.round - 1], seq: 0 }, { ...event, seq: 0 });
  return stored;
}

scenario("fifty kills lose no round, and put no vector in two sums", async (world) => {
  // Every vector is a 1 at a place of its own, so a sum shows exactly which went into it.
  const EACH = 250;
  const lives = await Lives.begin(
    world,
    `name = "Sums"\ndata = { kind = "vector", length = ${3 * EACH} }\naggregate.bound = 2\ntrain.rounds = 1000`,
  );
  const vector = (place) => range(3 * EACH).map((other) => Number(other === place));
  const natives = [0, 1].map((who) => world.submitter(lives.url, range(EACH).map((at) => vector(who * EACH + at))));
  const [tab] = await callers(world, lives.url, 1);
  await tab.page.evaluate(async (each) => {
    const volunteer = await join();
    window.outcomes = [];
    let wanted;
    volunteer.addEventListener("round", ({ detail }) => (wanted = detail.round));
    (async () => {
      for (let at = 0; at < each; at++) {
        const vector = new Float32Array(3 * each).fill(1, 2 * each + at, 2 * each + at + 1);
        const counted = ({ round }) => ({ round, outcome: "counted" });
        const outcome = await volunteer.submit(vector).then(counted, () => ({ round: wanted, outcome: "not_counted" }));
        outcomes.push({ vector: at + 1, ...outcome });
      }
    })();
  }, EACH);

  const startRounds = async () => {
    const { rounds_done: done, rounds_started: started } = await lives.node.call("GET", "/runs/1");
    for (let round = started + 1; round <= done + 2; round++) {
      assert.deepEqual(await lives.node.call("POST", "/runs/1/rounds"), { round });
    }
    return done + 2;
  };
  for (let kill = 0; kill < 50; kill++) await lives.killAndRestart(startRounds);
  const last = await startRounds();
  await lives.node.event("round", ({ round }) => round === last);
  const stored = await lives.check();

  const told = () => Promise.all([...natives.map((native) => native.all("vector")), tab.page.evaluate(() => outcomes)]);
  await until("every volunteer to hear of the last round", async () =>
    (await told()).every((outcomes) => outcomes.at(-1)?.round === last),
  );
  const everybody = await told();
  for (const { round } of stored) {
    // A vector that was dealt before a kill is never dealt again: the retry takes the volunteer's next one.
    const latest = everybody.map((outcomes, who) => who * EACH + outcomes.findLast((it) => it.round === round).vector - 1);
    const { sum } = await lives.node.call("GET", `/runs/1/rounds/${round}`);
    assert.deepEqual(sum, range(3 * EACH).map((place) => Number(latest.includes(place))), `the sum of round ${round}`);
  }
  for (const outcomes of everybody) {
    const retried = outcomes.filter(({ round }, at) => outcomes[at + 1]?.round === round);
    assert.deepEqual(retried.filter(({ outcome }) => outcome === "counted"), [], "a counted vector is in its round's sum");
  }
  const cut = everybody.flat().filter(({ outcome }) => outcome !== "counted").length;
  assert.ok(cut > 0, "some kills fell inside a round");
  world.note(`${stored.length} rounds stored, ${lives.reported.length} reported; ${cut} vectors were cut short`);
});

scenario("across kills, every round moves the model exactly once", async (world) => {
  const study = `name = "Steps"\ndata = { kind = "tensors", shapes = [[4]] }\naggregate.bound = 4\ntrain.rounds = 900`;
  const lives = await Lives.begin(world, `${study}\nmeasure.evaluate = false`);
  for (const { page } of await callers(world, lives.url, 3)) {
    await page.evaluate(async () => {
      const fit = ([model]) => ({ tensors: [model.map((value) => value + 1)], examples: 10 });
      await join({ fit, parameters: () => [new Float32Array(4)] });
    });
  }
  for (let kill = 0; kill < 10; kill++) await lives.killAndRestart();
  await lives.node.event("round");
  await lives.node.call("POST", "/runs/1/stop");
  for (const { round } of await lives.check()) {
    const file = await (await lives.node.request("GET", `/runs/1/model?round=${round}`)).arrayBuffer();
    const model = readParameters(path.join(world.folder, world.write("model.safetensors", Buffer.from(file))));
    assert.ok(model.length === 4 && model.every((value) => Math.abs(value - round) < 0.1), `round ${round}: ${model}`);
  }
});

scenario("a full disk stops the node with its reason, and the run resumes once there is room", async (world) => {
  const state = path.join(world.folder, "disk");
  mkdirSync(state);
  // The small disk exists only for this process, and for those that enter its namespace.
  const holder = spawn("unshare", ["--mount", "sh", "-c", 'mount -t tmpfs -o size=16m none "$0" && echo && exec cat', state]);
  const ready = once(holder.stdout, "data").then(() => true);
  if (!(await Promise.race([ready, once(holder, "close").then(() => false, () => false)]))) {
    assert.equal(process.env.TABSWARM_NETWORK, "loopback", "where namespaces can be made, a disk can be mounted");
    return world.skip("no mount namespace can be made here");
  }
  try {
    const within = ["nsenter", "--mount", "--target", String(holder.pid)];
    const disk = `/proc/${holder.pid}/root${state}`;
    const start = (...words) => world.startWith({ within }, ...words, "--state", state, "--json");
    const serve = () => start("serve", path.join(world.folder, world.write("stripes.toml", STRIPES_STUDY)), "--listen", "127.0.0.1:0");
    const nodes = [serve()];
    const { join_url: url } = await nodes[0].event("listening");
    range(3).forEach(() => world.native(url));

    for (const spare of [0, 24_000, 200_000]) {
      const node = nodes.at(-1);
      await node.nextRounds(2);
      const { bavail, bsize } = statfsSync(disk);
      try {
        writeFileSync(`${disk}/ballast`, Buffer.alloc(bavail * bsize - spare));
      } catch (error) {
        if (error.code !== "ENOSPC") throw error;
      }
      assert.equal(await node.exit(), 1);
      assert.match(node.log, /Make room.*runs\.sqlite: database or disk is full/);

      const { rounds_done: done } = await start("runs").event("run");
      assert.equal(done, node.all("round").at(-1).round, "the last round that was reported is the last that is stored");
      rmSync(`${disk}/ballast`);
      nodes.push(serve());
      assert.equal((await nodes.at(-1).event("listening")).join_url, url);
      assert.equal((await nodes.at(-1).event("round")).round, done + 1);
    }
    await nodes.at(-1).call("POST", "/runs/1/stop");
    await checkRounds(nodes.at(-1), nodes.flatMap((node) => node.all("round")));
  } finally {
    holder.stdin.end();
  }
});

scenario("a second node on one folder is refused, and only its owner can read the runs", async (world) => {
  const node = await world.serveStripes(3);
  const second = await world.run("serve", "stripes.toml", "--state", "node", "--listen", "127.0.0.1:0", "--set", "train.lr=0.2");
  assert.equal(second.status, 1);
  assert.match(second.log, /another tabswarm is using/);
  assert.deepEqual((await node.call("GET", "/runs")).map(({ status }) => status), ["starting"]);
  for (const name of ["runs.sqlite", "runs.sqlite-wal", "owner.json"]) {
    assert.equal(statSync(path.join(world.folder, "node", name)).mode & 0o777, 0o600, name);
  }
});
