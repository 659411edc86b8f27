// The node's traffic in a round of training, with sixteen tabs on direct links and a million parameters. Linux only.
//
//   scripts/isolated node bench/traffic.js [--rounds 3] [--parameters 1000000] [--binary PATH]
//
// The kernel counts the bytes on the node's TCP sockets, so WebSocket, Noise, yamux and gossip are among them.

import { execFileSync } from "node:child_process";

import { stripes } from "../tests/support/files.js";
import { meshed } from "../tests/support/scenario.js";
import { sum } from "./processes.js";
import { PACED, paceRound, sized } from "./studies.js";
import { printErrors, printRow, trial } from "./trial.js";

const TABS = 16;
/** In Flower's SecAgg+ each client sends 8 bytes a parameter, and gets 4. */
const FLOWER = TABS * (8 + 4);
const TARGET = FLOWER / 6;

/** Gives a function that says what the sockets on this port have received and sent since it was last called. */
function meter(port) {
  const seen = new Map();
  return () => {
    const text = execFileSync("ss", ["-HOtin", "state", "established", `sport = :${port}`], { encoding: "utf8" });
    const growth = text.trim().split("\n").map((line) => {
      const peer = line.trim().split(/\s+/)[3];
      const now = ["bytes_received", "bytes_sent"].map((name) => Number(line.match(`${name}:(\\d+)`)?.[1] ?? 0));
      const before = seen.get(peer) ?? [0, 0];
      seen.set(peer, now);
      return now.map((bytes, way) => bytes - before[way]);
    });
    return [0, 1].map((way) => sum(growth.map((bytes) => bytes[way])));
  };
}

await trial({ rounds: 3, parameters: 1_000_000 }, async (world, options) => {
  const { parameters, examples, settings } = sized(options.parameters);
  // Tabs keep the chunks that have not changed, so no round may be undone, and no step be so small that it rounds to zero.
  const plain = { "measure.statistics": false };
  const node = await world.serveStripes(TABS, { ...settings, ...PACED, ...plain });
  const tabs = await world.openMany(node.url, TABS);
  for (const [index, tab] of tabs.entries()) {
    await tab.choose(stripes(index + 1, examples));
    await tab.join();
  }
  await meshed(tabs);

  // Rounds wait to be asked for, so no byte of one is counted with another.
  const carried = meter(new URL(node.url).port);
  carried();
  const each = (bytes) => (bytes / parameters).toFixed(2);
  const row = (...cells) => printRow(cells, 6, 13);
  console.log(`${TABS} tabs and ${parameters} parameters, in bytes a parameter\n`);
  row("Round", "counted", "seconds", "sockets in", "sockets out", "both", "node_in", "node_out", "relayed");
  const totals = [];
  while (totals.length < options.rounds) {
    const { round, counted, seconds, bytes } = await paceRound(node);
    const ways = carried();
    totals.push(sum(ways));
    row(round, counted, seconds.toFixed(1), ...[...ways, sum(ways), bytes.node_in, bytes.node_out, bytes.relayed].map(each));
  }

  console.log();
  const [rounds, most] = [node.all("round"), Math.max(...totals) / parameters];
  world.expect(most <= TARGET, `no round takes over ${TARGET}: the most is ${most.toFixed(2)}, or 1/${(FLOWER / most).toFixed(1)} of Flower's ${FLOWER}`);
  world.expect(rounds.every(({ counted }) => counted === TABS), "every tab is counted in every round");
  world.expect(rounds.every(({ bytes }) => bytes.node_out >= 4 * parameters), "the whole model goes down in every round");
  // The counters of a socket that has closed are gone.
  world.expect(node.all("joined").length === TABS && node.all("left").length === 0, "no tab lost its connection");
  world.expect(printErrors(tabs) === 0, "no tab logged an error");
});
