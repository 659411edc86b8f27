// What a volunteer downloads, and the readers that come only with a file that needs them.

import assert from "node:assert/strict";

import { downloaded } from "./support/download.js";
import { counting, scenario } from "./support/scenario.js";
import { workbook } from "./support/workbook.js";

/** In bytes with brotli, a little over what the client has. The target of 1 MB is judged by `scripts/bench swarm`. */
const LIMIT = 1_300_000;

const STUDY = `
name = "Towns"
[data]
kind = "table"
label = "town"
classes = ["東京", "Kyoto"]
encoding = "shift_jis"
columns = [{ name = "age", centre = 50, scale = 10 }, { name = "town" }]`;

const isReaders = (url) => url.endsWith("tabswarm_readers_bg.wasm");
const choose = (tab, name, content) =>
  tab.page.setInputFiles("input[type=file]", { name, mimeType: "application/octet-stream", buffer: Buffer.from(content) });

scenario("a volunteer downloads no more than before, up to its first update", async (world) => {
  const node = await world.serveStripes(3);
  for (let other = 0; other < 2; other++) world.native(node.url);
  const tab = await world.volunteer(node.url);
  await node.event("round", counting(3));
  for (const file of ["worker.js", "tabswarm_web_bg.wasm"]) assert.ok(tab.requests.some((url) => url.endsWith(file)), file);
  const [brotli, gzip] = [await downloaded(tab, "gzip, deflate, br"), await downloaded(tab, "gzip, deflate")];
  world.note(`${brotli} bytes with brotli, and ${gzip} with gzip`);
  assert.ok(brotli <= LIMIT, `the client has grown to ${brotli} bytes`);
});

scenario("workbooks and older encodings are read by a module that is fetched for them", async (world) => {
  const node = await world.node(["serve", world.write("study.toml", STUDY)]);
  const profile = await world.profile();
  let reachable = false;
  await profile.route(/tabswarm_readers_bg\.wasm$/, (route) => (reachable ? route.continue() : route.abort()));
  const tab = await world.open(node.url, profile);
  await tab.reaches("needs-data");

  // Letters of full width are normalised by the browser.
  await choose(tab, "plain.csv", "age,town\n61,東京\n48,Ｋｙｏｔｏ\n");
  await tab.shows(/\b2 rows read/);
  assert.ok(!tab.requests.some(isReaders));

  const sheet = workbook([["age", "town"], ...Array.from({ length: 2500 }, (_, row) => [20 + (row % 60), "東京"])]);
  await choose(tab, "first.xlsx", sheet);
  await tab.shows(/reader for this kind of file could not be loaded/);
  reachable = true;
  await choose(tab, "second.xlsx", sheet);
  await tab.shows(/\b2,?500 rows read/);

  await choose(tab, "other.xlsx", workbook([["height", "town"], [170, "Kyoto"]]));
  await tab.shows(/cannot be used:.*\bage\b/);
  await choose(tab, "cut.xlsx", sheet.subarray(0, 500));
  await tab.shows(/damaged or incomplete/);

  const tokyo = "61,\x93\x8c\x8b\x9e\n";
  await choose(tab, "old.csv", Buffer.from(`age,town\n${tokyo.repeat(3)}`, "latin1"));
  await tab.shows(/\b3 rows read/);
  await choose(tab, "wrong.csv", Buffer.from("age,town\n61,\x93\n", "latin1"));
  await tab.shows(/neither UTF-8 nor Shift_JIS/);
});
