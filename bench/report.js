// How every benchmark takes turns, sums up its figures and prints them. A missed target makes the process fail.

/** Runs each contender once in every turn, so that whatever disturbs the machine disturbs them alike. */
export async function inTurns(turns, contenders) {
  const figures = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let turn = 0; turn < turns; turn++) {
    for (const [name, measure] of Object.entries(contenders)) figures[name].push(await measure(turn));
  }
  return figures;
}

/** Of one figure or several. */
export function spread(figures) {
  const sorted = [figures].flat().toSorted((a, b) => a - b);
  if (!sorted.length || !sorted.every(Number.isFinite)) throw new Error(`these are not measurements: [${sorted}]`);
  const median = (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
  return { median, least: sorted[0], most: sorted.at(-1) };
}

/** Turn by turn where both sides have as many figures, and else against the median of `under`. */
export function ratios(over, under) {
  [over, under] = [[over].flat(), [under].flat()];
  if (over.length === under.length) return over.map((figure, turn) => figure / under[turn]);
  if (over.length === 1) return under.map((figure) => over[0] / figure);
  return over.map((figure) => figure / spread(under).median);
}

export function heading(text) {
  console.log(`\n${text}`);
}

/** A line that has words in place of figures. */
export function note(label, text) {
  console.log(`  ${label.padEnd(50)} ${text}`);
}

/**
 * Prints the median with the least and the most, and judges the median by `atLeast` or `atMost` if one is given:
 * `row("beside Flower", ratios(theirs, ours), "×", { atLeast: 3 })`.
 */
export function row(label, figures, unit, { atLeast, atMost } = {}) {
  const { median, least, most } = spread(figures);
  const number = (figure) => figure.toLocaleString("en-GB", { maximumSignificantDigits: 3 });
  const measure = (figure) => number(figure) + (unit === "×" ? unit : ` ${unit}`);
  const text = measure(median) + (least === most ? "" : ` (${number(least)} to ${number(most)})`);
  if ((atLeast ?? atMost) === undefined) return note(label, text);
  const holds = atLeast === undefined ? median <= atMost : median >= atLeast;
  if (!holds) process.exitCode = 1;
  const target = atLeast === undefined ? `at most ${measure(atMost)}` : `at least ${measure(atLeast)}`;
  note(label, `${text.padEnd(36)} ${holds ? "holds" : "MISSES"}: ${target}`);
}
