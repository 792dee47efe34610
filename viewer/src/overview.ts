import { type Band, timeChart } from "./chart";
import type { Device } from "./data";
import { h, legendTable, panel, remark, styled, themeColour } from "./dom";
import { findingList } from "./findings";
import { count, duration, percent, shortName } from "./format";
import { memoryPanel } from "./memory";
import type { Context } from "./state";

const STATES = [
  "Busy",
  "Host elsewhere",
  "Blocking call",
  "Allocation or free",
  "Module load or JIT",
  "Wait on another stream",
  "Callback",
  "Launch overhead",
];

function legend(device: Device): HTMLElement {
  const whole = device.states.reduce((sum, state) => sum + state.total_ns, 0);
  const rows = STATES.map((label, i) => {
    const measured = device.states[i]?.total_ns ?? 0;
    const estimated = device.states[STATES.length + i]?.total_ns ?? 0;
    const swatch = styled(h("i"), { background: `var(--series-${i})` });
    return (
      measured + estimated > 0 &&
      h(
        "tr",
        {},
        h(
          "th",
          { scope: "row" },
          swatch,
          i ? `Idle: ${label.replace(/^./, (c) => c.toLowerCase())}` : label,
        ),
        h("td", { title: String(measured) }, duration(measured)),
        h("td", { className: "estimate" }, estimated ? `~${duration(estimated)}` : ""),
        h("td", {}, percent((measured + estimated) / whole)),
      )
    );
  });
  const unknown = device.states[2 * STATES.length]?.total_ns ?? 0;
  const rest =
    unknown > 0 &&
    h(
      "tr",
      {},
      h("th", { scope: "row" }, h("i"), "Unknown"),
      h("td"),
      h("td", { className: "estimate" }, duration(unknown)),
      h("td", {}, percent(unknown / whole)),
    );
  return legendTable(["Measured", "Estimated", "Share"], [...rows, rest]);
}

function devicePanel({ slice, process }: Context, device: Device): HTMLElement {
  const bands = STATES.flatMap((label, i) =>
    [false, true].map((isEstimate): Band => ({
      label: label + (isEstimate ? " (estimated)" : ""),
      colour: themeColour(`series-${i}`),
      values: device.states[i + (isEstimate ? STATES.length : 0)]?.permille ?? [],
      isEstimate,
    })),
  ).filter((band) => band.values.length);
  const name = process.devices.find((each) => each.index === device.device)?.name ?? "";
  const note = bands.some((band) => band.isEstimate)
    ? ". Striped time, and figures with ~, were not measured but estimated"
    : "";
  const chart = timeChart({
    label: "The device's busy and idle share over time",
    slice,
    times: slice.edges_ns,
    bands,
    top: 1000,
    height: 140,
    format: (permille) => `${Math.round(permille / 10)}%`,
  });
  return panel(
    `device-${device.device}`,
    `GPU ${device.device}`,
    name + note,
    h("div", { className: "beside" }, chart, legend(device)),
  );
}

function stepsPanel({ slice, process: { steps } }: Context): HTMLElement {
  if (!steps)
    return panel(
      "steps",
      "Steps",
      "",
      remark("Nothing repeats. An NVTX range around each step would mark them."),
    );
  // The first step loads and compiles, and would flatten all the others.
  const later = slice.steps.filter(([number]) => number > 1).map(([, , ns]) => ns);
  const top = 1.15 * Math.max(...later, steps.median_ns);
  const cutOff = slice.steps.filter(([, , ns]) => ns > top);
  const chart = timeChart({
    top,
    height: 110,
    label: "Each step's time",
    slice,
    times: slice.steps.map(([, at]) => at),
    bands: [
      { label: "took", colour: themeColour("accent"), values: slice.steps.map(([, , ns]) => ns) },
    ],
    asPoints: true,
    format: duration,
    describe: (i) => `Step ${count(slice.steps[i]?.[0] ?? 0)}`,
  });
  const facts = [
    ["Steps in the run", count(steps.count)],
    ["Median", duration(steps.median_ns)],
    ...cutOff.map(([, , ns]) => ["The first, above the chart", duration(ns)]),
  ];
  const rows = facts.map(([label = "", value = ""]) =>
    h("tr", {}, h("th", { scope: "row" }, label), h("td", {}, value)),
  );
  const note = `Marked by ${shortName(steps.marker ?? "")}${steps.count > 2048 ? ". A point is the slowest of its neighbours" : ""}`;
  const content = slice.steps.length ? chart : remark("No step starts in this window.");
  return panel(
    "steps",
    "Steps",
    note,
    h("div", { className: "beside" }, content, h("table", { className: "legend" }, ...rows)),
  );
}

export function overview(context: Context): HTMLElement[] {
  const { devices } = context.slice;
  const { report } = context.run;
  const endings = report.findings.filter((finding) => finding.ending);
  const others = report.findings.filter((finding) => !finding.ending);
  return [
    ...(endings.length ? [panel("ending", "How it ended", "", findingList(report, endings))] : []),
    panel(
      "findings",
      "Findings",
      "For the steady state, costliest first",
      findingList(report, others),
    ),
    ...devices.map((device) => devicePanel(context, device)),
    ...(devices.length
      ? []
      : [panel("no-device", "GPU", "", remark("No work on a device was timed here."))]),
    stepsPanel(context),
    memoryPanel(context, 120),
  ];
}
