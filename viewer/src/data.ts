// What the CLI sends: see src/server. Times are nanoseconds from a process's first call.

export interface Place {
  subject: string | null;
  range: string | null;
  stack: { function: string; file: string | null; line: number }[];
}

export interface Finding extends Place {
  rule: string;
  title: string;
  evidence: string;
  remedy: string;
  cost_ns: number;
  share: number;
  processes: number;
  no_line: string | null;
  share_of: string;
  ending: boolean;
  certain?: boolean;
  suspects?: { name: string; stack: Place["stack"] }[];
}

export interface Process {
  path: string;
  command: string | null;
  host: string;
  pid: number;
  rank?: number;
  ending: string;
  duration_ns: number;
  peak_bytes: number;
  collectives: number;
  devices: { index: number; name: string }[];
  steps: { count: number; median_ns: number; marker: string | null } | null;
}

export interface Report {
  processes: Process[];
  findings: Finding[];
  stragglers: { rank: number; own_ns: number; usual_ns: number; per_step: boolean }[];
  total_calls: number;
  dropped: number;
  unrecorded: number;
}

export interface Difference {
  name: string | null;
  unit: "ns" | "bytes";
  a: number;
  b: number;
  noise: number;
  verdict: "same" | "better" | "worse";
}

export interface Rank {
  offset_ns: number;
  state: string | null;
  odd: boolean;
  launches: number[];
  own: number[];
  waiting: number[];
}

export interface Run {
  problems: string[];
  perfetto: string | null;
  report: Report;
  base: Report;
  diff: { per: string; run: Difference[]; kernels: Difference[]; calls: Difference[] } | null;
  span_ns: number;
  ranks: Rank[];
}

export interface Frame {
  function: string | null;
  file: string | null;
  line: number;
  user: boolean;
  python: boolean;
}

/** Positions among the frames, outermost first. */
export type Stack = number[];

export interface Leak {
  kind: string;
  bytes: number;
  count: number;
  owner: string | null;
  kept: boolean;
  sampled: boolean;
  growing: boolean;
  stack: Stack;
}

export interface Names {
  calls: string[];
  work: { kind: string; name: string | null; short: string | null }[];
  failures: { call: string; result: string | null; stack: Stack }[];
  peak_ns: number;
  sites: Record<
    number,
    { kind: string; call: string | null; at_peak: number; at_end: number; stack: Stack }
  >;
  owners: string[];
  leaks: Leak[];
  frames: Frame[];
}

export interface Row {
  row: number;
  count: number;
  timed: number;
  total_ns: number;
  histogram: [floor_ns: number, count: number][];
}

export type Sparse = [position: number, value: number][];

export interface Device {
  device: number;
  /** Busy and then each cause as measured, then the same as estimated, and last what is unknown. */
  states: { total_ns: number; permille: number[] }[];
}

export interface Slice {
  from_ns: number;
  to_ns: number;
  edges_ns: number[];
  memory: number[][];
  steps: [number: number, at_ns: number, duration_ns: number][];
  devices: Device[];
  calls: Row[];
  work: Row[];
  failures: Sparse;
  live: Sparse;
  growth: Sparse;
}

export interface Span {
  from: number;
  to: number;
}
