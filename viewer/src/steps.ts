// The run's phases, each step's time, and the slowest steps.
import { timeChart } from "./chart";
import type { SlowStep } from "./data";
import { h, legendTable, link, panel, remark, styled, themeColour } from "./dom";
import { count, duration, shortName } from "./format";
import { type Context, select, selectMoment } from "./state";

const MOST_POINTS = 2048;
// Beyond this, a linear scale would flatten the usual steps.
const WIDEST_RATIO = 10;
const CAUSES: Partial<Record<string, string>> = {
  busy: "the device was busy",
  host_elsewhere: "the host was elsewhere",
  blocking_call: "a blocking call",
  allocation: "allocations or frees",
  module_load: "module loads or JIT",
  other_stream: "another stream",
  callback: "a callback",
  launch_overhead: "launch overhead",
};

function phaseStrip({ names, slice }: Context): HTMLElement {
  const share = (ns: number) => `${(100 * ns) / (slice.to_ns - slice.from_ns)}%`;
  const parts = names.phases.flatMap((phase) => {
    const [from, to] = [Math.max(phase.from, slice.from_ns), Math.min(phase.to, slice.to_ns)];
    if (from >= to) return [];
    const title = `${phase.title}: ${duration(phase.to - phase.from)}`;
    const button = h(
      "button",
      { title, className: phase.name, onclick: () => select(phase) },
      phase.title,
    );
    return styled(button, { left: share(from - slice.from_ns), width: share(to - from) });
  });
  return h("div", { className: "phases", role: "group", ariaLabel: "Phases" }, ...parts);
}

function stepChart({ slice }: Context): HTMLElement {
  const steps = slice.steps.map(([number, at_ns, duration_ns]) => ({ number, at_ns, duration_ns }));
  const values = steps.map((step) => step.duration_ns);
  if (!steps.length) return remark("No step lies in this window.");
  const clamp = (ns: number) => Math.min(Math.max(ns, slice.from_ns), slice.to_ns);
  return timeChart({
    height: 120,
    label: "Each step's time",
    slice,
    times: steps.map((step) => clamp(step.at_ns + step.duration_ns / 2)),
    bands: [{ label: "took", colour: themeColour("accent"), values }],
    isLogarithmic: Math.max(...values) > WIDEST_RATIO * Math.min(...values),
    format: duration,
    points: {
      describe: (i) => `Step ${count(steps[i]?.number ?? 0)}`,
      choose: (i) => steps[i] && selectMoment(steps[i]),
    },
  });
}

function slowRow(step: SlowStep): HTMLElement {
  const name = link(`Step ${count(step.number)}`, () => selectMoment(step));
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, name, `: ${CAUSES[step.cause] ?? step.cause}`),
    h("td", { title: String(step.duration_ns) }, duration(step.duration_ns)),
  );
}

export function stepsPanel(context: Context): HTMLElement {
  const { steps, no_steps } = context.process;
  const beside = (...parts: HTMLElement[]) => h("div", { className: "beside" }, ...parts);
  if (!steps) {
    const why = `It has no steps${no_steps ? `: ${no_steps}` : ""}. An NVTX range around each would mark them.`;
    return panel("steps", "Phases", "", beside(phaseStrip(context), remark(why)));
  }
  const note =
    `${count(steps.count)} in the run, with a median of ${duration(steps.median_ns)}. ` +
    `Click one to select it` +
    (steps.count > MOST_POINTS ? ". A point is the slowest of its neighbours" : "");
  const chart = h(
    "div",
    { title: `Steps are marked by ${shortName(steps.marker ?? "")}` },
    phaseStrip(context),
    stepChart(context),
  );
  const slowest = legendTable(["Slowest after the warm-up"], steps.slowest.map(slowRow));
  return panel("steps", "Steps", note, beside(chart, slowest));
}
