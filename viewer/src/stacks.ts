import type { Frame, Line, Names, Stack } from "./data";
import { disclosure, h } from "./dom";
import { baseName } from "./format";

export function framesOf(names: Names, stack: Stack): Frame[] {
  return stack.flatMap((position) => names.frames[position] ?? []);
}

export function frameText(frame: Line, isShort = false): string {
  const file = isShort ? baseName(frame.file ?? "") : (frame.file ?? "");
  const place = frame.line ? `${file}:${frame.line}` : file;
  return `${frame.function ?? "?"}${place ? ` (${place})` : ""}`;
}

/** The user's own innermost line, or else the innermost of any. */
export function stackSummary(names: Names, stack: Stack): string {
  const frames = framesOf(names, stack);
  const frame = frames.findLast((each) => each.user) ?? frames.at(-1);
  return frame ? frameText(frame, true) : "No stack was recorded";
}

export function stackDetails(names: Names, stack: Stack, key: string): HTMLElement {
  if (!stack.length) return h("span", { className: "quiet" }, stackSummary(names, stack));
  const item = (frame: Frame) =>
    h("li", { className: frame.user ? "" : "quiet" }, frameText(frame));
  return disclosure(`${key} ${stack.join()}`, [stackSummary(names, stack)], () => [
    h("ol", {}, ...framesOf(names, stack).reverse().map(item)),
  ]);
}
