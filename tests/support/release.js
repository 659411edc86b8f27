// A node as it was before an upgrade: a proxy that gives the page's files another release's name.

import { once } from "node:events";
import { createServer, request as ask } from "node:http";
import { connect } from "node:net";
import { pipeline } from "node:stream";

const OLDER = "0123456789ab";

/**
 * Gives a `url` that stands for the node's link. While `installed`, it serves the older release. After that it serves
 * the node's own, but for the next `cachedLoads` loads of the page, as a cache might.
 */
export async function olderRelease(world, link) {
  const { hostname: host, port, hash } = new URL(link);
  const page = await (await fetch(link)).text();
  const [, folder] = page.match(/(\w+)\/main\.js/);
  const older = { installed: true, cachedLoads: 0 };

  const server = createServer(({ url, headers }, response) => {
    if (url === "/" && (older.installed || (headers["sec-fetch-mode"] === "navigate" && older.cachedLoads-- > 0))) {
      return response.writeHead(200, { "content-type": "text/html", "cache-control": "no-cache" }).end(page.replaceAll(folder, OLDER));
    }
    const path = older.installed ? url.replace(OLDER, folder) : url;
    const asking = ask({ host, port, path, headers, agent: false }, (answer) => {
      pipeline(answer, response.writeHead(answer.statusCode, answer.headers), () => {});
    });
    asking.on("error", () => response.destroy()).end();
  });
  server.on("upgrade", ({ url, headers }, socket) => {
    const node = connect({ host, port, noDelay: true });
    node.write([`GET ${url} HTTP/1.1`, ...Object.entries(headers).map((header) => header.join(": ")), "", ""].join("\r\n"));
    pipeline(socket, node, socket, () => socket.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  world.atEnd(() => server.close().closeAllConnections());
  return Object.assign(older, { url: `http://127.0.0.1:${server.address().port}/${hash}` });
}
