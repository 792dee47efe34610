// Where the device's time went, where the host was while it idled, and the source of both.
import { CLOCKS, type Clock, idleCharges, type WorkCharge, workCharges } from "./charges";
import type { Line, Names, Slice } from "./data";
import { type Child, choice, controls, h, panel, remark } from "./dom";
import { type Box, type Branch, flameGraph, frameBox } from "./flame";
import { duration, workName } from "./format";
import { listing } from "./listing";
import { type Context, go } from "./state";
import { sumOf } from "./sum";

const GROUPINGS = { line: "By line", layer: "By layer", operator: "By operator" };
const BASELINES = { none: "Time", run: "Against the whole run", a: "Against A" };

interface Side {
  names: Names;
  slice: Slice;
  scale: number;
}

function boxesOf(names: Names, charge: WorkCharge, grouping: keyof typeof GROUPINGS): Box[] {
  const { layers, operator, backward } = charge.place;
  const work = names.work[charge.work];
  const tone = backward && grouping !== "operator" ? "backward" : "python";
  const operators: Box[] = operator ? [{ label: operator, tone }] : [];
  const outer = {
    line: charge.frames.map(frameBox),
    layer: layers.map((label): Box => ({ label, tone: "own" })),
    operator: operators,
  }[grouping];
  const inner: (Box | false | undefined)[] = [
    !outer.length && { label: `no ${grouping}`, tone: "plain" },
    backward && { label: "backward", tone: "backward" },
    charge.isInGraph && { label: "in a graph", tone: "graph" },
    grouping !== "operator" && operators[0],
    work && {
      label: workName(work, true),
      detail: workName(work),
      tone: backward ? "backward" : "native",
    },
  ];
  return [...outer, ...inner.flatMap((box) => (box ? [box] : []))];
}

// What the host did comes right under the user's line. Python's importer would fill the page.
function idleBranches({ names, slice, scale }: Side): Branch[] {
  return idleCharges(names, slice).map(({ frames, doing, ns }) => {
    const shown = frames.filter(({ file }) => !file?.startsWith("<frozen "));
    const own = shown.findLastIndex((frame) => frame.user) + 1;
    const boxes = shown.map(frameBox).toSpliced(own, 0, { label: doing, tone: "plain" });
    return { boxes, amount: scale * ns };
  });
}

// The other side is scaled to as much work as the window has: by launches, and for A by steps.
async function baseline(context: Context, key: "run" | "a"): Promise<Side> {
  const { source, run, position, names, slice } = context;
  const launches = ({ paths }: Slice) => sumOf(paths, ([, , , count]) => count);
  const whole = await source.slice(position, null);
  const share = launches(slice) / (launches(whole) || 1);
  if (key === "run" || !run.diff) return { names, slice: whole, scale: share };
  const twin = run.report.processes.length + Math.min(position, run.base.processes.length - 1);
  return {
    names: await source.names(twin),
    slice: await source.slice(twin, null),
    scale: (share * run.diff.length_b) / run.diff.length_a,
  };
}

export async function hotspots(context: Context): Promise<HTMLElement[]> {
  const { state, run, names, slice } = context;
  const grouping = state.oneOf("by", GROUPINGS, "line");
  const hasLaunches = slice.work.some((row) => row.count);
  const clock: Clock = !state.span
    ? "launched"
    : state.oneOf("clock", CLOCKS, hasLaunches ? "launched" : "ran");
  const baselines = {
    none: BASELINES.none,
    ...(state.span && { run: BASELINES.run }),
    ...(run.diff && { a: BASELINES.a }),
  };
  const against = state.oneOf<keyof typeof BASELINES>("against", baselines, "none");
  const other = against === "none" ? null : await baseline(context, against);
  const source = await listing(context, clock);
  const pick = (line: Line) => void source.show(line);

  const flame = (branchesOf: (side: Side) => Branch[], ifEmpty: string): Child => {
    const branches = branchesOf({ names, slice, scale: 1 });
    const before = other ? branchesOf(other) : undefined;
    return [...branches, ...(before ?? [])].some(({ amount }) => amount)
      ? flameGraph({ branches, before, format: duration, pick })
      : remark(ifEmpty);
  };
  const workBranches = (side: Side) =>
    workCharges(side.names, side.slice, clock).map((charge) => ({
      boxes: boxesOf(side.names, charge, grouping),
      amount: side.scale * charge.ns,
    }));
  const note = other
    ? "Red grew and green shrank, for the same amount of work"
    : "Estimated from the work that was timed. Click a box to zoom, and for its source";
  const device = panel(
    "device-time",
    "Device time",
    note,
    controls(
      choice("by", GROUPINGS, grouping, (by) => go({ by })),
      state.span && choice("clock", CLOCKS, clock, (key) => go({ clock: key })),
      Object.keys(baselines).length > 1 &&
        choice("against", baselines, against, (key) => go({ against: key })),
    ),
    flame(workBranches, "No work on a device was timed here."),
  );
  const idle = panel(
    "idle-time",
    "While the device idled",
    "Where the host was",
    flame(idleBranches, "No idle time is charged to the host here."),
  );
  return [device, h("div", { className: "halves" }, idle, source.element)];
}
