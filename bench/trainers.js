// Programs that train whatever case they are asked to, as crates/learn/examples/speed.rs describes, and their timing.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

import { exactSeconds } from "./processes.js";

const inRepository = (file) => fileURLToPath(new URL(`../${file}`, import.meta.url));

/**
 * Examples in a second of processor time. A contender's `train` goes on for so many seconds and gives the examples done,
 * and its `clock` gives the seconds that its process has run for.
 */
export async function speed({ train, clock }, seconds) {
  const before = await clock();
  return (await train(seconds)) / ((await clock()) - before);
}

/** The clock of a page's process, which holds its workers too, or the finer `ThreadTime` of its main thread. */
export async function clockOf(page, metric = "ProcessTime") {
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable");
  return async () => (await session.send("Performance.getMetrics")).metrics.find(({ name }) => name === metric).value;
}

/** `ask` sends a request, and gives its answer. */
function trainer(ask, clock, close) {
  /** Gives a contender for this case, in place of the last. */
  async function prepare(request) {
    await ask(JSON.stringify(request));
    let [passes, spent] = [0, 0];
    // It goes by the speed so far, and so needs few requests, whose own cost would count.
    async function train(seconds) {
      let examples = 0;
      for (let left = seconds; left > seconds / 2; ) {
        const [count, before] = [passes ? Math.min(10 * passes, Math.ceil((left * passes) / spent)) : 1, await clock()];
        examples += await ask(`${count}`);
        const time = (await clock()) - before;
        [passes, spent, left] = [passes + count, spent + time, left - time];
      }
      return examples;
    }
    return { train, clock };
  }
  return { prepare, close };
}

async function program(file, ...words) {
  const child = spawn(file, words, { stdio: ["pipe", "pipe", "inherit"] });
  await once(child, "spawn");
  const answers = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  async function ask(request) {
    child.stdin.write(`${request}\n`);
    const { done, value } = await answers.next();
    if (done) throw new Error(`${file} stopped at this request: ${request}`);
    return Number(value);
  }
  return trainer(ask, () => exactSeconds(child.pid), () => child.kill());
}

export const native = (file = inRepository("target/release/examples/speed")) => program(file);

export const pytorch = () => program(process.env.PYTHON ?? "python3", inRepository("bench/pytorch.py"));

export async function wasm(browser, file = inRepository("target/wasm/wasm32-unknown-unknown/wasm/examples/speed.wasm")) {
  const page = await browser.newPage();
  const exported = await page.evaluateHandle(async (text) => {
    const module = await WebAssembly.compile(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)));
    // A dependency links wasm-bindgen, whose imports training never calls.
    const imports = {};
    for (const { module: from, name } of WebAssembly.Module.imports(module)) (imports[from] ??= {})[name] = () => {};
    return (await WebAssembly.instantiate(module, imports)).exports;
  }, readFileSync(file, "base64"));
  const inPage = ({ take_letter: take }, line) => [...line].map((letter) => take(letter.charCodeAt(0))).at(-1);
  const ask = (request) => exported.evaluate(inPage, `${request}\n`);
  return trainer(ask, await clockOf(page, "ThreadTime"), () => page.close());
}
