// The views of kernels and of calls.
import { workCharges } from "./charges";
import type { Frame, Row, WorkRow } from "./data";
import { bar, type Child, disclosure, h, link, panel, styled } from "./dom";
import { count, duration, lineName, workName } from "./format";
import { stackDetails, stackSummary } from "./stacks";
import { type Context, openLine } from "./state";
import { type Column, table } from "./table";

const time = (ns: number) => (ns ? duration(ns) : "–");
const tallest = (row: Row) => Math.max(...row.histogram.map(([, times]) => times));

function sparkline(row: Row): HTMLElement {
  const place = (ns: number) => Math.round(2 * Math.log2(ns));
  const first = place(row.histogram[0]?.[0] ?? 1);
  const bars = row.histogram.map(([ns, times]) =>
    styled(h("i", { title: `${count(times)} from ${duration(ns)}` }), {
      height: `${Math.max(16 * (times / tallest(row)), 2)}px`,
      gridColumn: String(place(ns) - first + 1),
    }),
  );
  return h("div", { className: "sparkline" }, ...bars);
}

function nameCell(row: Row, short: string, whole: string): HTMLElement {
  const bucket = ([ns, times]: Row["histogram"][number]) => [
    h("span", {}, `≥ ${duration(ns)}`),
    h("b", {}, count(times)),
    h("div", {}, bar(times / tallest(row))),
  ];
  return disclosure(`row ${whole}`, [short], () => [
    whole !== short && h("p", {}, whole),
    h("div", { className: "histogram" }, ...row.histogram.flatMap(bucket)),
  ]);
}

const COUNTS: Column<Row>[] = [
  { title: "Count", value: (row) => row.count, format: count },
  { title: "Timed", value: (row) => row.timed, format: count },
  { title: "Spread", value: (row) => row.histogram.length, format: () => "", show: sparkline },
];

/** For each row of work, the lines that launch it, costliest first. */
function launchLines({ names, slice }: Context): Map<number, Frame[]> {
  const sums = new Map<string, { work: number; frame: Frame; ns: number }>();
  for (const { work, frames, ns } of workCharges(names, slice, "launched")) {
    const frame = frames.at(-1);
    if (!frame) continue;
    const key = `${work} ${lineName(frame)}`;
    sums.set(key, { work, frame, ns: ns + (sums.get(key)?.ns ?? 0) });
  }
  const lines = new Map<number, Frame[]>();
  for (const { work, frame } of [...sums.values()].sort((a, b) => b.ns - a.ns))
    lines.set(work, [...(lines.get(work) ?? []), frame]);
  return lines;
}

function linesCell(key: string, frames: Frame[]): Child {
  const [first, ...rest] = frames.map((frame) => link(lineName(frame), () => openLine(frame)));
  if (!first) return h("span", { className: "quiet" }, "no line");
  if (!rest.length) return h("code", {}, first);
  return disclosure(`lines ${key}`, [first, ` +${rest.length}`], () =>
    rest.map((each) => h("p", {}, each)),
  );
}

export function kernels(context: Context): HTMLElement[] {
  const { state, slice, names } = context;
  const lines = launchLines(context);
  const rows = slice.work.flatMap((row) => {
    const work = names.work[row.row];
    return work ? { ...row, work, frames: lines.get(row.row) ?? [] } : [];
  });
  const estimate = (ns: number, row: WorkRow) =>
    (ns && row.timed < row.count ? "~" : "") + time(ns);
  const ofWindow: Column<WorkRow> = {
    title: "Ran here",
    value: (row) => row.ran_ns,
    format: (ns) => (ns ? "~" : "") + time(ns),
  };
  const ofRun: Column<WorkRow> = {
    title: "Bound",
    value: (row) => row.run_error_ns ?? -1,
    format: (ns) => (ns < 0 ? "unknown" : `±${duration(ns)}`),
  };
  const columns: Column<(typeof rows)[number]>[] = [
    { title: "Total", value: (row) => row.total_ns, format: estimate },
    state.span ? ofWindow : ofRun,
    { title: "Mean", value: (row) => row.total_ns / (row.count || 1), format: estimate },
    { title: "Median", value: (row) => row.work.median_ns, format: time },
    { title: "p99", value: (row) => row.work.p99_ns, format: time },
    ...COUNTS,
    {
      title: "Launched at",
      value: (row) => row.frames.map(lineName).join(", "),
      show: (row) => linesCell(workName(row.work), row.frames),
    },
    {
      title: "Kernel or copy",
      isText: true,
      value: (row) => workName(row.work),
      show: (row) => nameCell(row, workName(row.work, true), workName(row.work)),
    },
  ];
  const note = state.span
    ? "The total is of what was launched in this window. The median and p99 are the whole run's"
    : "A ~ marks an estimate. Open a row for its histogram";
  const order = rows.some((row) => row.count) ? 0 : 1;
  return [panel("kernels", "Work on the device", note, table("kernels", rows, columns, { order }))];
}

export function calls({ slice, names }: Context): HTMLElement[] {
  const name = (row: Row) => names.calls[row.row] ?? "";
  const columns: Column<Row>[] = [
    { title: "Total", value: (row) => row.total_ns, format: time },
    { title: "Mean", value: (row) => row.total_ns / (row.timed || row.count), format: time },
    {
      title: "Longest in the run",
      value: (row) => names.longest_calls_ns[row.row] ?? 0,
      format: time,
    },
    ...COUNTS,
    {
      title: "Call",
      isText: true,
      value: name,
      show: (row) => nameCell(row, name(row), name(row)),
    },
  ];
  const failures = slice.failures.flatMap(([position, times]) => {
    const failure = names.failures[position];
    return failure ? { ...failure, times } : [];
  });
  const errors = table("errors", failures, [
    { title: "Count", value: (each) => each.times, format: count },
    { title: "Call", value: (each) => each.call },
    { title: "Result", value: (each) => each.result ?? "" },
    {
      title: "Stack",
      isText: true,
      value: (each) => stackSummary(names, each.stack),
      show: (each) => stackDetails(names, each.stack, each.call),
    },
  ]);
  const note = "Begun in this window. Chatty getters are counted but not timed";
  return [
    panel("calls", "Calls on the host", note, table("calls", slice.calls, columns)),
    panel("errors", "Errors", "In this window", errors),
  ];
}
