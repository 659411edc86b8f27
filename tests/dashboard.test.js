// What the organiser looks at: the dashboard of a real node, in a real browser.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

import { callers } from "./support/callers.js";
import { STRIPES_STUDY, readParameters, stripes } from "./support/files.js";
import { scenario } from "./support/scenario.js";
import { until } from "./support/until.js";

const MARKUP = "<img src=x onerror=alert(1)>";

const region = (tab, name) => tab.page.getByRole("region", { name, exact: true });
const plots = (tab) => tab.page.locator(".plot h2").allInnerTexts();
const scrollsSideways = (tab) => tab.page.evaluate(() => document.documentElement.scrollWidth > innerWidth);

scenario("without the token the dashboard shows a message and no data", async (world) => {
  const node = await world.serveStripes(3);
  const { dashboard_url: url, join_url: invite } = await node.event("listening");
  const bare = url.split("#")[0];
  let tab;
  for (const fragment of ["", "#wrong", "#ü", new URL(invite).hash]) {
    tab = await world.open(bare + fragment);
    assert.match(await tab.alert(), /token is missing or wrong/);
    assert.doesNotMatch(await tab.page.content(), /Stripes|Invite volunteers/);
  }

  await tab.page.evaluate((url) => void (location.href = url), url);
  await tab.page.getByRole("heading", { name: "Stripes" }).waitFor();
  assert.equal(tab.page.url(), bare);
  await tab.page.reload();
  await tab.shows(/Stripes/);
});

scenario("an organiser starts, watches, stops and downloads a run, across a crash", async (world) => {
  const serve = () => world.serveStripes(9, { name: MARKUP });
  let node = await serve();
  const { dashboard_url: url } = await node.event("listening");
  const named = await world.invite("node", "--name", "<b>North</b>");
  const profile = await world.profile();
  await profile.grantPermissions(["clipboard-read", "clipboard-write"]);
  const tab = await world.open(url, profile);
  const { page } = tab;

  await tab.shows(/Waiting for 9 more volunteers/);
  assert.equal(await page.getByRole("heading", { level: 1 }).innerText(), MARKUP);
  assert.equal(await page.getByRole("button", { name: "Start", exact: true }).count(), 0);
  await tab.press("Copy link");
  await tab.shows(/Copied/);
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), node.url);
  assert.equal(await page.locator("#qr path").getAttribute("d"), (await node.call("GET", "/node")).qr);

  for (const link of [named.join_url, node.url, node.url]) world.native(link);
  await tab.shows(/Waiting for 6 more volunteers/);
  await region(tab, "Volunteers").getByText("<b>North</b>").waitFor();
  await page.getByRole("button", { name: "Start", exact: true }).press("Enter");
  await node.nextRounds(3);
  await tab.shows(/3 native · 1 cohort/);
  await until("the plots", async () => (await plots(tab)).length);
  assert.deepEqual(await plots(tab), ["Accuracy", "Loss", "Where the time went", "Updates counted"]);
  assert.deepEqual(tab.errors, []);

  await tab.press("Stop");
  await page.keyboard.press("Enter");
  await node.nextRounds(2);

  await node.kill();
  assert.match(await tab.alert(), /does not answer/);
  node = await serve();
  await node.nextRounds(2);
  await until("the warning to go", async () => !/does not answer/.test(await tab.text()));

  await tab.press("Stop");
  await tab.press("Stop the run");
  const end = await node.event("finished");
  assert.equal(end.status, "stopped");
  await tab.shows(/The organiser has stopped the run/);
  const figure = `${(100 * end.accuracy).toFixed(1)}%`;
  await region(tab, "Accuracy").getByRole("img", { name: `Round ${end.rounds.toLocaleString("en-GB")}: ${figure}` }).waitFor();
  await region(tab, "Log").getByText(/The organiser has stopped the run/).waitFor();

  const [download] = await Promise.all([page.waitForEvent("download"), tab.press("Download model")]);
  const kept = `${world.folder}/node/runs/1/model.safetensors`;
  assert.deepEqual(readParameters(await download.path()), readParameters(kept));
  assert.equal(await page.locator("main :is(img, b)").count(), 0);

  // The page follows the node to its next run, until an earlier one is picked.
  await node.call("POST", "/runs", `privacy = { level = "volunteer", epsilon = 8.0 }\nstart.volunteers = 20\n${STRIPES_STUDY.replace("100000", "3")}`);
  await tab.shows(/ε 0\.00 of 8\.00/);
  assert.deepEqual(await plots(tab), []);
  await page.getByRole("navigation", { name: "Runs" }).getByRole("button", { name: /^1\./ }).click();
  await region(tab, "Accuracy").getByText(figure).waitFor();

  await page.setViewportSize({ width: 340, height: 700 });
  assert.equal(await scrollsSideways(tab), false);
  assert.deepEqual(new Set(tab.requests.filter((it) => it.startsWith("http")).map((it) => new URL(it).origin)), new Set([new URL(url).origin]));
});

scenario("a rejected update, the time of each phase and ε are shown as the node reported them", async (world) => {
  // The node shows a simulated run like any other, and a simulation's attackers are always caught in round one.
  const files = [world.write("stripes.toml", STRIPES_STUDY), "--data", world.write("all.npz", stripes(1, 600))];
  const settings = ["train.rounds=4", "privacy.level=volunteer", "privacy.epsilon=8"].flatMap((it) => ["--set", it]);
  const simulated = await world.run("simulate", ...files, ...settings, "--peers", 6, "--hostile", "1:scale", "--state", "node", "--json");
  const rounds = simulated.all("round");
  const node = await world.node(["serve", "--state", "node"]);
  const tab = await world.open((await node.event("listening")).dashboard_url);

  await tab.shows(/1 update rejected/);
  assert.match(await region(tab, "Rejections and faults").innerText(), /1\s+1 could not prove its update bounded/);
  assert.equal(await region(tab, "Privacy spent").locator(".figure").innerText(), `ε ${rounds.at(-1).epsilon.toFixed(2)}`);
  const total = (of) => rounds.reduce((sum, round) => sum + of(round), 0);
  const sharing = Math.round((100 * total(({ phases }) => phases.sharing)) / total(({ seconds }) => seconds));
  assert.ok(sharing > 0);
  assert.match(await region(tab, "Where the time went").innerText(), new RegExp(`Sharing ${sharing}%`));
  assert.deepEqual(tab.errors, []);
});

scenario("the metrics that a study declares are plotted", async (world) => {
  const study = `name = "Own"\ndata = { kind = "tensors", shapes = [[2]] }\ntrain.rounds = 2\nmetrics.margin = [-4, 4]`;
  const node = await world.node(["serve", world.write("own.toml", study), "--state", "node"]);
  const [{ page }] = await callers(world, node.url, 1);
  await page.evaluate(async () => {
    const fit = (tensors) => ({ tensors, examples: 10 });
    const evaluate = () => ({ loss: 2, examples: 10, metrics: { margin: -3 } });
    for (let joined = 0; joined < 3; joined++) await window.join({ fit, evaluate });
  });
  await node.finished();
  const tab = await world.open((await node.event("listening")).dashboard_url);
  await region(tab, "margin").getByRole("img", { name: "margin by round. Round 1: -3. Round 2: -3." }).waitFor();
  assert.deepEqual(await plots(tab), ["Loss", "margin", "Where the time went", "Updates counted"]);
});

scenario("the result of a graph that has no model can be downloaded", async (world) => {
  const example = (name) => fileURLToPath(new URL(`../examples/${name}`, import.meta.url));
  await world.run("simulate", example("kmeans/study.toml"), "--data", example("table/north.csv"), "--peers", 3, "--state", "node");
  const node = await world.node(["serve", "--state", "node"]);
  const tab = await world.open((await node.event("listening")).dashboard_url);
  await tab.page.getByLabel("The global to download").selectOption("centroids");
  const [download] = await Promise.all([tab.page.waitForEvent("download"), tab.press("Download")]);
  assert.equal(download.suggestedFilename(), "run-1-centroids.json");
  assert.deepEqual(JSON.parse(readFileSync(await download.path())), await node.call("GET", "/runs/1/globals/centroids"));
  assert.deepEqual(await plots(tab), ["Loss", "Where the time went", "Updates counted"]);
  assert.equal(await tab.page.getByRole("button", { name: "Download model" }).count(), 0);
});

scenario("one volunteer can be found among a thousand, on a phone", async (world) => {
  const node = await world.serveStripes(3);
  // Only this list is made up, since a thousand real volunteers would not fit the test's time.
  const json = Array.from({ length: 1000 }, (_, index) => ({
    id: index.toString(16).padStart(6, "0").padEnd(64, "f"),
    name: index === 777 ? "Coast" : null,
    tab: true,
    cohort: 1 + Math.floor(index / 16),
  }));
  const profile = await world.profile();
  await profile.route("**/volunteers", (route) => route.fulfill({ json }));
  const tab = await world.open((await node.event("listening")).dashboard_url, profile);
  await tab.page.setViewportSize({ width: 340, height: 700 });

  await tab.shows(/1,000 tabs · 63 cohorts/);
  assert.ok((await region(tab, "Volunteers").boundingBox()).height < 700);
  assert.equal(await scrollsSideways(tab), false);
  await tab.page.getByLabel("Find by name or key").fill("coast");
  assert.deepEqual(await region(tab, "Volunteers").getByRole("cell").allInnerTexts(), ["49", "Coast 000309"]);
});
