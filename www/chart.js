// A chart of anything by round. It is drawn at the size that it has, so that its text never shrinks.

import { digits, grouped, svg } from "./dom.js";

/**
 * @typedef {object} Chart
 * @property {number} rounds The last round on the axis.
 * @property {[round: number, ...values: number[]][]} rows In order of round.
 * @property {string[]} [layers] The class of each value, to stack them in bars. Without it the one value is a curve.
 * @property {{kind: string, value: number, low?: number, high?: number}[]} [marks] Levels to compare with.
 * @property {"share" | "count" | "seconds"} [unit]
 * @property {(values: number[]) => string} tell A row's values in words, for the pointer.
 */

const MARGIN = { left: 14, right: 14, top: 10, bottom: 40 };
/** The most steps of the grid, the rough width of a letter in its labels, and the pixels of the thinnest and widest bar. */
const [LEVELS, LETTER, THINNEST, WIDEST] = [5, 7, 4, 28];

/**
 * Keeps a chart drawn in this element, and returns the function that changes it.
 * @param {SVGSVGElement} picture
 */
export function chartIn(picture) {
  /** @type {Chart | undefined} */
  let shown;
  /** @type {number | undefined} */
  let pointer;
  const redraw = () => {
    const { width, height, left } = picture.getBoundingClientRect();
    if (shown && width) picture.replaceChildren(...drawChart(shown, width, height, pointer && pointer - left));
  };
  for (const type of /** @type {const} */ (["pointermove", "pointerleave"])) {
    picture.addEventListener(type, ({ clientX }) => {
      pointer = type === "pointermove" ? clientX : undefined;
      redraw();
    });
  }
  new ResizeObserver(redraw).observe(picture.parentElement ?? picture);
  return (/** @type {Chart} */ chart) => {
    shown = chart;
    redraw();
  };
}

/** @typedef {{x: (round: number) => number, y: (value: number) => number}} Scales */

/**
 * @param {Chart} chart
 * @param {number} width
 * @param {number} height
 * @param {number} [pointer]
 */
function drawChart(chart, width, height, pointer) {
  const { rounds, layers, marks = [], unit } = chart;
  const rows = thinned(chart.rows, Math.ceil((rounds * (layers ? THINNEST : 1)) / width));
  const totals = rows.map(([, ...values]) => values.reduce((sum, value) => sum + value));
  const levels = levelsFor([...totals, ...marks.map((mark) => mark.value)], unit);
  const label = (/** @type {number} */ level) =>
    unit === "share" ? `${Math.round(100 * level)}%` : `${digits(level, 3)}${unit === "seconds" ? " s" : ""}`;

  const [left, right] = [MARGIN.left + LETTER * Math.max(...levels.map((level) => label(level).length)), width - MARGIN.right];
  const [low, high, bottom] = [levels[0], levels[levels.length - 1], height - MARGIN.bottom];
  // A bar is centred on its round, so it needs half a round of room at each end.
  const first = layers ? 0.5 : 0;
  /** @type {Scales} */
  const { x, y } = {
    x: (round) => left + ((right - left) * (round - first)) / rounds,
    y: (value) => bottom - ((bottom - MARGIN.top) * (value - low)) / (high - low),
  };

  const parts = [svg("text", { x: (left + right) / 2, y: height - 4 }, "Round")];
  for (const level of levels) {
    parts.push(svg("path", { class: level ? "grid" : "axis", d: `M${left} ${y(level)}H${right}` }));
    parts.push(svg("text", { class: "level", x: left - 8, y: y(level) + 4 }, label(level)));
  }
  const step = roundStep(Math.max(1, rounds / (width / 70)));
  for (let round = layers ? step : 0; round <= rounds; round += step) {
    parts.push(svg("text", { x: x(round), y: bottom + 18 }, grouped(round)));
  }
  for (const { kind, value, low: least = value, high: most = value } of marks) {
    parts.push(svg("path", { class: `band ${kind}`, d: `M${left} ${y(least)}H${right}V${y(Math.min(most, high))}H${left}Z` }));
    parts.push(svg("path", { class: `mark ${kind}`, d: `M${left} ${y(value)}H${right}` }));
  }
  if (!rows.length) {
    return [...parts, svg("text", { class: "empty", x: (left + right) / 2, y: bottom / 2 + 10 }, "Each scored round adds a point.")];
  }
  parts.push(...(layers ? bars(rows, layers, { x, y }) : curve(rows, { x, y })));
  if (pointer) {
    const [round, ...values] = chart.rows.reduce((best, row) =>
      Math.abs(x(row[0]) - pointer) < Math.abs(x(best[0]) - pointer) ? row : best,
    );
    parts.push(svg("path", { class: "axis", d: `M${x(round)} ${MARGIN.top}V${bottom}` }));
    parts.push(svg("text", { class: "readout", x: right, y: 2 }, `Round ${grouped(round)}: ${chart.tell(values)}`));
  }
  return parts;
}

/**
 * @param {Chart["rows"]} rows
 * @param {Scales} scales
 */
function curve(rows, { x, y }) {
  const points = rows.map(([round, value]) => [x(round), y(value)]);
  const [line, [cx, cy]] = [`M${points.join("L")}`, points[points.length - 1]];
  return [
    svg("path", { class: "area", d: `${line}V${y(0)}H${points[0][0]}Z` }),
    svg("path", { class: "curve", d: line }),
    svg("circle", { class: "latest", cx, cy, r: 5 }),
  ];
}

/**
 * @param {Chart["rows"]} rows
 * @param {string[]} layers
 * @param {Scales} scales
 */
function bars(rows, layers, { x, y }) {
  const wide = Math.min(WIDEST, 0.8 * Math.max(THINNEST, x(1) - x(0)));
  const outlines = layers.map(() => "");
  for (const [round, ...values] of rows) {
    let top = 0;
    values.forEach((value, layer) => {
      outlines[layer] += `M${x(round) - wide / 2} ${y(top)}h${wide}V${y((top += value))}h${-wide}Z`;
    });
  }
  return layers.map((kind, layer) => svg("path", { class: `layer ${kind}`, d: outlines[layer] }));
}

/**
 * The means of every `size` rows, so that a long run costs no more to draw than a short one.
 * @param {Chart["rows"]} rows
 * @param {number} size
 */
function thinned(rows, size) {
  return Array.from({ length: Math.ceil(rows.length / size) }, (_, index) => {
    const group = rows.slice(index * size, (index + 1) * size);
    const means = group[0].map((_, column) => group.reduce((sum, row) => sum + row[column], 0) / group.length);
    return /** @type {Chart["rows"][number]} */ (means);
  });
}

/**
 * The values of the grid's lines, which take in zero and all of `values`.
 * @param {number[]} values
 * @param {Chart["unit"]} unit
 */
function levelsFor(values, unit) {
  const [low, high] = unit === "share" ? [0, 1] : [Math.min(0, ...values), Math.max(0, ...values)];
  const step = roundStep(Math.max((high - low) / LEVELS || 1, unit === "count" ? 1 : 0));
  const [from, to] = [Math.floor(low / step), Math.ceil(high / step)];
  return Array.from({ length: Math.max(1, to - from) + 1 }, (_, level) => (from + level) * step);
}

/**
 * The least of …0.5, 1, 2, 5, 10, 20… that is at least `least`.
 * @param {number} least
 */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}
