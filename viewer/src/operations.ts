// The views of kernels and of calls.
import type { Row } from "./data";
import { type Child, h, panel, styled } from "./dom";
import { count, duration } from "./format";
import { stackDetails, stackSummary } from "./stacks";
import type { Context } from "./state";
import { type Column, table } from "./table";

function bars(row: Row, withLabels: boolean): HTMLElement {
  const most = Math.max(...row.histogram.map(([, times]) => times));
  const place = (ns: number) => Math.round(2 * Math.log2(ns));
  const first = place(row.histogram[0]?.[0] ?? 1);
  const elements = row.histogram.map(([ns, times]) =>
    styled(
      h(
        "div",
        { title: `${count(times)} from ${duration(ns)}` },
        withLabels && h("span", {}, count(times)),
        styled(h("i"), { height: `${Math.max((withLabels ? 90 : 16) * (times / most), 2)}px` }),
        withLabels && h("span", {}, `≥ ${duration(ns)}`),
      ),
      { gridColumn: String(place(ns) - first + 1) },
    ),
  );
  return h("div", { className: withLabels ? "histogram" : "histogram small" }, ...elements);
}

function nameCell(row: Row, short: string, whole: string): HTMLElement {
  const details = h("details", {}, h("summary", {}, short));
  details.addEventListener(
    "toggle",
    () => details.append(h("p", {}, whole === short ? "" : whole), bars(row, true)),
    { once: true },
  );
  return details;
}

function timeColumns(isEstimate: (row: Row) => boolean, mean: (row: Row) => number): Column<Row>[] {
  const time = (row: Row, ns: number): Child =>
    ns
      ? h(
          "span",
          { className: isEstimate(row) ? "estimate" : "" },
          (isEstimate(row) ? "~" : "") + duration(ns),
        )
      : "–";
  return [
    { title: "Total", value: (row) => row.total_ns, show: (row) => time(row, row.total_ns) },
    { title: "Mean", value: mean, show: (row) => time(row, mean(row)) },
    { title: "Count", value: (row) => row.count, show: (row) => count(row.count) },
    { title: "Timed", value: (row) => row.timed, show: (row) => count(row.timed) },
    { title: "Spread", value: (row) => row.histogram.length, show: (row) => bars(row, false) },
  ];
}

export function kernels({ slice, names }: Context): HTMLElement[] {
  const work = (row: Row) => {
    const { kind = "", name, short } = names.work[row.row] ?? {};
    const prefix = kind === "copy" ? "Memcpy " : "";
    return { name: prefix + (name ?? ""), short: prefix + (short ?? "") };
  };
  const columns: Column<Row>[] = [
    ...timeColumns(
      (row) => row.timed < row.count,
      (row) => row.total_ns / row.count,
    ),
    {
      title: "Kernel or copy",
      isText: true,
      value: (row) => work(row).name,
      show: (row) => nameCell(row, work(row).short, work(row).name),
    },
  ];
  const note = "Launched in this window. A ~ marks an estimate. Open a row for its histogram";
  return [panel("kernels", "Work on the device", note, table("kernels", slice.work, columns, 0))];
}

export function calls({ slice, names }: Context): HTMLElement[] {
  const name = (row: Row) => names.calls[row.row] ?? "";
  const columns: Column<Row>[] = [
    ...timeColumns(
      () => false,
      (row) => row.total_ns / (row.timed || row.count),
    ),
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
  const errors = table(
    "errors",
    failures,
    [
      { title: "Count", value: (each) => each.times, show: (each) => count(each.times) },
      { title: "Call", value: (each) => each.call },
      { title: "Result", value: (each) => each.result ?? "" },
      {
        title: "Stack",
        isText: true,
        value: (each) => stackSummary(names, each.stack),
        show: (each) => stackDetails(names, each.stack),
      },
    ],
    0,
  );
  return [
    panel(
      "calls",
      "Calls on the host",
      "Begun in this window. Chatty getters are counted but not timed",
      table("calls", slice.calls, columns, 0),
    ),
    panel("errors", "Errors", "In this window", errors),
  ];
}
