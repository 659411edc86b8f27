// Data that the volunteer has asked to keep on this device, in IndexedDB.

import { find, show, write } from "./dom.js";

/** @import { Chosen } from "./choosing.js" */
/** @import { Photo, Progress, Study } from "./pkg/tabswarm_web.js" */

const DATABASE = "tabswarm-data";
const STORE = "kept";
/** Of the database, and of each record. */
const VERSION = 1;
/** The photos in one record. The browser looks at each file as it is stored, on the page's thread. */
const BATCH = 50;

const box = find("keep", HTMLInputElement);
/** @type {Study | undefined} */
let study;
/** @type {Chosen | undefined} */
let chosen;
/** The start of this tab's key. Only the tab that kept the data joins with it unasked. */
let tab = "";
/** Changes to the store, one after another. */
let queue = Promise.resolve();

/** @param {Progress} progress */
export function showProgress({ key }) {
  tab = key;
}

/**
 * Brings back what was kept for studies of this schema.
 * @param {Study} offered
 * @param {(chosen: Chosen, resume: boolean) => void} restore
 */
export function showStudy(offered, restore) {
  // The client has let go of data that was chosen for another schema.
  if (offered.schema !== study?.schema) chosen = undefined;
  study = offered;
  // The node's public slice comes back by itself.
  const wanted = study.reads && !study.public;
  show("keeping", wanted);
  if (!wanted || chosen) return;
  change(async () => {
    const record = await read(offered.schema).catch(() => undefined);
    if (!record || chosen || offered.schema !== study?.schema) return "";
    chosen = { name: record.name, source: record.source };
    box.checked = true;
    restore(chosen, record.tab === tab);
    return keptWords();
  });
}

/** @param {Chosen} data */
export function remember(data) {
  chosen = data;
  if (box.checked) change(follow);
}

const keptWords = () => `${chosen?.name} is kept in this browser until you erase it.`;

/** Makes the store agree with the checkbox. */
async function follow() {
  if (!study) return "";
  const { schema } = study;
  // If the new data does not fit, the old must not come back in its place.
  await transact((store) => store.delete(IDBKeyRange.bound([schema], [schema, Infinity])));
  if (!box.checked || !chosen) return "";
  await keep(schema, chosen);
  return keptWords();
}

/**
 * The record that names the batches is written last, so that half a list never comes back.
 * @param {string} schema
 * @param {Chosen} chosen
 */
async function keep(schema, { name, source }) {
  const [file, photos] = Array.isArray(source) ? [undefined, source] : [source, []];
  const batches = Math.ceil(photos.length / BATCH);
  for (let batch = 0; batch < batches; batch++) {
    await transact((store) => store.put(photos.slice(batch * BATCH, (batch + 1) * BATCH), [schema, batch]));
  }
  await transact((store) => store.put({ version: VERSION, tab, name, file, batches }, [schema]));
}

/**
 * @param {string} schema
 * @returns {Promise<Chosen & { tab: string } | undefined>}
 */
async function read(schema) {
  const record = await transact((store) => store.get([schema]));
  if (record?.version !== VERSION) return;
  /** @type {Photo[]} */
  const photos = [];
  for (let batch = 0; batch < record.batches; batch++) {
    photos.push(...(await transact((store) => store.get([schema, batch]))));
  }
  return { name: record.name, tab: record.tab, source: record.file ?? photos };
}

/** @param {() => Promise<string>} work Gives what to tell the volunteer. */
function change(work) {
  queue = queue.then(async () => {
    const words = await work().catch((error) => {
      box.checked = false;
      return `The browser’s storage refused (${error?.message || error?.name}). It may be full, or switched off.`;
    });
    write("kept-words", words);
    show("erase", await transact((store) => store.count()).catch(() => 0));
  });
}

/**
 * Gives a request's result once its transaction has committed.
 * @template T
 * @param {(store: IDBObjectStore) => IDBRequest<T>} ask
 * @returns {Promise<T>}
 */
async function transact(ask) {
  /** @type {IDBDatabase} */
  const database = await new Promise((resolve, reject) => {
    const opening = indexedDB.open(DATABASE, VERSION);
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  return new Promise((resolve, reject) => {
    const transaction = database.transaction(STORE, "readwrite");
    const request = ask(transaction.objectStore(STORE));
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  }).finally(() => database.close());
}

box.onchange = () => change(follow);
find("erase", HTMLButtonElement).onclick = () => {
  box.checked = false;
  box.focus();
  change(async () => {
    await transact((store) => store.clear());
    return "Erased. This browser keeps no data for any study at this address.";
  });
};
