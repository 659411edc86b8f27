// The contender that tabs run: the node's own worker.js, given again the jobs that a real run gave it.
//
// The time is the whole job's: passing the model over, shuffling, turning bytes into
// features, and working out the update.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";

import { zipSync } from "fflate";

import { Program } from "../tests/support/program.js";
import { CLASSES, SGD, layersOf } from "./models.js";
import { clockOf } from "./trainers.js";

/** As many steps as a round has on a modest file: 64 batches, twice. */
const BATCHES = 64;
const EPOCHS = 2;
const VOLUNTEERS = 3;

export async function tabswarm(context, model) {
  const rows = BATCHES * model.batch;
  const random = (length, limit) => Uint8Array.from({ length }, () => Math.random() * limit);
  const files = Array.from({ length: VOLUNTEERS }, () => {
    const x = npy([rows, ...model.image], random(rows * model.image[0] * model.image[1], 256));
    return Buffer.from(zipSync({ "x.npy": x, "y.npy": npy([rows], random(rows, CLASSES)) }, { level: 0 })).toString("base64");
  });

  const folder = mkdtempSync(path.join(tmpdir(), "tabswarm-bench-"));
  writeFileSync(path.join(folder, "study.toml"), study(model));
  const node = new Program(["serve", "study.toml", "--listen", "127.0.0.1:0", "--json"], folder);
  try {
    const { join_url: url } = await node.event("listening");
    const page = await context.newPage();
    // With no invite in its address the page does nothing.
    await page.goto(new URL(url).origin);
    const recording = await page.evaluateHandle(record, [url, files, model.parameters]);
    await node.event("round", ({ counted }) => counted === VOLUNTEERS);
    const trainer = await recording.evaluateHandle(replay);
    const train = async (seconds) => rows * EPOCHS * (await trainer.evaluate((run, time) => run(time), seconds));
    return { train, clock: await clockOf(page) };
  } finally {
    await node.kill();
    rmSync(folder, { recursive: true });
  }
}

function study(model) {
  const [height, width] = model.image;
  const table = (layer) => `{ ${Object.entries(layer).map(([key, value]) => `${key} = ${JSON.stringify(value)}`)} }`;
  return `
    name = "Speed"
    data = { kind = "images", height = ${height}, width = ${width}, classes = [${[...Array(CLASSES).keys()]}] }
    model.layers = [${layersOf(model).map(table)}]
    start.volunteers = ${VOLUNTEERS}
    [train]
    rounds = 1000
    deadline = 3600
    epochs = ${EPOCHS}
    batch = ${model.batch}
    lr = ${SGD.lr}
    momentum = ${SGD.momentum}
    weight_decay = 0.0
    holdout = 0.0`;
}

/** NumPy's header, padded to 128 bytes in all, and then the bytes. */
function npy(shape, bytes) {
  const fields = `{'descr': '|u1', 'fortran_order': False, 'shape': (${shape},)}`;
  return Buffer.concat([Buffer.from(`\x93NUMPY\x01\0\x76\0${fields.padEnd(117)}\n`, "latin1"), bytes]);
}

/** Runs in the page. Joins once for each file, and keeps the latest message of each kind that a worker is sent. */
async function record([url, files, parameters]) {
  const sent = {};
  const { postMessage } = Worker.prototype;
  Worker.prototype.postMessage = function (message, transfer) {
    // Of the jobs after which a worker may rest, the one that starts the training has the model in it.
    const starts = message.rest !== undefined && message.job.length > parameters;
    const kind = message instanceof WebAssembly.Module ? "module" : message.source ? "load" : starts && "train";
    if (kind) sent[kind] = structuredClone(message);
    postMessage.call(this, message, transfer);
  };
  const { join } = await import("/tabswarm.js");
  const blob = (text) => new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);
  const volunteers = await Promise.all(files.map((file) => join(url, { data: blob(file) })));
  return async () => {
    await Promise.all(volunteers.map((volunteer) => volunteer.leave()));
    Worker.prototype.postMessage = postMessage;
    return sent;
  };
}

/** Runs in the page. Gives a function that trains for so many seconds, and gives the jobs done. */
async function replay(stopRecording) {
  const { module, load, train } = await stopRecording();
  const worker = new Worker("/worker.js", { type: "module" });
  const ask = (message) =>
    new Promise((resolve, reject) => {
      // A number only tells of progress.
      worker.onmessage = ({ data }) => typeof data !== "number" && resolve(data);
      worker.onerror = (event) => reject(new Error(`the worker crashed: ${event.message}`));
      worker.postMessage(message);
    });
  worker.postMessage(module);
  await ask(load);

  return async (seconds) => {
    const start = performance.now();
    let jobs = 0;
    for (; performance.now() - start < 1000 * seconds; jobs++) await ask({ train: train.job });
    return jobs;
  };
}
