// All that a view depends on is in the address, so a link or a reload restores it.
import type { Names, Run, Slice, Span } from "./data";

export class State {
  private readonly values = new URLSearchParams(location.hash.slice(1));

  text(key: string, otherwise = ""): string {
    return this.values.get(key) ?? otherwise;
  }

  oneOf<Key extends string>(
    key: string,
    options: Record<Key, unknown>,
    otherwise: NoInfer<Key>,
  ): Key {
    return Object.hasOwn(options, this.text(key)) ? (this.text(key) as Key) : otherwise;
  }

  number(key: string): number {
    const value = Number(this.text(key));
    return Number.isFinite(value) && value > 0 ? value : 0;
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
  go({ from: span && Math.max(0, Math.round(span.from)), to: span && Math.round(span.to) });
}

export interface Context {
  state: State;
  run: Run;
  process: Run["report"]["processes"][number];
  names: Names;
  slice: Slice;
}
