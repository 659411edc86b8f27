// Who is here, cohort by cohort.

import { counted, find, grouped, html, show, write } from "../dom.js";

/** @import { Volunteer } from "./events.js" */

/** A search helps from this many on. */
const MANY = 20;
const search = find("search", HTMLInputElement);

/** @type {Volunteer[]} */
let volunteers = [];
let drawn = "";

/** @param {Volunteer[]} here */
export function showVolunteers(here) {
  volunteers = here;
  // Drawing again would lose a screen reader's place.
  const state = JSON.stringify([here, search.value]);
  if (state === drawn) return;
  drawn = state;

  const wanted = search.value.trim().toLowerCase();
  const found = here.filter(({ id, name }) => id.startsWith(wanted) || name?.toLowerCase().includes(wanted));
  /** @type {Map<number, Volunteer[]>} */
  const cohorts = new Map();
  for (const volunteer of found) {
    const cohort = volunteer.cohort ?? Infinity;
    (cohorts.get(cohort) ?? cohorts.set(cohort, []).get(cohort))?.push(volunteer);
  }
  const rows = [...cohorts].sort(([one], [other]) => one - other).map(([cohort, members]) => {
    const name = html("td", {}, cohort === Infinity ? "None yet" : grouped(cohort));
    return html("tr", {}, name, html("td", {}, html("ul", { class: "members" }, ...members.map(member))));
  });
  find("cohorts", HTMLElement).replaceChildren(...rows);

  const tabs = here.filter(({ tab }) => tab).length;
  const seated = new Set(here.flatMap(({ cohort }) => cohort ?? [])).size;
  const facts = [counted(tabs, "tab"), `${grouped(here.length - tabs)} native`, counted(seated, "cohort")].filter((fact) => !fact.startsWith("0"));
  write("volunteer-count", grouped(here.length));
  write("volunteers-words", here.length ? [...facts, ...(wanted ? [`${grouped(found.length)} found`] : [])].join(" · ") : "Nobody is in this run now.");
  show("searching", here.length >= MANY || wanted);
  show("cohorts-frame", found.length);
}

/** @param {Volunteer} volunteer */
function member({ id, name, tab }) {
  const kind = tab ? "" : html("em", {}, " native");
  return html("li", {}, name ? html("bdi", {}, `${name} `) : "", html("code", {}, id.slice(0, 6)), kind);
}

search.addEventListener("input", () => showVolunteers(volunteers));
