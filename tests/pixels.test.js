// A tab and the command line decode photos with different libraries, and must still see the same picture.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import path from "node:path";

import { STRIPES_STUDY, stripes } from "./support/files.js";
import { scenario } from "./support/scenario.js";

const PIXELS = 36;
/** On the scale of 0 to 1. The manual states it. */
const TOLERANCE = 2 / 255;
/** An EXIF segment whose one entry is orientation 6: turn a quarter clockwise. */
const TURNED = Buffer.from("ffe100224578696600004d4d002a00000008000101120003000000010006000000000000", "hex");

/** Runs in the page: a JPEG of many coloured patches. */
async function paint() {
  const canvas = new OffscreenCanvas(1600, 1200);
  const context = canvas.getContext("2d");
  let state = 1;
  const random = (limit) => (state = (state * 48271) % 2147483647) % limit;
  for (let patch = 0; patch < 3000; patch++) {
    context.fillStyle = `rgb(${random(256)} ${random(256)} ${random(256)})`;
    context.fillRect(random(1600) - 100, random(1200) - 100, random(250), random(250));
  }
  return [...new Uint8Array(await (await canvas.convertToBlob({ type: "image/jpeg", quality: 0.85 })).arrayBuffer())];
}

/** Runs in the page: the shipped worker's probabilities for a photo, under each model. */
async function predictInWorker([models, photo]) {
  const worker = new Worker("/worker.js", { type: "module" });
  const ask = (message) =>
    new Promise((resolve) => {
      worker.onmessage = ({ data }) => resolve(data);
      worker.postMessage(message);
    });
  worker.postMessage(await WebAssembly.compileStreaming(fetch("/pkg/tabswarm_web_bg.wasm")));
  const answers = [];
  for (const model of models) {
    const { classes } = await ask({ model: Uint8Array.from(model), example: new Blob([Uint8Array.from(photo)]) });
    answers.push(classes.sort().map(([, probability]) => probability));
  }
  return answers;
}

/** The linear model whose three scores are zero, this pixel and the next. */
function reading(model, pixel) {
  const start = 8 + Number(model.readBigUInt64LE());
  const [, { data_offsets: [weights] }] = Object.entries(JSON.parse(model.subarray(8, start))).find(([name]) => name.endsWith(".weight"));
  const crafted = Buffer.from(model).fill(0, start);
  for (const row of [1, 2]) crafted.writeFloatLE(1, start + weights + 4 * (row * PIXELS + pixel + row - 1));
  return crafted;
}

const pixelsOf = ([zero, ...others]) => others.map((probability) => Math.log(probability / zero));

scenario("a turned photo gives the same pixels in a tab and in predict", async (world) => {
  const [study, data] = [world.write("study.toml", STRIPES_STUDY), world.write("data.npz", stripes(1))];
  await world.run("simulate", study, "--data", data, "--peers", 3, "--set", "train.rounds=1", "--state", "trial");
  const trained = readFileSync(path.join(world.folder, "trial/runs/1/model.safetensors"));
  const models = Array.from({ length: PIXELS / 2 }, (_, pair) => reading(trained, 2 * pair));

  const { page } = await world.open((await world.serveStripes(3)).url);
  const jpeg = await page.evaluate(paint);
  const photo = Buffer.from([...jpeg.slice(0, 2), ...TURNED, ...jpeg.slice(2)]);
  const inTab = (await page.evaluate(predictInWorker, [models.map((model) => [...model]), [...photo]])).flatMap(pixelsOf);

  const native = [];
  world.write("photo.jpg", photo);
  for (const model of models) {
    const { log } = await world.run("predict", "--model", world.write("model.safetensors", model), "--data", "photo.jpg");
    native.push(...pixelsOf(log.trim().split("\n").at(-1).split(",").slice(-3).map(Number)));
  }
  const gap = Math.max(...native.map((value, pixel) => Math.abs(value - inTab[pixel])));
  world.note(`the largest difference is ${(255 * gap).toFixed(2)} of 255`);
  assert.ok(Math.max(...native) - Math.min(...native) > 0.2, "the picture is not flat");
  assert.ok(gap <= TOLERANCE, `pixels differ by ${gap}`);
});
