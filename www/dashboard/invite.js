// The invite link, and its QR code.

import { find, show, svg, write } from "../dom.js";

/** @import { Invite } from "./events.js" */

const link = find("link", HTMLInputElement);

/** @param {Invite} invite */
export function showInvite({ join_url: url, qr, qr_size: size }) {
  show("open-invite", url);
  show("no-invite", !url);
  if (!url || url === link.value) return;
  link.value = url;
  show("local-only", /^(localhost|127\..*|\[::1\])$/.test(new URL(url).hostname));
  for (const id of ["qr", "large-qr"]) {
    const code = find(id, SVGSVGElement);
    code.setAttribute("viewBox", `0 0 ${size} ${size}`);
    code.replaceChildren(svg("path", { d: qr ?? "" }));
  }
}

find("copy", HTMLButtonElement).addEventListener("click", async () => {
  link.select();
  // A page on plain HTTP has no clipboard object, unless it is on localhost.
  const written = await navigator.clipboard?.writeText(link.value).then(() => true, () => false);
  write("copied", written || document.execCommand("copy") ? "Copied." : "The link is selected. Copy it with the keyboard.");
  setTimeout(() => write("copied", ""), 4000);
});

find("enlarge", HTMLButtonElement).addEventListener("click", () => find("enlarged", HTMLDialogElement).showModal());
