// A node that other machines reach: on a LAN, behind a proxy, over its own HTTPS, and with its page elsewhere.

import assert from "node:assert/strict";
import { copyFileSync, readFileSync, statSync } from "node:fs";
import path from "node:path";

import { STRIPES_STUDY, stripes } from "./support/files.js";
import { certificate, freePort, get, nginx, pebble } from "./support/https.js";
import { counting, scenario } from "./support/scenario.js";
import { until } from "./support/until.js";

const manual = readFileSync(new URL("../docs/deploy.md", import.meta.url), "utf8");
const originOf = (url) => new URL(url).origin;

/** A profile in which the tests' own certificates pass. */
const trusting = (world) => world.profile({ ignoreHTTPSErrors: true });

/** A native volunteer that trusts only the authority in this file. */
function native(world, url, name, trust) {
  const data = world.write(`${name}.npz`, stripes(7));
  const variables = { SSL_CERT_FILE: trust, SSL_CERT_DIR: undefined };
  return world.startWith({ variables }, "join", url, "--data", data, "--yes", "--state", name);
}

async function expectDashboard(world, url, joinUrl, profile) {
  const dashboard = await world.open(url, profile);
  await until("the dashboard's link", async () => (await dashboard.page.inputValue("#link")) === joinUrl);
  return dashboard;
}

async function expectRefusal(world, status, reason, ...words) {
  const program = await world.run(...words);
  assert.equal(program.status, status, program.log);
  assert.match(program.log, reason);
}

scenario("--lan serves a room over plain HTTP, and says what that does not protect", async (world) => {
  if (process.env.TABSWARM_NETWORK !== "isolated") return world.skip("it would listen on a real network");
  const study = world.write("stripes.toml", STRIPES_STUDY);
  const node = world.start("serve", study, "--lan", "--state", "node", "--json");
  const { join_url: url, dashboard_url: dashboardUrl, token } = await node.event("listening");
  assert.equal(originOf(url), "http://192.0.2.2:8080");
  assert.equal(originOf(dashboardUrl), "http://127.0.0.1:8080");
  await node.until("its advice", () => /plain HTTP.*could alter\nthe page/.test(node.log));
  assert.ok(node.log.match(/^[█▀▄ ]{41,}$/gm).length > 20);

  const invited = (await world.invite("node")).join_url;
  assert.equal(originOf(invited), originOf(url));
  const tabs = [...(await world.volunteers(url, 2)), await world.volunteer(invited)];
  await node.event("round", counting(3));
  assert.equal(await tabs[0].page.evaluate(() => window.isSecureContext), false);
  assert.deepEqual(tabs.flatMap((tab) => tab.errors), []);
  await expectDashboard(world, `${originOf(url)}/dashboard.html#${token}`, url);
  await node.kill();

  const demo = world.start("demo", "--lan", "--listen", "0.0.0.0:0", "--json");
  assert.equal(new URL((await demo.event("listening")).join_url).hostname, "192.0.2.2");
  await demo.event("joined");
});

scenario("on loopback the node says who can open the link, and flags that cannot work are refused", async (world) => {
  const node = await world.node(["serve"]);
  await node.until("its advice", () => /Only this computer can open the link.*--lan.*--domain/.test(node.log));

  const [one, other] = ["one", "other"].map((name) => certificate(world, name));
  const serve = ["serve", "--state", "refused", "--listen", "127.0.0.1:0"];
  await expectRefusal(world, 1, /--lan cannot listen on loopback/, ...serve, "--lan");
  await expectRefusal(world, 2, /no path/, ...serve, "--public-url", "https://study.test/swarm");
  await expectRefusal(world, 2, /only a host's name/, ...serve, "--domain", "https://study.test", "--acme-directory", "https://localhost:1");
  await expectRefusal(world, 1, /cannot reach a node on plain HTTP/, ...serve, "--page-url", "https://pages.test/");
  await expectRefusal(world, 1, /other.key is not a usable key for .*one.pem/, ...serve, "--cert", one.cert, "--key", other.key);
  await expectRefusal(world, 1, /one.key holds no certificate/, ...serve, "--cert", one.key, "--key", one.key);
  await expectRefusal(world, 1, /cannot read the certificate none/, ...serve, "--cert", "none", "--key", one.key);
});

scenario("behind nginx, set up as in the manual, every link names the proxy and works", async (world) => {
  const [port, own] = [await freePort(), certificate(world, "proxy")];
  const origin = `https://localhost:${port}`;
  const node = await world.serveStripes(3, {}, ["--public-url", origin]);
  const { address, dashboard_url: dashboardUrl, api_url: api, token } = await node.event("listening");
  await nginx(world, port, own, manual.match(/location \/ \{[^}]*\}/)[0].replace("127.0.0.1:8080", address));
  const invited = (await world.invite("node")).join_url;
  assert.deepEqual([node.url, invited, dashboardUrl, api].map(originOf), Array(4).fill(origin));

  const dashboard = await expectDashboard(world, dashboardUrl, node.url, await trusting(world));
  const tab = await world.volunteer(invited, await trusting(world));
  for (const name of ["north", "south"]) native(world, node.url, name, own.cert);
  await node.event("round", counting(3));
  assert.ok(tab.requests.includes(`wss://localhost:${port}/p2p`));
  assert.deepEqual([...tab.errors, ...dashboard.errors], []);

  const status = async (headers) => {
    const options = { servername: "localhost", headers: { authorization: `Bearer ${token}`, ...headers } };
    return (await get(`${api}/runs`, own.pem, options)).status;
  };
  assert.equal(await status({ origin }), 200);
  assert.equal(await status({ origin: "https://page.test" }), 403);
  assert.equal(await status({ host: "page.test" }), 403);
});

scenario("--cert serves tabs, native volunteers and a helper, and takes up a renewed certificate", async (world) => {
  const [first, second] = ["first", "second"].map((name) => certificate(world, name));
  const { key } = await world.start("helper", "--state", "helper", "--json").event("helper");
  const helped = { "aggregate.helper": `"${key}"` };
  const node = await world.serveStripes(3, helped, ["--cert", first.cert, "--key", first.key]);
  assert.match(node.url, /^https:\/\/localhost:\d+\/#/);

  const wary = native(world, node.url, "wary", second.cert);
  assert.equal(await wary.exit(), 1);
  assert.match(wary.log, /certificate of https:\/\/localhost:\d+ is not trusted.*SSL_CERT_FILE/);

  world.startWith({ variables: { SSL_CERT_FILE: first.cert } }, "helper", node.url, "--state", "helper");
  const tab = await world.volunteer(node.url, await trusting(world));
  for (const name of ["north", "south"]) native(world, node.url, name, first.cert);
  await node.event("round", counting(3));
  assert.deepEqual(tab.errors, []);
  await expectDashboard(world, (await node.event("listening")).dashboard_url, node.url, await trusting(world));
  assert.match((await world.run("status", "--state", "node")).log, /Stripes/);
  assert.equal((await world.run("stop", "--state", "node")).status, 0);
  assert.equal((await node.finished()).status, "stopped");

  await assert.rejects(get(originOf(node.url), second.pem));
  for (const part of ["cert", "key"]) copyFileSync(second[part], first[part]);
  await node.until("the new certificate", () => node.log.includes("serving the new certificate"));
  assert.equal((await get(originOf(node.url), second.pem)).status, 200);
});

/** A node for study.test whose certificates last this long, and a way to fetch its page under that name. */
async function withAcme(world, seconds) {
  const port = await freePort();
  const authority = await pebble(world, port, seconds);
  const words = ["--domain", "study.test", "--acme-directory", authority.directory, "--listen", `127.0.0.1:${port}`];
  return {
    authority,
    start: () => world.startWith({ variables: { SSL_CERT_FILE: authority.trust } }, "serve", ...words, "--json"),
    page: () => get(`https://127.0.0.1:${port}/`, authority.root, { servername: "study.test" }),
  };
}

scenario("--domain gets a certificate, and a restart needs no authority", async (world) => {
  const { authority, start, page } = await withAcme(world, 3600);
  const node = start();
  assert.match((await node.event("listening")).join_url, /^https:\/\/study\.test:\d+\/#/);
  await node.until("a certificate", () => node.log.includes("Got a certificate for study.test"));
  const { status, body, serial } = await page();
  assert.equal(status, 200);
  assert.match(body, /<title>tabswarm/);
  assert.equal(statSync(path.join(world.folder, ".tabswarm/acme")).mode & 0o777, 0o700);

  await Promise.all([node.kill(), authority.program.kill()]);
  const again = start();
  await again.until("the kept certificate", () => again.log.includes("Using the kept certificate"));
  assert.equal((await page()).serial, serial);
});

scenario("--domain renews its certificate while it runs", async (world) => {
  const { start, page } = await withAcme(world, 6);
  const serials = new Set();
  await start().until("two valid certificates", async () => {
    await page().then(({ serial }) => serials.add(serial), () => {});
    return serials.size === 2;
  });
});

scenario("a page that is hosted apart takes no code from the node, and reaches no other node", async (world) => {
  const [port, own] = [await freePort(), certificate(world, "site")];
  const pageUrl = `https://localhost:${port}/swarm/`;
  const shared = ["--share", world.write("public.npz", stripes(1)), "--peers", 3];
  const node = await world.serveStripes(3, {}, ["--cert", own.cert, "--key", own.key, "--page-url", pageUrl, ...shared]);
  const origin = originOf((await node.event("listening")).api_url);
  assert.ok(node.url.startsWith(`${pageUrl}?node=${origin}#`));
  assert.equal((await world.run("page", "--out", "site/swarm", "--node", origin)).status, 0);
  await expectRefusal(world, 1, /is not empty/, "page", "--out", "site", "--node", origin);
  await nginx(world, port, own, "root site;");

  const invited = (await world.invite("node")).join_url;
  assert.ok(invited.startsWith(`${pageUrl}?node=${origin}#`));
  const tab = await world.open(invited, await trusting(world));
  await tab.join();
  for (const name of ["north", "south"]) native(world, node.url, name, own.cert);
  await node.event("round", counting(3));
  assert.deepEqual(tab.errors, []);
  const elsewhere = tab.requests.filter((url) => !url.startsWith(pageUrl)).map((url) => url.replace(/\/\d+$/, ""));
  assert.deepEqual(new Set(elsewhere), new Set([`${origin.replace("https", "wss")}/p2p`, `${origin}/data`]));

  const imported = await tab.page.evaluate((url) => import(url).then(() => true, () => false), `${origin}/dom.js`);
  assert.equal(imported, false);
  const other = await world.node(["serve", "stripes.toml", "--state", "other", "--cert", own.cert, "--key", own.key]);
  const strayed = await world.open(`${pageUrl}?node=${other.url.replace("/#", "#")}`, await trusting(world));
  await until("the policy to refuse", () => strayed.errors.some((error) => /Content Security Policy/.test(error)));
  assert.doesNotMatch(await strayed.text(), /Stripes/);
});
