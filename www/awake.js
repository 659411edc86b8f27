// Chromium freezes a hidden tab that works hard, to save energy, unless it holds a Web Lock or has a direct link.

/** Holds a lock, where the browser has them, until the function that this returns is called. */
export function stayAwake() {
  let release = () => {};
  /** @type {Promise<void>} */
  const released = new Promise((resolve) => (release = resolve));
  // It is shared, so that no tab waits for another. A browser that blocks storage refuses it.
  navigator.locks?.request("tabswarm.awake", { mode: "shared" }, () => released).catch(() => {});
  return release;
}
