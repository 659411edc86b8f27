// One test's world: an empty folder, the programs and the browser that it starts, and their logs if it fails.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { test } from "node:test";

import { chromium } from "playwright-core";

import { chromiumFlags, locate } from "./chromium.js";
import { STRIPES_STUDY, floatsNpy, stripes } from "./files.js";
import { Program } from "./program.js";
import { Tab } from "./tab.js";
import { PATIENCE, until } from "./until.js";

const LOG_LINES = 40;

export function scenario(name, body) {
  test(name, async (context) => {
    const world = new World(context);
    try {
      await body(world);
    } catch (error) {
      await world.printLogs();
      throw error;
    } finally {
      await world.end();
    }
  });
}

export class World {
  folder = mkdtempSync(path.join(tmpdir(), "tabswarm-"));
  #context;
  #browser;
  #programs = [];
  #tabs = [];
  #files = 0;
  #endings = [];

  constructor(context) {
    this.#context = context;
  }

  /** Prints a measured figure under the test's name. */
  note(text) {
    this.#context.diagnostic(text);
  }

  /** Writes a file in the folder that programs start in, and returns its name. */
  write(name, content) {
    writeFileSync(path.join(this.folder, name), content);
    return name;
  }

  /** Leaves out a test that this machine cannot hold. */
  skip(why) {
    this.#context.skip(why);
  }

  start(...words) {
    return this.startWith({}, ...words);
  }

  /** The same, with the options of `Program`. */
  startWith(options, ...words) {
    const program = new Program(words.map(String), this.folder, options);
    this.#programs.push(program);
    return program;
  }

  /** Runs a command to its end. */
  async run(...words) {
    const program = this.start(...words);
    await program.exit();
    return program;
  }

  /** Starts a node, and gives it the `url` that volunteers open. `settings` override its study's keys. */
  async node(words, settings = {}) {
    const overrides = Object.entries(settings).flatMap(([key, value]) => ["--set", `${key}=${value}`]);
    const listen = words.includes("--listen") ? [] : ["--listen", "127.0.0.1:0"];
    const node = this.start(...words, ...listen, ...overrides, "--json");
    node.url = (await node.event("listening")).join_url;
    return node;
  }

  /** Serves the study of stripes, which starts once it has this many volunteers. */
  serveStripes(volunteers, settings = {}, words = []) {
    const files = [this.write("stripes.toml", STRIPES_STUDY), "--test", this.write("test.npz", stripes(0))];
    const start = { "start.volunteers": volunteers, ...settings };
    return this.node(["serve", ...files, "--state", "node", ...words], start);
  }

  /** A new invite from the node or the helper that keeps its state in this folder. */
  invite(state, ...words) {
    return this.start("invite", "--state", state, "--json", ...words).event("invite");
  }

  /** A native volunteer with stripes of its own. */
  native(url) {
    const name = `volunteer-${++this.#files}`;
    const data = this.write(`${name}.npz`, stripes(this.#files));
    return this.start("join", url, "--data", data, "--yes", "--state", name);
  }

  /** A native volunteer that submits these vectors, one a round. */
  submitter(url, vectors) {
    const input = Buffer.concat(vectors.map((vector) => floatsNpy([vector.length], vector)));
    return this.startWith({ input }, "join", url, "--vectors", "--yes", "--json", "--state", `volunteer-${++this.#files}`);
  }

  /** An empty browser profile. Tabs in one profile share their storage, as on one person's computer. */
  async profile(options) {
    this.#browser ??= chromium.launch({ executablePath: locate("chromium"), args: chromiumFlags() });
    const profile = await (await this.#browser).newContext(options);
    profile.setDefaultTimeout(PATIENCE);
    return profile;
  }

  /** Opens a link, in a profile of its own unless one is given. */
  async open(url, profile) {
    return this.adopt(async (name) => Tab.open(profile ?? (await this.profile()), name, url));
  }

  /** Names the tab that `open` makes, and prints its console if the test fails. */
  async adopt(open) {
    const tab = await open(`tab-${this.#tabs.length + 1}`);
    this.#tabs.push(tab);
    return tab;
  }

  async openMany(url, count) {
    const tabs = [];
    while (tabs.length < count) tabs.push(await this.open(url));
    return tabs;
  }

  /** A tab that has joined with stripes of its own. */
  async volunteer(url, profile) {
    const tab = await this.open(url, profile);
    await tab.choose(stripes(++this.#files));
    await tab.join();
    return tab;
  }

  async volunteers(url, count) {
    const tabs = [];
    while (tabs.length < count) tabs.push(await this.volunteer(url));
    return tabs;
  }

  async printLogs() {
    const print = (title, lines) => console.error(`\n--- ${title}\n${lines.slice(-LOG_LINES).join("\n")}`);
    for (const { name, status, log } of this.#programs) print(`${name} (${status ?? "running"})`, log.split("\n"));
    for (const tab of this.#tabs) {
      const state = await tab.text(".status", { timeout: 5000 }).catch(() => "closed");
      print(`${tab.name} (${state.replace(/\s+/g, " ")})`, tab.console.map(({ type, text }) => `${type}: ${text}`));
    }
  }

  /** Has something done when the test is over. The last to be asked for is done first. */
  atEnd(ending) {
    this.#endings.unshift(ending);
  }

  async end() {
    try {
      for (const ending of this.#endings) await ending();
    } finally {
      await Promise.all(this.#programs.map((program) => program.kill()));
      await (await this.#browser)?.close();
      // A browser's children may still be writing to its profile.
      rmSync(this.folder, { recursive: true, force: true, maxRetries: 10, retryDelay: 200 });
    }
  }
}

/** Waits until every one of these tabs has a direct link to every other. */
export async function meshed(tabs) {
  for (const tab of tabs) {
    await until(`${tab.name} to link to all the others`, async () => {
      const peers = await tab.peers();
      return tabs.every((other) => other === tab || peers.includes(other.name));
    });
  }
}

/** Fits a round that counted this many updates. */
export const counting = (updates) => (round) => round.counted === updates;

/** The bytes of shares that the node passed on in these rounds. */
export const relayed = (rounds) => rounds.reduce((sum, round) => sum + round.bytes.relayed, 0);
