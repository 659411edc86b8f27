// The ways to bring data: the file chooser, a drop, a folder, and photos class by class.

import { counted, find, grouped, html, show, write } from "./dom.js";
import { listDropped, listPicked, pickFolder } from "./folders.js";

/** @import { Photo, Source, Study } from "./pkg/tabswarm_web.js" */
/** @typedef {{ name: string, source: Source }} Chosen */

const TABLES = ".csv,.tsv,.tab,.txt,.data,.xlsx";

const input = find("file", HTMLInputElement);
/** @type {Study | undefined} */
let study;
/** @type {Photo[]} */
let added = [];
/** @type {(chosen: Chosen) => void} */
let use = () => {};
/** @type {HTMLInputElement | undefined} Some browsers forget an open picker that nothing refers to. */
let picker;

/** @param {(chosen: Chosen) => void} listener */
export function onChosen(listener) {
  use = (chosen) => input.disabled || listener(chosen);
}

/** @param {Study} offered */
export function showStudy(offered) {
  if (offered.schema === study?.schema) return;
  study = offered;
  input.accept = study.kind === "images" ? ".zip,.npz" : TABLES;
  show("photo-ways", study.kind === "images");
  added = [];
  showAlbum();
}

/**
 * Opens the browser's picker, with an input that is never on the page.
 * @param {Record<string, string>} attributes
 * @param {(files: File[]) => void} picked
 */
export function pick(attributes, picked) {
  picker = /** @type {HTMLInputElement} */ (html("input", { type: "file", ...attributes }));
  picker.onchange = () => picker?.files?.length && picked([...picker.files]);
  picker.click();
}

function showAlbum() {
  const rows = (study?.classes ?? []).map((name, index) => {
    const count = html("span", { class: "note" }, counted(0, "photo"));
    const button = (/** @type {string} */ words, /** @type {Record<string, string>} */ attributes) => {
      const made = html("button", { type: "button", class: "small", "aria-label": `${words}: ${name}` }, words);
      made.addEventListener("click", () =>
        pick({ accept: "image/*", ...attributes }, (files) => {
          for (const file of files) added.push({ path: file.name, file, class: index });
          count.textContent = counted(added.filter((photo) => photo.class === index).length, "photo");
          showAdded();
        }),
      );
      return made;
    };
    const camera = button("Camera", { capture: "environment" });
    camera.classList.add("camera");
    return html("li", {}, html("bdi", {}, name), count, button("Add photos", { multiple: "" }), camera);
  });
  find("album-classes", Element).replaceChildren(...rows);
  showAdded();
}

function showAdded() {
  write("use-album", added.length ? `Use ${counted(added.length, "photo")}` : "Use these photos");
  find("use-album", HTMLButtonElement).disabled = !added.length;
}

/**
 * Uses the files that `list` finds. A folder that cannot be listed goes on as `otherwise`, which the worker then says it
 * cannot read.
 * @param {string} name
 * @param {(found: Photo[]) => Promise<unknown>} list
 * @param {Source} otherwise
 */
async function useListed(name, list, otherwise) {
  /** @type {Photo[]} */
  const found = [];
  const counting = setInterval(() => write("listing", `${counted(found.length, "file")} found so far…`), 200);
  const source = await list(found).then(() => found, () => otherwise);
  clearInterval(counting);
  write("listing", "");
  use({ name, source });
}

/** @param {DataTransfer} transfer */
function dropped({ files: [file], items }) {
  const folders = [...items].flatMap((item) => item.webkitGetAsEntry() ?? []).filter((entry) => entry.isDirectory);
  if (study?.kind === "images" && folders.length) {
    const name = folders.length === 1 ? folders[0].name : `${grouped(folders.length)} folders`;
    useListed(name, (found) => Promise.all(folders.map((folder) => listDropped(folder, found))), file);
  } else if (file) {
    use({ name: file.name, source: file });
  }
}

async function chooseFolder() {
  const folder = await pickFolder();
  if (folder === "lacking") {
    pick({ webkitdirectory: "" }, (files) => {
      const source = files.map((file) => ({ path: file.webkitRelativePath, file }));
      use({ name: source[0].path.split("/")[0], source });
    });
  } else if (folder) {
    await useListed(folder.name, (found) => listPicked(folder, found), []);
  }
}

input.onchange = () => {
  const file = input.files?.[0];
  if (file) use({ name: file.name, source: file });
  // Choosing the same file again, once it is mended, must count as a change.
  input.value = "";
};
find("folder", HTMLButtonElement).onclick = chooseFolder;
find("by-class", HTMLButtonElement).onclick = () => {
  const open = find("album", HTMLElement).hidden;
  find("by-class", Element).setAttribute("aria-expanded", String(open));
  show("album", open);
};
find("use-album", HTMLButtonElement).onclick = () => use({ name: "Your photos", source: [...added] });
find("empty-album", HTMLButtonElement).onclick = () => {
  added = [];
  showAlbum();
};

addEventListener("drop", ({ dataTransfer }) => dataTransfer && !input.disabled && dropped(dataTransfer));
// Left alone, the browser would answer a drop by opening the file, and so leave the study.
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
  });
}
