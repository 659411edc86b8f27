// Tabs that are hidden, frozen, asleep or moved to another network.

import assert from "node:assert/strict";
import { test } from "node:test";

import { everydayChromium } from "./support/everyday.js";
import { STRIPES_STUDY, stripes } from "./support/files.js";
import { NODE, onInternet } from "./support/internet.js";
import { counting, meshed, relayed, scenario } from "./support/scenario.js";
import { until } from "./support/until.js";

const RELAYED = { network: '[{ name = "cohorts", driver = "relay" }]' };

/** A scenario that waits for pings or ICE to fail. That takes a minute, so it runs only when it is asked for. */
function slowly(kind, name, body) {
  if (process.env.TABSWARM_SLOW) kind(name, body);
  else test(name, { skip: "set TABSWARM_SLOW=1 to run it" });
}

/** Runs in a page, and keeps the time at which the last of a chain of 10 ms timers rang. */
function chainTimers() {
  (function ring() {
    window.rang = performance.now();
    setTimeout(ring, 10);
  })();
}

/** A tab that has joined, and lies behind another. */
async function hiddenVolunteer(chromium, url) {
  const tab = await chromium.open(url, { hidden: true });
  await tab.page.evaluate(chainTimers);
  await tab.choose(stripes(99));
  await tab.join();
  return tab;
}

/** Waits until one of the chained timers has been held back for so many milliseconds. */
async function throttled(tab, time) {
  // A thread that is merely starved would run the overdue timer between these two questions.
  const waiting = () => tab.page.evaluate((time) => performance.now() - window.rang > time && window.rang, time);
  await until(`a timer to be ${time} ms late`, async () => {
    const since = await waiting();
    return since && since === (await waiting());
  });
}

const holdsLock = (tab) => tab.page.evaluate(async () => (await navigator.locks.query()).held.length > 0);

/** Waits until rounds count all of these tabs again, over direct links, and notes how long that took. */
async function rejoined(world, node, tabs) {
  const start = performance.now();
  const seconds = () => ((performance.now() - start) / 1000).toFixed(1);
  await node.nextRounds(1, counting(tabs.length));
  const counted = seconds();
  await node.nextRounds(2, (round) => counting(tabs.length)(round) && relayed([round]) === 0);
  await meshed(tabs);
  world.note(`it was counted again after ${counted} s, and had all its links after ${seconds()} s`);
}

scenario("a hidden tab with no direct link is counted, and finds a restarted node, while its timers stand still", async (world) => {
  let node = await world.serveStripes(3, RELAYED);
  const tab = await hiddenVolunteer(await everydayChromium(world), node.url);
  // Chromium eases off for a page whose title changes, as this one's does in each round.
  await tab.page.evaluate(() => void Object.defineProperty(document, "title", { set() {} }));
  await throttled(tab, 2000);
  for (let count = 0; count < 2; count++) world.native(node.url);
  await node.nextRounds(5, counting(3));
  assert.equal(await tab.page.evaluate(() => window.probe.made()), 0);
  assert.ok(await holdsLock(tab));

  // The page's timers ring once a minute. If that happens meanwhile, the dials prove nothing, and it is tried again.
  const dials = () => tab.console.filter(({ text }) => /WebSocket connection .* failed/.test(text)).length;
  const rang = () => tab.page.evaluate(() => window.rang);
  await until("the tab to dial while no timer of the page rings", async () => {
    const [last, before] = [await rang(), dials()];
    await node.kill();
    await until("three dials", () => dials() >= before + 3);
    const unaided = last === (await rang());
    node = await world.serveStripes(3, RELAYED);
    await node.nextRounds(2, counting(3));
    return unaided;
  });
  assert.ok(await tab.page.evaluate(() => document.hidden));

  await tab.press("Leave");
  await until("the lock to be released", async () => !(await holdsLock(tab)));
});

/** A run of three ordinary tabs and a hidden one, whose browser is its own. */
async function withHiddenTab(world) {
  const node = await world.serveStripes(4);
  const chromium = await everydayChromium(world);
  const tab = await hiddenVolunteer(chromium, node.url);
  const tabs = [tab, ...(await world.volunteers(node.url, 3))];
  await meshed(tabs);
  return { node, chromium, tab, tabs };
}

async function freeze(tab) {
  const session = await tab.page.createCDPSession();
  await session.send("Page.setWebLifecycleState", { state: "frozen" });
  return () => session.send("Page.setWebLifecycleState", { state: "active" });
}

/** Waits until the node has ended the connection of one of four tabs. */
const givenUp = (node) => until("the node to give up on the tab", async () => (await node.call("GET", "/runs/1/volunteers")).length === 3);

scenario("a hidden tab is counted over direct links, and comes back by itself after it was frozen", async (world) => {
  const { node, tab, tabs } = await withHiddenTab(world);
  await throttled(tab, 600);
  await node.nextRounds(5, (round) => counting(4)(round) && relayed([round]) === 0);
  assert.match(await tab.page.title(), /^Round \d/);

  const thaw = await freeze(tab);
  await node.nextRounds(3, counting(3));
  await thaw();
  await rejoined(world, node, tabs);
});

scenario("a tab connects anew when it is online again, and after a sleep that stopped its clock", async (world) => {
  const node = await world.serveStripes(3);
  const tabs = await world.volunteers(node.url, 3);
  const [tab] = tabs;
  const sockets = () => tab.requests.filter((url) => url.endsWith("/p2p")).length;
  const comeOnline = () => void dispatchEvent(new Event("online"));
  const skipAnHour = () => {
    const { now } = Date;
    Date.now = () => now() + 3_600_000;
  };
  // The connection is sound, so nothing else would make the tab renew it.
  for (const sign of [comeOnline, skipAnHour]) {
    await node.nextRounds(1, counting(3));
    const before = sockets();
    await tab.page.evaluate(sign);
    await until("a new connection", () => sockets() > before);
    await rejoined(world, node, tabs);
  }
});

slowly(scenario, "a tab that was frozen until the node gave up on it comes back by itself", async (world) => {
  const { node, tab, tabs } = await withHiddenTab(world);
  const thaw = await freeze(tab);
  await givenUp(node);
  await node.nextRounds(2, counting(3));
  await thaw();
  await rejoined(world, node, tabs);
});

slowly(scenario, "a browser that was stopped until the node gave up on it comes back by itself", async (world) => {
  const { node, chromium, tabs } = await withHiddenTab(world);
  // The browser leads a process group of its own.
  const signal = (name) => process.kill(-chromium.browser.process().pid, name);
  signal("SIGSTOP");
  try {
    await givenUp(node);
    await node.nextRounds(2, counting(3));
  } finally {
    signal("SIGCONT");
  }
  await rejoined(world, node, tabs);
});

slowly(onInternet, "a tab comes back by itself at another address", async (world, internet) => {
  const node = world.startWith(
    { within: internet.servers.within },
    ...["serve", world.write("stripes.toml", STRIPES_STUDY), "--listen", `${NODE.host}:${NODE.port}`, "--json"],
    ...["--set", "start.volunteers=4"],
  );
  const [moving, staying] = await Promise.all([internet.home("ordinary"), internet.home("ordinary")]);
  const { join_url: url } = await node.event("listening");
  const tabs = [];
  for (const { profile } of [moving, staying, staying, staying]) tabs.push(await world.volunteer(url, profile));
  await node.nextRounds(2, counting(4));
  await meshed(tabs);

  // First the others have time to go on without it. Then they are left holding links to an address that is gone.
  moving.disconnect();
  await node.nextRounds(2, counting(3));
  moving.connect(3);
  await rejoined(world, node, tabs);

  const joins = node.all("joined").length;
  moving.disconnect();
  moving.connect(4);
  const moved = performance.now();
  await until("the tab to connect anew", () => node.all("joined").length > joins);
  world.note(`with no gap between two addresses, it was back with the node after ${Math.round((performance.now() - moved) / 1000)} s`);
  await rejoined(world, node, tabs);
});
