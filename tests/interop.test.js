// The /webrtc transport against js-libp2p: the crate's example in one page, and js-libp2p in another.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { after, before, describe, it } from "node:test";
import { fileURLToPath } from "node:url";

import { build } from "esbuild";
import { chromium } from "playwright-core";

import { chromiumFlags, locate } from "./support/chromium.js";
import { PATIENCE, until } from "./support/until.js";

const BULK = 50_000_000;
const file = (name) => fileURLToPath(new URL(name, import.meta.url));

/** Bytes that depend on the seed and do not repeat. */
function noise(length, seed) {
  const words = new Uint32Array(Math.ceil(length / 4));
  for (let at = 0, word = seed; at < words.length; at++) words[at] = word = Math.imul(word, 1664525) + 1013904223;
  return new Uint8Array(words.buffer, 0, length);
}

const summary = (length, seed) => ({ length, hash: createHash("sha256").update(noise(length, seed)).digest("hex") });

/** One end of a stream, in either page. */
class End {
  constructor(handle) {
    this.handle = handle;
  }

  /** Writes noise, as fast as the stream takes it. */
  write(length, seed) {
    const write = async (stream, [length, seed]) => {
      const [bytes, step] = [globalThis.noise(length, seed), 2 ** 18];
      for (let at = 0; at < length; at += step) await stream.write(bytes.subarray(at, at + step));
    };
    return this.handle.evaluate(write, [length, seed]);
  }

  close() {
    return this.handle.evaluate((stream) => stream.close());
  }

  async send(length, seed) {
    await this.write(length, seed);
    await this.close();
  }

  reset() {
    return this.handle.evaluate((stream) => stream.free());
  }

  /** Starts to read to the end. Neither stack can slow a sender, so bulk must not be sent before this. */
  listen() {
    return this.handle.evaluate((stream) => {
      const readAll = async () => {
        const pieces = [];
        for (let piece; (piece = await stream.read()); ) pieces.push(piece);
        const bytes = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
        pieces.reduce((at, piece) => (bytes.set(piece, at), at + piece.length), 0);
        return { length: bytes.length, hash: new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)).toHex() };
      };
      stream.heard ??= readAll().catch((error) => ({ error: error.message }));
    });
  }

  /** The length and hash of all that came, or the error. */
  async heard() {
    await this.listen();
    return this.handle.evaluate((stream) => stream.heard);
  }
}

let server, browser, bundle, link;

before(async () => {
  const words = [file("../crates/webrtc/examples/echo/serve.js"), file("../target/echo")];
  server = spawn(process.execPath, words, { stdio: ["ignore", "pipe", "inherit"] });
  const { value: line } = await createInterface(server.stdout)[Symbol.asyncIterator]().next();
  assert.ok(line, "The example was not served. `scripts/test e2e interop` builds it.");
  link = new URL(line);
  bundle = (await build({ entryPoints: [file("support/js-libp2p.js")], bundle: true, write: false })).outputFiles[0].text;
  browser = await chromium.launch({ executablePath: locate("chromium"), args: chromiumFlags() });
});

after(async () => {
  await browser?.close();
  if (server.kill()) await once(server, "exit");
});

/** Keeps the channel that a page makes for its offer. */
function watchInit() {
  globalThis.RTCPeerConnection = class extends RTCPeerConnection {
    createDataChannel(...options) {
      const channel = super.createDataChannel(...options);
      if (channel.label === "init") globalThis.init = channel;
      return channel;
    }
  };
}

async function openPage(url) {
  const page = await browser.newPage();
  page.setDefaultTimeout(PATIENCE);
  await page.addInitScript(`globalThis.noise = ${noise}; (${watchInit})()`);
  await page.goto(url);
  return page;
}

const identified = (page, address) => ({ page, address, id: address.split("/").at(-1) });

/** The example. `logged` waits for its log's lines of one kind. */
async function rustPeer(query = "") {
  const page = await openPage(link.href + query);
  const logged = (kind, count = 1) =>
    until(`the example to log "${kind}"`, async () => {
      const found = await page.locator(`#log .${kind}`).allTextContents();
      return found.length >= count && found;
    }).catch(async (error) => assert.fail(`${error.message}:\n${await page.locator("#log").innerText()}`));
  const submit = async (form, text) => {
    await page.fill(`${form} input`, text);
    await page.click(`${form} button`);
  };
  await logged("listening");
  return { ...identified(page, await page.textContent("#address")), logged, submit };
}

async function jsPeer() {
  const page = await openPage(`${link.origin}/blank`);
  await page.addScriptTag({ content: bundle });
  await page.evaluate((options) => globalThis.start(options), [link.searchParams.get("relay"), PATIENCE]);
  return identified(page, await until("a reservation", () => page.evaluate(() => globalThis.peer.address())));
}

const linked = (js, rust, count = 1) =>
  until("js-libp2p to link", () => js.page.evaluate(([id, n]) => globalThis.peer.links(id).length === n, [rust.id, count]));

const initCloses = ({ page }) => until("init to close", () => page.evaluate(() => globalThis.init.readyState === "closed"));

const open = async (from, to) => new End(await from.page.evaluateHandle((id) => globalThis.peer.open(id), to.id));

const accept = async (js) => new End(await js.page.waitForFunction(() => globalThis.peer.accepted.shift(), 0, { polling: 10 }));

async function echoes(end, length, seed) {
  await end.listen();
  await end.send(length, seed);
  assert.deepEqual(await end.heard(), summary(length, seed));
}

/** Each test fails, rather than hangs, if something that it awaits in a page never comes. */
const check = (name, body) => it(name, { timeout: 3 * PATIENCE }, body);

for (const dialler of ["Rust", "js-libp2p"]) {
  describe(`when ${dialler} dials`, () => {
    let rust, js;
    const pair = async () => [await open(rust, js), await accept(js)];

    before(async () => {
      // An echo reads no faster than it can write, so it may fall behind by all that it is sent.
      [rust, js] = [await rustPeer(dialler === "Rust" ? "" : "&unread=64"), await jsPeer()];
      if (dialler === "Rust") await rust.submit("#dial", js.address);
      else await js.page.evaluate((address) => globalThis.peer.dial(address).then(() => {}), rust.address);
      assert.deepEqual(await rust.logged("connected"), [`connected: ${js.id} Direct`]);
      await linked(js, rust);
    });

    after(() => Promise.all([rust?.page.close(), js?.page.close()]));

    check("only the link is left: no init channel, and no relayed connection", async () => {
      await initCloses(dialler === "Rust" ? rust : js);
      await until("the circuit to close", () => js.page.evaluate((id) => globalThis.peer.connections(id).length === 1, rust.id));
    });

    check("data goes on flowing after a half-close from either side", async () => {
      for (const [first, second] of [await pair(), (await pair()).reverse()]) {
        await first.send(100_000, 1);
        assert.deepEqual(await second.heard(), summary(100_000, 1));
        await second.send(200_000, 2);
        assert.deepEqual(await first.heard(), summary(200_000, 2));
      }
    });

    check("both sides open many streams at once", async () => {
      const seeds = [1, 2, 3, 4, 5, 6, 7, 8];
      const [ours, theirs] = await Promise.all(
        [[rust, js], [js, rust]].map((way) => Promise.all(seeds.map(() => open(...way)))),
      );
      const answer = async (stream) => {
        for (let piece; (piece = await stream.read()); ) await stream.write(piece);
        await stream.close();
      };
      const answering = [];
      while (answering.length < ours.length) answering.push(await accept(js));
      await Promise.all([
        ...[...ours, ...theirs].map((end, at) => echoes(end, 16_370 + at * 7_001, at)),
        ...answering.map(({ handle }) => handle.evaluate(answer)),
      ]);
    });

    check("a reset from either side is an error, not an end", async () => {
      for (const [giving, bereft] of [await pair(), (await pair()).reverse()]) {
        await giving.write(1000, 1);
        await giving.reset();
        assert.match((await bereft.heard()).error, /reset/);
      }
      await echoes(await open(js, rust), 1000, 1);
    });

    check("Rust stops writing when js-libp2p stops reading, and can still read and close", async () => {
      const [ours, theirs] = await pair();
      await theirs.handle.evaluate((stream) => stream.raw.closeRead());
      await theirs.send(1000, 1);
      assert.deepEqual(await ours.heard(), summary(1000, 1));
      await assert.rejects(ours.write(1, 1), /broken pipe/);
      await ours.close();
      await until("the FIN", () => theirs.handle.evaluate((stream) => stream.raw.status === "closed"));
    });

    if (dialler === "Rust") {
      check("50 MB go each way to a plain reader", async () => {
        const [ours, theirs] = await pair();
        await Promise.all([ours.listen(), theirs.listen()]);
        await Promise.all([ours.send(BULK, 1), theirs.send(BULK, 2)]);
        assert.deepEqual([await theirs.heard(), await ours.heard()], [summary(BULK, 1), summary(BULK, 2)]);
      });

      check("js-libp2p learns that it has overrun a stream which nobody reads", async () => {
        const [ours, theirs] = await pair();
        await theirs.listen();
        await theirs.handle.evaluate((stream) => void stream.raw.send(new Uint8Array(4 * 2 ** 20 + 1)));
        assert.match((await theirs.heard()).error, /reset/);
        assert.match((await ours.heard()).error, /too far ahead/);
      });
    } else {
      check("50 MB are echoed", async () => echoes(await open(js, rust), BULK, 3));
    }

    check("Rust notices that js-libp2p has hung up", async () => {
      await js.page.evaluate((id) => globalThis.peer.links(id)[0].abort(new Error("done")), rust.id);
      assert.deepEqual(await rust.logged("disconnected"), [`disconnected: ${js.id}`]);
    });
  });
}

check("while Rust is dialling, js-libp2p may ping the relayed connection, and dial back over it", async () => {
  const [rust, js] = [await rustPeer(), await jsPeer()];
  const interrupt = ({ id, address }) => {
    const { peer } = globalThis;
    peer.onceSignalling = async () => {
      const ping = peer.connections(id)[0].newStream("/ipfs/ping/1.0.0", { runOnLimitedConnection: true });
      peer.pinged = await ping.catch((error) => error.name);
      await peer.dial(address);
    };
  };
  await js.page.evaluate(interrupt, { id: rust.id, address: rust.address });
  await rust.submit("#dial", js.address);
  await rust.logged("connected", 2);
  await linked(js, rust, 2);
  // Any other error makes its connection monitor abort the connection.
  assert.equal(await js.page.evaluate(() => globalThis.peer.pinged), "UnsupportedProtocolError");
  await echoes(await open(js, rust), 1000, 1);
});

check("two tabs of the example exchange a message, as the README says", async () => {
  const [one, other] = [await rustPeer(), await rustPeer()];
  await one.submit("#dial", other.address);
  await one.submit("#send", "<b>héllo</b>");
  assert.deepEqual(await one.logged("answer"), ["answer: <b>héllo</b>"]);
  assert.deepEqual(await other.logged("echoed"), ["echoed: 13 bytes"]);
  // Here no js-libp2p closes it in the dialler's place.
  await initCloses(one);
});
