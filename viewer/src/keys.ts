import type { Span } from "./data";
import { type Context, go, select } from "./state";

export const KEYS =
  "Keys: 1 to 7 views, W and S zoom, A and D move, 0 whole run, / search, P Perfetto, T theme";

/** Moves the window by a share of its length, and multiplies that length. */
function moveWindow(span: Span, whole: number, shift: number, zoom: number): void {
  const length = Math.min(Math.max((span.to - span.from) * zoom, 1000), whole);
  const middle = (span.from + span.to) / 2 + shift * length;
  const from = Math.min(Math.max(middle - length / 2, 0), whole - length);
  select(length < whole ? { from, to: from + length } : null);
}

export function pressKey(event: KeyboardEvent, views: string[], context: Context | null): void {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLInputElement)
    return;
  const whole = context?.process.duration_ns ?? 0;
  const move = (shift: number, zoom: number) => () =>
    context && moveWindow(context.state.span ?? { from: 0, to: whole }, whole, shift, zoom);
  const view = views[Number(event.key) - 1];
  const actions: Record<string, (() => unknown) | undefined> = {
    w: move(0, 0.5),
    s: move(0, 2),
    a: move(-0.5, 1),
    d: move(0.5, 1),
    0: () => select(null),
    p: () => document.getElementById("perfetto")?.click(),
    t: () => document.getElementById("theme")?.click(),
    "/": () => document.querySelector<HTMLElement>("input[type=search]:not([hidden])")?.focus(),
  };
  const action = view ? () => go({ view }) : actions[event.key.toLowerCase()];
  if (action) event.preventDefault();
  action?.();
}
