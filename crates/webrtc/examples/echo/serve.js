// Runs a js-libp2p relay and serves the example, both on loopback. Prints the link to open.
// node serve.js FOLDER, where the folder is the one that wasm-bindgen wrote.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { circuitRelayServer } from "@libp2p/circuit-relay-v2";
import { identify } from "@libp2p/identify";
import { noise } from "@libp2p/noise";
import { webSockets } from "@libp2p/websockets";
import { yamux } from "@libp2p/yamux";
import { createLibp2p } from "libp2p";

// Node.js has this from version 22.
Promise.withResolvers ??= () => {
  const settle = {};
  const promise = new Promise((resolve, reject) => Object.assign(settle, { resolve, reject }));
  return { promise, ...settle };
};

const [here, bound] = [path.dirname(fileURLToPath(import.meta.url)), process.argv[2]];
if (!bound) throw new Error("Name the folder that wasm-bindgen wrote.");
const files = new Map([
  ["/", ["text/html", readFileSync(path.join(here, "index.html"))]],
  ["/page.js", ["text/javascript", readFileSync(path.join(here, "page.js"))]],
  ["/echo.js", ["text/javascript", readFileSync(path.join(bound, "echo.js"))]],
  ["/echo_bg.wasm", ["application/wasm", readFileSync(path.join(bound, "echo_bg.wasm"))]],
]);

const PATIENCE = 120_000;
const relay = await createLibp2p({
  addresses: { listen: ["/ip4/127.0.0.1/tcp/0/ws"] },
  transports: [webSockets()],
  connectionEncrypters: [noise()],
  streamMuxers: [yamux()],
  services: { identify: identify(), relay: circuitRelayServer({ hopTimeout: PATIENCE }) },
  // A tab that is busy, or paused in a debugger, keeps its reservation.
  connectionMonitor: { enabled: false },
  connectionManager: {
    inboundUpgradeTimeout: PATIENCE,
    inboundStreamProtocolNegotiationTimeout: PATIENCE,
    outboundStreamProtocolNegotiationTimeout: PATIENCE,
  },
});

const server = createServer((request, response) => {
  const file = files.get(request.url.split("?")[0]);
  const [type, body] = file ?? ["text/plain", "Not found"];
  response.writeHead(file ? 200 : 404, { "content-type": type }).end(body);
});
await once(server.listen(0, "127.0.0.1"), "listening");
console.log(`http://127.0.0.1:${server.address().port}/?relay=${relay.getMultiaddrs()[0]}`);
