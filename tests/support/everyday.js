// Browsers as people have them: a Chromium that hides and slows its tabs, and Firefox.
// Playwright keeps every tab in front and cannot work the usual Firefox, so these are driven by Puppeteer.

import { mkdtempSync, writeFileSync } from "node:fs";
import path from "node:path";

import puppeteer from "puppeteer-core";

import { chromiumFlags, locate, network } from "./chromium.js";
import { installProbe } from "./probe.js";
import { Tab } from "./tab.js";
import { PATIENCE, until } from "./until.js";

const KEEPING_AWAKE = [
  "--disable-background-timer-throttling",
  "--disable-backgrounding-occluded-windows",
  "--disable-renderer-backgrounding",
];
/** A page that is hidden while it loads has its chained timers slowed to once a minute after one second. Others wait a minute. */
const HASTY_THROTTLING = "--enable-features=IntensiveWakeUpThrottling:grace_period_seconds/1";

class EverydayTab extends Tab {
  #folder;

  constructor(page, name, folder) {
    super(page, name);
    this.#folder = folder;
  }

  text(selector = "body") {
    return this.page.$eval(selector, (element) => element.innerText);
  }

  alert() {
    return until(`an alert in ${this.name}`, () => this.text("[role=alert]"));
  }

  async choose(content, name = "mine.npz") {
    await this.reaches("needs-data");
    const file = path.join(mkdtempSync(path.join(this.#folder, "file-")), name);
    writeFileSync(file, content);
    await (await this.page.$("#file")).uploadFile(file);
  }

  async press(name) {
    const find = (name) =>
      [...document.querySelectorAll("button:enabled")].find((button) => button.innerText === name && button.checkVisibility());
    const button = await until(`a button "${name}" in ${this.name}`, async () => (await this.page.evaluateHandle(find, name)).asElement());
    // No mouse reaches a hidden tab.
    await button.evaluate((button) => button.click());
  }
}

async function launch(world, options) {
  const userDataDir = mkdtempSync(path.join(world.folder, "profile-"));
  const env = { ...process.env, HOME: userDataDir };
  const browser = await puppeteer.launch({ userDataDir, env, timeout: PATIENCE, protocolTimeout: PATIENCE, ...options });
  world.atEnd(() => browser.close());
  const [cover] = await browser.pages();
  return {
    browser,
    /** Opens a link in a new tab, which hides those before it, or is itself `hidden` while it loads. */
    open: (url, { hidden } = {}) =>
      world.adopt(async (name) => {
        const page = await browser.newPage();
        page.setDefaultTimeout(PATIENCE);
        const tab = new EverydayTab(page, name, world.folder);
        await page.evaluateOnNewDocument(installProbe, name);
        await page.goto(url, { waitUntil: "domcontentloaded" });
        if (hidden) {
          await cover.bringToFront();
          await until("the tab to be hidden", () => page.evaluate(() => document.hidden));
        }
        return tab;
      }),
  };
}

export function everydayChromium(world) {
  const args = [...chromiumFlags(), "--no-sandbox", HASTY_THROTTLING];
  return launch(world, { executablePath: locate("chromium"), args, ignoreDefaultArgs: KEEPING_AWAKE });
}

/** Its downloads go to the test's folder. */
export function firefox(world) {
  const extraPrefsFirefox = {
    "browser.download.folderList": 2,
    "browser.download.dir": world.folder,
    "browser.download.alwaysOpenPanel": false,
    "media.peerconnection.ice.loopback": network() === "loopback",
    // Tests use addresses, so only Firefox's own calls to its makers need names.
    "network.dns.disabled": true,
  };
  return launch(world, { browser: "firefox", executablePath: locate("firefox", "firefox-esr"), extraPrefsFirefox });
}
