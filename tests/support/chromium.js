// Where Chromium is, and how every test starts it.

import { existsSync } from "node:fs";
import path from "node:path";

/** The program that the variable of that name in capitals gives, or else the usual one on the PATH. */
export function locate(name, usual = name) {
  const wanted = process.env[name.toUpperCase()] ?? usual;
  const found = process.env.PATH.split(path.delimiter)
    .map((folder) => path.resolve(folder, wanted))
    .find(existsSync);
  if (!found) throw new Error(`${wanted} is not on the PATH. scripts/test installs it.`);
  return found;
}

/** The network that scripts/isolated has made: "isolated" or "loopback". */
export function network() {
  const made = process.env.TABSWARM_NETWORK;
  if (!made) throw new Error("ICE would use this machine's real interfaces. Run tests through scripts/isolated.");
  return made;
}

export function chromiumFlags() {
  const quiet = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
  ];
  const loopback = [
    "--allow-loopback-in-peer-connection",
    "--use-fake-ui-for-media-stream",
    "--use-fake-device-for-media-stream",
  ];
  return network() === "loopback" ? [...quiet, ...loopback] : quiet;
}
