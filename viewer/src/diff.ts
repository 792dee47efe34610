import type { Difference, Report, Run } from "./data";
import { badge, h, panel, remark, styled } from "./dom";
import { findingList } from "./findings";
import { baseName, bytes, duration, shortName } from "./format";
import { table } from "./table";

function differences(id: string, rows: Difference[], areJudged: boolean): HTMLElement {
  const amount = (row: Difference, value: number) =>
    (row.unit === "bytes" ? bytes : duration)(value);
  const most = rows.reduce((top, row) => Math.max(top, row.a, row.b), 1);
  const pair = (row: Difference) => {
    const whole = id === "run" ? Math.max(row.a, row.b, 1) : most;
    return h(
      "div",
      { className: "pair" },
      ...[row.a, row.b].map((value) => styled(h("i"), { width: `${(100 * value) / whole}%` })),
    );
  };
  const change = (row: Difference) => {
    if (row.verdict === "same") return badge("same");
    const size = !row.a
      ? "new"
      : !row.b
        ? "gone"
        : `${row.b > row.a ? "+" : ""}${(100 * (row.b / row.a - 1)).toFixed(1)}%`;
    return badge(size, !areJudged ? "plain" : row.verdict === "worse" ? "bad" : "good");
  };
  return table<Difference>(
    `diff-${id}`,
    rows,
    [
      { title: "A", value: (row) => row.a, show: (row) => amount(row, row.a) },
      { title: "B", value: (row) => row.b, show: (row) => amount(row, row.b) },
      {
        title: "Change",
        value: (row) => (row.verdict === "same" ? 0 : Math.abs(row.b - row.a)),
        show: change,
      },
      { title: "Noise", value: (row) => row.noise, show: (row) => amount(row, row.noise) },
      { title: "A above B", value: (row) => row.b - row.a, show: pair },
      {
        title: "What",
        isText: true,
        value: (row) => row.name ?? "",
        show: (row) => h("span", { title: row.name ?? "" }, shortName(row.name ?? "")),
      },
    ],
    2,
  );
}

function side(letter: string, report: Report): HTMLElement {
  const [first] = report.processes;
  return panel(
    `side-${letter}`,
    `${letter}: ${baseName(first?.path ?? "")}`,
    first?.command ?? "",
    findingList(report),
  );
}

export function diff(run: Run): HTMLElement[] {
  if (!run.diff)
    return [
      panel(
        "diff",
        "Diff",
        "",
        remark("To compare two runs, start it as: cutrace view --diff A B"),
      ),
    ];
  const note = `For each ${run.diff.per}`;
  return [
    h("div", { className: "halves" }, side("A", run.base), side("B", run.report)),
    panel("diff-run", "The whole run", "", differences("run", run.diff.run, true)),
    panel(
      "diff-kernels",
      "Work on the device",
      note,
      differences("kernels", run.diff.kernels, true),
    ),
    panel(
      "diff-calls",
      "Calls on the host",
      `${note}. A call may be longer only because it waits for a busier device`,
      differences("calls", run.diff.calls, false),
    ),
  ];
}
