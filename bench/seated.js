// What a round costs real tabs, in a cohort that native volunteers fill up. Shares to and from those go through the node.

import { STRIPES_STUDY, stripes } from "../tests/support/files.js";
import { exactSeconds, peakResident, tabProcesses } from "./processes.js";
import { PACED, paceRound } from "./studies.js";

/** Gives the first tab's milliseconds in each round after `warmUp`, in its worker and in all, and each tab's most megabytes. */
export async function roundsInTab(world, { settings, examples }, { cohort, tabs, warmUp, rounds }) {
  const state = `node-of-${cohort}`;
  const study = world.write("stripes.toml", STRIPES_STUDY);
  const node = await world.node(["serve", study, "--state", state], { "start.volunteers": cohort, ...settings, ...PACED });
  const data = stripes(1, examples);
  const file = world.write("few.npz", data);
  const natives = Array.from({ length: cohort - tabs }, (_, index) =>
    world.start("join", node.url, "--data", file, "--yes", "--state", `${state}-${index}`),
  );
  const pages = await world.openMany(node.url, tabs);
  for (const tab of pages) {
    await tab.choose(data);
    await tab.join();
  }
  await node.until("every volunteer to join", () => node.all("joined").length >= cohort);

  const [pid] = tabProcesses();
  const spent = () => [exactSeconds(pid, /^DedicatedWorker/), exactSeconds(pid)];
  const [worker, tab] = [[], []];
  for (let round = 0; round < warmUp + rounds; round++) {
    const before = spent();
    const { counted } = await paceRound(node);
    if (counted !== cohort) throw new Error(`a round counted ${counted} of ${cohort} volunteers`);
    if (round >= warmUp) spent().forEach((after, index) => [worker, tab][index].push(1000 * (after - before[index])));
  }
  const peaks = tabProcesses().map(peakResident);
  await Promise.all([...pages.map(({ page }) => page.close()), ...[node, ...natives].map((program) => program.kill())]);
  return { worker, tab, peaks };
}
