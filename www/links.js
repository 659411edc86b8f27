// The picture of this tab's links: this tab in the middle, the node above, and the cohort around it.

import { counted, find, svg, write } from "./dom.js";

/** @import { Link, Progress } from "./pkg/tabswarm_web.js" */

const RADIUS = 118;
/** The angle on each side of the node that is left to it. */
const NODE_GAP = 0.3;
/** With more members than this, there is no room for their keys. */
const LABELLED = 12;

let shown = "";

/** @param {Progress} progress */
export function showLinks({ status: { links, traffic, state }, joined }) {
  const { direct, turn, via_tab, via_relay, relayed } = traffic;
  const sent = { direct, turn, "via-tab": via_tab, "via-relay": via_relay, relayed, connecting: undefined };
  for (const [route, bytes] of Object.entries(sent)) {
    const row = find(route, HTMLTableRowElement);
    const count = links.filter((link) => routeOf(link) === route).length;
    // Few studies name a third party, so its row stays hidden until it is of use.
    if (count || bytes) row.hidden = false;
    const { cells } = row;
    cells[1].textContent = String(count);
    cells[2].textContent = bytes === undefined ? "" : sized(bytes);
  }
  write("links-words", describe(links, joined, state === "finished"));

  const online = !["reconnecting", "left", "error"].includes(state);
  const text = JSON.stringify([links, online]);
  if (text === shown) return;
  shown = text;
  const members = links.map((link, index) => {
    const angle = NODE_GAP + ((index + 1) / (links.length + 1)) * 2 * (Math.PI - NODE_GAP);
    return { link, angle: angle > Math.PI ? angle - 2 * Math.PI : angle };
  });
  find("links", Element).replaceChildren(
    svg("circle", { class: "orbit", r: RADIUS }),
    svg("path", { class: `wire ${online ? "to-node" : "connecting"}`, d: `M0 0V${-RADIUS}` }),
    ...members.map(({ link, angle }) => svg("path", { class: `wire ${routeOf(link)}`, d: wire(link, angle) })),
    ...members.map(({ link, angle }) => member(link, angle, links.length <= LABELLED)),
    badge("node", -RADIUS, 50, "Node"),
    badge("self", 0, 68, "This tab"),
  );
}

/** @param {Link} link */
const routeOf = (link) => link.route ?? "connecting";

/**
 * @param {Link[]} links
 * @param {boolean} joined
 * @param {boolean} finished
 */
function describe(links, joined, finished) {
  if (!links.length) return joined ? "Your group forms with the next round" : "Not in a group";
  const tabs = links.filter((link) => link.tab).length;
  const kinds = [tabs && counted(tabs, "other tab"), tabs < links.length && counted(links.length - tabs, "native volunteer")];
  return `Your ${finished ? "last " : ""}group: ${kinds.filter(Boolean).join(" and ")}`;
}

/**
 * The point at `angle`, clockwise from the top.
 * @param {number} angle
 * @param {number} radius
 */
const at = (angle, radius) => [radius * Math.sin(angle), -radius * Math.cos(angle)];

/**
 * A share that the node passes on starts from there. One that anybody else carries takes a bend.
 * @param {Link} link
 * @param {number} angle
 */
function wire({ route }, angle) {
  const end = at(angle, RADIUS);
  if (route === "relayed") return `M0 ${-RADIUS}Q${at(angle / 2, RADIUS * (0.5 + Math.abs(angle) / 6))} ${end}`;
  return !route || route === "direct" ? `M0 0L${end}` : `M0 0Q${at(angle + 0.4, RADIUS * 0.6)} ${end}`;
}

/**
 * A tab is a little window, and a native volunteer a disc.
 * @param {Link} link
 * @param {number} angle
 * @param {boolean} labelled
 */
function member(link, angle, labelled) {
  const shape = link.tab
    ? [svg("rect", { x: -13, y: -10, width: 26, height: 20, rx: 5 }), svg("path", { d: "M-13 -3.5H13" })]
    : [svg("circle", { r: 11 })];
  const label = labelled ? [svg("text", { y: Math.abs(angle) < 1.3 ? -16 : 24 }, link.peer)] : [];
  return svg(
    "g",
    { class: `member ${routeOf(link)}`, transform: `translate(${at(angle, RADIUS)}) scale(${labelled ? 1 : 0.62})` },
    svg("title", {}, `${link.tab ? "Tab" : "Native volunteer"} ${link.peer}`),
    ...shape,
    ...label,
  );
}

/**
 * @param {string} name
 * @param {number} y
 * @param {number} width
 * @param {string} words
 */
function badge(name, y, width, words) {
  const box = svg("rect", { x: -width / 2, y: y - 15, width, height: 30, rx: 9 });
  return svg("g", { class: `badge ${name}` }, box, svg("text", { y: y + 4.5 }, words));
}

/** @param {number} bytes */
function sized(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power > 1 ? 1 : 0)} ${["B", "kB", "MB", "GB"][power]}`;
}
