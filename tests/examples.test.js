// The examples of the built-in tasks: the commands at the top of each study, and the same studies in real tabs.

import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import path from "node:path";

import { scenario } from "./support/scenario.js";

const SITES = ["north", "south", "coast"].map((site) => `examples/table/${site}.csv`);
const SCALES = { temperature: 3, water: 70, ph: 0.6, light: 3 };

const read = (world, name) => readFileSync(path.join(world.folder, name), "utf8");
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const assertNear = (found, wanted, within) => assert.ok(Math.abs(found - wanted) <= within, `${found} is not ${wanted}`);

/** A CSV file without quotes, as an object for each row. One of the sites has semicolons and decimal commas. */
function rowsOf(world, name) {
  const text = read(world, name);
  const plain = text.includes(";") ? text.replaceAll(",", ".").replaceAll(";", ",") : text;
  const [names, ...rows] = plain.trim().toLowerCase().split(/\r?\n/).map((line) => line.split(","));
  return rows.map((cells) => Object.fromEntries(cells.map((cell, at) => [names[at], cell])));
}

const pooled = (world) => SITES.flatMap((site) => rowsOf(world, site));
const numbers = (rows, column) => rows.map((row) => parseFloat(row[column])).filter(Number.isFinite);

function example(name, body) {
  scenario(name, (world) => {
    cpSync(new URL("../examples", import.meta.url), path.join(world.folder, "examples"), { recursive: true });
    return body(world);
  });
}

async function succeed(world, ...words) {
  const { status, log } = await world.run(...words);
  assert.equal(status, 0, words.join(" "));
  return log;
}

/** Runs the commands in a study's opening comment. */
async function follow(world, study) {
  const commands = read(world, study).replaceAll("\\\n#", "").matchAll(/^# +tabswarm (.*)$/gm);
  for (const [, command] of commands) await succeed(world, ...command.split(/ +/));
}

/** Serves a study to a tab for each site, and returns these globals as text. */
async function inTabs(world, study, files, ...tags) {
  const state = ["--state", "in-tabs"];
  const node = await world.node(["serve", study, "--once", ...state]);
  for (const [at, tab] of (await world.openMany(node.url, 3)).entries()) {
    if (files[at]) {
      await tab.reaches("needs-data");
      await tab.drop("mine.csv", readFileSync(path.join(world.folder, files[at])));
    }
    await tab.join();
  }
  await node.finished();
  assert.equal(await node.exit(), 0);
  for (const tag of tags) await succeed(world, "export", ...state, "--global", tag, "--out", `${tag}.csv`);
  return tags.map((tag) => read(world, `${tag}.csv`));
}

example("the statistics are those of the pooled rows, and tabs give the same to the last digit", async (world) => {
  await follow(world, "examples/statistics/study.toml");
  const [rows, summary, histograms] = [pooled(world), rowsOf(world, "summary.csv"), rowsOf(world, "histograms.csv")];
  for (const [column, scale] of Object.entries(SCALES)) {
    const [cells, found] = [numbers(rows, column).sort((a, b) => a - b), summary.find((row) => row.column === column)];
    const mean = sum(cells) / cells.length;
    assert.deepEqual([+found.count, +found.missing], [cells.length, rows.length - cells.length]);
    assertNear(found.mean, mean, 1e-9);
    assertNear(found.std, Math.sqrt(sum(cells.map((cell) => (cell - mean) ** 2)) / (cells.length - 1)), 1e-9);
    assertNear(found["50%"], (cells[cells.length >> 1] + cells[(cells.length - 1) >> 1]) / 2, scale / 10);
  }
  assert.ok(histograms.length > 40);
  for (const { column, category, from, below, count } of histograms) {
    const inside = category
      ? rows.filter((row) => row[column] === category)
      : numbers(rows, column).filter((cell) => cell >= from && cell < below);
    assert.equal(+count, inside.length, `${column} ${category}${from}`);
  }
  assert.deepEqual(await inTabs(world, "examples/statistics/study.toml", SITES, "summary_csv", "histograms_csv"), [
    read(world, "summary.csv"),
    read(world, "histograms.csv"),
  ]);
});

example("k-means ends with each centroid at the mean of the pooled rows that are nearest to it", async (world) => {
  await follow(world, "examples/kmeans/study.toml");
  const [clusters, columns] = [rowsOf(world, "clusters.csv"), Object.keys(SCALES)];
  const distance = (row, to) => sum(columns.map((it) => ((parseFloat(row[it]) - to[it]) / SCALES[it]) ** 2 || 0));
  const nearest = (row) => clusters.toSorted((a, b) => distance(row, a) - distance(row, b))[0];
  assert.equal(clusters.length, 3);
  for (const cluster of clusters) {
    const members = pooled(world).filter((row) => nearest(row) === cluster);
    assert.equal(+cluster.rows, members.length);
    for (const it of columns) assertNear(cluster[it], sum(numbers(members, it)) / numbers(members, it).length, 1e-9);
  }
});

example("batch prediction gives what predict prints: after training, from a file, and in tabs", async (world) => {
  await follow(world, "examples/predict/study.toml");
  await follow(world, "examples/predict/from-file.toml");
  const printed = await succeed(world, "predict", "--state", "predict", "--data", "examples/predict/planned.csv");
  assert.equal(printed.match(/^(yes|no),/gm).length, 40);
  assert.deepEqual([read(world, "predictions.csv"), read(world, "again.csv")], [printed, printed]);

  // A browser's arithmetic may differ in the last digits.
  await inTabs(world, "examples/predict/from-file.toml", [], "predictions_csv");
  const [found, wanted] = ["predictions_csv.csv", "predictions.csv"].map((name) => rowsOf(world, name));
  assert.deepEqual(found.map((row) => row.prediction), wanted.map((row) => row.prediction));
  found.forEach((row, at) => assertNear(row["p(yes)"], wanted[at]["p(yes)"], 1e-5));
});
