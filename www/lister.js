// A worker that lists one picked folder. It posts batches of files, and then an empty one. The browser makes and frees
// the handles of thousands of files in one go, which would stall the page's thread.

/** @import { Photo } from "./pkg/tabswarm_web.js" */
/** @typedef {FileSystemDirectoryHandle & { values(): AsyncIterable<Folder | FileSystemFileHandle> }} Folder */

const BATCH = 50;

/**
 * @param {Folder} folder
 * @param {string} path
 * @returns {AsyncGenerator<Photo>}
 */
async function* filesUnder(folder, path) {
  for await (const handle of folder.values()) {
    const inner = `${path}/${handle.name}`;
    if (handle.name.startsWith(".")) continue;
    if (handle.kind === "directory") yield* filesUnder(handle, inner);
    // A file that cannot be opened goes on empty, and is then reported with the others that cannot be read.
    else yield { path: inner, file: await handle.getFile().catch(() => new Blob()) };
  }
}

/** @param {Folder} folder */
async function list(folder) {
  /** @type {Photo[]} */
  const batch = [];
  for await (const photo of filesUnder(folder, folder.name)) {
    if (batch.push(photo) === BATCH) self.postMessage(batch.splice(0));
  }
  if (batch.length) self.postMessage(batch);
  self.postMessage([]);
}

self.onmessage = ({ data }) => list(data).catch((error) => self.reportError(error));

export {};
