// The timers of the WebAssembly module, whose bindings import these two in place of the browser's.
// A hidden page's own timers ring once a second, or once a minute. A worker's ring on time, so while the page is
// hidden each timer is also set in a worker, and the first to ring counts.

import { workerAddress } from "./workers.js";

/** The name of that worker. It runs this same file, which the browser has cached even if the node is down. */
const CLOCK = "tabswarm-clock";

/** @type {Map<number, { due: number, callback: () => void }>} */
const waiting = new Map();
/** @type {Worker | undefined} */
let clock;

/**
 * @param {() => void} callback
 * @param {number} delay
 */
export function setTimeout(callback, delay) {
  const id = self.setTimeout(() => ring(id), delay);
  waiting.set(id, { due: performance.now() + delay, callback });
  setInClock(id, delay);
  return id;
}

/** @param {number} id */
export function clearTimeout(id) {
  self.clearTimeout(id);
  waiting.delete(id);
}

/** @param {number} id */
function ring(id) {
  const timer = waiting.get(id);
  clearTimeout(id);
  timer?.callback();
}

/**
 * @param {number} id
 * @param {number} delay
 */
function setInClock(id, delay) {
  if (!self.document?.hidden) return;
  try {
    clock ??= Object.assign(new Worker(workerAddress("timers.js"), { type: "module", name: CLOCK }), {
      onmessage: (/** @type {MessageEvent<number>} */ { data }) => ring(data),
    });
    clock.postMessage({ id, delay });
  } catch {
    // The page's own timer still rings.
  }
}

if (self.document) {
  document.addEventListener("visibilitychange", () => {
    for (const [id, { due }] of waiting) setInClock(id, Math.ceil(due - performance.now()));
  });
} else if (self.name === CLOCK) {
  self.onmessage = ({ data: { id, delay } }) => self.setTimeout(() => self.postMessage(id), delay);
}
