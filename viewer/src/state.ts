// All that a view depends on is in the address, so a link or a reload restores it.
import type { Line, Moment, Names, Process, Report, Run, Slice, Span } from "./data";
import type { Source } from "./source";

export class State {
  private readonly values = new URLSearchParams(location.hash.slice(1));

  text(key: string, otherwise = ""): string {
    return this.values.get(key) ?? otherwise;
  }

  oneOf<Key extends string>(
    key: string,
    options: Partial<Record<Key, unknown>>,
    otherwise: NoInfer<Key>,
  ): Key {
    return Object.hasOwn(options, this.text(key)) ? (this.text(key) as Key) : otherwise;
  }

  number(key: string): number {
    const value = Number(this.text(key));
    return Number.isFinite(value) && value > 0 ? value : 0;
  }

  /** Of the process that is shown. At first it is the one that failed, or else one that worked. */
  position({ processes, findings }: Report): number {
    const worker = processes.findIndex(({ devices }) => devices.some((device) => device.span_ns));
    const usual = findings.find((finding) => finding.ending)?.process ?? Math.max(worker, 0);
    const chosen = this.values.has("process") ? Math.floor(this.number("process")) : usual;
    return Math.min(chosen, processes.length - 1);
  }

  get span(): Span | null {
    const span = { from: this.number("from"), to: this.number("to") };
    return span.to > span.from ? span : null;
  }
}

type Changes = Record<string, string | number | null>;

function hashWith(changes: Changes): string {
  const values = new URLSearchParams(location.hash.slice(1));
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === "") values.delete(key);
    else values.set(key, String(value));
  }
  return `#${values.toString()}`;
}

/** Draws the page again, and adds a step to the browser's history. */
export function go(changes: Changes): void {
  location.hash = hashWith(changes);
}

/** For a panel that redraws itself. */
export function remember(changes: Changes): void {
  history.replaceState(null, "", hashWith(changes));
}

export function select(span: Span | null): void {
  const from = span && Math.max(0, Math.round(span.from));
  go({ from, to: span && Math.round(span.to), ...(!span && { clock: null }) });
}

export function openProcess(process: number): void {
  go({ view: "overview", process, from: null, to: null });
}

export function openLine({ file, line }: Line, changes: Changes = {}): void {
  go({ view: "hotspots", file, line, ...changes });
}

/** Work that runs in a step may have been launched in the one before. */
export function selectMoment({ at_ns, duration_ns }: Moment, changes: Changes = {}): void {
  go({ from: at_ns, to: at_ns + duration_ns, clock: "ran", ...changes });
}

export interface Context {
  state: State;
  source: Source;
  run: Run;
  position: number;
  process: Process;
  names: Names;
  slice: Slice;
}
