// Relays, and what a page says of the routes that its shares take.

import { until } from "./until.js";

/** Starts a relay, and gives it the `address` that a study names. */
export async function startRelay(world, state, { listen = "127.0.0.1:0", within, words = [] } = {}) {
  const relay = world.startWith({ within }, "relay", "--state", state, "--listen", listen, "--json", ...words);
  relay.address = (await relay.event("relay")).address;
  return relay;
}

/** The setting that names these relays. */
export const naming = (relays) => ({ "relays.servers": JSON.stringify(relays.map(({ address }) => address)) });

/** The visible rows of a page's table of routes. */
const table = (tab) =>
  tab.page.$$eval(".legend tbody tr:not([hidden])", (rows) =>
    rows.map(({ cells }) => ({ route: cells[0].textContent, links: +cells[1].textContent, sent: parseFloat(cells[2].textContent) })),
  );

/** The routes that a page says its shares have taken. */
export const routesTaken = async (tab) => (await table(tab)).filter(({ sent }) => sent > 0).map(({ route }) => route);

/** Waits until each of these pages shows this many links of one route. */
export async function showLinks(tabs, route, count) {
  for (const tab of tabs) {
    const shown = async () => (await table(tab)).some((row) => row.route === route && row.links === count);
    await until(`${tab.name} to show ${count} links as "${route}"`, shown);
  }
}
