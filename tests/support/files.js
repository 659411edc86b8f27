// The files that tests bring, and the one that they get back.

import { readFileSync } from "node:fs";

import { zipSync } from "fflate";

const SIDE = 6;
const CLASSES = 3;

/** A study of `stripes`, small enough that a round takes a moment, and too long ever to end. */
export const STRIPES_STUDY = `
name = "Stripes"

[data]
kind = "images"
height = ${SIDE}
width = ${SIDE}
classes = [0, 1, 2]

[model]
preset = "linear"

[train]
rounds = 100000
lr = 0.1
`;

/** An `.npz` of noisy images, whose class is where their bright stripe lies. */
export function stripes(seed, count = 120, side = SIDE) {
  let state = seed + 1;
  const noise = () => (state = (state * 48271) % 2147483647) % 128;
  const labels = Uint8Array.from({ length: count }, (_, image) => image % CLASSES);
  const pixels = Uint8Array.from({ length: count * side * side }, (_, index) => {
    const [image, row] = [Math.floor(index / side / side), Math.floor(index / side) % side];
    return noise() + (row === 2 * labels[image] ? 127 : 0);
  });
  return Buffer.from(zipSync({ "x.npy": npy([count, side, side], pixels), "y.npy": npy([count], labels) }));
}

/** An `.npy` of float64. */
export const floatsNpy = (shape, numbers) => npy(shape, Buffer.from(Float64Array.from(numbers).buffer), "<f8");

function npy(shape, bytes, type = "|u1") {
  const header = `{'descr': '${type}', 'fortran_order': False, 'shape': (${shape.join(", ")},), }`.padEnd(117) + "\n";
  const start = Buffer.from("\x93NUMPY\x01\x00" + String.fromCharCode(header.length, 0), "latin1");
  return Buffer.concat([start, Buffer.from(header), bytes]);
}

/** Every parameter in a `.safetensors` file. Throws unless its header accounts for all of the file. */
export function readParameters(file) {
  const bytes = readFileSync(file);
  const start = 8 + Number(bytes.readBigUInt64LE());
  const tensors = Object.entries(JSON.parse(bytes.subarray(8, start))).filter(([name]) => name !== "__metadata__");
  const parameters = tensors.flatMap(([name, { dtype, shape, data_offsets: [from, to] }]) => {
    const length = shape.reduce((product, side) => product * side, 1);
    if (dtype !== "F32" || to - from !== 4 * length) throw new Error(`${name} is not ${length} floats`);
    return Array.from({ length }, (_, index) => bytes.readFloatLE(start + from + 4 * index));
  });
  if (start + 4 * parameters.length !== bytes.length) throw new Error(`${file} has bytes left over`);
  return parameters;
}

/** A table in which a high pressure, and to a lesser degree smoking, mean disease. */
export function patients(seed, count) {
  let state = 7919 * seed;
  const random = () => (state = (state * 48271) % 2147483647) / 2147483647;
  const rows = Array.from({ length: count }, () => {
    const [age, pressure, other] = [30 + 50 * random(), 100 + 80 * random(), random()];
    const smokes = random() < 0.4;
    const ill = pressure + (smokes ? 15 : 0) + 20 * random() > 156;
    return [age.toFixed(0), pressure.toFixed(1), smokes ? "yes" : "no", other.toFixed(2), ill ? "disease" : "healthy"];
  });
  return ["age,pressure,smoker,<script>,outcome", ...rows].join("\n") + "\n";
}
