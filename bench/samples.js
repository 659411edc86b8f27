// Made-up files for each reader, at small, large and odd sizes. Each comes with the study that reads it.

import { crc32, deflateSync } from "node:zlib";

import { zipSync } from "fflate";

import { stripes } from "../tests/support/files.js";
import { workbook } from "../tests/support/workbook.js";

let state = 1;
const random = (limit) => (state = (state * 48271) % 2147483647) % limit;
const many = (length, make) => Array.from({ length }, (_, index) => make(index));
const csv = (rows) => Buffer.from(rows.map((row) => row.join()).join("\n") + "\n");

const study = (data) => `name = "Sample"\nmodel.preset = "linear"\ntrain = { rounds = 1, epochs = 1 }\n[data]\nclasses = [0, 1, 2]\n${data}`;
const imageStudy = (side, channels) => study(`kind = "images"\nheight = ${side}\nwidth = ${side}\nchannels = ${channels}`);

/** Every fifth column holds a category, and the others numbers. */
const table = (write, columns) => (rows) => {
  const names = many(columns, (column) => `c${column}`);
  const kind = (column) => (column % 5 === 4 ? 'categories = ["clay", "loam", "sand"]' : "centre = 500, scale = 300");
  const cell = (column) => (column % 5 === 4 ? ["clay", "loam", "sand"][random(3)] : random(100_000) / 100);
  const listed = names.map((name, column) => `{ name = "${name}", ${kind(column)} }`);
  return {
    study: study(`kind = "table"\nlabel = "y"\ncolumns = [${listed}, { name = "y" }]`),
    file: write([[...names, "y"], ...many(rows, (row) => [...many(columns, cell), row % 3])]),
  };
};

const texts = (letters, words) => (rows) => {
  const known = many(5000, () => many(2 + random(7), () => letters[random(letters.length)]).join(""));
  return {
    study: study('kind = "text"\ntext = "text"\nlabel = "y"\ntokens = 128'),
    file: csv([["text", "y"], ...many(rows, (row) => [many(words, () => known[random(5000)]).join(" "), row % 3])]),
  };
};

const arrays = (side) => (rows) => ({ study: imageStudy(side, 1), file: stripes(1, rows, side) });

function png(width, height) {
  const word = (number) => Buffer.from(Uint32Array.of(number).buffer).reverse();
  const chunk = (name, content) => {
    const named = Buffer.concat([Buffer.from(name), content]);
    return [word(content.length), named, word(crc32(named))];
  };
  // Each line starts with the number of its filter, which is none.
  const lines = new Uint8Array(height * (3 * width + 1)).map((_, at) => (at % (3 * width + 1) ? (at % 240) + random(4) : 0));
  const head = Buffer.concat([word(width), word(height), Buffer.of(8, 2, 0, 0, 0)]);
  const chunks = [chunk("IHDR", head), chunk("IDAT", deflateSync(lines)), chunk("IEND", Buffer.of())];
  return Buffer.concat([Buffer.from("\x89PNG\r\n\x1a\n", "latin1"), ...chunks.flat()]);
}

const photos = (width, height) => (rows) => {
  const photo = png(width, height);
  const files = Object.fromEntries(many(rows, (row) => [`${row % 3}/${row}.png`, photo]));
  return { study: imageStudy(32, 3), file: Buffer.from(zipSync(files, { level: 0 })) };
};

/** Each sample's name, its rows, and what makes a file of so many. */
export const SAMPLES = [
  ["CSV, 20 columns", 300, table(csv, 20)],
  ["CSV, 20 columns", 300_000, table(csv, 20)],
  ["CSV, 3,001 columns", 1_001, table(csv, 3001)],
  ["CSV, 1 column", 1_000_003, table(csv, 1)],
  ["xlsx, 20 columns", 300, table(workbook, 20)],
  ["xlsx, 20 columns", 50_000, table(workbook, 20)],
  ["text, 20 words", 300, texts("abcdefghijklmnop", 20)],
  ["text, 20 words", 100_000, texts("abcdefghijklmnop", 20)],
  ["text, 20 Greek words", 100_000, texts("αβγδέζηθικλμνξόπ", 20)],
  ["text, 5,000 words", 301, texts("abcdefghijklmnop", 5000)],
  ["npz, 28×28", 300, arrays(28)],
  ["npz, 28×28", 60_000, arrays(28)],
  ["npz, 501×501", 101, arrays(501)],
  ["zip of PNGs, 400×300", 30, photos(400, 300)],
  ["zip of PNGs, 400×300", 600, photos(400, 300)],
  ["zip of PNGs, 33×17", 3_001, photos(33, 17)],
];
