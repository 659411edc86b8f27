// Finds the scripts of workers.

/** @type {Record<string, string>} */
const importers = {};

/**
 * The address at which a file beside this one can be started as a worker.
 * That must be of the page's origin, but the script there may import from any other.
 * @param {string} name
 */
export function workerAddress(name) {
  const script = new URL(name, import.meta.url);
  if (script.origin === location.origin) return script.href;
  return (importers[name] ??= URL.createObjectURL(new Blob([`import ${JSON.stringify(script)};`], { type: "text/javascript" })));
}
