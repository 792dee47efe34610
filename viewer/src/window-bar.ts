// The selected window, and what can be done with it.
import type { Span } from "./data";
import { h } from "./dom";
import { baseName, duration, seconds } from "./format";
import { openInPerfetto } from "./perfetto";
import type { Source } from "./source";
import { type Context, select } from "./state";

const PUBLIC_PERFETTO = "https://ui.perfetto.dev";

/** Moves the window by a share of its length, and multiplies that length. */
export function moveWindow(span: Span, whole: number, shift: number, zoom: number): void {
  const length = Math.min(Math.max((span.to - span.from) * zoom, 1000), whole);
  const middle = (span.from + span.to) / 2 + shift * length;
  const from = Math.min(Math.max(middle - length / 2, 0), whole - length);
  select(length < whole ? { from, to: from + length } : null);
}

function timeInput(key: keyof Span, span: Span): HTMLElement {
  const input = h("input", { id: key, inputMode: "decimal", size: 9, value: seconds(span[key]) });
  input.onchange = () => {
    const chosen = { ...span, [key]: 1e9 * Number(input.value) };
    const isValid = chosen.from >= 0 && chosen.to > chosen.from;
    input.setCustomValidity(isValid ? "" : "Give seconds, with the start before the end.");
    if (input.reportValidity()) select(chosen);
  };
  return h("label", {}, key === "from" ? "From " : "to ", input, " s");
}

// The address is never taken from a link, which could then send the trace anywhere.
function handover({ run, process }: Context, cut: string): HTMLElement[] {
  const status = h("span", { id: "status", role: "status", className: "quiet" });
  const ui = h("input", {
    id: "perfetto-address",
    size: 22,
    ariaLabel: "Perfetto's address",
    title: "Perfetto's address",
  });
  ui.value = sessionStorage.getItem("perfetto") ?? run.perfetto ?? PUBLIC_PERFETTO;
  ui.onchange = () => sessionStorage.setItem("perfetto", ui.value);
  const onclick = () => {
    status.textContent = "Cutting the window…";
    openInPerfetto(ui.value, cut, baseName(process.path)).then(
      () => (status.textContent = "Sent to Perfetto."),
      (error: unknown) => (status.textContent = error instanceof Error ? error.message : ""),
    );
  };
  return [
    status,
    ui,
    h("button", { id: "perfetto", className: "primary", onclick }, "Open in Perfetto"),
    h("a", { className: "button", href: cut, download: "window.pftrace" }, "Download"),
  ];
}

export function windowBar(context: Context, source: Source, position: number): HTMLElement {
  const { state, slice, process } = context;
  const shown = { from: slice.from_ns, to: slice.to_ns };
  const span = source.cutAddress ? (state.span ?? shown) : shown;
  const isWidened = shown.to - shown.from > 1.1 * (span.to - span.from);
  const hint = state.span
    ? duration(span.to - span.from) +
      (isWidened ? `. The panels show ${duration(shown.to - shown.from)} around it` : "")
    : "Drag over a chart to select a window";
  const cut = source.cutAddress?.(position, state.span);
  const command = `cutrace cut --from ${seconds(span.from)}s --to ${seconds(span.to)}s TRACE`;
  return h(
    "div",
    { className: "window" },
    timeInput("from", span),
    timeInput("to", span),
    h("button", { id: "whole", disabled: !state.span, onclick: () => select(null) }, "Whole run"),
    h(
      "span",
      { className: "quiet grow", title: `The run lasts ${duration(process.duration_ns)}` },
      hint,
    ),
    ...(cut
      ? handover(context, cut)
      : [h("span", { className: "quiet" }, "For Perfetto: ", h("code", {}, command))]),
  );
}
