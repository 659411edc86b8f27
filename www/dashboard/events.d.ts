// What the node tells its organiser. docs/api.md describes each field.

export interface Scores {
  accuracy: number | null;
  rmse?: number | null;
  loss: number | null;
  metrics?: Record<string, number | null>;
}

/** One attempt at a round. */
export interface Attempt extends Scores {
  event: "round" | "round_failed";
  round: number;
  volunteers: number;
  counted: number;
  rejected: number;
  reasons: Record<string, number>;
  remarks: string[];
  seconds: number;
  phases: Record<string, number>;
  epsilon: number | null;
}

export interface Finished extends Scores {
  event: "finished";
  rounds: number;
  epsilon: number | null;
}

/** A model that was trained without the swarm. */
export interface Baseline extends Scores {
  examples: number;
  rounds: number;
}

export interface Baselines {
  federated: Baseline;
  pooled: Baseline;
  alone: Baseline[];
  /** How they were measured, in words. */
  method: string;
}

/** All that the plots are drawn from. */
export interface Story {
  attempts: Attempt[];
  finished?: Finished;
  planned: number;
  budget: number | null;
  baselines?: Baselines | null;
}

export interface Run {
  run: number;
  name: string;
  status: "pending" | "starting" | "running" | "finished";
  sub_status: string | null;
  details: string | null;
  overrides: string[];
  rounds: number;
  rounds_done: number;
  volunteers: number;
  epsilon: number | null;
  budget: number | null;
  task: string | null;
  waiting: string | null;
  can_start: boolean;
  has_model: boolean;
  has_controller: boolean;
  graph: { tasks: { phase: "before" | "round" | "after"; outputs: Record<string, unknown> }[]; globals: Record<string, unknown> };
}

export interface Invite {
  join_url: string | null;
  qr: string | null;
  qr_size: number | null;
}

export interface Volunteer {
  id: string;
  name: string | null;
  tab: boolean;
  cohort: number | null;
}

export interface LogEntry {
  seq: number;
  time: string;
  text: string | null;
  event: Finished | { event: "other" } | null;
}
