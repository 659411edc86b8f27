// The plots of a run, each on a card. The dashboard and the file that `simulate` writes both draw them.

import { chartIn, roundStep } from "../chart.js";
import { digits, find, grouped, html, percent, svg } from "../dom.js";

/** @import { Chart } from "../chart.js" */
/** @import { Attempt, Baselines, Scores, Story } from "./events.js" */

/** @typedef {{title: string, figure: string, note: string, legend: [kind: string, words: string][], chart: Omit<Chart, "rounds">}} Plot */
/** @typedef {{title: string, of: (scores: Scores) => number | null | undefined, tell: (value: number) => string, unit?: "share"}} Measure */

const fourDigits = (/** @type {number} */ value) => digits(value, 4);
const inSeconds = (/** @type {number} */ seconds) => `${digits(seconds, seconds < 10 ? 2 : 3)} s`;
export const addUp = (/** @type {number[]} */ numbers) => numbers.reduce((sum, number) => sum + number, 0);

/** @type {Measure[]} */
export const MEASURES = [
  { title: "Accuracy", of: (scores) => scores.accuracy, tell: percent, unit: "share" },
  { title: "Error (RMSE)", of: (scores) => scores.rmse, tell: fourDigits },
  { title: "Loss", of: (scores) => scores.loss, tell: (loss) => digits(loss, 3) },
];
const PHASES = ["training", "sharing", "verifying", "releasing", "applying"];

/** @type {Map<string, ReturnType<typeof makeCard>>} */
const cards = new Map();

/** @param {Story} story */
export function showPlots(story) {
  const done = story.attempts.filter(({ event }) => event === "round");
  const last = done.at(-1)?.round ?? 1;
  // A run that is planned for very long would squeeze its first rounds into a corner.
  const rounds = Math.max(last, story.finished ? 1 : Math.min(story.planned, roundStep(Math.max(20, 1.2 * last))));
  const plots = done.length ? [...scorePlots(done, story), timePlot(story), updatePlot(story), ...budgetPlot(done, story)] : [];

  const wanted = plots.map((plot, place) => {
    const card = cards.get(`${place} ${plot.title}`) ?? makeCard(plot.title);
    return /** @type {const} */ ([`${place} ${plot.title}`, card]);
  });
  if (String(wanted.map(([key]) => key)) !== String([...cards.keys()])) {
    cards.clear();
    wanted.forEach(([key, card]) => cards.set(key, card));
    find("plots", HTMLElement).replaceChildren(...wanted.map(([, card]) => card.element));
  }
  wanted.forEach(([, card], place) => card.fill(plots[place], rounds));
}

/** @param {string} title */
function makeCard(title) {
  const [figure, note, legend] = [html("p", { class: "figure" }), html("p", { class: "note" }), html("ul", { class: "key" })];
  const picture = /** @type {SVGSVGElement} */ (svg("svg", { role: "img" }));
  const heading = html("div", { class: "heading" }, html("div", {}, html("h2", { dir: "auto" }, title), note), figure);
  const element = html("section", { class: "card plot", "aria-label": title }, heading, html("div", { class: "frame" }, picture), legend);
  const draw = chartIn(picture);
  /** @type {(plot: Plot, rounds: number) => void} */
  const fill = (plot, rounds) => {
    [figure.textContent, note.textContent] = [plot.figure, plot.note];
    legend.replaceChildren(...plot.legend.map(([kind, words]) => html("li", { class: kind }, words)));
    const ends = [plot.chart.rows[0], plot.chart.rows[plot.chart.rows.length - 1]];
    const told = ends.map(([round, ...values]) => `Round ${grouped(round)}: ${plot.chart.tell(values)}.`);
    picture.setAttribute("aria-label", `${title} by round. ${[...new Set(told)].join(" ")}`);
    draw({ ...plot.chart, rounds });
  };
  return { element, fill };
}

/**
 * @param {Attempt[]} done
 * @param {Story} story
 * @returns {Plot[]}
 */
function scorePlots(done, { finished, baselines }) {
  // Volunteers score the model that a round starts with, so only the end tells of the last one.
  const scored = [...done, ...(finished ? [{ ...finished, round: finished.rounds }] : [])];
  const declared = [...new Set(scored.flatMap(({ metrics }) => Object.keys(metrics ?? {})))];
  /** @type {Measure[]} */
  const metrics = declared.map((name) => ({ title: name, of: ({ metrics }) => metrics?.[name], tell: fourDigits }));
  const usual = MEASURES.filter(({ of }) => scored.some((scores) => typeof of(scores) === "number"));
  const further = metrics.filter(({ title }) => !usual.some((measure) => measure.title.toLowerCase() === title));

  return [...usual, ...further].flatMap(({ title, of, tell, unit }) => {
    /** @type {Map<number, number>} */
    const values = new Map();
    for (const scores of scored) {
      const value = of(scores);
      if (typeof value === "number") values.set(scores.round, value);
    }
    const rows = [...values].sort(([one], [other]) => one - other);
    if (!rows.length) return [];
    const [round, value] = rows[rows.length - 1];
    const marks = baselines ? baselineMarks(baselines, of) : [];
    const names = marks.map(({ kind, name, value }) => /** @type {[string, string]} */ ([kind, `${name} ${tell(value)}`]));
    return {
      title,
      figure: tell(value),
      note: `Round ${grouped(round)}`,
      legend: marks.length ? [["federated", "Federated"], ...names] : [],
      chart: { rows, marks, unit, tell: ([value]) => tell(value) },
    };
  });
}

/**
 * The pooled model's value, and the mean and the range of those that were trained alone.
 * @param {Baselines} baselines
 * @param {Measure["of"]} of
 */
export function baselineMarks({ pooled, alone }, of) {
  return [
    { kind: "alone", name: "Each alone", models: alone },
    { kind: "pooled", name: "All pooled", models: [pooled] },
  ].flatMap(({ kind, name, models }) => {
    const values = models.flatMap((model) => of(model) ?? []);
    const value = addUp(values) / values.length;
    return values.length ? [{ kind, name, value, low: Math.min(...values), high: Math.max(...values) }] : [];
  });
}

/**
 * Each round that is done, with the total of something over the failed attempts before it.
 * @param {Attempt[]} attempts
 * @param {"seconds" | "rejected"} field
 */
function withFailed(attempts, field) {
  let total = 0;
  return attempts.flatMap((attempt) => {
    const failed = total;
    total = attempt.event === "round" ? 0 : total + attempt[field];
    return attempt.event === "round" ? { ...attempt, failed } : [];
  });
}

/**
 * @param {Story} story
 * @returns {Plot}
 */
function timePlot({ attempts }) {
  /** @type {Chart["rows"]} */
  const rows = withFailed(attempts, "seconds").map(({ round, phases, failed }) => [round, ...PHASES.map((phase) => phases[phase]), failed]);
  const layers = [...PHASES, "failed"];
  const totals = layers.map((_, layer) => addUp(rows.map((row) => row[layer + 1])));
  const names = ["Training", "Sharing", "Verifying", "Releasing", "Applying", "Failed attempts"];
  /** @type {Plot["legend"]} */
  const legend = layers.map((kind, layer) => [kind, `${names[layer]} ${Math.round((100 * totals[layer]) / addUp(totals) || 0)}%`]);
  return {
    title: "Where the time went",
    figure: inSeconds(addUp(totals) / rows.length),
    note: "The mean time of a round",
    legend: totals.at(-1) ? legend : legend.slice(0, -1),
    chart: { rows, layers, unit: "seconds", tell: (values) => inSeconds(addUp(values)) },
  };
}

/**
 * @param {Story} story
 * @returns {Plot}
 */
function updatePlot({ attempts }) {
  /** @type {Chart["rows"]} */
  const rows = withFailed(attempts, "rejected").map(({ round, volunteers, counted, rejected, failed }) => {
    return [round, counted, rejected + failed, Math.max(0, volunteers - counted - rejected)];
  });
  const tell = (/** @type {number[]} */ values) => `${grouped(values[0])} of ${grouped(addUp(values))}`;
  const [round, ...latest] = rows[rows.length - 1];
  return {
    title: "Updates counted",
    figure: tell(latest),
    note: `Round ${grouped(round)}`,
    legend: [["counted", "Counted"], ["rejected", "Rejected"], ["absent", "Left, late or left out"]],
    chart: { rows, layers: ["counted", "rejected", "absent"], unit: "count", tell },
  };
}

/**
 * @param {Attempt[]} done
 * @param {Story} story
 * @returns {Plot[]}
 */
function budgetPlot(done, { budget }) {
  if (budget === null) return [];
  /** @type {Chart["rows"]} */
  const rows = [[0, 0]];
  for (const { round, epsilon } of done) rows.push([round, epsilon ?? 0]);
  const tell = (/** @type {number[]} */ [epsilon]) => `ε ${epsilon.toFixed(2)}`;
  return [
    {
      title: "Privacy spent",
      figure: tell(rows[rows.length - 1].slice(1)),
      note: "The most that any volunteer has spent",
      legend: [["budget", `Budget ${tell([budget])}`]],
      chart: { rows, marks: [{ kind: "budget", value: budget }], tell },
    },
  ];
}
