// Volunteers' own tables and photos, from the file chooser to the model that they take away.

import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import path from "node:path";

import { zipSync } from "fflate";

import { STRIPES_STUDY, patients, readParameters } from "./support/files.js";
import { scenario } from "./support/scenario.js";

const choose = (tab, name, content) =>
  tab.page.setInputFiles("input[type=file]", { name, mimeType: "application/octet-stream", buffer: Buffer.from(content) });

const cells = (tab, table) =>
  tab.page.locator(`${table} tr`).evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));

scenario("three tabs bring their own tables, and each can download, compare and try the model", async (world) => {
  const init = await world.run("init", world.write("sample.csv", patients(1, 300)), "--label", "outcome");
  assert.equal(init.status, 0);
  const node = await world.node(["serve", "study.toml", "--once"], { "start.volunteers": 3, "train.rounds": 8 });
  const tabs = await world.openMany(node.url, 3);
  const [tab, ...others] = tabs;
  await tab.reaches("needs-data");
  await choose(tab, "empty.csv", "");
  assert.match(await tab.alert(), /empty/);

  await tab.page.getByLabel("Keep my data on this device").check();
  const flawed = patients(2, 200).replace("\n", "\n61,?,yes,0.5,disease\n48,120,no,0.5,<b>unsure</b>\n");
  await choose(tab, "north.csv", flawed);
  await tab.shows(/201 rows read · 1 left out · 1 missing cell/);
  const [columns, first] = await cells(tab, "#preview");
  assert.deepEqual(columns, ["outcome", "age", "pressure", "smoker", "<script>"]);
  assert.deepEqual(first, ["disease", "61", "missing", "yes", "0.5"]);
  const [, [row, , problem]] = await cells(tab, "#problems");
  assert.equal(row, "3");
  assert.match(problem, /<b>unsure<\/b>/);

  // What was kept comes back after a reload, and the tab joins again unasked.
  await tab.join();
  await tab.shows(/north\.csv is kept/);
  await tab.reaches("waiting");
  await tab.page.reload();
  await tab.reaches("waiting");
  await tab.page.getByLabel("Processor use").selectOption("Half of the time");
  await tab.press("Pause");
  await tab.shows(/Paused\. The others go on/);
  await tab.press("Resume");
  await tab.shows(/1 of 3 have joined/);

  for (const [index, other] of others.entries()) {
    await other.reaches("needs-data");
    await choose(other, "mine.csv", patients(3 + index, 200));
    await other.join();
  }
  const { status, model } = await node.finished();
  assert.equal(status, "completed");
  assert.equal(await node.exit(), 0);
  for (const each of tabs) await each.reaches("finished");

  // All of this works with the node gone.
  const [download] = await Promise.all([tab.page.waitForEvent("download"), tab.press("Download")]);
  assert.equal(download.suggestedFilename(), "model.safetensors");
  assert.deepEqual(readParameters(await download.path()), readParameters(path.resolve(world.folder, model)));
  const [, together] = await tab.shows(/Trained together\s+([\d.]+)%\s+Trained on your data alone\s+[\d.]+%/);
  assert.ok(Number(together) >= 75, `the shared model scores ${together}%`);
  for (const [pressure, outcome] of [["175", "disease"], ["105", "healthy"]]) {
    await tab.page.getByLabel("pressure", { exact: true }).fill(pressure);
    await tab.press("Predict");
    await tab.shows(new RegExp(`The model says: ${outcome}`));
  }

  await tab.press("Erase kept data");
  await tab.shows(/Erased/);
  const kept = await tab.page.evaluate(async () => {
    const result = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    return result((await result(indexedDB.open("tabswarm-data"))).transaction("kept").objectStore("kept").count());
  });
  assert.equal(kept, 0);
  for (const each of tabs) assert.deepEqual(each.errors, []);
});

/** A JPEG whose upright picture has a bright stripe at the top, middle or bottom. It may be stored on its side. */
async function photo(tab, stripe, sideways = false) {
  const bytes = await tab.page.evaluate(
    async ([stripe, sideways]) => {
      const canvas = new OffscreenCanvas(60, 60);
      const context = canvas.getContext("2d");
      context.fillRect(0, 0, 60, 60);
      context.fillStyle = "white";
      context.fillRect(...(sideways ? [20 * stripe, 0, 20, 60] : [0, 20 * stripe, 60, 20]));
      return [...new Uint8Array(await (await canvas.convertToBlob({ type: "image/jpeg" })).arrayBuffer())];
    },
    [stripe, sideways],
  );
  // An EXIF segment whose one entry is orientation 6: turn a quarter clockwise.
  const exif = Buffer.from("ffe100224578696600004d4d002a00000008000101120003000000010006000000000000", "hex");
  return Buffer.from([...bytes.slice(0, 2), ...(sideways ? exif : []), ...bytes.slice(2)]);
}

scenario("photos come from a zip, a folder or class by class, and a turned photo is read upright", async (world) => {
  const settings = { "start.volunteers": 3, "train.rounds": 8 };
  const node = await world.node(["serve", world.write("stripes.toml", STRIPES_STUDY), "--once"], settings);
  const tabs = await world.openMany(node.url, 3);
  const [zipper, lister, adder] = tabs;
  const files = { "0/broken.jpg": Buffer.from("not a photo") };
  for (const stripe of [0, 1, 2]) {
    mkdirSync(path.join(world.folder, `album/${stripe}`), { recursive: true });
    const upright = await photo(zipper, stripe);
    for (let copy = 0; copy < 10; copy++) files[`${stripe}/${copy}.jpg`] = upright;
  }
  for (const [name, content] of Object.entries(files)) world.write(`album/${name}`, content);
  for (const tab of tabs) await tab.reaches("needs-data");

  await choose(zipper, "album.zip", zipSync(files));
  await lister.pick("Choose a folder", path.join(world.folder, "album"));
  for (const tab of [zipper, lister]) {
    await tab.shows(/30 photos read · 1 left out/);
    await tab.shows(/0\/broken\.jpg: it cannot be read/);
  }
  await adder.press("Add photos class by class");
  for (const stripe of [0, 1, 2]) {
    const names = [0, 1].map((copy) => path.join(world.folder, `album/${stripe}/${copy}.jpg`));
    await adder.pick(`Add photos: ${stripe}`, names);
  }
  await adder.press("Use 6 photos");
  await adder.shows(/6 photos read/);
  assert.equal(await adder.page.locator("input[type=file]").count(), 1);

  for (const tab of tabs) await tab.join();
  await node.finished();
  await zipper.reaches("finished");
  for (const stripe of [0, 1, 2]) {
    const buffer = await photo(zipper, stripe, true);
    await zipper.pick("Try a photo", { name: "turned.jpg", mimeType: "image/jpeg", buffer });
    await zipper.shows(new RegExp(`The model says: ${stripe}`));
  }
});

scenario("a picked or dropped folder of many batches is read whole, and comes back if it was kept", async (world) => {
  const node = await world.serveStripes(3);
  const [picker, dropper] = await world.openMany(node.url, 2);
  for (const stripe of [0, 1, 2]) {
    mkdirSync(path.join(world.folder, `album/${stripe}`), { recursive: true });
    const content = await photo(picker, stripe);
    for (let copy = 0; copy < 40; copy++) world.write(`album/${stripe}/${copy}.jpg`, content);
  }
  for (const [tab, way] of [[picker, "pickFolder"], [dropper, "dropFolder"]]) {
    await tab.reaches("needs-data");
    await tab.page.getByLabel("Keep my data on this device").check();
    await tab[way](path.join(world.folder, "album"));
    await tab.shows(/120 photos read · 0 left out/);
    await tab.shows(/album is kept/);
    await tab.page.reload();
    await tab.shows(/120 photos read · 0 left out/);
    assert.deepEqual(tab.errors, []);
  }
});
