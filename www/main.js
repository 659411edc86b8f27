// Starts the client, and forwards the volunteer's actions to it.

import { stayAwake } from "./awake.js";
import * as choosing from "./choosing.js";
import { find, show } from "./dom.js";
import * as kept from "./kept.js";
import { readLink } from "./link.js";
import * as page from "./page.js";
import { Tab } from "./pkg/tabswarm_web.js";
import { checkStorage, load } from "./program.js";
import { onTrial } from "./result.js";
import { workerAddress } from "./workers.js";

function start() {
  /** @type {(() => void) | undefined} */
  let release;
  show("no-webrtc", !globalThis.RTCPeerConnection);
  const tab = new Tab(readLink(location.href).origin, workerAddress("worker.js"), {
    ...page,
    showStudy(study) {
      page.showStudy(study);
      choosing.showStudy(study);
      kept.showStudy(study, ({ name, source }, resume) => tab.choose(name, source, resume));
    },
    showProgress(progress) {
      page.showProgress(progress);
      kept.showProgress(progress);
      if (progress.joined || progress.staying) release ??= stayAwake();
      else release = void release?.();
      find("pause", HTMLButtonElement).onclick = () => tab.pause(!progress.status.paused);
    },
  });
  find("join", HTMLButtonElement).onclick = () => tab.join();
  find("leave", HTMLButtonElement).onclick = () => tab.leave();
  const rest = find("rest", HTMLSelectElement);
  rest.onchange = () => tab.rest(Number(rest.value));
  choosing.onChosen((chosen) => {
    tab.choose(chosen.name, chosen.source, false);
    kept.remember(chosen);
  });
  onTrial((example) => tab.ask(example));
}

// Pasting a link that differs only after the # loads nothing by itself.
addEventListener("hashchange", () => location.reload());
find("reload", HTMLButtonElement).onclick = () => location.reload();
find("more", HTMLAnchorElement).href = location.href;

addEventListener("error", ({ error }) => {
  if (error?.name === "RuntimeError") page.showFailure("The program crashed. Reload to go on.");
});
Promise.all([load(), checkStorage()]).then(start, ({ message }) => page.showFailure(message));
