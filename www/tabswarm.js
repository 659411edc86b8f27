// The client for a page of one's own, on any origin. `tabswarm.d.ts` declares and explains it.

import { stayAwake } from "./awake.js";
import { readLink } from "./link.js";
import { Client } from "./pkg/tabswarm_web.js";
import { load } from "./program.js";
import { workerAddress } from "./workers.js";

/** @import * as api from "./tabswarm.js" */

/**
 * @template T
 * @typedef {{ promise: Promise<T>, resolve(value: T): void, reject(why: unknown): void }} Pending
 */

/** `Promise.withResolvers`, which is newer than some of the browsers that can run the client. */
function pending() {
  /** @type {any} */
  const made = {};
  made.promise = new Promise((resolve, reject) => Object.assign(made, { resolve, reject }));
  return made;
}

/** @type {typeof api.join} */
export async function join(url, options = {}) {
  const { origin, invite } = readLink(url);
  await load();
  const { signal, onStatus } = options;
  signal?.throwIfAborted();

  /** @type {Pending<api.Volunteer>} */
  const joining = pending();
  /** @type {Pending<api.Outcome>} */
  const ending = pending();
  // A caller need not await the end.
  const over = ending.promise.then(() => {}, () => {});
  const volunteer = Object.assign(new EventTarget(), {
    globals: {},
    finished: ending.promise,
    submit: (/** @type {Float32Array} */ vector) => client.submit(vector),
    leave() {
      client.leave();
      return over;
    },
  });
  const tell = (/** @type {string} */ type, /** @type {unknown} */ detail) =>
    volunteer.dispatchEvent(new CustomEvent(type, { detail }));
  // As a listener, so that whatever it throws is reported and never reaches the client.
  volunteer.addEventListener("status", (event) => onStatus?.(/** @type {CustomEvent} */ (event).detail));

  const client = new Client(origin, invite, workerAddress("worker.js"), options, {
    joined: (study) => joining.resolve(/** @type {any} */ (Object.assign(volunteer, { study }))),
    status: (status) => tell("status", Object.assign(volunteer, { status }).status),
    round(round) {
      volunteer.globals = { ...volunteer.globals, ...round.globals };
      tell("round", round);
    },
    problem(problem) {
      console.warn(`tabswarm: ${problem.callback} gave nothing: ${problem.message}`);
      tell("problem", problem);
    },
    ended(outcome) {
      joining.reject(signal?.reason ?? new Error(outcome.words));
      ending.resolve(outcome);
    },
    failed: (why) => [joining, ending].forEach(({ reject }) => reject(new Error(why))),
  });
  over.then(stayAwake());
  signal?.addEventListener("abort", volunteer.leave);
  over.then(() => signal?.removeEventListener("abort", volunteer.leave));
  return joining.promise;
}

/** @type {typeof api.rows} */
export const rows = ({ columns, values }) =>
  Array.from({ length: values.length / columns }, (_, row) => values.subarray(row * columns, (row + 1) * columns));
