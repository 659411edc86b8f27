// A measurement with targets, in the world of an end-to-end test.

import { copyFileSync } from "node:fs";
import path from "node:path";
import { parseArgs } from "node:util";

import { binary } from "../tests/support/program.js";
import { World } from "../tests/support/scenario.js";

class Trial extends World {
  #executable = path.join(this.folder, "tabswarm");

  /** It works on a copy of the binary, so that a build in the meantime changes nothing. */
  constructor(original) {
    super();
    copyFileSync(original, this.#executable);
  }

  startWith(options, ...words) {
    return super.startWith({ executable: this.#executable, ...options }, ...words);
  }

  /** Prints whether a target is met. A miss makes the exit status 1. */
  expect(met, target) {
    console.log(`${met ? "met " : "MISS"}  ${target}`);
    if (!met) process.exitCode = 1;
  }
}

/** Runs `body` with a world and the command line's options: `--binary PATH`, and one for each of `defaults`. */
export async function trial(defaults, body) {
  const given = { binary, ...defaults };
  const { values } = parseArgs({ options: Object.fromEntries(Object.keys(given).map((name) => [name, { type: "string" }])) });
  for (const [name, text] of Object.entries(values)) {
    const numeric = typeof given[name] === "number";
    if (numeric && !(Number(text) > 0)) throw new Error(`--${name} takes a number above 0`);
    given[name] = numeric ? Number(text) : text;
  }
  const world = new Trial(given.binary);
  try {
    await body(world, given);
  } catch (error) {
    await world.printLogs();
    throw error;
  } finally {
    await world.end();
  }
}

/** Prints one row of a table: a name on the left, and cells on the right of columns this wide. */
export function printRow([name, ...cells], nameWidth, width) {
  console.log(String(name).padEnd(nameWidth) + cells.map((cell) => String(cell).padStart(width)).join(""));
}

/** Prints what the tabs logged as errors, each text once, and gives how many there were. */
export function printErrors(tabs) {
  const errors = tabs.flatMap((tab) => tab.errors);
  for (const text of new Set(errors)) console.log(`A tab's error: ${text}`);
  return errors.length;
}
