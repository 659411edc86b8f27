// Settings that turn the study of stripes into one for a benchmark.

/** Each unit has 36 inputs, a bias and 3 outputs. */
const UNITS = 25_000;

/** A million parameters, with so few examples that training costs little beside the protocol. */
export const MILLION = {
  parameters: UNITS * 40 + 3,
  examples: 8,
  settings: {
    model: `{layers=[{kind="dense",units=${UNITS}},{kind="relu"}]}`,
    train: "{rounds=1000,epochs=1,lr=0.0001,holdout=0}",
  },
};

/** A controller holds each round back until `paceRound` asks for it. */
export const PACED = {
  task: `[{name="pace",run="controller"},{name="worker",run="fit",after=["pace"]},{name="aggregator",run="aggregate",after=["worker"]}]`,
};

/** Starts a round, does something meanwhile, and gives the round's event once it is done. */
export async function paceRound(node, meanwhile = () => {}) {
  const { round } = await node.call("POST", "/runs/1/rounds");
  await meanwhile();
  return node.event("round", (done) => done.round === round);
}
