// What Linux says of a process.

import { readFileSync, readdirSync, readlinkSync } from "node:fs";

/** The unit of processor time in /proc. */
const TICKS_A_SECOND = 100;

/** A process, a thread or an open file may be gone by the time that it is read. */
function unlessGone(read, otherwise) {
  try {
    return read();
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") return otherwise;
    throw error;
  }
}

const read = (pid, file) => unlessGone(() => readFileSync(`/proc/${pid}/${file}`, "utf8"), "");
const list = (pid, folder) => unlessGone(() => readdirSync(`/proc/${pid}/${folder}`), []);
const megabytes = (pid, file, name) => ((read(pid, file).match(`(?:^|\n)${name}:\\s*(\\d+)`)?.[1] ?? 0) * 1024) / 1e6;

/** The fields of `stat` that follow the program's name, which may hold spaces. */
const stat = (pid) => read(pid, "stat").replace(/^.*\) /s, "").split(" ").map(Number);

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** In megabytes. */
export const resident = (pid) => megabytes(pid, "status", "VmRSS");
export const peakResident = (pid) => megabytes(pid, "status", "VmHWM");

/** The same, with each shared page divided among its users, so that it adds up over processes. */
export const proportional = (pid) => megabytes(pid, "smaps_rollup", "Pss");

/** The names of its threads. */
export const threads = (pid) => list(pid, "task").map((thread) => read(pid, `task/${thread}/comm`).trim());

/** What it has open, such as a path or `socket:[1234]`. */
export const openFiles = (pid) => list(pid, "fd").map((file) => unlessGone(() => readlinkSync(`/proc/${pid}/fd/${file}`), ""));

/** Every process that descends from this program. */
export function descendants() {
  const parents = readdirSync("/proc").map(Number).filter(Boolean).map((pid) => [pid, stat(pid)[1]]);
  const below = (ancestor) => parents.filter(([, parent]) => parent === ancestor).flatMap(([pid]) => [pid, ...below(pid)]);
  return below(process.pid);
}

/** The processes that hold a volunteer's tab, which are those with a worker. */
export const tabProcesses = () => descendants().filter((pid) => threads(pid).some((name) => name.startsWith("DedicatedWorker")));

/** The seconds that these processes have run for, with their children that have ended. */
export const processorSeconds = (pids) => sum(pids.flatMap((pid) => stat(pid).slice(11, 15))) / TICKS_A_SECOND;

/** The same to the nanosecond, for the living threads of one process, or those whose names fit `named`. */
export function exactSeconds(pid, named = /(?:)/) {
  const chosen = list(pid, "task").filter((thread) => named.test(read(pid, `task/${thread}/comm`)));
  return sum(chosen.map((thread) => parseInt(read(pid, `task/${thread}/schedstat`)) || 0)) / 1e9;
}
