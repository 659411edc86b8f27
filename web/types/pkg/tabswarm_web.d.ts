// The exports of the `web` crate, and the shapes in its `page/view.rs`. Kept by hand, because wasm-bindgen
// would type the shapes as `any`, and so that the scripts can be checked without a build.

import type * as api from "../tabswarm.js";

export type Route = "direct" | "turn" | "via-tab" | "via-relay" | "relayed";

export interface Link {
  peer: string;
  tab: boolean;
  route?: Route;
}

export interface DataSummary {
  training: number;
  held_out: number;
  classes: [name: string, count: number][];
  reading: Reading;
}

export interface Reading {
  rows: number;
  skipped: number;
  missing: number;
  warnings: string[];
  problems: { row?: number; column?: string; message: string }[];
  preview: { columns: string[]; rows: (string | undefined)[][] };
}

export interface Status extends api.Status {
  oddities: string[];
  paused: boolean;
  data?: DataSummary;
  links: Link[];
  traffic: { direct: number; turn: number; via_tab: number; via_relay: number; relayed: number };
}

export interface Progress {
  status: Status;
  key: string;
  joined: boolean;
  staying: boolean;
  file?: string;
}

export interface Study {
  schema: string;
  name: string;
  description: string;
  contact: string;
  model?: string;
  parameters: number;
  tasks: string[];
  foreign: boolean;
  reads: boolean;
  rounds: number;
  wanted: string;
  kind?: "table" | "text" | "images";
  labelled: boolean;
  classes: string[];
  fields: { name: string; categories: string[] }[];
  terms: { title: string; text: string }[];
  budget?: { epsilon: number; delta: number; protects: string };
  public: boolean;
}

export interface Score {
  round: number;
  accuracy: number;
  loss: number;
  rmse?: number;
}

export interface Comparison {
  shared: Score;
  alone: Score;
}

export interface Answer {
  classes: [name: string, probability: number][];
  value?: number;
  problems: string[];
}

/** A photo's class is the one at this position in the study, or else a folder of its path. */
export interface Photo {
  path: string;
  file: Blob;
  class?: number;
}

export type Source = Blob | Photo[];
export type Example = Blob | [column: string, cell: string][];

export interface Page {
  showStudy(study: Study): void;
  showProgress(progress: Progress): void;
  showScores(scores: Score[], rounds: number): void;
  showWork(share?: number): void;
  showModel(file: Uint8Array<ArrayBuffer>): void;
  showComparison(comparison?: Comparison): void;
  showAnswer(answer: Answer): void;
}

export class Tab {
  constructor(origin: string, worker: string, page: Page);
  join(): void;
  leave(): void;
  pause(paused: boolean): void;
  rest(times: number): void;
  choose(name: string, source: Source, resume: boolean): void;
  ask(example: Example): void;
}

export interface Listener {
  joined(study: api.Study): void;
  status(status: Status): void;
  round(round: api.Events["round"]): void;
  problem(problem: api.Events["problem"]): void;
  ended(outcome: api.Outcome): void;
  failed(why: string): void;
}

export class Client {
  constructor(origin: string, invite: string, worker: string, options: api.Options, listener: Listener);
  submit(vector: Float32Array): Promise<{ round: number }>;
  leave(): void;
}

export class JobRunner {
  constructor(decode: (file: Blob, limit: number) => Promise<ImageData>);
  run(job: Uint8Array, source?: Source, rest?: number): Promise<Uint8Array<ArrayBuffer>>;
  train(job: Uint8Array): void;
  predict(model: Uint8Array, example: Example): Promise<Answer>;
}

export default function init(options?: { module_or_path: WebAssembly.Module }): Promise<unknown>;
