// One node, one link and several runs, from the command line.

import assert from "node:assert/strict";
import path from "node:path";

import { STRIPES_STUDY, readParameters, stripes } from "./support/files.js";
import { scenario } from "./support/scenario.js";

/** Runs a command on the node's folder, which must succeed, and gives its events. */
async function command(world, ...words) {
  const program = await world.run(...words, "--state", "node", "--json");
  assert.equal(program.status, 0, program.log);
  return program.events;
}

const standings = async (world) => (await command(world, "runs")).map((run) => `${run.status} ${run.sub_status}`.trim());

scenario("queued runs follow one another over one link, and tabs are asked again only for new terms", async (world) => {
  const node = await world.node(["serve", "--state", "node"]);
  const study = world.write("stripes.toml", STRIPES_STUDY);
  const submit = (...words) => command(world, "run", study, "--set", "train.rounds=3", ...words);
  assert.deepEqual((await submit("--test", world.write("test.npz", stripes(0)))).map(({ run, join_url: url }) => [run, url]), [[1, node.url]]);
  await submit("--set", "train.lr=0.05");
  await submit("--set", "privacy.level=volunteer", "--set", "privacy.epsilon=8");
  const [waiting] = await command(world, "status", 2);
  assert.deepEqual([waiting.status, waiting.details], ["pending", "Waiting for run 1 to finish."]);
  assert.deepEqual(waiting.overrides, ["train.rounds=3", "train.lr=0.05"]);
  const followed = world.start("log", 2, "--follow", "--state", "node", "--json");

  const tabs = await world.volunteers(node.url, 3);
  const finished = (run) => node.event("finished", (event) => event.run === run);
  assert.equal((await finished(2)).status, "completed");
  assert.equal(await followed.exit(), 0);
  assert.deepEqual([followed.all("round").map(({ counted }) => counted), followed.events.at(-1).event], [[3, 3, 3], "finished"]);

  for (const tab of tabs) await tab.reaches("ready");
  const [asking] = await command(world, "status");
  assert.deepEqual([asking.run, asking.status, asking.volunteers], [3, "starting", 0]);
  for (const tab of tabs) await tab.join();
  assert.ok((await finished(3)).epsilon > 0);

  const exported = async (...words) => {
    await command(world, "export", "--run", 1, "--out", "out.safetensors", ...words);
    return readParameters(path.join(world.folder, "out.safetensors"));
  };
  const final = readParameters((await finished(1)).model);
  assert.deepEqual([await exported(), await exported("--round", 3)], [final, final]);
  assert.notDeepEqual(await exported("--round", 1), final);
  assert.match((await world.run("export", "--state", "node", "--round", 4, "--out", "a.npz")).log, /no round 4/);
  for (const tab of tabs) assert.deepEqual(tab.errors, []);
});

scenario("other settings set a run aside, and runs are listed and stopped with the node up or down", async (world) => {
  const first = await world.serveStripes(3);
  const natives = [1, 2, 3].map(() => world.native(first.url));
  await first.nextRounds(2);
  await Promise.all([first, ...natives].map((program) => program.kill()));
  const [{ rounds_done: done }] = await command(world, "status");

  const second = await world.serveStripes(3, { "train.lr": 0.2 });
  assert.deepEqual([second.url, second.events[0].token, second.events[0].run], [first.url, first.events[0].token, 2]);
  await command(world, "run", "stripes.toml");
  await command(world, "run", "stripes.toml");
  await command(world, "stop", 3);
  assert.deepEqual(await standings(world), ["pending set_aside", "starting", "finished stopped", "pending queued"]);
  await command(world, "stop");
  assert.equal((await second.event("finished")).status, "stopped");
  await second.event("waiting", ({ run }) => run === 4);
  await second.kill();

  const stopped = await world.run("stop", "--state", "node");
  assert.match(stopped.log, /Run 4 is finished \(stopped\)/);
  assert.match((await world.run("stop", 4, "--state", "node")).log, /error: run 4 is finished \(stopped\) already/);
  assert.match((await world.run("runs", "--state", "node")).log, /1 +pending \(set_aside\).*Stripes.*The node is down/s);
  assert.match((await world.run("log", 1, "--state", "node")).log, /round +1\/.*Set aside/s);
  assert.match((await world.run("runs", "--state", "mistyped")).log, /holds no run/);

  const { run, rounds_done: resumed } = await (await world.serveStripes(3)).event("listening");
  assert.deepEqual([run, resumed], [1, done]);
});
