// Relays that take the shares of pairs with no direct link off the node.

import assert from "node:assert/strict";
import { get } from "node:http";

import { circuitRelayServer } from "@libp2p/circuit-relay-v2";
import { noise } from "@libp2p/noise";
import { webSockets } from "@libp2p/websockets";
import { yamux } from "@libp2p/yamux";
import { createLibp2p } from "libp2p";

import { naming, routesTaken, showLinks, startRelay } from "./support/relays.js";
import { counting, relayed, scenario } from "./support/scenario.js";
import { until } from "./support/until.js";

const NO_DIRECT_LINKS = { network: '[{ name = "cohorts", driver = "relay" }]' };
/** Far more than the handshakes and pings of a test. */
const SHARES_BYTES = 200_000;

const sparing = (volunteers) => (round) => counting(volunteers)(round) && relayed([round]) === 0;

scenario("two relays share the load, and rounds count everybody when one dies, and then the other", async (world) => {
  const relays = await Promise.all(["one", "other"].map((state) => startRelay(world, state)));
  const node = await world.serveStripes(4, { ...naming(relays), ...NO_DIRECT_LINKS });
  const tabs = await world.volunteers(node.url, 3);
  assert.match(await tabs[0].page.locator("body").textContent(), /through 127\.0\.0\.1, a third party \(a relay\)/);
  world.native(node.url);

  await showLinks(tabs, "Via a relay", 3);
  await node.nextRounds(1);
  assert.equal(relayed(await node.nextRounds(5)), 0);
  for (const relay of relays) await relay.event("load", ({ bytes }) => bytes > SHARES_BYTES);
  world.note(`the node passed on ${relayed(node.all("round"))} bytes in ${node.all("round").length} rounds`);

  const before = node.all("round").length;
  await relays[0].kill();
  // One of these may have ended before the relay did.
  await node.nextRounds(3, sparing(4));
  world.note(`a relay's death made a round take ${Math.max(...node.all("round").slice(before).map(({ seconds }) => seconds))} s`);
  await relays[1].kill();
  await showLinks(tabs, "Via the node", 3);
  await node.nextRounds(2, (round) => relayed([round]) > 0);

  assert.ok(node.all("round").every(counting(4)));
  assert.deepEqual(node.all("round_failed"), []);
  for (const tab of tabs) {
    await until(`${tab.name} to show both routes`, async () => String(await routesTaken(tab)) === "Via a relay,Via the node");
    assert.equal(await tab.page.evaluate(() => window.probe.made()), 0);
  }
});

scenario("a relay keeps its address, and a new secret shuts the old one out", async (world) => {
  const first = await startRelay(world, "relay");
  await first.kill();
  const again = await startRelay(world, "relay");
  const withoutPort = (address) => address.replace(/tcp\/\d+/, "");
  assert.equal(withoutPort(again.address), withoutPort(first.address));
  await again.kill();

  const renewed = await startRelay(world, "relay", { words: ["--new-secret"] });
  const [[, , , , port, , , secret], [, , , , , , , old]] = [renewed, first].map(({ address }) => address.split("/"));
  const headers = { connection: "upgrade", upgrade: "websocket", "sec-websocket-version": 13, "sec-websocket-key": "a" };
  const opens = (path) =>
    new Promise((resolve, reject) => {
      const request = get(`http://127.0.0.1:${port}/${path}`, { headers, agent: false }).on("error", reject);
      request.on("upgrade", () => resolve(true)).on("response", () => resolve(false));
    });
  assert.deepEqual(await Promise.all([secret, old, "p2p", ""].map(opens)), [true, false, false, false]);

  const node = await world.serveStripes(3, naming([renewed]));
  const policy = (await fetch(new URL("/", node.url))).headers.get("content-security-policy");
  assert.ok(policy.includes(`connect-src 'self' ws://127.0.0.1:${port};`) && !policy.includes(secret), policy);
});

scenario("js-libp2p's relay carries shares too", async (world) => {
  // It needs this, which came with Node.js 22.
  Promise.withResolvers ??= () => {
    const ends = {};
    ends.promise = new Promise((resolve, reject) => Object.assign(ends, { resolve, reject }));
    return ends;
  };
  const server = await createLibp2p({
    addresses: { listen: ["/ip4/127.0.0.1/tcp/0/ws"] },
    transports: [webSockets()],
    connectionEncrypters: [noise()],
    streamMuxers: [yamux()],
    services: { relay: circuitRelayServer({ reservations: { applyDefaultLimit: false } }) },
  });
  world.atEnd(() => server.stop());
  const node = await world.serveStripes(3, naming([{ address: String(server.getMultiaddrs()[0]) }]));
  const tab = await world.volunteer(node.url);
  world.native(node.url);
  world.native(node.url);
  await node.nextRounds(3, sparing(3));
  assert.ok((await routesTaken(tab)).includes("Via a relay"));
});
