// The tabswarm client: `import { join } from "http://NODE/tabswarm.js"`.

/**
 * Joins the run of the node that `url` invites to, as a new volunteer. Calling it is agreeing to the study's terms.
 * It resolves once the volunteer has joined, and waits for a node that has no run yet.
 */
export function join(url: string | URL, options?: Options): Promise<Volunteer>;

/** A table's rows, as views of its values. */
export function rows(table: Table): Float64Array[];

export interface Options {
  /** Trains the shared model. In a `vector` study it gives the round's vector, as one tensor, in place of `submit`. */
  fit?(tensors: Float32Array[], config: Config, context: Context): Eventually<Fitted>;
  /** Measures the shared model. */
  evaluate?(tensors: Float32Array[], config: Config, context: Context): Eventually<Evaluated>;
  /** Gives a starting model, before any training. It reaches the node unmasked. */
  parameters?(config: Config, context: Context): Eventually<Float32Array[]>;
  /** Facts about this device, given the study's `select`. Only those that it names are sent. */
  properties?(config: Config): Eventually<Config>;
  /** Tasks by the names in the study's `run` keys. Only one that is marked `public` may have its outputs gathered. */
  tasks?: Record<string, Task | { run: Task; public?: boolean }>;
  /** The file to read, in a study with a schema. */
  data?: Blob;
  /** Wait, and do not reject, if the node cannot be reached or its run is over. */
  wait?: boolean;
  /** Aborting it leaves the run, or gives up joining. */
  signal?: AbortSignal;
  /** Hears every status, those before `join` resolves too. */
  onStatus?(status: Status): void;
}

export interface Volunteer extends EventTarget {
  readonly study: Study;
  readonly status: Status;
  /** The latest value of each global that this volunteer has been sent. */
  readonly globals: Record<string, Value>;
  /** Resolves when the run ends or the volunteer leaves. Rejects if it is dismissed or cannot go on. */
  readonly finished: Promise<Outcome>;
  /**
   * Adds a copy of the vector to one round of a `vector` study, and resolves once it is counted. It rejects at once a
   * wrong length, a number that is not finite or a norm above the bound, and later if its cohort fails or the run ends.
   */
  submit(vector: Float32Array): Promise<{ round: number }>;
  /** Resolves once the volunteer has left. */
  leave(): Promise<void>;
  addEventListener<Type extends keyof Events>(
    type: Type,
    listener: (event: CustomEvent<Events[Type]>) => void,
    options?: boolean | AddEventListenerOptions,
  ): void;
  addEventListener(...general: Parameters<EventTarget["addEventListener"]>): void;
}

/** The `detail` of each event. */
export interface Events {
  status: Status;
  /** A vector is wanted, or a callback is about to be called. */
  round: { round: number; config: Config; globals: Record<string, Value> };
  /** A callback gave nothing. The node is told the code, and never the message. */
  problem: { callback: string; code: "not_implemented" | "error" | "deadline"; message: string };
}

export interface Study {
  name: string;
  description: string;
  contact: string;
  terms: { title: string; text: string }[];
  /** The length of a vector, or the number of parameters. */
  length: number;
  /** In a `tensors` study. */
  shapes?: number[][];
}

export interface Status {
  state:
    | "loading"
    | "needs-data"
    | "ready"
    | "waiting"
    | "training"
    | "sharing"
    | "reconnecting"
    | "finished"
    | "left"
    | "error";
  /** The state in plain words. */
  words: string;
  problem?: string;
  run: number;
  round: number;
  /** How many sums this volunteer is in. */
  counted: number;
  epsilon_spent?: number;
}

export interface Outcome {
  /** Whether the volunteer left before the end. */
  left: boolean;
  words: string;
  /** The final model as a safetensors file, if the study has one. */
  model?: Uint8Array<ArrayBuffer>;
  /** The same, in the study's shapes. */
  tensors?: Float32Array[];
}

export interface Fitted {
  tensors: Float32Array[];
  /** Sets this volunteer's weight. A `vector` study has no weights, and does not need it. */
  examples?: number;
  /** Only those that the study declares leave the device, under the mask. */
  metrics?: Record<string, number>;
}

export interface Evaluated {
  loss: number;
  examples: number;
  metrics?: Record<string, number>;
}

export interface Context {
  /** Aborted once the reply is no longer wanted. */
  signal: AbortSignal;
  globals: Record<string, Value>;
}

/** Inputs and outputs go by their tags. The input `model` is a list of tensors. */
export type Task = (
  inputs: Record<string, Value | Float32Array[]>,
  config: Config,
  context: Context,
) => Eventually<Record<string, Output>>;

/** Numbers, row after row. NaN is a missing one. */
export interface Table {
  columns: number;
  values: Float64Array;
}

export type Value = Table | Uint8Array;
export type Numbers = number[] | Float32Array | Float64Array;
/** A list of numbers is a table of one column. */
export type Output = Numbers | Numbers[] | { columns: number; values: Numbers } | Uint8Array;
/** A whole number beyond 2^53 is a bigint. */
export type Config = Record<string, boolean | number | bigint | string | Uint8Array>;
export type Eventually<T> = T | PromiseLike<T>;
