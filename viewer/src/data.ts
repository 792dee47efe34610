// What the CLI sends: see src/server. Times are nanoseconds from a process's first call.

export interface Line {
  function: string | null;
  file: string | null;
  line: number;
}

export interface Moment {
  at_ns: number;
  duration_ns: number;
}

export interface Finding {
  subject: string | null;
  range: string | null;
  /** Innermost first. */
  stack: Line[];
  process: number;
  moments: Moment[];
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
  suspects?: { name: string; stack: Line[] }[];
}

export interface SlowStep extends Moment {
  number: number;
  cause: string;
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
  devices: { index: number; name: string; span_ns: number }[];
  no_steps: string | null;
  steps: { count: number; median_ns: number; marker: string | null; slowest: SlowStep[] } | null;
}

export interface Operation {
  name: string;
  count: number;
  bytes: number;
  timed: number;
  waiting_ns: number;
  transfer_ns: number;
}

export interface Report {
  processes: Process[];
  findings: Finding[];
  stragglers: { rank: number; own_ns: number; usual_ns: number; per_step: boolean }[];
  communicators: { id: string; operations: Operation[] }[];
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
  count_a: number;
  count_b: number;
  verdict: "same" | "better" | "worse";
  fails: boolean;
  start_up: boolean;
  stack?: Line[];
}

export type Differences = "run" | "lines" | "operators" | "kernels" | "calls";

export interface Diff extends Record<Differences, Difference[]> {
  headline: string;
  worse: boolean;
  per: "step" | "run" | "launch";
  length_a: number;
  length_b: number;
}

export interface Rank {
  offset_ns: number;
  state: string | null;
  odd: boolean;
  blocked_ns: number;
  launches: number[];
  own: number[];
  waiting: number[];
}

export interface Run {
  problems: string[];
  perfetto: string | null;
  report: Report;
  /** Its processes are numbered after those of the report. */
  base: Report;
  diff: Diff | null;
  span_ns: number;
  ranks: Rank[];
  groups: { names: string; state: string; odd: boolean; members: number[] }[];
  stalls: { communicator: string; text: string; absent: string; waiting: number[] }[];
  /** For each of the report's communicators. */
  members: string[];
  files: string[];
}

export interface Frame extends Line {
  user: boolean;
  python: boolean;
}

/** Positions among the frames, outermost first. */
export type Stack = number[];

export interface Leak {
  kind: string;
  handle: boolean;
  bytes: number;
  count: number;
  owner: string | null;
  kept: boolean;
  sampled: boolean;
  rest: boolean;
  growing: boolean;
  stack: Stack;
}

export interface Rising extends Leak {
  per_second: number;
  per_step: number;
  estimated: boolean;
  since_ns: number;
}

export interface Incident extends Leak {
  at_ns: number;
  asked_bytes: number;
  holders: Leak[];
  text: string;
}

export interface Site {
  kind: string;
  call: string | null;
  device: number | null;
  rest: boolean;
  at_peak: number;
  at_end: number;
  stack: Stack;
}

export interface Place {
  stack: Stack;
  layers: string[];
  operator: string | null;
  backward: boolean;
}

export interface Work {
  kind: string;
  name: string | null;
  short: string | null;
  median_ns: number;
  p99_ns: number;
}

export interface Names {
  calls: string[];
  longest_calls_ns: number[];
  work: Work[];
  places: Place[];
  paths: [place: number, work: number, isInGraph: number][];
  idle_paths: [place: number, doing: number][];
  doings: string[];
  failures: { call: string; result: string | null; stack: Stack }[];
  recorded_from_ns: number;
  phases: (Span & { name: string; title: string })[];
  findings: Finding[];
  peak_ns: number;
  last_change_ns: number;
  sites: Record<number, Site>;
  /** The segments that the sites of tensors lie in. */
  pools: Record<number, Site>;
  owners: string[];
  leaks: Leak[];
  risings: Rising[];
  incidents: Incident[];
  frames: Frame[];
}

export interface Row {
  row: number;
  count: number;
  timed: number;
  total_ns: number;
  histogram: [floor_ns: number, count: number][];
}

export interface WorkRow extends Row {
  ran_ns: number;
  run_error_ns: number | null;
}

export interface Holdings {
  device: number | null;
  /** By owner, at each edge. */
  bands: number[][];
  highest: number[];
  /** These two have the highest value between each pair of edges. */
  all: number[];
  tensors: number[];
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
  holdings: Holdings[];
  steps: [number: number, at_ns: number, duration_ns: number][];
  devices: Device[];
  calls: Row[];
  work: WorkRow[];
  paths: [path: number, launched_ns: number, ran_ns: number, count: number][];
  idle: Sparse;
  /** What each rule claims of the window's time. */
  findings: Partial<Record<string, number>>;
  failures: Sparse;
  live: Sparse;
  pooled: Sparse;
  growth: Sparse;
}

export interface Span {
  from: number;
  to: number;
}
