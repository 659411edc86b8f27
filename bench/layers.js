// The speed of each kind of layer and optimiser, at small, large and odd sizes, beside what the processor can do.

import { CLASSES, LENET, MLP, RELU, SGD, TABLE, caseOf, conv, dense } from "./models.js";
import { heading, inTurns, spread } from "./report.js";
import { speed } from "./trainers.js";

const WORKS = { sgd: "SGD", adamw: "AdamW", private: "DP-SGD", evaluate: "evaluation" };
const AVERAGE = { kind: "global_avg_pool" };
const normed = (stride) => [conv(16, 3, stride, 1), { kind: "group_norm", groups: 4 }, RELU];
const text = (tokens, vocabulary, units) => ({ input: [tokens, 1, 1], vocabulary, layers: [{ kind: "embedding_bag", units }] });
/** Much of a layer that is no product, after a cheap one that trains, so that its backward pass runs. */
const mostly = (layer) => ({ input: [1, 16, 16], layers: [conv(8, 1), layer, AVERAGE] });

const CASES = {
  ...Object.fromEntries([TABLE, MLP, LENET].map((model) => [model.name, caseOf(model)])),
  "linear 13-2": { input: [13, 1, 1], layers: [], classes: 2, steps: 256 },
  "dense 97-61-43-7, batch 19": { input: [97, 1, 1], layers: [dense(61), RELU, dense(43), RELU], classes: 7, batch: 19 },
  "dense 784-128-10, batch 4": { ...caseOf(MLP), batch: 4 },
  "dense 784-128-10, batch 512": { ...caseOf(MLP), batch: 512, steps: 4 },
  "dense 1024-2048-2048-10": { input: [1024, 1, 1], layers: [dense(2048), RELU, dense(2048), RELU], steps: 4 },
  "dense 64-1000, softmax": { input: [64, 1, 1], layers: [], classes: 1000 },
  "conv 3-32-64, 32×32": {
    input: [3, 32, 32],
    layers: [conv(32, 3, 1, 1), RELU, { kind: "max_pool", size: 2 }, conv(64, 3, 1, 1), RELU, AVERAGE],
    steps: 2,
  },
  "conv 64-128-128, 4×4": { input: [64, 4, 4], layers: [conv(128, 3, 1, 1), RELU, conv(128, 3, 1, 1), AVERAGE], steps: 2 },
  "conv 3-7-13, 37×29, strides": { input: [3, 37, 29], layers: [conv(7, 7, 2, 3), RELU, conv(13, 3, 3, 1), RELU], steps: 8 },
  "residual, 28×28": {
    input: [1, 28, 28],
    layers: [...normed(2), { kind: "residual", layers: [...normed(1), ...normed(1)] }, AVERAGE],
    steps: 4,
  },
  ...Object.fromEntries(["relu", "leaky_relu", "tanh", "sigmoid", "gelu", "silu", "layer_norm"].map((kind) => [kind, mostly({ kind })])),
  group_norm: mostly({ kind: "group_norm", groups: 4 }),
  dropout: mostly({ kind: "dropout", rate: 0.3 }),
  max_pool: mostly({ kind: "max_pool", size: 3, stride: 2 }),
  avg_pool: mostly({ kind: "avg_pool", size: 3, stride: 2 }),
  "text, 128 of 8,192 ids": text(128, 8192, 16),
  "text, 500 of 65,536 ids, 50 units": { ...text(500, 65_536, 50), steps: 8 },
};

/** The multiply-adds that one example takes in dense layers and convolutions, forward and backward. */
function products({ input, vocabulary, layers, classes }) {
  let [channels, height, width] = input;
  let [total, passes] = [0, vocabulary ? 3 : 2];
  const places = (side, stride = side, padding = 0) => [height, width].map((length) => Math.floor((length + 2 * padding - side) / stride) + 1);
  for (const layer of [...layers.flatMap((layer) => layer.layers ?? layer), dense(classes)]) {
    const fanIn = layer.kind === "conv" ? channels * layer.kernel ** 2 : channels * height * width;
    if (layer.units) [channels, height, width] = [layer.units, 1, 1];
    else if (layer.filters) [channels, height, width] = [layer.filters, ...places(layer.kernel, layer.stride, layer.padding)];
    else if (layer.size) [height, width] = places(layer.size, layer.stride);
    else if (layer === AVERAGE) [height, width] = [1, 1];
    if (!["conv", "dense"].includes(layer.kind)) continue;
    total += passes * fanIn * channels * height * width;
    // Only the first layer has no gradient to pass back.
    passes = 3;
  }
  return total;
}

/** Prints a line for each case and trainer: examples a second, and how near SGD comes to the ceiling. */
export async function timeLayers(trainers, { only, seconds, repeats, works = Object.keys(WORKS) }) {
  async function medians(request) {
    const contenders = {};
    for (const [name, trainer] of Object.entries(trainers)) {
      const contender = await trainer.prepare(request);
      await contender.train(seconds);
      contenders[name] = () => speed(contender, seconds);
    }
    const figures = Object.entries(await inTurns(repeats, contenders));
    return Object.fromEntries(figures.map(([name, speeds]) => [name, spread(speeds).median]));
  }
  const number = (figure) => figure.toLocaleString("en-GB", { maximumSignificantDigits: 3 });
  const line = (label, cells) => console.log(`  ${label.padEnd(44)}${cells.map((cell) => cell.padStart(13)).join("")}`);

  const ceilings = await medians({ ...caseOf(TABLE), work: "ceiling" });
  heading("The ceiling: multiply-adds in registers");
  Object.entries(ceilings).forEach(([name, ceiling]) => line(name, [`${number(ceiling / 5e8)} GFLOP/s`]));
  heading("Examples a second");
  line("", [...works.map((work) => WORKS[work]), "of ceiling"]);
  for (const [title, settings] of Object.entries(CASES).filter(([title]) => title.match(only))) {
    const request = { classes: CLASSES, batch: 32, steps: 32, ...SGD, ...settings };
    const speeds = {};
    for (const work of works) speeds[work] = await medians({ ...request, work });
    for (const name of Object.keys(trainers)) {
      const share = speeds.sgd ? `${Math.round((100 * speeds.sgd[name] * products(request)) / ceilings[name])}%` : "";
      line(`${title}, ${name}`, [...works.map((work) => number(speeds[work][name])), share]);
    }
  }
}
