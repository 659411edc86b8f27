// Serves the example on an origin of its own: node serve.js [PORT]

import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const FILES = new Map([
  ["/", ["text/html", new URL("index.html", import.meta.url)]],
  ["/page.js", ["text/javascript", new URL("page.js", import.meta.url)]],
  ["/tf.js", ["text/javascript", createRequire(import.meta.url).resolve("@tensorflow/tfjs/dist/tf.min.js")]],
]);

const server = createServer(async (request, response) => {
  const [type, file] = FILES.get(request.url.split("?")[0]) ?? [];
  if (file) response.writeHead(200, { "content-type": `${type}; charset=utf-8` }).end(await readFile(file));
  else response.writeHead(404).end();
});
server.listen(Number(process.argv[2] ?? 8000), "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/`));
