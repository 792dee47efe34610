import type { Diff, Difference, Differences, Report, Run } from "./data";
import { badge, bar, h, link, panel, remark } from "./dom";
import { findingList } from "./findings";
import { baseName, bytes, count, duration, shortName } from "./format";
import { frameText } from "./stacks";
import { go } from "./state";
import { type Column, table } from "./table";

const TITLES: Record<Differences, string> = {
  run: "The whole run",
  lines: "Device time by line",
  operators: "Device time by operator",
  kernels: "Work on the device",
  calls: "Calls on the host",
};

function change({ a, b, verdict }: Difference): string {
  if (verdict === "same") return "same";
  if (!a || !b) return a ? "gone" : "new";
  return b > 10 * a
    ? `${(b / a).toFixed(0)}x`
    : `${b > a ? "+" : ""}${(100 * (b / a - 1)).toFixed(1)}%`;
}

/** The figures are multiplied by `scale`. */
function differences(id: string, kind: Differences, rows: Difference[], scale = 1): HTMLElement {
  const amount = (value: number, row: Difference) =>
    (row.unit === "bytes" ? bytes : duration)(scale * value);
  const rate = (value: number) =>
    scale * value >= 100 ? count(scale * value) : String(Number((scale * value).toPrecision(3)));
  const most = rows.reduce((top, row) => Math.max(top, row.a, row.b), 1);
  const pair = (row: Difference) => {
    const whole = kind === "run" ? Math.max(row.a, row.b, 1) : most;
    return h("div", { className: "pair" }, bar(row.a / whole), bar(row.b / whole));
  };
  const tone = ({ verdict }: Difference) =>
    verdict === "same" ? "" : kind === "calls" ? "plain" : verdict === "worse" ? "bad" : "good";
  const name = (row: Difference) =>
    row.stack?.[0] ? frameText(row.stack[0], true) : (row.name ?? "");
  const counts: Column<Difference>[] = [
    { title: "Count in A", value: (row) => row.count_a, format: rate },
    { title: "in B", value: (row) => row.count_b, format: rate },
  ];
  const columns: Column<Difference>[] = [
    { title: "A", value: (row) => row.a, format: amount },
    { title: "B", value: (row) => row.b, format: amount },
    {
      title: "Change",
      value: (row) =>
        row.verdict === "same"
          ? 0
          : kind === "run"
            ? rows.length - rows.indexOf(row)
            : Math.abs(row.b - row.a),
      format: (_, row) => change(row),
      show: (row) => badge(change(row) + (row.fails ? ", fails" : ""), tone(row)),
    },
    { title: "Noise", value: (row) => row.noise, format: amount },
    ...(kind === "run" ? [] : counts),
    { title: "A above B", value: (row) => row.b - row.a, format: () => "", show: pair },
    { title: "What", isText: true, value: name, show: (row) => shortName(name(row)) },
  ];
  return table(id, rows, columns, { order: 2, rows: 10 });
}

function lists(diff: Diff, kind: Differences): HTMLElement[] {
  const caveat =
    kind === "calls" ? ". A call may be longer only because it waits for a busier device" : "";
  return [false, true].flatMap((isStartUp) => {
    const rows = diff[kind].filter((row) => row.start_up === isStartUp);
    const id = `diff-${kind}${isStartUp ? "-start-up" : ""}`;
    const changed = rows.filter((row) => row.verdict !== "same").length;
    const basis = isStartUp ? "Only at the start or end, in all" : `For each ${diff.per}`;
    const note = kind === "run" ? "" : `${basis}: ${changed} of ${rows.length} changed${caveat}`;
    const scale = isStartUp ? diff.length_a : 1;
    return rows.length ? panel(id, TITLES[kind], note, differences(id, kind, rows, scale)) : [];
  });
}

function side(letter: string, report: Report): HTMLElement {
  const [id, first] = [`side-${letter}`, report.processes[0]];
  const findings = findingList({
    id,
    report,
    findings: report.findings,
    hasLinks: letter === "B",
    isClosed: true,
  });
  return panel(id, `${letter}: ${baseName(first?.path ?? "")}`, first?.command ?? "", findings);
}

export function diff({ diff: compared, base, report }: Run): HTMLElement[] {
  if (!compared)
    return [
      panel(
        "diff",
        "Diff",
        "",
        remark("To compare two runs, start it as: cutrace view --diff A B"),
      ),
    ];
  const { headline, worse, per, length_a, length_b } = compared;
  const basis =
    per === "run"
      ? "They have no steps to go by, so whole runs are compared. "
      : `A has ${count(length_a)} ${per === "step" ? "steps" : "launches"} and B has ${count(length_b)}, so figures are for each one. `;
  const flame = link("See it as a flame graph", () => go({ view: "hotspots", against: "a" }));
  const top = panel("headline", headline, "", h("p", {}, basis, flame));
  top.classList.toggle("worse", worse);
  return [
    top,
    h("div", { className: "halves" }, side("A", base), side("B", report)),
    ...(Object.keys(TITLES) as Differences[]).flatMap((kind) => lists(compared, kind)),
  ];
}
