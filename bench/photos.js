// What a folder of photos costs a tab: scripts/isolated node bench/photos.js [--count 6000] [--size 400x300] [--keep] [WAY…]
//
// The ways are `picker` (Choose a folder, where the browser has showDirectoryPicker), `drop`, and `input` (Choose a
// folder, elsewhere). Each gets a browser of its own. It needs a release build, and reads the memory from Linux's /proc.

import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";

import { chromium } from "playwright-core";

import { chromiumFlags, locate } from "../tests/support/chromium.js";
import { Program } from "../tests/support/program.js";
import { Tab } from "../tests/support/tab.js";

const STUDY = `
name = "Photos"
data = { kind = "images", height = 64, width = 64, channels = 3, classes = [0, 1, 2] }
model.preset = "linear"`;
/** The photos are copies of this many pictures. */
const PICTURES = 12;

const WAYS = {
  picker: (tab, folder) => tab.pickFolder(folder),
  drop: (tab, folder) => tab.dropFolder(folder),
  async input(tab, folder) {
    await tab.page.evaluate(() => delete window.showDirectoryPicker);
    await tab.pick("Choose a folder", folder);
  },
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { count: { type: "string", default: "6000" }, size: { type: "string", default: "400x300" }, keep: { type: "boolean" } },
});
const [count, width, height] = [values.count, ...values.size.split("x")].map(Number);
const ways = positionals.length ? positionals : Object.keys(WAYS);
if (![count, width, height].every((number) => Number.isInteger(number) && number > 0) || !ways.every((way) => way in WAYS)) {
  throw new Error(`--count takes a whole number, --size two as in 400x300, and the ways are ${Object.keys(WAYS).join(", ")}`);
}

/** Runs in the page: a JPEG of coloured patches, in base64. */
function paint([width, height, seed]) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = canvas.getContext("2d");
  let state = seed + 1;
  const random = (limit) => (state = (state * 48271) % 2147483647) % Math.ceil(limit);
  for (let patch = 0; patch < 3000; patch++) {
    context.fillStyle = `rgb(${random(256)} ${random(256)} ${random(256)})`;
    context.fillRect(random(width), random(height), random(width / 8), random(height / 8));
  }
  return canvas.toDataURL("image/jpeg", 0.85).split(",")[1];
}

/** Runs in the page: keeps the longest gap between the ticks of a quick timer, whatever its cause. */
function watchPauses() {
  let last = performance.now();
  window.longestPause = 0;
  setInterval(() => {
    window.longestPause = Math.max(window.longestPause, performance.now() - last);
    last = performance.now();
  }, 4);
}

async function withBrowser(work) {
  const browser = await chromium.launch({ executablePath: locate("chromium"), args: chromiumFlags() });
  return work(browser).finally(() => browser.close());
}

async function generate(browser, album) {
  const page = await browser.newPage();
  const pictures = [];
  while (pictures.length < PICTURES) pictures.push(await page.evaluate(paint, [width, height, pictures.length]));
  for (let photo = 0; photo < count; photo++) {
    mkdirSync(path.join(album, `${photo % 3}`), { recursive: true });
    writeFileSync(path.join(album, `${photo % 3}`, `${photo}.jpg`), pictures[photo % PICTURES], "base64");
  }
}

/** The most resident memory that any tab's process has had, in MB. */
async function peakMemory(browser) {
  const { processInfo } = await (await browser.newBrowserCDPSession()).send("SystemInfo.getProcessInfo");
  const peak = ({ id }) => readFileSync(`/proc/${id}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1] * 1.024e-3;
  return Math.max(...processInfo.filter(({ type }) => type === "renderer").map(peak));
}

async function measure(browser, url, album, way) {
  const tab = await Tab.open(await browser.newContext(), "tab", url);
  const { page } = tab;
  page.setDefaultTimeout(0);
  await tab.reaches("needs-data");
  if (values.keep) await page.getByLabel("Keep my data on this device").check();
  await page.evaluate(watchPauses);
  const start = performance.now();
  await WAYS[way](tab, album);
  const over = (keep) =>
    document.querySelector("#problem").textContent ||
    (document.body.dataset.state === "ready" && (!keep || document.querySelector("#kept-words").textContent));
  await page.waitForFunction(over, values.keep, { polling: 100 });
  const seconds = (performance.now() - start) / 1000;
  const pause = await page.evaluate(() => window.longestPause);
  const words = await tab.text();
  if (!words.includes(`${count.toLocaleString("en-GB")} photos read`)) throw new Error(`not all were read:\n${words}`);
  const memory = await peakMemory(browser);
  console.log(`${way.padEnd(7)} longest pause ${pause.toFixed(0)} ms, ${seconds.toFixed(1)} s in all, ${memory.toFixed(0)} MB at the peak`);
}

const folder = mkdtempSync(path.join(tmpdir(), "tabswarm-bench-"));
const album = path.join(folder, "album");
writeFileSync(path.join(folder, "study.toml"), STUDY);
const node = new Program(["serve", "study.toml", "--listen", "127.0.0.1:0", "--json"], folder);
try {
  const { join_url: url } = await node.event("listening");
  await withBrowser((browser) => generate(browser, album));
  console.log(`${count} photos of ${width}×${height}, read as 64×64 colour${values.keep ? ", and kept" : ""}`);
  for (const way of ways) await withBrowser((browser) => measure(browser, url, album, way));
} finally {
  await node.kill();
  rmSync(folder, { recursive: true });
}
