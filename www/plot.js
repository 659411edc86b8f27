// The volunteer's plot of accuracy, or of error in a regression.

import { chartIn } from "./chart.js";
import { digits, find, grouped, percent, write } from "./dom.js";

/** @import { Score, Study } from "./pkg/tabswarm_web.js" */

const plot = find("plot", SVGSVGElement);
const draw = chartIn(plot);

let regression = false;

const measure = (/** @type {Score} */ score) => (regression ? (score.rmse ?? 0) : score.accuracy);
const tell = (/** @type {number[]} */ [value]) => (regression ? digits(value, 3) : percent(value));

/** @param {Study} study */
export function showMeasure({ classes }) {
  regression = !classes.length;
  write("accuracy-title", regression ? "Shared model’s error (RMSE)" : "Shared model’s accuracy");
}

/**
 * @param {Score[]} scores
 * @param {number} rounds
 */
export function showScores(scores, rounds) {
  const latest = scores.at(-1);
  const figure = latest ? tell([measure(latest)]) : "";
  const when = latest?.round ? `After round ${grouped(latest.round)}` : "Before training";
  write("accuracy", figure);
  write("score-words", latest ? `${when} · loss ${latest.loss.toFixed(2)}` : "No score yet");
  const name = regression ? "Error" : "Accuracy";
  plot.setAttribute("aria-label", `${name} by round. ${latest ? `${when}: ${figure}.` : "No score yet."}`);
  const unit = regression ? undefined : "share";
  draw({ rounds: Math.max(1, rounds), rows: scores.map((score) => [score.round, measure(score)]), unit, tell });
}
