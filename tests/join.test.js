// Native volunteers and helpers from run to run, and what `join --vectors` tells its caller.

import assert from "node:assert/strict";

import { STRIPES_STUDY, floatsNpy } from "./support/files.js";
import { scenario } from "./support/scenario.js";

const study = (...keys) => ['name = "Sums"', 'data = { kind = "vector", length = 2 }', "aggregate.bound = 64", ...keys].join("\n");
const ONE_ROUND = ["train.rounds = 1", "start.volunteers = 3"];
const vector = (...numbers) => floatsNpy([numbers.length], numbers);

/** An open and empty standard input, and no terminal. */
const options = { input: Buffer.alloc(0), detached: true };
const callers = (world, node, count, ...flags) =>
  Array.from({ length: count }, () =>
    world.startWith(options, "join", node.url, "--vectors", "--yes", "--json", "--state", "callers", ...flags),
  );

const outcomes = (caller) => caller.all("vector").map(({ vector, outcome, run, round }) => [vector, outcome, run, round]);

async function collect(node, run) {
  const { round } = await node.call("POST", `/runs/${run}/rounds`);
  return (await node.call("GET", `/runs/${run}/rounds/${round}`)).sum;
}

scenario("a late vector goes to the next round, and the end of the input waits for it", async (world) => {
  const node = await world.node(["serve", "--state", "node"]);
  await node.call("POST", "/runs", study("start.volunteers = 4", "train.deadline = 1"));
  await node.call("PUT", "/runs/1/globals/matrix", [[1, 2], [3, 4]]);
  const [late, ...prompt] = callers(world, node, 4);
  for (const caller of prompt) caller.write(Buffer.concat([vector(1, 2), vector(3, 4)]), true);
  assert.deepEqual(await collect(node, 1), [3, 6]);
  const first = await late.event("round_started");
  assert.deepEqual(first, { event: "round_started", run: 1, round: 1, vector: 1, length: 2, globals: { matrix: [[1, 2], [3, 4]] } });

  late.write(vector(10, -20), true);
  assert.deepEqual(await collect(node, 1), [19, -8]);
  for (const caller of [late, ...prompt]) assert.equal(await caller.exit(), 0);
  assert.deepEqual(outcomes(late), [[1, "counted", 1, 2]]);
  assert.deepEqual(outcomes(prompt[0]), [[1, "counted", 1, 1], [2, "counted", 1, 2]]);
});

scenario("volunteers that stay take a run on the same terms, sit out one that needs a file, and stop at other terms", async (world) => {
  const node = await world.node(["serve", "--state", "node"]);
  const staying = callers(world, node, 3, "--stay");
  for (const caller of staying) caller.write(Buffer.concat([vector(1, 2), vector(3, 4), vector(5, 6)]));
  await staying[0].until("word of an idle node", () => staying[0].log.includes("no study open yet"));
  for (const [run, sum] of [[1, [3, 6]], [2, [9, 12]]]) {
    await node.call("POST", "/runs", study(...ONE_ROUND));
    assert.deepEqual(await collect(node, run), sum);
  }

  await node.call("POST", "/runs", STRIPES_STUDY);
  for (const caller of staying) await caller.until("the third run", () => caller.log.includes("takes no vectors"));
  await node.call("POST", "/runs/3/stop");
  await node.call("POST", "/runs", study("cohort.min = 4"));
  for (const caller of staying) {
    assert.equal(await caller.exit(), 1);
    assert.match(caller.log, /the new run needs your agreement/);
    assert.deepEqual(outcomes(caller), [[1, "counted", 1, 1], [2, "counted", 2, 1], [3, "unsent", null, null]]);
  }
});

scenario("a helper follows the runs that pin it, and exits when the node has gone", async (world) => {
  const { key } = await world.start("helper", "--state", "helper", "--json").event("helper");
  const node = await world.node(["serve", "--state", "node"]);
  const helper = world.start("helper", node.url, "--state", "helper", "--json");
  for (const [run, helped] of [[1, true], [2, false], [3, true]]) {
    await node.call("POST", "/runs", study(...ONE_ROUND, helped ? `aggregate.helper = "${key}"` : ""));
    await node.until("the run to open", async () => (await node.call("GET", `/runs/${run}`)).status !== "pending");
    const volunteers = callers(world, node, 3);
    for (const caller of volunteers) caller.write(vector(run, 1));
    assert.deepEqual(await collect(node, run), [3 * run, 3]);
    for (const caller of volunteers) assert.equal(await caller.exit(), 0);
  }
  await helper.until("the last run's end", () => helper.all("status").at(-1).state === "finished");
  assert.match(helper.log, /does not pin this helper's key\. Waiting/);
  await node.kill();
  assert.equal(await helper.exit(), 0);
});

scenario("a volunteer comes back after the time that it is told, and shows why it is sent away", async (world) => {
  const node = await world.node(["serve", "--state", "node"]);
  await node.call("POST", "/runs", study("start.volunteers = 3", "select = { cores = 1, memory = 0.25 }"));
  const [caller] = callers(world, node, 1);
  await node.event("joined");
  const [{ id }] = await node.call("GET", "/runs/1/volunteers");
  await node.call("POST", `/runs/1/volunteers/${id}/disconnect`, { reason: "Moving desks", reconnect_after: 1 });
  await node.until("its return", () => node.all("joined").length === 2);
  assert.match(caller.log, /Coming back in 1 s.*Moving desks/);
  await node.call("POST", `/runs/1/volunteers/${id}/disconnect`, { reason: "Enough for today" });
  assert.equal(await caller.exit(), 1);
  assert.match(caller.log, /error: .*Enough for today/);
});

scenario("join says what its command line lacks", async (world) => {
  const node = await world.node(["serve", "--state", "node"]);
  const refused = async (words, ...flags) => {
    const program = await world.run("join", node.url, "--state", "volunteer", ...flags);
    assert.equal(program.status, 1);
    assert.match(program.log, words);
  };
  await node.call("POST", "/runs", study());
  await refused(/give them with --vectors/, "--yes");
  await node.call("POST", "/runs/1/stop");
  await node.call("POST", "/runs", STRIPES_STUDY);
  await node.until("the run to open", async () => (await node.call("GET", "/runs/2")).status !== "pending");
  await refused(/name the file with --data/, "--yes");
});
