// Live memory over time, and who holds it.
import { timeChart } from "./chart";
import type { Holdings, Names, Site, Span, Sparse } from "./data";
import { choice, controls, h, legendRow, legendTable, panel, remark, themeColour } from "./dom";
import { type Box, type Branch, flameGraph, frameBox } from "./flame";
import { bytes, duration } from "./format";
import { framesOf } from "./stacks";
import { type Context, go } from "./state";

const MOMENTS = {
  peak: "At the peak",
  end: "Never freed",
  window: "At the window's end",
  growth: "Growth over the window",
};
const DEPTHS = { own: "Your frames", all: "All frames" };
const LAST_BAND = 8;
const SMALLEST_PART = 200;

function unknownSpans({ names, process }: Context): Span[] {
  const after = { from: names.last_change_ns, to: process.duration_ns };
  return [{ from: 0, to: names.recorded_from_ns }, ...(process.ending === "cut" ? [after] : [])];
}

/** The words for an empty list, which must not speak for what was not read. */
export function noneFound(context: Context, words: string): string {
  const { run, process, names, slice } = context;
  if (slice.to_ns <= names.recorded_from_ns) return "This is before the trace begins.";
  const isWhole = process.ending !== "cut" && !run.problems.length;
  return isWhole ? words : "None in the part of the trace that could be read. The rest is unknown.";
}

function devicePanel(context: Context, memory: Holdings, height: number): HTMLElement {
  const { slice, names } = context;
  const hasPool = Object.keys(names.pools).length > 0;
  const bands = names.owners
    .map((label, i) => ({
      label,
      colour: themeColour(`owner-${i}`),
      values: memory.bands[i] ?? [],
      highest: memory.highest[i] ?? 0,
      // A sum of several owners is known only at the chart's points.
      isBound: i === LAST_BAND || (!i && hasPool),
    }))
    .filter(({ highest }) => highest);
  // What the pool has free lies on top of what is in use.
  if (hasPool && memory.highest[0]) bands.push(...bands.splice(0, 1));
  const lines = [
    { label: "All", colour: themeColour("text"), values: memory.all },
    { label: "Tensors", colour: themeColour("bad"), values: memory.tensors },
  ].filter(({ values }) => values.length);
  const most = Math.max(...memory.all);
  const rows = [
    ...lines.map((line) => ({ ...line, highest: Math.max(...line.values), isBound: false })),
    ...bands.filter(({ highest }) => highest >= most / SMALLEST_PART).toReversed(),
  ].map(({ colour, label, highest, isBound }) =>
    legendRow(
      colour,
      label,
      h("td", { title: String(highest) }, (isBound ? "≥ " : "") + bytes(highest)),
    ),
  );
  const chart = timeChart({
    label: "Live memory over time",
    slice,
    times: slice.edges_ns,
    bands,
    lines,
    unknown: unknownSpans(context),
    height,
    format: bytes,
    unit: 2,
  });
  return panel(
    `memory-${memory.device ?? "host"}`,
    memory.device === null ? "Pinned and managed memory" : `Memory on GPU ${memory.device}`,
    "Live bytes by owner. A line shows the highest level, however brief",
    h("div", { className: "beside" }, chart, legendTable(["Highest"], rows)),
  );
}

export function memoryPanels(context: Context, height: number): HTMLElement[] {
  const used = context.slice.holdings.filter(({ all }) => all.some(Boolean));
  if (!used.length)
    return [panel("memory", "Memory", "", remark(noneFound(context, "Nothing was live here.")))];
  const most = Math.max(...used.flatMap(({ all }) => all));
  const isWorthAChart = ({ device, all }: Holdings) =>
    device !== null || Math.max(...all) >= most / SMALLEST_PART;
  return used
    .filter(isWorthAChart)
    .map((memory) => devicePanel(context, memory, memory.device === null ? 110 : height));
}

function siteBoxes(names: Names, site: Site, isWhole: boolean): Box[] {
  if (site.rest) return [{ label: "tensors that were not sampled", tone: "plain" }];
  const all = framesOf(names, site.stack);
  const own = all.filter((frame) => frame.user);
  const label = site.kind === "tensor" ? "tensors" : `${site.kind} memory, by ${site.call ?? "?"}`;
  const frames = isWhole ? all : own.length ? own : all.slice(-1);
  return [...frames.map(frameBox), { label, tone: "plain" }];
}

// Tensors lie inside the pool's segments, so those add only what the tensors leave free.
function branchesOf(names: Names, amounts: Sparse, isWhole: boolean): Branch[] {
  const devices = new Set(Object.values(names.sites).map((site) => site.device));
  const deviceBox = (device: number | null): Box[] =>
    devices.size > 1
      ? [{ label: device === null ? "no one GPU" : `GPU ${device}`, tone: "plain" }]
      : [];
  const free = new Map<number | null, number>();
  const branches = amounts.flatMap(([id, amount]) => {
    const isPool = id in names.pools;
    const site = names.sites[id] ?? names.pools[id];
    if (!site || !amount) return [];
    if (isPool || site.kind === "tensor")
      free.set(site.device, (free.get(site.device) ?? 0) + (isPool ? amount : -amount));
    return isPool
      ? []
      : { boxes: [...deviceBox(site.device), ...siteBoxes(names, site, isWhole)], amount };
  });
  for (const [device, amount] of free) {
    const label = "free in the framework's pool";
    if (amount > 0)
      branches.push({ boxes: [...deviceBox(device), { label, tone: "graph" }], amount });
  }
  return branches;
}

export function holdersPanel(context: Context): HTMLElement {
  const { state, names, slice } = context;
  const moment = state.oneOf("flame", MOMENTS, "peak");
  const depth = state.oneOf("frames", DEPTHS, "own");
  const ofSites = (key: "at_peak" | "at_end"): Sparse =>
    Object.entries({ ...names.sites, ...names.pools }).map(([id, site]) => [Number(id), site[key]]);
  const [amounts, note] = {
    peak: [ofSites("at_peak"), `At ${duration(names.peak_ns)}`] as const,
    end: [ofSites("at_end"), "What the program left behind"] as const,
    window: [[...slice.live, ...slice.pooled] as Sparse, `At ${duration(slice.to_ns)}`] as const,
    growth: [slice.growth, `From ${duration(slice.from_ns)} to ${duration(slice.to_ns)}`] as const,
  }[moment];
  const branches = branchesOf(names, amounts, depth === "all");
  return panel(
    "flame",
    "Who holds it",
    `${note}. Click a box to zoom`,
    controls(
      choice("flame", MOMENTS, moment, (flame) => go({ flame })),
      choice("frames", DEPTHS, depth, (frames) => go({ frames })),
    ),
    branches.length
      ? flameGraph({ branches, format: bytes })
      : remark(noneFound(context, "Nothing.")),
  );
}
