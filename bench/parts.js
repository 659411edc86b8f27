// A benchmark of several parts, among which `--only` chooses.

import { trial } from "./trial.js";

/** Calls each part with a world and the options, which are those of `trial`. */
export function runParts(parts, defaults) {
  return trial({ only: Object.keys(parts).join(), ...defaults }, async (world, options) => {
    const names = options.only.split(",");
    if (!names.every((name) => Object.hasOwn(parts, name))) throw new Error(`--only takes some of ${Object.keys(parts)}`);
    for (const name of names) await parts[name](world, options);
  });
}
