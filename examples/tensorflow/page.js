// Trains a TensorFlow.js model together with other tabs. The points never leave this one.

/* global document, tf */

const SLICES = 3;

// So small a model is quicker without the GPU.
await tf.setBackend("cpu");

const model = tf.sequential({
  layers: [
    tf.layers.dense({ inputShape: [2], units: 16, activation: "relu", kernelInitializer: tf.initializers.heNormal({ seed: 1 }) }),
    tf.layers.dense({ units: 2, activation: "softmax", kernelInitializer: tf.initializers.glorotNormal({ seed: 2 }) }),
  ],
});
const optimizer = tf.train.sgd(0);
model.compile({ optimizer, loss: "sparseCategoricalCrossentropy", metrics: ["accuracy"] });

const getTensors = () => Promise.all(model.getWeights().map((weight) => weight.data()));
const setTensors = (tensors) =>
  tf.tidy(() => model.setWeights(model.weights.map(({ shape }, index) => tf.tensor(tensors[index], shape))));

/** Points between two angles, given in turns. Every other one lies on the rim, and has the class 1. */
function points(count, from, to, seed) {
  const random = tf.randomUniform([count, 2], 0, 1, "float32", seed).arraySync();
  const rows = random.map(([turn, depth], index) => {
    const [angle, radius] = [2 * Math.PI * (from + turn * (to - from)), 0.8 * depth + 1.2 * (index % 2)];
    return [radius * Math.cos(angle), radius * Math.sin(angle)];
  });
  return { x: tf.tensor(rows), y: tf.tensor(rows.map((_, index) => index % 2)), count };
}

async function measure(tensors, { x, y, count }) {
  setTensors(tensors);
  const [loss, accuracy] = tf.tidy(() => model.evaluate(x, y).map((score) => score.arraySync()));
  return { loss, examples: count, metrics: { accuracy } };
}

const write = (id, text) => (document.getElementById(id).textContent = text);
const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

async function takePart(link, slice) {
  const [training, heldOut] = [0, SLICES].map((seed) => points(128, (slice - 1) / SLICES, slice / SLICES, slice + seed));
  const { join } = await import(new URL("/tabswarm.js", link));
  const volunteer = await join(link, {
    parameters: getTensors,
    async fit(tensors, { lr, epochs }) {
      setTensors(tensors);
      optimizer.setLearningRate(lr);
      await model.fit(training.x, training.y, { epochs, batchSize: 32, shuffle: false, yieldEvery: "never" });
      return { tensors: await getTensors(), examples: training.count };
    },
    evaluate: (tensors) => measure(tensors, heldOut),
    onStatus: ({ words }) => write("status", words),
  });
  const terms = volunteer.study.terms.flatMap(({ title, text }) => [element("dt", title), element("dd", text)]);
  document.getElementById("terms").replaceChildren(...terms);

  const { tensors } = await volunteer.finished;
  if (!tensors) return;
  const { metrics } = await measure(tensors, points(600, 0, 1, 100));
  write("score", `The shared model is right on ${(100 * metrics.accuracy).toFixed(1)}% of the whole disc.`);
}

const [form] = document.forms;
form.onsubmit = async (event) => {
  event.preventDefault();
  const button = form.querySelector("button");
  button.disabled = true;
  write("problem", "");
  await takePart(form.elements.link.value, Number(form.elements.slice.value)).catch(({ message }) => write("problem", message));
  button.disabled = false;
};
