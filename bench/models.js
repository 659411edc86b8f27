// What every contender trains. Each adds a last dense layer to the classes.

export const CLASSES = 10;
export const SGD = { lr: 0.01, momentum: 0.9 };

/** `filters` are convolutions of 5 × 5, each with a ReLU and 2 × 2 pooling. `units` are dense layers with a ReLU. */
export const TABLE = { name: "30-32-10", image: [1, 30], filters: [], units: [32], batch: 32, parameters: 1322 };
export const MLP = { name: "784-128-10", image: [28, 28], filters: [], units: [128], batch: 32, parameters: 101_770 };
export const LENET = { name: "LeNet", image: [28, 28], filters: [6, 16], units: [120, 84], batch: 64, parameters: 44_426 };

export const RELU = { kind: "relu" };
export const dense = (units) => ({ kind: "dense", units });
export const conv = (filters, kernel, stride = 1, padding = 0) => ({ kind: "conv", filters, kernel, stride, padding });

/** The hidden layers, as a study gives them. */
export const layersOf = ({ filters, units }) => [
  ...filters.flatMap((count) => [conv(count, 5), RELU, { kind: "max_pool", size: 2 }]),
  ...units.flatMap((count) => [dense(count), RELU]),
];

/** A model as a case of crates/learn/examples/speed.rs. */
export const caseOf = (model) => ({
  input: [1, ...model.image],
  layers: layersOf(model),
  classes: CLASSES,
  batch: model.batch,
  steps: 32,
  ...SGD,
});
