// The organiser's HTTP API: who may use it, and what it answers.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { get } from "node:http";
import path from "node:path";

import { callers } from "./support/callers.js";
import { STRIPES_STUDY, floatsNpy, stripes } from "./support/files.js";
import { scenario } from "./support/scenario.js";

const SUMS = `name = "Sums"\ndata = { kind = "vector", length = 3 }\naggregate.bound = 64\n`;
const NPY = "application/x-npy";

const lastFloats = (bytes, count) => [...new Float64Array(bytes.slice(-8 * count))];

async function refused(request, status, words) {
  const response = await request;
  const problem = await response.json();
  assert.equal(response.status, status, problem.error);
  assert.match(problem.error, words);
  return problem;
}

scenario("no route answers without the token, to an invite, or to a foreign page", async (world) => {
  const node = await world.node(["serve", "--state", "node"]);
  const { token, address } = await node.event("listening");
  const { origin, hash } = new URL(node.url);
  await node.call("POST", "/runs", SUMS);

  const { paths } = await node.call("GET", "/openapi.json");
  const routes = Object.entries(paths).flatMap(([route, item]) =>
    Object.keys(item).flatMap((method) => (method === "parameters" ? [] : [[method, route.replace(/{\w+}/g, "1")]])),
  );
  assert.ok(routes.length > 10);
  routes.push(["get", "/api"], ["get", "/api/"], ["post", "/api/unknown/1"], ["delete", "/api/runs"], ["options", "/api/runs"]);
  const bearer = (secret) => ({ authorization: `Bearer ${secret}` });
  for (const [method, route] of routes) {
    const ask = (headers) => fetch(origin + route, { method, headers });
    for (const headers of [{}, bearer(hash.slice(1)), bearer(token.slice(1)), bearer("")]) {
      await refused(ask(headers), 401, /organiser's token/);
    }
    await refused(ask({ ...bearer(token), origin: "http://127.0.0.1:1" }), 403, /another origin/);
  }
  const [rebound] = await once(get(`http://${address}/api/runs`, { headers: { ...bearer(token), host: "page.example" } }), "response");
  assert.equal(rebound.resume().statusCode, 403);

  // This page has imported the client from the node, and even knows the token.
  const [{ page }] = await callers(world, node.url, 1);
  const attempts = await page.evaluate(
    ([api, headers, body]) => {
      const tries = [
        fetch(`${api}/runs`, { headers }),
        fetch(`${api}/runs`, { method: "POST", headers, body }),
        fetch(`${api}/runs`, { method: "POST", headers, body, mode: "no-cors" }),
        fetch(`${api}/runs/1/stop`, { method: "POST", headers, mode: "no-cors" }),
      ];
      return Promise.all(tries.map((attempt) => attempt.then(({ type }) => type, ({ name }) => name)));
    },
    [`${origin}/api`, bearer(token), SUMS],
  );
  assert.deepEqual(attempts, ["TypeError", "TypeError", "opaque", "opaque"]);
  assert.deepEqual((await node.call("GET", "/runs")).map(({ status }) => status), ["starting"]);
});

scenario("a controller sets globals, starts rounds, collects sums and stops", async (world) => {
  const node = await world.node(["serve", "--state", "node"]);
  const { run, join_url: url } = await node.call("POST", "/runs?set=train.rounds%3D3", SUMS);
  assert.deepEqual([run, url], [1, node.url]);
  await refused(node.request("GET", "/runs/1/rounds/1"), 409, /round 1 has not been started/);

  await node.call("PUT", "/runs/1/globals/rows", [[0.1, null], [3, 4]]);
  assert.ok((await node.request("PUT", "/runs/1/globals/model", floatsNpy([3], [7, 8, 9]), { "content-type": NPY })).ok);
  await node.call("PUT", "/runs/1/globals/note", "hi");
  assert.deepEqual(await node.call("GET", "/runs/1/globals/rows"), [[0.1, null], [3, 4]]);
  assert.equal(await (await node.request("GET", "/runs/1/globals/note")).text(), "hi");
  assert.deepEqual(await node.call("POST", "/runs/1/rounds"), { round: 1 });

  // Nobody has a vector for round 3, though all stay.
  const natives = [1, 2, 3].map((who) => world.submitter(url, [[who, 0.5, -who], [10, who, 0]]));
  const first = await node.call("GET", "/runs/1/rounds/1");
  assert.deepEqual([first.counted, first.sum, first.precision], [3, [6, 1.5, -6], 64 / 2 ** 24]);
  const given = async (round) => (await natives[0].event("round_started", (event) => event.round === round)).globals;
  assert.deepEqual([(await given(1)).model, (await given(1)).note], [[7, 8, 9], [104, 105]]);

  await node.call("PUT", "/runs/1/globals/model", [1, 2, 3]);
  await node.call("POST", "/runs/1/rounds");
  const second = await node.request("GET", "/runs/1/rounds/2", undefined, { accept: NPY });
  assert.deepEqual([lastFloats(await second.arrayBuffer(), 3), second.headers.get("x-counted")], [[30, 6, 0], "3"]);
  assert.deepEqual((await given(2)).model, [1, 2, 3]);

  const shown = await node.call("GET", "/runs/1");
  const { status, length, volunteers, overrides, rounds_done: done, finished_at: finished } = shown;
  assert.deepEqual([status, length, volunteers, overrides, done, finished], ["running", 3, 3, ["train.rounds=3"], 2, null]);
  assert.ok(shown.pending_at <= shown.starting_at && shown.starting_at <= shown.running_at && Date.parse(shown.pending_at));
  const { components } = await node.call("GET", "/openapi.json");
  assert.deepEqual(Object.keys(shown).sort(), Object.keys(components.schemas.Run.properties).sort());
  const metrics = await (await node.request("GET", "/metrics")).text();
  for (const sample of ['runs{status="running"} 1', 'rounds_total{run="1"} 2', 'updates_counted_total{run="1"} 6']) {
    assert.ok(metrics.includes(`\ntabswarm_${sample}\n`), metrics);
  }
  await refused(node.request("POST", "/runs/1/start"), 409, /run 1 is running/);
  await refused(node.request("GET", "/runs/1/model"), 404, /no model/);

  await node.call("POST", "/runs/1/rounds");
  await refused(node.request("POST", "/runs/1/rounds"), 409, /`train.rounds` is 3/);
  const waiting = node.request("GET", "/runs/1/rounds/3");
  await given(3);
  assert.equal((await node.call("POST", "/runs/1/stop")).sub_status, "stopped");
  const later = [["GET", "rounds/1"], ["POST", "rounds"], ["POST", "stop"], ["PUT", "globals/note", "a"]];
  for (const request of [waiting, ...later.map(([method, route, body]) => node.request(method, `/runs/1/${route}`, body))]) {
    assert.equal((await refused(request, 409, /finished \(stopped\)/)).status, "finished");
  }

  const exported = async (...words) => {
    assert.equal((await world.run("export", "--state", "node", "--out", "out.csv", "--global", ...words)).status, 0);
    return readFileSync(path.join(world.folder, "out.csv"), "utf8");
  };
  assert.equal(await exported("sum", "--round", 1), "6\n1.5\n-6\n");
  assert.equal(await exported("rows"), "0.1,\n3,4\n");
});

scenario("a study's files come with the request, and bad requests name their cause", async (world) => {
  const node = await world.node(["serve", "--state", "node"]);
  const withFile = (name) => `${SUMS}globals.secret = { file = ${JSON.stringify(name)} }`;
  const form = (...parts) => {
    const body = new FormData();
    for (const [name, content, ...file] of parts) body.append(name, file.length ? new Blob([content]) : content, ...file);
    return body;
  };
  const onDisk = world.write("mine.txt", "on the node's disk");
  for (const name of [onDisk, path.join(world.folder, onDisk)]) {
    await refused(node.request("POST", "/runs", withFile(name)), 400, /mine.txt` was not sent/);
  }
  await node.call("POST", "/runs", form(["study", withFile(onDisk)], ["file", "sent", onDisk]));
  assert.equal(await (await node.request("GET", "/runs/1/globals/secret")).text(), "sent");
  await node.call("POST", "/runs", form(["study", STRIPES_STUDY], ["set", "train.rounds=2"], ["test", stripes(0), "test.npz"]));

  for (const [method, route, body, status, words] of [
    ["POST", "/runs", "", 400, /no study/],
    ["POST", "/runs", `${SUMS}train.ronuds = 1`, 400, /did you mean `rounds`/],
    ["POST", "/runs", "#".repeat(4 << 20), 400, /at most/],
    ["POST", "/runs?sett=1", SUMS, 400, /`sett`/],
    ["POST", "/runs", form(["study", STRIPES_STUDY], ["test", "a,b", "test.csv"]), 400, /`test` part/],
    ["POST", "/runs", form(["study", STRIPES_STUDY], ["start", "junk", "model"]), 400, /`start` part/],
    ["GET", "/runs/9", undefined, 404, /no run 9/],
    ["GET", "/runs/one", undefined, 400, /one/],
    ["GET", "/runs/1/rounds/0", undefined, 404, /count from 1/],
    ["GET", "/runs/1/globals/other", undefined, 404, /it has .*secret/],
    ["PUT", "/runs/1/globals/secret", "other", 400, /cannot change/],
    ["PUT", "/runs/1/globals/rows", [[1, 2], [3]], 400, /as long as/],
    ["PUT", "/runs/1/globals/rows", { a: 1 }, 400, /list of numbers/],
    ["PUT", "/runs/1/globals/large", Buffer.alloc((256 << 20) + 1), 413, /at most 256 MiB/],
    ["POST", "/runs/2/rounds", undefined, 409, /pending.*no controller/],
    ["GET", "/runs/2/model", undefined, 409, /pending.*round 1 is not done/],
    ["DELETE", "/runs/1", undefined, 405, /another method/],
    ["GET", "/elsewhere", undefined, 404, /no such route/],
  ]) {
    await refused(node.request(method, route, body), status, words);
  }
  assert.equal((await node.call("GET", "/runs")).length, 2);
});

scenario("the organiser starts early, and sends a volunteer away for a while or for good", async (world) => {
  const node = await world.serveStripes(5);
  const natives = [1, 2, 3].map(() => world.native(node.url));
  await node.event("joined", ({ volunteers }) => volunteers === 3);
  await node.until("a run that can start", async () => (await node.call("GET", "/runs/1")).can_start);
  assert.match((await node.call("GET", "/runs/1")).waiting, /2 more volunteers/);
  await node.call("POST", "/runs/1/start");
  await node.event("round");

  const [{ id }] = await node.call("GET", "/runs/1/volunteers");
  const disconnect = (body) => node.request("POST", `/runs/1/volunteers/${id}/disconnect`, body);
  await refused(disconnect({ reconnect_after: 1 }), 400, /`reason`/);
  const asked = performance.now();
  assert.ok((await disconnect({ reason: "A short break", reconnect_after: 2 })).ok);
  await node.until("its return", () => node.all("joined").filter(({ peer }) => peer === id).length === 2);
  assert.ok(performance.now() - asked >= 2000, "it stayed away");
  await node.nextRounds(1);

  assert.ok((await disconnect({ reason: "Wrong class" })).ok);
  const gone = await node.until("its exit", () => natives.find(({ status }) => status !== undefined));
  assert.match(gone.log, /Wrong class/);
  await refused(disconnect({ reason: "Again" }), 404, /has no volunteer/);
});
