// Volunteers as they are on the internet: each in a browser of its own, behind a router of its own.

import assert from "node:assert/strict";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { locate } from "./support/chromium.js";
import { STRIPES_STUDY } from "./support/files.js";
import { NODE, TURN_HOST, onInternet } from "./support/internet.js";
import { naming, routesTaken, showLinks, startRelay } from "./support/relays.js";
import { counting, meshed, relayed, scenario } from "./support/scenario.js";

const ROUNDS = 8;
const SECRET = "known to the node and the TURN server";
const three = (kind) => [kind, kind, kind];

/** Starts a node on the internet, and a run with a volunteer behind each of these routers. */
async function gather(world, internet, routers, settings = {}, line = {}) {
  const keys = { "start.volunteers": routers.length, "train.rounds": ROUNDS, ...settings };
  const node = world.startWith(
    { within: internet.servers.within, variables: { TABSWARM_TURN_SECRET: SECRET } },
    ...["serve", world.write("stripes.toml", STRIPES_STUDY), "--listen", `${NODE.host}:${NODE.port}`, "--json"],
    ...Object.entries(keys).flatMap(([key, value]) => ["--set", `${key}=${value}`]),
  );
  const homes = await Promise.all(routers.map((kind) => internet.home(kind, line)));
  const { join_url: url } = await node.event("listening");
  const tabs = [];
  for (const home of homes) tabs.push(await world.volunteer(url, home.profile));
  return { node, homes, tabs };
}

/** Waits for the end of a run that must count everybody in every round, and gives the rounds. */
async function complete(world, { node, tabs }) {
  await node.finished();
  const rounds = node.all("round");
  world.note(`the rounds took ${rounds.map(({ seconds }) => seconds).join(", ")} s`);
  assert.deepEqual(rounds.map(({ counted }) => counted), Array(ROUNDS).fill(tabs.length));
  for (const tab of tabs) {
    await tab.reaches("finished");
    assert.deepEqual(tab.errors, []);
  }
  return rounds;
}

/** Checks that each page names this route and no other. A tab may bridge two others while their link opens. */
async function allTook(route, { tabs }) {
  for (const tab of tabs) assert.deepEqual((await routesTaken(tab)).filter((taken) => taken !== "Via a tab"), [route]);
}

const servers = async (tab) => [...new Set((await tab.page.evaluate(() => window.probe.iceServers())).flatMap(({ urls }) => urls))];

onInternet("behind ordinary NATs, shares go over direct links, found with the node's STUN alone", async (world, internet) => {
  const run = await gather(world, internet, three("ordinary"));
  assert.equal(relayed(await complete(world, run)), 0);
  for (const tab of run.tabs) assert.deepEqual(await servers(tab), [`stun:${NODE.host}:${NODE.port}`]);
  for (const home of run.homes) assert.ok(home.udpSent() > 0);
  await allTook("Direct", run);
});

for (const [where, router] of [["with only the node's TCP port open", "firewall"], ["behind symmetric NATs", "symmetric"]]) {
  onInternet(`${where}, shares go through the node`, async (world, internet) => {
    const run = await gather(world, internet, three(router));
    for (const round of await complete(world, run)) assert.ok(relayed([round]) > 0);
    for (const tab of run.tabs) assert.deepEqual(await tab.peers(), []);
    await allTook("Via the node", run);
  });
}

for (const [where, router, transport] of [["behind symmetric NATs", "symmetric", "udp"], ["with UDP blocked", "tcpOnly", "tcp"]]) {
  onInternet(`${where}, shares go through the TURN server that the terms name`, async (world, internet) => {
    const coturn = world.startWith(
      { within: internet.servers.within, executable: locate("turnserver") },
      ...["-n", "--no-cli", "--no-tls", "--no-dtls", "--realm=test", "--log-file=stdout", "--pidfile=turn.pid"],
      ...["--db=turn.db", `--listening-ip=${TURN_HOST}`, `--relay-ip=${TURN_HOST}`],
      ...["--use-auth-secret", `--static-auth-secret=${SECRET}`],
    );
    const turn = { "turn.servers": `["turn:${TURN_HOST}:3478?transport=${transport}"]` };
    const run = await gather(world, internet, three(router), turn);
    assert.equal(relayed(await complete(world, run)), 0);
    assert.equal(coturn.status, undefined);
    for (const tab of run.tabs) assert.ok((await routesTaken(tab)).includes("Via TURN"));
    assert.ok((await run.tabs[0].page.locator("body").textContent()).includes(`through ${TURN_HOST}, a third party`));
    assert.ok(!run.node.log.includes(SECRET));
  });
}

onInternet("with UDP blocked, shares go through the study's relay", async (world, internet) => {
  const relay = await startRelay(world, "relay", { listen: `${TURN_HOST}:9000`, within: internet.servers.within });
  const { node, tabs } = await gather(world, internet, three("tcpOnly"), { ...naming([relay]), "train.rounds": 100_000 });
  await showLinks(tabs, "Via a relay", 2);
  await node.nextRounds(1);
  const rounds = await node.nextRounds(5);
  assert.ok(rounds.every(counting(3)));
  assert.equal(relayed(rounds), 0);
  for (const tab of tabs) assert.deepEqual(await tab.peers(), []);
});

onInternet("a study whose networks are all relayed makes no WebRTC traffic", async (world, internet) => {
  const run = await gather(world, internet, three("ordinary"), { network: '[{ name = "cohorts", driver = "relay" }]' });
  await complete(world, run);
  for (const tab of run.tabs) assert.equal(await tab.page.evaluate(() => window.probe.made()), 0);
  for (const home of run.homes) assert.equal(home.udpSent(), 0);
});

scenario("a study with TURN servers is not served without their secret", async (world) => {
  const study = world.write("stripes.toml", `${STRIPES_STUDY}\n[turn]\nservers = ["turn:${TURN_HOST}"]`);
  const node = world.startWith({ variables: { TABSWARM_TURN_SECRET: "" } }, "serve", study, "--listen", "127.0.0.1:0");
  assert.equal(await node.exit(), 1);
  assert.match(node.log, /start the node with their secret in TABSWARM_TURN_SECRET/);
});

scenario("a node whose UDP port is taken says so, and goes on", async (world) => {
  const taken = createSocket("udp4").unref();
  await once(taken.bind(0, "127.0.0.1"), "listening");
  const node = await world.serveStripes(3, {}, ["--listen", `127.0.0.1:${taken.address().port}`]);
  for (let count = 0; count < 3; count++) world.native(node.url);
  await node.event("round", counting(3));
  assert.match(node.log, /warning: cannot answer STUN on UDP/);
});

/** These take minutes, so they run only when they are asked for. */
function slowly(name, body) {
  if (process.env.TABSWARM_SLOW) onInternet(name, body);
  else test(name, { skip: "set TABSWARM_SLOW=1 to run it" });
}

slowly("every round counts everybody when each line takes 100 ms each way and loses 2% of packets", async (world, internet) => {
  const run = await gather(world, internet, three("ordinary"), {}, { delay: 100, loss: 2 });
  const rounds = await complete(world, run);
  assert.equal(relayed(rounds), 0);
  assert.ok(rounds.every(({ seconds }) => seconds > 1), "the lines delay nothing");
});

slowly("a run finishes across a 30-second partition that leaves too few", async (world, internet) => {
  const { node, homes, tabs } = await gather(world, internet, three("ordinary"), { "train.rounds": 100 });
  await node.nextRounds(2, counting(3));
  homes[0].lose(100);
  await sleep(30_000);
  assert.deepEqual(node.all("finished"), []);
  homes[0].lose(0);
  const healed = performance.now();
  await node.nextRounds(1, counting(3));
  world.note(`the next full round ended ${Math.round((performance.now() - healed) / 1000)} s after the partition`);
  await node.finished();
  assert.equal(node.all("round").filter(counting(3)).length, 100);
  for (const tab of tabs) await tab.reaches("finished");
});

slowly("the others go on without a tab that is cut off, and it comes back to direct links", async (world, internet) => {
  const { node, homes, tabs } = await gather(world, internet, Array(4).fill("ordinary"), { "train.rounds": 100_000 });
  await node.nextRounds(2, counting(4));
  homes[0].lose(100);
  const [[without]] = await Promise.all([node.nextRounds(2, counting(3)), sleep(30_000)]);
  world.note(`the first round without it took ${without.seconds} s`);
  homes[0].lose(0);
  await node.nextRounds(2, (round) => counting(4)(round) && relayed([round]) === 0);
  await meshed(tabs);
});
