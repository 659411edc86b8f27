// Reads a join link.

/**
 * The node's origin and the invite. The link to a page that is hosted apart names its node after `?node=`.
 * @param {string | URL} url
 */
export function readLink(url) {
  const [, own, query, invite] = String(url).trim().match(/^(https?:\/\/[^/?#]+)[^?#]*([^#]*)#?(.*)$/) ?? [];
  if (own) return { origin: new URLSearchParams(query).get("node") ?? own, invite };
  // The link holds a secret, so no error quotes it.
  throw new TypeError("That is no join link. One starts with http:// or https:// and has a # in it.");
}
