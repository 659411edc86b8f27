// Looks after a page whose program may never run: it says so in a browser that is too old, and reloads a page that
// is out of date. So it is no module, uses only old syntax, and must suit the pages of other releases.

/* eslint no-var: "off" */
(function () {
  var OLD_BROWSER = "This browser is too old for this page. Open the link in a recent Chrome, Edge, Firefox or Safari.";
  var NOT_LOADED = "The program could not be loaded. Check the connection, and reload.";
  var STALE = "This page is out of date, and reloading gave the same copy. Clear the browser’s cache, or try again later.";
  var body = document.body;

  /** @param {string} id */
  function reveal(id) {
    var element = document.getElementById(id) || document.createElement("p");
    element.removeAttribute("hidden");
    return element;
  }

  /** @param {string} problem */
  function fail(problem) {
    body.setAttribute("data-state", "error");
    reveal("words").textContent = "Stopped.";
    reveal("problem").textContent = problem;
    reveal("reload").onclick = location.reload.bind(location);
  }

  /**
   * The address of a page's program, which differs from release to release.
   * @param {Document} page
   */
  function programOf(page) {
    var script = page.querySelector("script[type=module]");
    return script && script.getAttribute("src");
  }

  if (!("noModule" in document.createElement("script"))) return fail(OLD_BROWSER);

  // The history outlasts a reload even where storage is blocked.
  var notes = history.state || {};
  /** @type {unknown[]} The programs that this tab has reloaded from. Each gets one reload, so there is no loop. */
  var left = notes.left || [];
  var own = programOf(document);
  var reloading = false;
  if (notes.reloaded && left.indexOf(own) < 0) reveal("upgraded");
  if (notes.reloaded) history.replaceState({ left: left }, "");

  /** Reloads if the page's host now has another program. Gives whether it has. */
  function renew() {
    return fetch(location.href, { cache: "reload" })
      .then(function (response) {
        return response.ok ? response.text() : "";
      })
      .then(function (text) {
        var offered = programOf(new DOMParser().parseFromString(text, "text/html"));
        if (!offered || offered === own) return false;
        if (reloading || left.indexOf(own) >= 0) return true;
        reloading = true;
        history.replaceState({ left: left.concat(own), reloaded: true }, "");
        location.reload();
        return true;
      })
      .catch(function () {
        return false;
      });
  }

  /** @param {Event} event */
  function onError(event) {
    if (event.target instanceof HTMLScriptElement && event.target.type === "module") {
      renew().then(function (stale) {
        if (!stale || left.indexOf(own) >= 0) fail(stale ? STALE : NOT_LOADED);
      });
    } else if (event instanceof ErrorEvent && event.error instanceof SyntaxError && state === "loading") {
      fail(OLD_BROWSER);
    }
  }

  /** The node may be another release after it was out of reach, and that may be the cause of an error. */
  function onState() {
    var before = state;
    state = String(body.getAttribute("data-state"));
    var back = /reconnecting|finished|left/.test(before) && !/reconnecting|finished|left/.test(state);
    // A reload would take away a model that has yet to be downloaded.
    if (state !== before && (back || state === "error") && !document.querySelector("#result:not([hidden])")) renew();
  }

  var state = "loading";
  addEventListener("error", onError, true);
  new MutationObserver(onState).observe(body, { attributes: true, attributeFilter: ["data-state"] });
  renew();
})();
