// Lists the files of a folder, a few at a time, so that the page never stands still. Only names are read here.

/** @import { Photo } from "./pkg/tabswarm_web.js" */

/** The listing of a folder stops once it is past this, which the worker then refuses. */
const MOST_FILES = 500_000;

/**
 * Asks for a folder with the picker that leaves the listing to the page. An input lists the folder itself, on the
 * page's thread and in one go. Gives "lacking" where there is no such picker, and nothing if the volunteer cancels.
 * @returns {Promise<FileSystemDirectoryHandle | "lacking" | undefined>}
 */
export async function pickFolder() {
  const { showDirectoryPicker } = /** @type {{ showDirectoryPicker?: () => Promise<FileSystemDirectoryHandle> }} */ (globalThis);
  if (!showDirectoryPicker) return "lacking";
  // A browser under remote control aborts this picker by itself, and can only work an input.
  const cancelled = (/** @type {Error} */ { name, message }) => name === "AbortError" && !/intercepted/i.test(message);
  return showDirectoryPicker().catch((error) => (cancelled(error) ? undefined : "lacking"));
}

/**
 * Adds every file under a picked folder to `found`.
 * @param {FileSystemDirectoryHandle} folder
 * @param {Photo[]} found
 */
export function listPicked(folder, found) {
  const lister = new Worker(new URL("lister.js", import.meta.url), { type: "module" });
  return new Promise((done, fail) => {
    lister.onerror = lister.onmessageerror = fail;
    lister.onmessage = ({ data }) => (!data.length || found.push(...data) > MOST_FILES) && done(undefined);
    lister.postMessage(folder);
  }).finally(() => lister.terminate());
}

/**
 * Adds every file under a dropped entry to `found`.
 * @param {FileSystemEntry} entry
 * @param {Photo[]} found
 */
export async function listDropped(entry, found) {
  if (found.length > MOST_FILES || entry.name.startsWith(".")) return;
  if (entry.isFile) {
    const file = await new Promise((done, fail) => /** @type {FileSystemFileEntry} */ (entry).file(done, fail));
    found.push({ path: entry.fullPath.slice(1), file });
    return;
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  while (found.length <= MOST_FILES) {
    /** @type {FileSystemEntry[]} */
    const batch = await new Promise((done, fail) => reader.readEntries(done, fail));
    if (!batch.length) return;
    for (const inner of batch) await listDropped(inner, found);
  }
}
