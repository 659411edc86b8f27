// TensorFlow.js at its quickest: the bare optimiser, on one batch that is already a tensor.

import { fileURLToPath } from "node:url";

import { CLASSES, SGD } from "./models.js";
import { clockOf } from "./trainers.js";

const installed = (file) => fileURLToPath(new URL(`node_modules/@tensorflow/${file}`, import.meta.url));

export async function tensorflow(context, origin, model, backend) {
  const page = await context.newPage();
  await page.route("**/*", (route) => {
    const file = new URL(route.request().url()).pathname;
    const empty = { contentType: "text/html", body: "" };
    return route.fulfill(file.endsWith(".wasm") ? { path: installed(`tfjs-backend-wasm/dist${file}`) } : empty);
  });
  await page.goto(origin);
  await page.addScriptTag({ path: installed("tfjs/dist/tf.min.js") });
  await page.addScriptTag({ path: installed("tfjs-backend-wasm/dist/tf-backend-wasm.min.js") });
  const trainer = await page.evaluateHandle(build, { ...model, backend, classes: CLASSES, ...SGD });
  return { train: (seconds) => trainer.evaluate((run, time) => run(time), seconds), clock: await clockOf(page) };
}

/** Runs in the page. Gives a function that trains for so many seconds, and gives the examples done. */
async function build({ image, filters, units, batch, parameters, backend, classes, lr, momentum }) {
  const { tf } = globalThis;
  tf.enableProdMode();
  tf.wasm.setWasmPaths("/");
  tf.env().set("WASM_HAS_MULTITHREAD_SUPPORT", false);
  if (!(await tf.setBackend(backend))) throw new Error(`the ${backend} backend did not start`);
  if (!(await tf.env().getAsync("WASM_HAS_SIMD_SUPPORT"))) throw new Error("TensorFlow.js found no SIMD");

  const shape = filters.length ? [...image, 1] : [image[0] * image[1]];
  const network = tf.sequential({ layers: [tf.layers.inputLayer({ inputShape: shape })] });
  for (const count of filters) {
    network.add(tf.layers.conv2d({ filters: count, kernelSize: 5, activation: "relu" }));
    network.add(tf.layers.maxPooling2d({ poolSize: 2 }));
  }
  if (filters.length) network.add(tf.layers.flatten());
  for (const count of units) network.add(tf.layers.dense({ units: count, activation: "relu" }));
  network.add(tf.layers.dense({ units: classes }));
  if (network.countParams() !== parameters) throw new Error(`the model has ${network.countParams()} parameters`);

  const features = tf.randomUniform([batch, ...shape]);
  const labels = tf.cast(tf.oneHot(tf.randomUniform([batch], 0, classes, "int32"), classes), "float32");
  const loss = () => tf.losses.softmaxCrossEntropy(labels, network.apply(features, { training: true }));
  const optimiser = tf.train.momentum(lr, momentum);
  return (seconds) => {
    const start = performance.now();
    let steps = 0;
    for (; performance.now() - start < 1000 * seconds; steps++) optimiser.minimize(loss);
    return steps * batch;
  };
}
