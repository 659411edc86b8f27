// Finding and making elements. Text only ever goes in as text.

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function find(id, type) {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new Error(`the page has no ${type.name} #${id}`);
}

/**
 * Sets an element's text, and leaves it alone if that is what it says, so that an alert is not read twice.
 * @param {string} id
 * @param {string} text
 */
export function write(id, text) {
  const target = find(id, Element);
  if (target.textContent !== text) target.textContent = text;
}

/**
 * A message's pieces of text, with each that is between backticks set as code.
 * @param {string} message
 */
export const prose = (message) => message.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? html("code", {}, piece) : piece));

/**
 * `write`, for a message that may have backticks.
 * @param {string} id
 * @param {string} message
 */
export function say(id, message) {
  const [target, said] = [find(id, Element), html("span", {}, ...prose(message))];
  if (target.textContent !== said.textContent) target.replaceChildren(...Array.from(said.childNodes));
}

/**
 * @param {string} id
 * @param {unknown} shown
 */
export function show(id, shown) {
  find(id, Element).toggleAttribute("hidden", !shown);
}

/** @typedef {(tag: string, attributes?: Record<string, string | number>, ...children: (Node | string)[]) => Element} Maker */

/** @type {(namespace: string) => Maker} */
const maker =
  (namespace) =>
  (tag, attributes = {}, ...children) => {
    const made = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
    made.append(...children);
    return made;
  };

export const html = maker("http://www.w3.org/1999/xhtml");
export const svg = maker("http://www.w3.org/2000/svg");

/** @param {number} number */
export const grouped = (number) => number.toLocaleString("en-GB");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} share */
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/**
 * A number of any size, to so many significant digits.
 * @param {number} number
 * @param {number} count
 */
export function digits(number, count) {
  const plain = number === 0 || (Math.abs(number) >= 1e-4 && Math.abs(number) < 1e9);
  return number.toLocaleString("en-GB", { maximumSignificantDigits: count, notation: plain ? "standard" : "scientific" });
}

/** @param {string} clause */
export const sentence = (clause) => clause.replace(/^\p{Ll}/u, (first) => first.toUpperCase()).replace(/\.?$/, ".");

/**
 * An item of a list of classes: a name, a bar and its figure.
 * @param {string} name
 * @param {number} value
 * @param {number} max
 * @param {string} figure
 */
export function barRow(name, value, max, figure) {
  const bar = html("progress", { max, value, "aria-hidden": "true" });
  return html("li", {}, html("bdi", { title: name }, name), bar, html("span", {}, figure));
}
