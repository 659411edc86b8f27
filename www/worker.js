// The first message is the compiled module. Each later one is a job or an example for a model, and gets one
// answer, in order. A number that is posted before an answer is the share of the job that is done.
// Whatever is thrown here reaches the page as the worker's `error` event.

import init, { JobRunner } from "./pkg/tabswarm_web.js";
import "./readers.js";

/** @import { Example, Photo } from "./pkg/tabswarm_web.js" */
/** @typedef {{ job: Uint8Array, source?: Blob | MessagePort, rest?: number }} Job */

/** @type {JobRunner | undefined} */
let runner;
let queue = Promise.resolve();

/** @param {WebAssembly.Module | Job | { train: Uint8Array } | { model: Uint8Array, example: Example }} message */
async function answer(message) {
  if (!runner) {
    await init({ module_or_path: message });
    runner = new JobRunner(decode);
  } else if ("job" in message) {
    const { job, source, rest } = message;
    const done = await runner.run(job, source instanceof MessagePort ? await borrow(source) : source, rest);
    self.postMessage(done, { transfer: [done.buffer] });
  } else if ("train" in message) {
    self.postMessage(runner.train(message.train));
  } else if ("example" in message) {
    self.postMessage(await runner.predict(message.model, message.example));
  }
}

/**
 * Fetches the page's list of photos, batch by batch. It asks with the number that it has.
 * @param {MessagePort} port
 */
async function borrow(port) {
  /** @type {Photo[]} */
  const photos = [];
  for (;;) {
    /** @type {MessageEvent<Photo[]>} */
    const { data } = await new Promise((resolve, reject) => {
      Object.assign(port, { onmessage: resolve, onmessageerror: reject }).postMessage(photos.length);
    });
    if (!data.length) break;
    photos.push(...data);
  }
  port.close();
  return photos;
}

/**
 * A photo's pixels, upright and at full size. Colour profiles are ignored, as on the command line.
 * @param {Blob} file
 * @param {number} limit The most pixels.
 */
async function decode(file, limit) {
  const bitmap = await createImageBitmap(file, { imageOrientation: "from-image", colorSpaceConversion: "none" });
  const canvas = new OffscreenCanvas(0, 0);
  try {
    const { width, height } = bitmap;
    if (width * height > limit) throw new Error(`it has more than ${limit} pixels`);
    const context = Object.assign(canvas, { width, height }).getContext("2d", { willReadFrequently: true });
    if (!context) throw new Error("this browser cannot draw it");
    context.drawImage(bitmap, 0, 0);
    return context.getImageData(0, 0, width, height);
  } finally {
    // Left to the garbage collector, many photos would be in memory at once.
    bitmap.close();
    canvas.width = 0;
  }
}

self.onmessage = ({ data }) => {
  queue = queue.then(() => answer(data)).catch((error) => self.reportError(error));
};

self.onmessageerror = () => {
  throw new Error("a message from the page could not be read");
};
