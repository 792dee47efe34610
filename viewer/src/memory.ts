import flamegraph, { type FlameNode } from "d3-flame-graph";
import { select as selectElement } from "d3-selection";
import { timeChart } from "./chart";
import type { Frame, Leak, Names, Sparse } from "./data";
import {
  badge,
  choice,
  h,
  legendTable,
  panel,
  remark,
  styled,
  themeColour,
  whenSized,
} from "./dom";
import { baseName, bytes, count, duration } from "./format";
import { framesOf, frameText, stackDetails, stackSummary } from "./stacks";
import { type Context, go } from "./state";
import { table } from "./table";

const MOMENTS = {
  peak: "At the peak",
  end: "Never freed",
  window: "At the window's end",
  growth: "Growth over the window",
};
const DEPTHS = { own: "Your frames", all: "All frames" };

export function memoryPanel({ slice, names }: Context, height: number): HTMLElement {
  const owners = names.owners.map((label, i) => ({
    label,
    colour: themeColour(`owner-${i}`),
    values: slice.memory[i] ?? [],
  }));
  const bands = owners.filter(({ values }) => values.some(Boolean));
  if (!bands.length) return panel("memory", "Memory", "", remark("Nothing was live here."));
  const highest = Math.max(...bands.flatMap(({ values }) => values));
  const rows = bands
    .filter(({ values }) => Math.max(...values) >= highest / 200)
    .toReversed()
    .map(({ label, colour, values }) =>
      h(
        "tr",
        {},
        h("th", { scope: "row", title: label }, styled(h("i"), { background: colour }), label),
        h("td", {}, bytes(Math.max(...values))),
      ),
    );
  const chart = timeChart({
    label: "Live memory over time",
    slice,
    times: slice.edges_ns,
    bands,
    height,
    format: bytes,
    unit: 2,
  });
  const note = "Live bytes by owner, pinned memory included";
  return panel(
    "memory",
    "Memory",
    note,
    h("div", { className: "beside" }, chart, legendTable(["Highest"], rows)),
  );
}

function frameColour(frame: Frame): string {
  return themeColour(frame.user ? "flame-own" : frame.python ? "flame-python" : "flame-native");
}

// The place comes first, since a narrow box shows only the start.
function frameLabel(frame: Frame): string {
  const name = frame.function ?? "?";
  return frame.line ? `${baseName(frame.file ?? "")}:${frame.line} ${name}` : name;
}

function flameTree(names: Names, amounts: Sparse, isWhole: boolean): FlameNode {
  const node = (name: string, detail: string, colour: string): FlameNode => ({
    name,
    detail,
    colour,
    value: 0,
    children: [],
  });
  const root = node("", "All", themeColour("flame-root"));
  for (const [position, value] of amounts) {
    const site = names.sites[position];
    if (!site || !value) continue;
    const all = framesOf(names, site.stack);
    const own = all.filter((frame) => frame.user);
    const frames = isWhole ? all : own.length ? own : all.slice(-1);
    const leaf = `${site.kind} memory, by ${site.call ?? "PyTorch"}`;
    let parent = root;
    root.value += value;
    for (const step of [
      ...frames.map((frame) => node(frameLabel(frame), frameText(frame), frameColour(frame))),
      node(leaf, leaf, root.colour),
    ]) {
      const known = parent.children.find((child) => child.detail === step.detail);
      if (!known) parent.children.push(step);
      parent = known ?? step;
      parent.value += value;
    }
  }
  root.name = `All: ${bytes(root.value)}`;
  return root;
}

function flamePanel({ state, names, slice }: Context): HTMLElement {
  const moment = state.oneOf("flame", MOMENTS, "peak");
  const depth = state.oneOf("frames", DEPTHS, "own");
  const ofSites = (key: "at_peak" | "at_end"): Sparse =>
    Object.entries(names.sites).map(([id, site]) => [Number(id), site[key]]);
  const [amounts, note] = {
    peak: [ofSites("at_peak"), `At ${duration(names.peak_ns)}`] as const,
    end: [ofSites("at_end"), "What the program left behind"] as const,
    window: [slice.live, `At ${duration(slice.to_ns)}`] as const,
    growth: [slice.growth, `From ${duration(slice.from_ns)} to ${duration(slice.to_ns)}`] as const,
  }[moment];
  const root = flameTree(names, amounts, depth === "all");
  const area = h("div", { className: "flame" });
  whenSized(area, (width) => {
    area.replaceChildren();
    const chart = flamegraph()
      .width(width)
      .cellHeight(22)
      .minFrameSize(2)
      .transitionDuration(0)
      .inverted(true)
      .sort(true)
      .setLabelHandler(({ data }) => `${data.detail}: ${bytes(data.value)}`)
      .setColorMapper(({ data }) => data.colour);
    selectElement(area).datum(structuredClone(root)).call(chart);
  });
  const controls = h(
    "div",
    { className: "controls" },
    choice("flame", MOMENTS, moment, (flame) => go({ flame })),
    choice("frames", DEPTHS, depth, (frames) => go({ frames })),
  );
  return panel(
    "flame",
    "Who holds it",
    `${note}. Click a frame to zoom`,
    controls,
    root.value ? area : remark("Nothing."),
  );
}

function leakPanel({ names }: Context): HTMLElement {
  const marks = (leak: Leak) =>
    h(
      "span",
      {},
      leak.growing && badge("growing", "bad"),
      leak.kept && badge("kept by a library"),
      leak.sampled && badge("sampled: at least this"),
    );
  const leaks = table<Leak>(
    "leaks",
    names.leaks,
    [
      { title: "Bytes", value: (leak) => leak.bytes, show: (leak) => bytes(leak.bytes) },
      { title: "Count", value: (leak) => leak.count, show: (leak) => count(leak.count) },
      { title: "Kind", value: (leak) => leak.kind },
      { title: "Owner", value: (leak) => leak.owner ?? "" },
      { title: "Note", value: (leak) => 2 * Number(leak.growing) + Number(leak.kept), show: marks },
      {
        title: "Allocated at",
        isText: true,
        value: (leak) => stackSummary(names, leak.stack),
        show: (leak) => stackDetails(names, leak.stack),
      },
    ],
    0,
  );
  return panel("leaks", "Never freed", "For the whole run", leaks);
}

export function memory(context: Context): HTMLElement[] {
  return [memoryPanel(context, 210), flamePanel(context), leakPanel(context)];
}
