import type { Process, Rank, Run } from "./data";
import { badge, choice, h, panel, themeColour, whenSized } from "./dom";
import { count, duration, processName } from "./format";
import { go, type State } from "./state";

const MEASURES = {
  waiting: "Time in NCCL",
  own: "Time in other work",
  launches: "Launches a second",
};

function strip(
  run: Run,
  rank: Rank,
  process: Process,
  values: number[],
  most: number,
): HTMLElement {
  const canvas = h("canvas", { height: 1, role: "img", ariaLabel: "Its activity over time" });
  return whenSized(h("div", { className: "strip" }, canvas), (width) => {
    canvas.width = width;
    const pen = canvas.getContext("2d");
    if (!pen) return;
    const scale = width / run.span_ns;
    const [left, extent] = [rank.offset_ns * scale, process.duration_ns * scale];
    pen.fillStyle = themeColour("line");
    pen.fillRect(left, 0, extent, 1);
    pen.globalCompositeOperation = "source-atop";
    pen.fillStyle = themeColour("accent");
    const edge = (i: number) => Math.round((i * width) / values.length);
    values.forEach((value, i) => {
      pen.globalAlpha = Math.min(value / most, 1);
      pen.fillRect(edge(i), 0, edge(i + 1) - edge(i), 1);
    });
  });
}

export function ranks(run: Run, state: State): HTMLElement[] {
  const { processes, stragglers } = run.report;
  const measure = state.oneOf(
    "heat",
    MEASURES,
    processes.some((process) => process.collectives) ? "waiting" : "launches",
  );
  const most = run.ranks.reduce((top, rank) => Math.max(top, ...rank[measure]), 1);
  const rows = run.ranks.flatMap((rank, position) => {
    const process = processes[position];
    if (!process) return [];
    const slow = stragglers.find((each) => each.rank === process.rank);
    const verdict =
      slow &&
      `Straggler: ${duration(slow.own_ns)}${slow.per_step ? " a step" : ""}, against ${duration(slow.usual_ns)}`;
    const isStuck = rank.odd || rank.state?.startsWith("blocked");
    const stuck = isStuck && `${rank.odd ? "Odd one out: " : ""}${rank.state ?? ""}`;
    const element = h(
      "li",
      { className: slow || rank.odd ? "marked" : "" },
      h(
        "button",
        { onclick: () => go({ view: "overview", process: position, from: null, to: null }) },
        processName(process),
      ),
      strip(run, rank, process, rank[measure], most),
      h(
        "span",
        { title: verdict ?? (stuck || "") },
        stuck ? badge(stuck, rank.odd ? "bad" : "") : null,
        verdict ? badge(verdict, "bad") : null,
      ),
    );
    // Among many, those that stand out come first.
    return {
      element,
      order: (run.ranks.length > 16 && (slow || rank.odd) ? -1e9 : 0) + (process.rank ?? 1e8),
    };
  });
  const scale = measure === "launches" ? `${count(most)} a second` : `${most}% of the time`;
  const hint =
    measure === "waiting" ? " The others wait for a straggler, so its row is the faint one." : "";
  const axis = h(
    "li",
    { className: "quiet" },
    h("span"),
    h("div", { className: "axis" }, h("span", {}, "0"), h("span", {}, duration(run.span_ns))),
  );
  return [
    panel(
      "ranks",
      "Ranks",
      `The whole run. Full colour is ${scale}.${hint}`,
      h(
        "div",
        { className: "controls" },
        choice("heat", MEASURES, measure, (heat) => go({ heat })),
      ),
      h(
        "ul",
        { className: "heat" },
        ...rows.sort((a, b) => a.order - b.order).map((row) => row.element),
        axis,
      ),
    ),
  ];
}
