// Settings that turn the study of stripes into one for a benchmark.

/** About this many parameters, with so few examples that training costs little beside the protocol. */
export function sized(parameters) {
  // Each unit has 36 inputs, a bias and 3 outputs.
  const units = Math.round(parameters / 40);
  return {
    parameters: units * 40 + 3,
    examples: 8,
    settings: {
      model: `{layers=[{kind="dense",units=${units}},{kind="relu"}]}`,
      train: "{rounds=1000,epochs=1,lr=0.01,holdout=0}",
      // Smaller steps would round to nothing, and a model that has not changed is not sent again.
      "aggregate.bound": 0.01,
      "aggregate.rollback": false,
    },
  };
}

export const MILLION = sized(1_000_000);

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
