// The end of a run's log.

import { find, html, write } from "../dom.js";

/** @import { LogEntry } from "./events.js" */

const KEPT_LINES = 500;
const [frame, lines] = [find("log-frame", HTMLElement), find("log", HTMLElement)];

export function clearLog() {
  lines.replaceChildren();
  write("log-words", "");
}

/** @param {LogEntry[]} entries */
export function addToLog(entries) {
  // Somebody who has scrolled up is reading.
  const following = frame.scrollTop + frame.clientHeight >= frame.scrollHeight - 8;
  for (const { time, text } of entries.filter(({ text }) => text).slice(-KEPT_LINES - 1)) {
    const clock = html("time", { datetime: time, title: time }, new Date(time).toLocaleTimeString("en-GB"));
    lines.append(html("li", {}, clock, html("span", {}, text?.trim() ?? "")));
  }
  while (lines.children.length > KEPT_LINES) {
    lines.firstElementChild?.remove();
    write("log-words", `The last ${KEPT_LINES} entries. “tabswarm log” prints them all.`);
  }
  if (following) frame.scrollTop = frame.scrollHeight;
}
