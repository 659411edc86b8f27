// The end of a run: the model to download, how it compares, and a form to try it.

import { pick } from "./choosing.js";
import { barRow, counted, digits, find, grouped, html, percent, show, write } from "./dom.js";
import { showList } from "./reading.js";

/** @import { Answer, Comparison, DataSummary, Example, Score, Study } from "./pkg/tabswarm_web.js" */

const form = find("trial", HTMLFormElement);
/** @type {{ study: Study, data?: DataSummary } | undefined} */
let run;
/** The address of the model's file. */
let href = "";

/** Takes away what the run before left. */
export function clear() {
  URL.revokeObjectURL(href);
  run = undefined;
  for (const id of ["result", "comparison", "likeliest", "trial-problems"]) show(id, false);
  write("verdict", "");
}

/**
 * @param {Uint8Array<ArrayBuffer>} file
 * @param {Study} study
 * @param {DataSummary | undefined} data
 */
export function showResult(file, study, data) {
  run = { study, data };
  href = URL.createObjectURL(new Blob([file], { type: "application/octet-stream" }));
  const link = /** @type {HTMLElement} */ (html("a", { href, download: "model.safetensors" }));
  find("download", HTMLButtonElement).onclick = () => link.click();
  write("model-words", `model.safetensors · ${grouped(Math.ceil(file.length / 1000))} kB · opens in PyTorch`);
  write("comparison-words", "Training a model on your data alone, to compare…");

  const { columns = [], rows = [] } = data?.reading.preview ?? {};
  const fields = study.fields.map(({ name, categories }, index) => {
    if (study.kind === "text") return html("label", { class: "wide" }, html("bdi", {}, name), html("textarea", { rows: 4, dir: "auto" }));
    const list = `categories-${index}`;
    const value = rows[0]?.[columns.indexOf(name)] ?? "";
    const input = html("input", { value, list, placeholder: "missing", autocomplete: "off", dir: "auto" });
    const options = html("datalist", { id: list }, ...categories.map((value) => html("option", { value })));
    return html("div", {}, html("label", {}, html("bdi", { title: name }, name), input), options);
  });
  find("fields", Element).replaceChildren(...fields);
  const filled = study.kind === "table" && rows.length ? "It starts as your first row. " : "";
  write("trial-words", `${filled}What you try stays on this device.`);
  write("predict", study.kind === "images" ? "Try a photo" : "Predict");
  show("result", true);
}

/** @param {(example: Example) => void} listener */
export function onTrial(listener) {
  const ask = (/** @type {Example} */ example) => {
    write("verdict", "Working…");
    listener(example);
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (run?.study.kind === "images") return pick({ accept: "image/*" }, ([file]) => ask(file));
    const inputs = /** @type {NodeListOf<HTMLInputElement>} */ (form.querySelectorAll("input, textarea"));
    ask((run?.study.fields ?? []).map(({ name }, index) => [name, inputs[index].value]));
  };
}

/** @param {Answer} answer */
export function showAnswer({ classes, value, problems }) {
  const [name, share] = classes[0] ?? [];
  const said = value === undefined ? name && `${name} (${percent(share)})` : digits(value, 5);
  write("verdict", said ? `The model says: ${said}` : "No answer.");
  const rows = classes.map(([name, share]) => barRow(name, share || 0, 1, percent(share)));
  find("likeliest", Element).replaceChildren(...rows);
  show("likeliest", rows.length);
  showList("trial-problems", problems);
}

/** @param {Comparison | undefined} comparison */
export function showComparison(comparison) {
  show("comparison", comparison);
  write("comparison-words", "");
  if (!comparison || !run) return;
  const { shared, alone } = comparison;
  const figure = (/** @type {Score} */ { rmse, accuracy }) => (rmse === undefined ? percent(accuracy) : digits(rmse, 3));
  write("shared-score", figure(shared));
  write("alone-score", figure(alone));
  const rows = run.data?.held_out ?? 0;
  const words = [
    shared.rmse === undefined ? "Accuracy" : "Typical error (RMSE, lower is better)",
    ` on the ${counted(rows, "example")} of yours that neither model trained on.`,
    rows < 100 ? " With so few, a small gap may be chance." : "",
    alone.round < shared.round ? ` Yours had time for ${grouped(alone.round)} of the ${grouped(shared.round)} rounds, so it might still improve.` : "",
  ];
  write("comparison-words", words.join(""));
}
