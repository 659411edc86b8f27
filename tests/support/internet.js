// A small internet of network namespaces: one for the servers, and a router and a browser for each home.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync } from "node:fs";
import path from "node:path";

import { chromium } from "playwright-core";

import { chromiumFlags, locate } from "./chromium.js";
import { scenario } from "./scenario.js";
import { PATIENCE, until } from "./until.js";

/** The public addresses are reserved for documentation (RFC 5737), and lead nowhere. */
const PUBLIC = "203.0.113";
export const NODE = { host: `${PUBLIC}.1`, port: 8080 };
export const TURN_HOST = `${PUBLIC}.2`;

/** What each kind of router lets out, and how it picks the public port. */
const ROUTERS = {
  // A socket keeps one public port, whomever it talks to. Only those it has sent to can answer.
  ordinary: { out: "accept", ports: "" },
  // A socket gets another port for each address, so the one that STUN reports is of no use to a peer.
  symmetric: { out: "accept", ports: "fully-random" },
  tcpOnly: { out: "meta l4proto tcp accept", ports: "" },
  firewall: { out: `ip daddr ${NODE.host} tcp dport ${NODE.port} accept`, ports: "" },
};

// Unless a router drops what is sent to itself, a peer's early packet takes the port that the tab is about to need.
const rules = ({ out, ports }) => `
table ip router {
  counter udp_out {}
  chain weather { type filter hook forward priority -1; }
  chain to_router { type filter hook input priority 0; policy drop; }
  chain through {
    type filter hook forward priority 0; policy drop;
    iifname "lan" meta l4proto udp counter name udp_out
    ct state established,related accept
    iifname "lan" ${out}
  }
  chain translate { type nat hook postrouting priority 100; oifname "wan" masquerade ${ports}; }
}`;

/** A network namespace. It lasts while its `cat` does, which ends with this process at the latest. */
class Namespace {
  static async open() {
    const holder = spawn("unshare", ["--net", "sh", "-c", "echo; exec cat"]);
    const made = await Promise.race([once(holder.stdout, "data"), once(holder, "exit").then(() => false)]);
    if (!made) throw new Error("unshare made no namespace");
    return new Namespace(holder);
  }

  constructor(holder) {
    this.holder = holder;
    /** The words that run a command inside it. */
    this.within = ["nsenter", `--net=/proc/${holder.pid}/ns/net`];
    this.run("ip link set lo up");
  }

  run(script, input) {
    const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
    const [command, ...words] = [...this.within, "sh", "-ec", script];
    return execFileSync(command, words, { env, input, encoding: "utf8", stdio: "pipe" });
  }

  /** Lays a cable to another namespace, and names its two ends. */
  cable(near, other, far) {
    this.run(`ip link add name ${near} up type veth peer name ${far} netns ${other.holder.pid}`);
    other.run(`ip link set dev ${far} up`);
  }
}

class Home {
  constructor(router, profile, computer, number) {
    Object.assign(this, { router, profile, computer, lan: `192.168.${number}` });
  }

  /** Takes the computer's address away. Nobody is told of the connections that this ends. */
  disconnect() {
    this.computer.run("ip address flush dev lan");
  }

  /** Gives it the address that ends in this number. */
  connect(host) {
    this.computer.run(`ip address add ${this.lan}.${host}/24 dev lan; ip route add default via ${this.lan}.1`);
  }

  /** Has the router lose this percentage of all packets, each way, from now on. */
  lose(percent) {
    const rule = percent === 100 ? "drop" : `numgen random mod 100 < ${percent} drop`;
    this.router.run("nft -f -", `flush chain ip router weather\n${percent ? `add rule ip router weather ${rule}` : ""}`);
  }

  /** The UDP packets that the browser has tried to send out. */
  udpSent() {
    return Number(this.router.run("nft list counter ip router udp_out").match(/packets (\d+)/)[1]);
  }
}

class Internet {
  #world;
  #namespaces = [];
  #browsers = [];
  #cables = [];
  #homes = 0;

  constructor(world) {
    this.#world = world;
  }

  async #namespace() {
    this.#namespaces.push(await Namespace.open());
    return this.#namespaces.at(-1);
  }

  /** Makes the servers' namespace, or says why this machine cannot hold the test. */
  async build() {
    if (process.env.TABSWARM_NETWORK !== "isolated") return "no network namespace can be made here";
    try {
      (await this.#namespace()).run("ip link add name trial type bridge; nft -f -", rules(ROUTERS.symmetric));
    } catch (error) {
      return `no NAT can be made here: ${String(error.stderr ?? error).split("\n")[0]}`;
    }
    this.servers = await this.#namespace();
    this.servers.run(`
      ip link add name public up type bridge
      ip link set dev public address 02:00:00:00:00:01
      ip address add ${NODE.host}/24 dev public
      ip address add ${TURN_HOST}/24 dev public`);
  }

  /** A cable that takes this many milliseconds each way. Not every kernel has netem, so a program holds the packets. */
  async #slowCable(near, router, delay) {
    const plug = (side, name) => {
      side.run(`ip tuntap add dev ${name} mode tap; ip link set dev ${name} up`);
      return [...side.within, locate("vde_plug"), `tap://${name}`];
    };
    const words = [...plug(this.servers, near), "=", locate("wirefilter"), "-d", delay, "=", ...plug(router, "wan")];
    this.#cables.push(spawn(locate("dpipe"), words, { stdio: ["ignore", "ignore", "inherit"] }));
    await until("a slow cable", () => router.run("ip link show dev wan").includes("LOWER_UP"));
  }

  /** A browser of its own, behind a router of this kind, whose line may delay packets and lose a percentage of them. */
  async home(kind, { delay, loss = 0 } = {}) {
    const number = ++this.#homes;
    const [router, computer] = [await this.#namespace(), await this.#namespace()];
    if (delay) await this.#slowCable(`home${number}`, router, delay);
    else this.servers.cable(`home${number}`, router, "wan");
    this.servers.run(`ip link set dev home${number} master public`);
    router.cable("lan", computer, "lan");
    router.run(
      `ip address add ${PUBLIC}.${10 + number}/24 dev wan
      ip address add 192.168.${number}.1/24 dev lan
      echo 1 > /proc/sys/net/ipv4/ip_forward
      nft -f -`,
      rules(ROUTERS[kind]),
    );
    // Chromium drops its requests when an address appears, as IPv6's does a second after the link.
    computer.run(`
      [ ! -d /proc/sys/net/ipv6 ] || echo 1 > /proc/sys/net/ipv6/conf/lan/disable_ipv6
      ip address add 192.168.${number}.2/24 dev lan
      ip route add default via 192.168.${number}.1`);

    const script = `#!/bin/sh\nexec ${computer.within.join(" ")} "${locate("chromium")}" "$@"\n`;
    const executablePath = path.join(this.#world.folder, this.#world.write(`chromium-${number}`, script));
    chmodSync(executablePath, 0o755);
    const browser = await chromium.launch({ executablePath, args: chromiumFlags(), timeout: PATIENCE });
    this.#browsers.push(browser);
    const profile = await browser.newContext();
    profile.setDefaultTimeout(PATIENCE);
    const home = new Home(router, profile, computer, number);
    home.lose(loss);
    return home;
  }

  async end() {
    await Promise.all(this.#browsers.map((browser) => browser.close()));
    // Each `dpipe` leads a process group of its own.
    for (const { pid, exitCode } of this.#cables) if (exitCode === null) process.kill(-pid);
    for (const { holder } of this.#namespaces) holder.kill();
  }
}

/** A `scenario` that also gets an internet, and is skipped where none can be made. */
export function onInternet(name, body) {
  scenario(name, async (world) => {
    const internet = new Internet(world);
    try {
      const obstacle = await internet.build();
      await (obstacle ? world.skip(obstacle) : body(world, internet));
    } finally {
      await internet.end();
    }
  });
}
