// The file that `simulate` writes. The binary joins this module and those that it imports into one script, so
// each import is one line, renames nothing, and no two of them have a top-level name in common.

import { counted, find, html, show, write } from "../dom.js";
import { showFaults } from "./faults.js";
import { MEASURES, baselineMarks, showPlots } from "./plots.js";

/** @import { Baselines, Story } from "./events.js" */

/** @type {Story & {name: string, outcome: string, settings: string[], trains: boolean}} */
const simulated = JSON.parse(find("story", HTMLScriptElement).text);

/** @param {Baselines} baselines */
function showComparison(baselines) {
  const { title, of, tell } = MEASURES.find(({ of }) => typeof of(baselines.federated) === "number") ?? MEASURES[0];
  /** @type {(name: string, value: number | null | undefined, note: string) => Element} */
  const tile = (name, value, note) => {
    const figure = html("dd", { class: "figure" }, typeof value === "number" ? tell(value) : "Diverged");
    return html("div", {}, html("dt", {}, name), figure, html("dd", { class: "note" }, note));
  };
  const alone = baselineMarks(baselines, of).find(({ kind }) => kind === "alone");
  const range = alone ? `, from ${tell(alone.low)} to ${tell(alone.high)}` : "";
  write("method", baselines.method);
  write("comparison-title", `${title}: together, alone and pooled`);
  find("comparison", HTMLElement).append(
    tile("Federated", of(baselines.federated), "The data stays with the volunteers"),
    tile("Each alone", alone?.value, `The mean of ${counted(baselines.alone.length, "volunteer")}${range}`),
    tile("All pooled", of(baselines.pooled), `${counted(baselines.pooled.examples, "example")} in one place`),
  );
}

document.title = `${simulated.name} · tabswarm simulation`;
write("name", simulated.name);
write("description", simulated.outcome);
write("settings", simulated.settings.join("\n"));
show("comparison-card", simulated.trains);
show("comparison", simulated.baselines);
if (simulated.baselines) showComparison(simulated.baselines);
showPlots(simulated);
showFaults(simulated.attempts);
