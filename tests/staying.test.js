// The volunteer's page from one run to the next.

import assert from "node:assert/strict";

import { STRIPES_STUDY, stripes } from "./support/files.js";
import { scenario } from "./support/scenario.js";

const stripesStudy = (rounds, name = "Stripes") =>
  `start.volunteers = 3\n${STRIPES_STUDY.replace("100000", rounds).replace("Stripes", name)}`;

const CLUSTERS = `
name = "Heights"
data = { kind = "table", columns = [{ name = "height", centre = 170, scale = 10 }] }
start.volunteers = 3
train.rounds = 2
globals.centroids = { values = [[160], [180]] }
task = [{ name = "assign", run = "kmeans.assign" }, { name = "update", run = "kmeans.update", after = ["assign"] }]`;

scenario("a tab keeps its data for the next run, and asks again when the terms or the schema change", async (world) => {
  const node = await world.node(["serve", "--state", "node"]);
  const start = async (study) => (await node.call("POST", "/runs", study)).run;
  const finished = (run) => node.event("finished", (event) => event.run === run);
  const tabs = await world.openMany(node.url, 3);
  const [tab] = tabs;
  await tab.shows(/no study open yet/);
  assert.equal(await tab.state(), "loading");

  const first = await start(stripesStudy(2));
  await tab.page.getByLabel("Keep my data on this device").check();
  for (const [index, each] of tabs.entries()) {
    await each.choose(stripes(index + 1));
    await each.join();
  }
  await finished(first);
  await tab.shows(/Round 2 of 2.*Download/s);
  await tab.shows(/keeps its data for the organiser’s next run/);

  // Nobody presses anything for a run on the same terms.
  assert.equal((await finished(await start(stripesStudy(3)))).rounds, 3);
  await tab.shows(/Round 3 of 3 · you are in 3 sums.*Trained together/s);

  // The agreement and the kept data outlast a reload too, though the study is not the same.
  await tabs[1].press("Leave");
  await tabs[1].reaches("left");
  const third = await start(stripesStudy(4));
  await tab.shows(/2 of 3 have joined/);
  assert.doesNotMatch(await tab.text(), /Download|After round/);
  await tab.page.reload();
  await tab.reaches("waiting");
  await tabs[1].press("Join");
  await finished(third);

  const renamed = await start(stripesStudy(1, "Bars"));
  for (const each of tabs) await each.shows(/Bars.*By joining you agree/s);
  assert.equal((await node.call("GET", `/runs/${renamed}`)).volunteers, 0);
  for (const each of tabs) await each.join();
  await finished(renamed);

  await start(`name = "Sums"\ndata = { kind = "vector", length = 3 }\naggregate.bound = 1`);
  assert.match(await tab.alert(), /organiser's own page or program/);
  assert.equal(await tab.page.getByRole("button", { name: "Join" }).count(), 0);
  await node.call("POST", `/runs/${renamed + 1}/stop`);

  const clusters = await start(CLUSTERS);
  for (const [index, each] of tabs.entries()) {
    await each.shows(/Heights.*No file has been read/s);
    await each.drop("heights.csv", Buffer.from(`height\n${150 + index}\n${190 + index}\n`));
    await each.join();
  }
  assert.equal((await finished(clusters)).status, "completed");
  await tab.reaches("finished");
  assert.doesNotMatch(await tab.text(), /Download|accuracy|Parameters/);
  for (const each of tabs) assert.deepEqual(each.errors, []);
});

scenario("a dismissed tab shows the organiser's reason as text, and does not come back by itself", async (world) => {
  const node = await world.node(["serve", "--state", "node"]);
  const { run } = await node.call("POST", "/runs", `select = { cores = 1, mobile = false }\n${stripesStudy(2)}`);
  const tab = await world.volunteer(node.url);
  await tab.shows(/1 of 3 have joined/);
  const [{ id }] = await node.call("GET", `/runs/${run}/volunteers`);
  await node.call("POST", `/runs/${run}/volunteers/${id}/disconnect`, { reason: "<b>Wrong</b> class" });
  await tab.reaches("left");
  assert.match(await tab.alert(), /<b>Wrong<\/b> class/);
  await tab.page.reload();
  await tab.reaches("needs-data");
  assert.equal(await tab.page.evaluate(() => sessionStorage.getItem("tabswarm.consent")), null);
});
