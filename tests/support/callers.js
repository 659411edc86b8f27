// Pages on an origin of their own that use the JavaScript client.

import { once } from "node:events";
import { createServer } from "node:http";

const EMPTY_PAGE = `<!doctype html><title>A caller</title><link rel="icon" href="data:,">`;

/** Opens pages on which `join(options)` joins by this link, and `rows` is the client's. */
export async function callers(world, url, count) {
  const server = createServer((_, response) => response.setHeader("content-type", "text/html").end(EMPTY_PAGE));
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    const tabs = await world.openMany(`http://127.0.0.1:${server.address().port}/`, count);
    for (const { page } of tabs) {
      await page.evaluate(async (url) => {
        const client = await import(new URL("/tabswarm.js", url));
        Object.assign(window, { client, rows: client.rows, join: (options) => client.join(url, options) });
      }, url);
    }
    return tabs;
  } finally {
    server.close().closeAllConnections();
  }
}
