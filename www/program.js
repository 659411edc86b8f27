// Loads the WebAssembly module, once, for the volunteer's page and for the client alike.

import init from "./pkg/tabswarm_web.js";

/** A module of one function, which returns a vector of 128 bits. */
const SIMD_PROBE = new Uint8Array([
  0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 0, 1, 123, 3, 2, 1, 0, 10, 8, 1, 6, 0, 65, 0, 253, 15, 11,
]);

/** @type {Promise<unknown> | undefined} */
let loading;

/** Only a browser that has them reads the option. The address is invalid, so no worker starts. */
function hasModuleWorkers() {
  let read = false;
  try {
    new Worker("http://[", Object.defineProperty({}, "type", { get: () => void (read = true) }));
  } catch {
    // That is the address.
  }
  return read;
}

/** What the program needs and this browser lacks. */
function lacking() {
  if (!globalThis.WebAssembly) return "WebAssembly";
  if (!WebAssembly.validate(SIMD_PROBE)) return "WebAssembly with SIMD";
  if (!globalThis.WebSocket) return "WebSockets";
  if (!globalThis.Worker) return "Web Workers";
  if (!hasModuleWorkers()) return "modules in Web Workers";
}

/** Rejects with an error whose message is for the volunteer. */
export async function load() {
  const lack = lacking();
  if (lack) {
    throw new Error(
      `This browser lacks ${lack}, or has it switched off. Open the link in a recent Chrome, Edge, Firefox or Safari.`,
    );
  }
  await (loading ??= init().catch((error) => {
    loading = undefined;
    throw new Error(`The program could not be loaded (${error}). Check the connection, and reload.`);
  }));
}

/** Rejects likewise where the privacy ledger could not be kept. Nearly every study that the page can do needs it. */
export async function checkStorage() {
  // Deleting what is not there asks the browser's leave, and leaves nothing behind.
  await new Promise((onsuccess, onerror) => Object.assign(indexedDB.deleteDatabase("tabswarm-none"), { onsuccess, onerror })).catch(() => {
    throw new Error(
      "This browser lacks IndexedDB, or does not let this site store data. The page needs that to count what it has given out. " +
        "Allow cookies and site data for this site, and reload.",
    );
  });
}
