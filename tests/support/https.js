// What stands around a node on the internet: certificates, a reverse proxy, and an ACME authority.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import https from "node:https";
import { connect, createServer } from "node:net";
import path from "node:path";
import { text } from "node:stream/consumers";

import { locate } from "./chromium.js";

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Writes `NAME.pem` and `NAME.key`: a certificate for localhost that is its own authority. */
export function certificate(world, name) {
  const [cert, key] = ["pem", "key"].map((ending) => path.join(world.folder, `${name}.${ending}`));
  const words = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${name}
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE`.split(/\s+/);
  execFileSync(locate("openssl"), [...words, "-out", cert, "-keyout", key], { stdio: "pipe" });
  return { cert, key, pem: readFileSync(cert, "utf8") };
}

/** A GET that trusts only the certificates in `ca`. It also gives the serial number of the server's. */
export async function get(url, ca, options = {}) {
  const [response] = await once(https.get(url, { ca, agent: false, family: 4, ...options }), "response");
  const serial = response.socket.getPeerCertificate().serialNumber;
  return { status: response.statusCode, serial, body: await text(response) };
}

async function startServer(world, program, port, words, variables) {
  const server = world.startWith({ executable: locate(program), variables }, ...words);
  await server.until(`${program} to listen`, () => {
    const socket = connect(port, "127.0.0.1");
    return once(socket, "connect").then(() => socket.destroy(), () => false);
  });
  return server;
}

/** nginx with TLS at `port`, and `locations` as the rest of its one server. */
export function nginx(world, port, { cert, key }, locations) {
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((use) => `${use}_temp_path ${use};`);
  const settings = `daemon off; master_process off; pid nginx.pid; ${process.getuid() === 0 ? "user root;" : ""}
    events {}
    http {
      access_log off; ${folders.join(" ")}
      types { text/html html; text/css css; text/javascript js; image/svg+xml svg; application/wasm wasm; }
      server { listen 127.0.0.1:${port} ssl; ssl_certificate ${cert}; ssl_certificate_key ${key}; ${locations} }
    }`;
  return startServer(world, "nginx", port, ["-e", "stderr", "-p", world.folder, "-c", world.write("nginx.conf", settings)]);
}

/**
 * Pebble, Let's Encrypt's authority for tests. It really sends its challenges, for any name, to `nodePort` on
 * loopback. Its certificates last for `seconds`.
 */
export async function pebble(world, nodePort, seconds) {
  const own = certificate(world, "pebble");
  const [port, management, dns, dnsManagement] = [await freePort(), await freePort(), await freePort(), await freePort()];
  const unused = ["-http01=", "-https01=", "-tlsalpn01=", "-defaultIPv6="];
  const names = ["-dns01", `127.0.0.1:${dns}`, "-management", `127.0.0.1:${dnsManagement}`];
  await startServer(world, "pebble-challtestsrv", dns, [...unused, ...names]);
  const settings = {
    listenAddress: `127.0.0.1:${port}`,
    managementListenAddress: `127.0.0.1:${management}`,
    certificate: own.cert,
    privateKey: own.key,
    tlsPort: nodePort,
    certificateValidityPeriod: seconds,
  };
  const words = ["-config", world.write("pebble.json", JSON.stringify({ pebble: settings })), "-dnsserver", `127.0.0.1:${dns}`];
  const program = await startServer(world, "pebble", port, words, { PEBBLE_VA_NOSLEEP: "1", PEBBLE_WFE_NONCEREJECT: "0" });
  const root = await program.until("its root", () => get(`https://localhost:${management}/roots/0`, own.pem).catch(() => false));
  return { program, directory: `https://localhost:${port}/dir`, trust: own.cert, root: root.body };
}
