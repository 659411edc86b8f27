// Draws the peer of main.rs. The page's address gives `relay`, and may give `unread`, the limit in MiB.

import init, { Peer } from "./echo.js";

const find = (selector) => document.querySelector(selector);
const options = new URLSearchParams(location.search);
/** The peer that connected last, which messages go to. */
let other;

function report(kind, text) {
  find("#log").append(Object.assign(document.createElement("li"), { className: kind, textContent: `${kind}: ${text}` }));
  if (kind === "listening") find("#address").value = text;
  if (kind === "connected") [other] = text.split(" ");
  if (kind === "disconnected" && text === other) other = undefined;
  find("#send button").disabled = !other;
}

async function send(text) {
  const stream = await peer.open(other);
  try {
    await stream.write(new TextEncoder().encode(text));
    await stream.close();
    const pieces = [];
    for (let piece; (piece = await stream.read()); ) pieces.push(piece);
    report("answer", await new Blob(pieces).text());
  } finally {
    stream.free();
  }
}

function onSubmit(form, act) {
  find(form).addEventListener("submit", async (event) => {
    event.preventDefault();
    await act(event.target.elements.text.value.trim());
  });
}

addEventListener("error", ({ message }) => report("failed", message));
addEventListener("unhandledrejection", ({ reason }) => report("failed", reason.message));

await init();
const peer = new Peer(options.get("relay") ?? "", (options.get("unread") ?? 4) * 2 ** 20, report);
onSubmit("#dial", (address) => peer.dial(address));
onSubmit("#send", send);
// For the console, and for tests.
globalThis.peer = peer;
