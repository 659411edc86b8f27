// Firefox beside Chromium, browsers that lack something, and pages of an older release.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import path from "node:path";

import { firefox } from "./support/everyday.js";
import { patients, stripes } from "./support/files.js";
import { olderRelease } from "./support/release.js";
import { counting, meshed, relayed, scenario } from "./support/scenario.js";
import { until } from "./support/until.js";

scenario("Firefox and Chromium share a cohort over direct links, and Firefox takes the model away", async (world) => {
  assert.equal((await world.run("init", world.write("sample.csv", patients(1, 300)), "--label", "outcome")).status, 0);
  const node = await world.node(["serve", "study.toml"], { "start.volunteers": 4, "train.rounds": 10_000 });
  const fox = await firefox(world);
  const foxes = [];
  for (const seed of [2, 3]) {
    const tab = await fox.open(node.url);
    await tab.choose(patients(seed, 200), "mine.csv");
    await tab.shows(/200 rows read/);
    await tab.join();
    foxes.push(tab);
  }
  const others = await world.openMany(node.url, 2);
  for (const [index, tab] of others.entries()) {
    await tab.reaches("needs-data");
    await tab.drop("mine.csv", Buffer.from(patients(4 + index, 200)));
    await tab.join();
  }
  await meshed([...foxes, ...others]);
  await node.nextRounds(5, (round) => counting(4)(round) && relayed([round]) === 0);
  await node.call("POST", "/runs/1/stop");
  const { model } = await node.finished();

  const tab = foxes.at(-1);
  await tab.reaches("finished");
  await tab.shows(/Trained on your data alone/);
  await tab.press("Predict");
  await tab.shows(/The model says: (disease|healthy)/);
  await tab.press("Download");
  const [saved, own] = [path.join(world.folder, "model.safetensors"), readFileSync(path.resolve(world.folder, model))];
  await until("the node's model to be saved", () => existsSync(saved) && readFileSync(saved).equals(own));

  const dashboard = await fox.open((await node.event("listening")).dashboard_url);
  await dashboard.shows(/Where the time went/);
  for (const each of [...foxes, ...others, dashboard]) assert.deepEqual(each.errors, []);
  const origins = [...foxes, dashboard].flatMap(({ requests }) => requests).map((url) => new URL(url).origin);
  assert.deepEqual(new Set(origins), new Set([new URL(node.url).origin]));
});

/** A tab in a profile in whose pages `strip` runs first. */
async function lacking(world, url, strip) {
  const profile = await world.profile();
  await profile.addInitScript(strip);
  return world.open(url, profile);
}

function blockStorage() {
  for (const name of ["sessionStorage", "indexedDB"]) {
    Object.defineProperty(window, name, {
      get() {
        throw new DOMException("Access is denied.", "SecurityError");
      },
    });
  }
}

scenario("a browser that lacks something says what", async (world) => {
  const { url } = await world.serveStripes(3);
  const classicWorkers = () => {
    window.Worker = class extends Worker {
      constructor(script) {
        super(script);
      }
    };
  };
  for (const [strip, words] of [
    [() => delete window.WebAssembly, /lacks WebAssembly, or/],
    [() => (WebAssembly.validate = () => false), /lacks WebAssembly with SIMD/],
    [() => delete window.WebSocket, /lacks WebSockets/],
    [() => delete window.Worker, /lacks Web Workers/],
    [classicWorkers, /lacks modules in Web Workers/],
    [() => delete window.indexedDB, /lacks IndexedDB/],
    [blockStorage, /does not let this site store data/],
  ]) {
    const tab = await lacking(world, url, strip);
    assert.match(await tab.alert(), words);
    assert.equal(await tab.state(), "error");
    await tab.page.close();
  }

  // One browser ignores modules, and another cannot parse them.
  for (const [program, strip] of [["", () => delete HTMLScriptElement.prototype.noModule], ["a ?! b", () => {}]]) {
    const profile = await world.profile();
    await profile.addInitScript(strip);
    await profile.route("**/main.js", (route) => route.fulfill({ body: program, contentType: "text/javascript" }));
    assert.match(await (await world.open(url, profile)).alert(), /too old/);
  }

  const scriptless = await world.open(url, await world.profile({ javaScriptEnabled: false }));
  await scriptless.shows(/needs JavaScript/);
  assert.doesNotMatch(await scriptless.text(), /Loading/);
});

scenario("a tab without WebRTC takes part through the node", async (world) => {
  const node = await world.serveStripes(3);
  const tab = await lacking(world, node.url, () => delete window.RTCPeerConnection);
  await tab.shows(/in the array x and/);
  await tab.choose(stripes(99));
  await tab.join();
  const others = await world.volunteers(node.url, 2);
  await node.nextRounds(2, (round) => counting(3)(round) && relayed([round]) > 0);
  await tab.shows(/has no WebRTC/);
  await meshed(others);
  assert.deepEqual(tab.errors, []);
});

/** How often the tab has asked for its page, not counting its own looks at which release is out. */
function countLoads(profile) {
  const loads = { count: 0 };
  profile.on("request", (request) => (loads.count += request.isNavigationRequest()));
  return loads;
}

scenario("a tab that is left open while the node is upgraded reloads once, and joins again", async (world) => {
  const serve = () => world.serveStripes(3, {}, ["--share", world.write("public.npz", stripes(1)), "--peers", 3]);
  const node = await serve();
  const [older, profile] = [await olderRelease(world, node.url), await world.profile()];
  const loads = countLoads(profile);
  const tab = await world.open(older.url, profile);
  await tab.join();
  for (let count = 0; count < 2; count++) world.native(node.url);
  await node.event("round", counting(3));
  const key = await tab.key();

  await node.kill();
  await tab.reaches("reconnecting");
  older.installed = false;
  const upgraded = await serve();
  await tab.page.getByText("This page has reloaded").waitFor();
  await upgraded.nextRounds(2, counting(3));
  assert.deepEqual([loads.count, await tab.key()], [2, key]);
});

scenario("a cached page of an older release reloads once, and never mixes its files with the new", async (world) => {
  const node = await world.serveStripes(3);
  const fetched = (route) => fetch(new URL(route, node.url));
  const page = await fetched("/");
  const [program] = (await page.text()).match(/\w+\/main\.js/);
  assert.equal(page.headers.get("cache-control"), "no-cache");
  assert.match((await fetched(program)).headers.get("cache-control"), /immutable/);
  const gone = await fetched("/000000000000/main.js");
  assert.deepEqual([gone.status, gone.headers.get("cache-control")], [404, "no-cache"]);

  const older = Object.assign(await olderRelease(world, node.url), { installed: false, cachedLoads: 1 });
  const profile = await world.profile();
  const loads = countLoads(profile);
  const renewed = await profile.newPage();
  await renewed.goto(older.url, { waitUntil: "commit" });
  await renewed.locator("body[data-state=needs-data]").waitFor();
  assert.equal(loads.count, 2);

  older.cachedLoads = Infinity;
  const stuck = await profile.newPage();
  await stuck.goto(older.url, { waitUntil: "commit" });
  await stuck.getByRole("alert").getByText("out of date").waitFor();
  assert.equal(loads.count, 4);
});
