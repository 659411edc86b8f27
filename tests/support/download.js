// What a volunteer downloads.

import { get } from "node:http";

/** The bytes on the wire. `fetch` would unpack them. */
async function packedLength(url, encodings) {
  const headers = { "accept-encoding": encodings };
  const response = await new Promise((resolve, reject) => get(url, { headers }, resolve).on("error", reject));
  if (response.statusCode !== 200) throw new Error(`${url} gave ${response.statusCode}`);
  return Buffer.concat(await response.toArray()).length;
}

/** The bytes of all the files that a tab and its worker have asked for, to a browser that accepts these encodings. */
export async function downloaded(tab, encodings) {
  const files = new Set(tab.requests.filter((url) => url.startsWith("http:")).map((url) => url.split("#")[0]));
  const lengths = await Promise.all([...files].map((url) => packedLength(url, encodings)));
  return lengths.reduce((sum, length) => sum + length);
}
