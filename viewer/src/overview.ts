import { type Band, timeChart } from "./chart";
import type { Device } from "./data";
import { h, legendRow, legendTable, panel, remark, themeColour } from "./dom";
import { findingsPanel } from "./findings";
import { duration, percent } from "./format";
import { memoryPanels } from "./memory";
import type { Context } from "./state";
import { stepsPanel } from "./steps";
import { sumOf } from "./sum";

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
  const whole = sumOf(device.states, (state) => state.total_ns);
  const rows = STATES.map((label, i) => {
    const measured = device.states[i]?.total_ns ?? 0;
    const estimated = device.states[STATES.length + i]?.total_ns ?? 0;
    return (
      measured + estimated > 0 &&
      legendRow(
        `var(--series-${i})`,
        i ? `Idle: ${label.replace(/^./, (c) => c.toLowerCase())}` : label,
        h("td", { title: String(measured) }, duration(measured)),
        h("td", { className: "estimate" }, estimated ? `~${duration(estimated)}` : ""),
        h("td", {}, percent((measured + estimated) / whole)),
      )
    );
  });
  const unknown = device.states[2 * STATES.length]?.total_ns ?? 0;
  const rest =
    unknown > 0 &&
    legendRow(
      "none",
      "Unknown",
      h("td"),
      h("td", { className: "estimate" }, duration(unknown)),
      h("td", {}, percent(unknown / whole)),
    );
  return legendTable(["Measured", "Estimated", "Share"], [...rows, rest]);
}

function devicePanel({ slice, process, names }: Context, device: Device): HTMLElement {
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
    unknown: [{ from: 0, to: names.recorded_from_ns }],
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

export function overview(context: Context): HTMLElement[] {
  const devices = context.slice.devices.map((device) => devicePanel(context, device));
  const noDevice = panel("no-device", "GPU", "", remark("No work on a device was timed here."));
  return [
    findingsPanel(context),
    ...(devices.length ? devices : [noDevice]),
    stepsPanel(context),
    ...memoryPanels(context, 120),
  ];
}
