// The organiser's token, and the calls that it opens.

const KEPT = "tabswarm.token";
/** Milliseconds without an answer, after which the node is taken to be away. */
const PATIENCE = 20_000;
/** The entries in a full page of a numbered list. */
const PAGE = 1000;

let token = "";

/** The node does not know the token. */
export class Refused extends Error {}

/** The node says why it cannot do something. */
export class Declined extends Error {}

/** Takes the token out of the address bar, where a projector or a bookmark would show it. This tab keeps it for a reload. */
export function takeToken() {
  token = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  try {
    token ||= sessionStorage.getItem(KEPT) ?? "";
    sessionStorage.setItem(KEPT, token);
  } catch {
    // With storage switched off, only a reload is lost.
  }
}

/**
 * @param {string} route
 * @param {RequestInit} [options]
 */
export async function call(route, options) {
  if (!/^[\x21-\x7e]+$/.test(token)) throw new Refused();
  const response = await fetch(`/api${route}`, { ...options, headers: { authorization: `Bearer ${token}` }, cache: "no-store" });
  if (response.status === 401) throw new Refused();
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Declined(problem.error ?? `The node answered with status ${response.status}.`);
}

/**
 * @param {string} route
 * @returns {Promise<any>}
 */
export const read = async (route) => (await call(route, { signal: AbortSignal.timeout(PATIENCE) })).json();

/**
 * Every entry of a numbered list after this one.
 * @param {string} route
 * @param {number} seq
 * @returns {Promise<any[]>}
 */
export async function readAfter(route, seq) {
  /** @type {any[]} */
  const entries = [];
  let page;
  do {
    page = await read(`${route}?after=${entries.at(-1)?.seq ?? seq}`);
    entries.push(...page);
  } while (page.length >= PAGE);
  return entries;
}

/**
 * Saves an answer as a file. A plain link could not carry the token.
 * @param {string} route
 * @param {string} name
 */
export async function save(route, name) {
  const blob = await (await call(route)).blob();
  const [href, download] = [URL.createObjectURL(blob), blob.type === "application/json" ? `${name}.json` : name];
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
