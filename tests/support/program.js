// The real binary, run without a terminal.

import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import path from "node:path";
import { createInterface } from "node:readline";

import { until } from "./until.js";

const root = fileURLToPath(new URL("../..", import.meta.url));
export const binary = path.resolve(root, process.env.CARGO_TARGET_DIR ?? "target", "release/tabswarm");

export class Program {
  /** What it printed as JSON. */
  events = [];
  /** Everything that it printed. */
  log = "";
  /** Its exit code, or the signal that ended it. */
  status;
  #child;

  /**
   * `input` goes to its standard input, which stays open, and `within` is a command that it is run by.
   * `executable` is run in place of the binary, and `variables` are added to its environment. If it is
   * `detached`, it cannot reach the terminal that the tests are run from.
   */
  constructor(words, folder, { input, within = [], executable = binary, variables, detached } = {}) {
    this.name = `${path.basename(executable)} ${words.join(" ")}`;
    // Whatever it keeps in the user's folders stays inside the test's.
    const homes = ["HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"].map((name) => [name, folder]);
    const env = { ...process.env, ...Object.fromEntries(homes), ...variables };
    const [command, ...rest] = [...within, executable, ...words];
    this.#child = spawn(command, rest, { cwd: folder, env, detached, stdio: [input ? "pipe" : "ignore", "pipe", "pipe"] });
    this.#child.stdin?.on("error", () => {}).write(input);
    this.#child.on("error", (error) => (this.log += `${error}\n`));
    this.#child.on("close", (code, signal) => (this.status = code ?? signal));
    this.#child.stderr.setEncoding("utf8").on("data", (text) => (this.log += text));
    createInterface(this.#child.stdout).on("line", (line) => {
      this.log += `${line}\n`;
      if (words.includes("--json")) this.events.push(JSON.parse(line));
    });
  }

  /** A request to a node's API, with its token unless `headers` has another. A body that is plain data goes as JSON. */
  async request(method, route, body, headers = {}) {
    const { api_url: api, token } = await this.event("listening");
    const json = Array.isArray(body) || body?.constructor === Object;
    headers = { authorization: `Bearer ${token}`, ...(json && { "content-type": "application/json" }), ...headers };
    return fetch(api + route, { method, headers, body: json ? JSON.stringify(body) : body });
  }

  /** The same for one that must succeed. It gives the JSON of the answer. */
  async call(method, route, body) {
    const response = await this.request(method, route, body);
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${route} gave ${response.status}: ${text}`);
    return JSON.parse(text);
  }

  get pid() {
    return this.#child.pid;
  }

  all(kind) {
    return this.events.filter(({ event }) => event === kind);
  }

  /** Waits for a condition on its output, which cannot come true once it has ended. */
  until(what, condition) {
    return until(what, async () => {
      const ended = this.status;
      const found = await condition();
      if (!found && ended !== undefined) throw new Error(`${this.name} ended (${this.status}) before ${what}`);
      return found;
    });
  }

  /** Its first event of this kind that fits, past or future. */
  event(kind, fits = () => true) {
    return this.until(`a fitting "${kind}" event`, () => this.all(kind).find(fits));
  }

  /** The next `count` rounds that fit. */
  async nextRounds(count, fits = () => true) {
    const before = this.all("round").length;
    const fitting = () => this.all("round").slice(before).filter(fits);
    for (let found = 1; found <= count; found++) {
      await this.until(`fitting round ${found} of ${count}`, () => fitting().length >= found);
    }
    return fitting().slice(0, count);
  }

  /** The "finished" event. It waits for as long as rounds keep coming. */
  async finished() {
    while (this.all("finished").length === 0) {
      const before = this.all("round").length;
      await this.until("another round", () => this.all("round").length > before || this.all("finished")[0]);
    }
    return this.all("finished")[0];
  }

  async exit() {
    await until(`the end of ${this.name}`, () => this.status !== undefined);
    return this.status;
  }

  /** Writes to its standard input, and with `last` closes it. */
  write(input, last = false) {
    this.#child.stdin[last ? "end" : "write"](input);
  }

  kill(signal = "SIGKILL") {
    this.#child.kill(signal);
    return this.exit();
  }
}
