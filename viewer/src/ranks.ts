// All processes together: who waits for whom, each one's activity, and the communicators.
import type { Operation, Process, Rank, Run } from "./data";
import { badge, choice, controls, h, link, panel, paragraphs, themeColour } from "./dom";
import { bytes, count, duration, processName } from "./format";
import { go, openProcess, type State } from "./state";
import { sumOf } from "./sum";
import { type Column, table } from "./table";

const MEASURES = {
  waiting: "Time in NCCL",
  own: "Time in other work",
  launches: "Launches a second",
};
const FIRST_ROWS = 32;

interface Row {
  position: number;
  process: Process;
  rank: Rank;
  heat: number[];
  state: string;
  waitsFor: string;
  verdict: string;
}

function rowsOf(run: Run, measure: keyof typeof MEASURES): Row[] {
  const { processes, stragglers } = run.report;
  const stalls = new Map(run.stalls.flatMap((stall) => stall.waiting.map((i) => [i, stall])));
  const rows = run.ranks.flatMap((rank, position) => {
    const process = processes[position];
    if (!process) return [];
    const slow = stragglers.find((each) => each.rank === process.rank);
    const lateness =
      slow &&
      `${duration(slow.own_ns)}${slow.per_step ? " a step" : ""}, against ${duration(slow.usual_ns)}`;
    const state = rank.state ?? "";
    const verdict = rank.odd ? "Odd one out" : lateness ? `Straggler: ${lateness}` : "";
    const waitsFor = stalls.get(position)?.absent ?? "";
    return { position, process, rank, heat: rank[measure], state, waitsFor, verdict };
  });
  return rows.sort((a, b) => (a.process.rank ?? Infinity) - (b.process.rank ?? Infinity) || 0);
}

/** One pixel for each row and column, which the style sheet stretches. */
function heatMap(run: Run, rows: Row[], most: number): HTMLElement {
  const width = rows[0]?.heat.length ?? 1;
  const canvas = h("canvas", {
    width,
    height: rows.length,
    role: "img",
    ariaLabel: "Activity over time",
  });
  const pen = canvas.getContext("2d");
  if (!pen) return canvas;
  const scale = width / run.span_ns;
  pen.fillStyle = themeColour("line");
  rows.forEach(({ rank, process }, y) =>
    pen.fillRect(rank.offset_ns * scale, y, process.duration_ns * scale, 1),
  );
  pen.fillStyle = themeColour("bad");
  rows.forEach(({ rank: { offset_ns, blocked_ns }, process }, y) =>
    pen.fillRect((offset_ns + process.duration_ns) * scale, y, -blocked_ns * scale, 1),
  );
  pen.fillStyle = themeColour("accent");
  rows.forEach(({ heat }, y) =>
    heat.forEach((value, x) => {
      pen.globalAlpha = Math.min(value / most, 1);
      pen.fillRect(x, y, 1, 1);
    }),
  );
  return canvas;
}

function wholeMap(run: Run, rows: Row[], most: number): HTMLElement {
  const map = heatMap(run, rows, most);
  const rowAt = ({ offsetY }: MouseEvent) =>
    rows[Math.floor((offsetY / map.clientHeight) * rows.length)];
  map.className = "all-ranks";
  map.onmousemove = (event) => {
    const row = rowAt(event);
    map.title = row ? processName(row.process) : "";
  };
  map.onclick = (event) => openProcess(rowAt(event)?.position ?? 0);
  return map;
}

function rankTable(run: Run, rows: Row[], most: number): HTMLElement {
  const isAnyBlocked = rows.some((row) => row.rank.blocked_ns);
  const waits: Column<Row>[] = [
    {
      title: "Blocked for",
      value: (row) => row.rank.blocked_ns,
      format: (ns) => (ns ? duration(ns) : "–"),
    },
    { title: "Waits for", value: (row) => row.waitsFor },
  ];
  const columns: Column<Row>[] = [
    {
      title: "Process",
      // Among many, those that stand out come first.
      value: (row) => (rows.length > FIRST_ROWS && row.verdict ? 0 : -1 - rows.indexOf(row)),
      format: (_, row) => processName(row.process),
      show: (row) => link(processName(row.process), () => openProcess(row.position)),
    },
    {
      title: `From 0 to ${duration(run.span_ns)}`,
      isText: true,
      value: (row) => sumOf(row.heat, Number),
      format: () => "",
      show: (row) => heatMap(run, [row], most),
    },
    ...(isAnyBlocked ? waits : []),
    {
      title: "State",
      isText: true,
      value: (row) => `${row.verdict} ${row.state}`.trim(),
      show: (row) => h("span", {}, row.verdict && badge(row.verdict, "bad"), ` ${row.state}`),
    },
  ];
  const decorate = (element: HTMLElement, row: Row) => {
    element.className = row.verdict ? "marked" : "";
    element.onclick = (event) => event.defaultPrevented || openProcess(row.position);
  };
  return table("ranks", rows, columns, { rows: FIRST_ROWS, decorate });
}

function waitsPanel({ groups, stalls, ranks: all }: Run): HTMLElement[] {
  if (!all.some((rank) => rank.blocked_ns)) return [];
  const items = groups.map(({ names, state, odd, members }) =>
    h(
      "li",
      {},
      link(names, () => openProcess(members[0] ?? 0)),
      `: ${state} `,
      odd && badge("Odd one out", "bad"),
    ),
  );
  const texts = paragraphs(
    "stalls",
    stalls.map(({ text }) => text),
  );
  return [panel("waits", "Who waits for whom", "", ...texts, h("ul", {}, ...items))];
}

function communicatorPanel({ report, members, stalls }: Run): HTMLElement[] {
  const rows = report.communicators.flatMap(({ id, operations }, i) => {
    const isStuck = stalls.some((stall) => stall.communicator === id);
    return operations.map((operation) => ({
      ...operation,
      id,
      isStuck,
      members: members[i] ?? "",
    }));
  });
  const time = (ns: number, row: Operation) =>
    row.timed ? (row.timed < row.count ? "~" : "") + duration(ns) : "–";
  const columns: Column<(typeof rows)[number]>[] = [
    { title: "Waiting", value: (row) => row.waiting_ns, format: time },
    { title: "Transfer", value: (row) => row.transfer_ns, format: time },
    { title: "Count", value: (row) => row.count, format: count },
    { title: "Bytes", value: (row) => row.bytes, format: bytes },
    { title: "Operation", value: (row) => row.name },
    {
      title: "Communicator",
      isText: true,
      value: (row) => `${row.members} ${row.id}`,
      show: (row) => h("span", {}, row.isStuck && badge("stuck", "bad"), ` ${row.members}`),
    },
  ];
  return rows.length
    ? [panel("communicators", "Communicators", "", table("communicators", rows, columns))]
    : [];
}

export function ranks(run: Run, state: State): HTMLElement[] {
  const hasCollectives = run.report.processes.some((process) => process.collectives);
  const measure = state.oneOf("heat", MEASURES, hasCollectives ? "waiting" : "launches");
  const rows = rowsOf(run, measure);
  const most = rows.reduce((top, row) => Math.max(top, ...row.heat), 1);
  const scale = measure === "launches" ? `${count(most)} a second` : `${most}% of the time`;
  const hint =
    measure === "waiting" ? " The others wait for a straggler, so its row is the faint one." : "";
  return [
    ...waitsPanel(run),
    panel(
      "ranks",
      "Ranks",
      `The whole run. Full blue is ${scale}, and red is a call that never returned.${hint}`,
      controls(choice("heat", MEASURES, measure, (heat) => go({ heat }))),
      rows.length > FIRST_ROWS && wholeMap(run, rows, most),
      rankTable(run, rows, most),
    ),
    ...communicatorPanel(run),
  ];
}
