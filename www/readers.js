// Gives the worker the readers of workbooks and of text that is not UTF-8, which few volunteers ever download.

import * as readers from "./pkg/tabswarm_readers.js";

let loaded = false;

/** It blocks, since only a job that is under way finds out that its file needs them. */
function rareReaders() {
  if (loaded) return readers;
  try {
    const request = new XMLHttpRequest();
    request.open("GET", new URL("pkg/tabswarm_readers_bg.wasm", import.meta.url), false);
    request.responseType = "arraybuffer";
    request.send();
    readers.initSync({ module: request.response });
  } catch {
    throw new Error("the reader for this kind of file could not be loaded; check the connection, or reload the page");
  }
  loaded = true;
  return readers;
}

Object.assign(self, { rareReaders });
