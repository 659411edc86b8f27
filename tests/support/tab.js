// A volunteer's tab, worked as a person would work it.

import { installProbe } from "./probe.js";
import { until } from "./until.js";

export class Tab {
  /** Its console's messages, as `{type, text}`. */
  console = [];
  /** Every address that it asked for. */
  requests = [];
  /** The bytes on its WebSockets. */
  socket = { sent: 0, received: 0 };

  static async open(profile, name, url) {
    const tab = new Tab(await profile.newPage(), name);
    await tab.page.addInitScript(installProbe, name);
    await tab.page.goto(url);
    return tab;
  }

  constructor(page, name) {
    Object.assign(this, { page, name });
    page.on("console", (message) => this.console.push({ type: message.type(), text: message.text() }));
    page.on("pageerror", (error) => this.console.push({ type: "error", text: String(error.stack) }));
    page.on("request", (request) => this.requests.push(request.url()));
    page.on("websocket", (socket) => {
      this.requests.push(socket.url());
      socket.on("framesent", ({ payload }) => (this.socket.sent += payload.length));
      socket.on("framereceived", ({ payload }) => (this.socket.received += payload.length));
    });
  }

  /** A tab that stays for the next run goes on dialling a node that is exiting, or has. The browser logs that, and it is no fault. */
  get errors() {
    const errors = this.console.filter(({ type }) => type === "error").map(({ text }) => text);
    return errors.filter((text) => !/^WebSocket connection to '\S+\/p2p' failed: .*(ERR_CONNECTION_(REFUSED|RESET)|before receiving a handshake response)$/.test(text));
  }

  state() {
    return this.page.evaluate(() => document.body.dataset.state);
  }

  /** Waits for one of these states. Only a state that lasts can be waited for like this. */
  reaches(...states) {
    return until(`${this.name} to be ${states.join(" or ")}`, async () => {
      const state = await this.state();
      if (state === "error" && !states.includes(state)) throw new Error(`${this.name}: ${await this.alert()}`);
      return states.includes(state);
    });
  }

  /** The start of its key, by which logs name it. */
  key() {
    return this.text("#key");
  }

  text(selector = "body", options = {}) {
    return this.page.locator(selector).innerText(options);
  }

  /** Waits for the page to show something, and returns the match. */
  shows(pattern) {
    return until(`${this.name} to show ${pattern}`, async () => (await this.text()).match(pattern));
  }

  /** Waits for a problem, and returns its words. */
  alert() {
    return until(`an alert in ${this.name}`, async () =>
      (await this.page.getByRole("alert").allInnerTexts()).join(" ").trim(),
    );
  }

  async choose(file) {
    await this.reaches("needs-data");
    await this.page.setInputFiles("input[type=file]", { name: "mine.npz", mimeType: "application/zip", buffer: file });
  }

  async drop(name, file) {
    const dataTransfer = await this.page.evaluateHandle(
      ([name, bytes]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([Uint8Array.from(bytes)], name));
        return transfer;
      },
      [name, [...file]],
    );
    await this.page.dispatchEvent("body", "drop", { dataTransfer });
  }

  /** Drags a folder of this machine onto the page. */
  async dropFolder(folder) {
    const session = await this.page.context().newCDPSession(this.page);
    const data = { items: [], files: [folder], dragOperationsMask: 1 };
    for (const type of ["dragEnter", "dragOver", "drop"]) {
      await session.send("Input.dispatchDragEvent", { type, x: 100, y: 100, data });
    }
  }

  /** Presses a button that opens the browser's picker of files, and picks these. */
  async pick(button, files) {
    const [picker] = await Promise.all([this.page.waitForEvent("filechooser"), this.press(button)]);
    await picker.setFiles(files);
  }

  /** No program can work the dialog of `showDirectoryPicker`, so the folder's real handle comes from a drop. */
  async pickFolder(folder) {
    await this.page.evaluate(() => {
      const take = (event) => {
        event.preventDefault();
        event.stopImmediatePropagation();
        const handle = event.dataTransfer.items[0].getAsFileSystemHandle();
        window.showDirectoryPicker = () => handle;
      };
      document.addEventListener("drop", take, { once: true });
    });
    await this.dropFolder(folder);
    await this.press("Choose a folder");
  }

  press(name) {
    return this.page.getByRole("button", { name, exact: true }).click();
  }

  async join() {
    await this.reaches("ready");
    await this.press("Join");
  }

  /** The names of the tabs that it has direct links to. */
  peers() {
    return this.page.evaluate(() => window.probe.peers());
  }
}
