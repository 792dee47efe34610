// A source file, with each line's time. A line's time includes that of all that it calls.
import { type Charge, type Clock, idleCharges, workCharges } from "./charges";
import type { Line } from "./data";
import { bar, h, messageOf, panel, remark, whenSized } from "./dom";
import { baseName, duration } from "./format";
import { type Context, remember } from "./state";

const NEIGHBOURS = 3;
let linked = "";

interface Times {
  device: number;
  idle: number;
  name: string;
}

type File = Map<number, Times>;

function addTimes(files: Map<string, File>, charges: Charge[], key: "device" | "idle"): void {
  for (const { frames, ns } of charges) {
    const counted = new Set<Times>();
    for (const { file, line, user, function: name } of frames) {
      if (!file || !line || !user) continue;
      const lines = files.get(file) ?? new Map<number, Times>();
      const times = lines.get(line) ?? { device: 0, idle: 0, name: name ?? "" };
      files.set(file, lines.set(line, times));
      counted.add(times);
    }
    for (const times of counted) times[key] += ns;
  }
}

function longest(file: File): number {
  return Math.max(...[...file.values()].map(({ device, idle }) => Math.max(device, idle)), 1);
}

function lineTable(file: File, text: string[] | undefined, chosen: number): HTMLElement {
  const reach = text ? NEIGHBOURS : 0;
  const near = (line: number) => Array.from({ length: 2 * reach + 1 }, (_, i) => line - reach + i);
  const numbers = [...new Set([...file.keys(), ...(chosen ? [chosen] : [])].flatMap(near))]
    .filter((line) => line > 0 && (file.has(line) || line <= (text?.length ?? line)))
    .sort((a, b) => a - b);
  const most = longest(file);
  const time = (className: string, ns = 0) =>
    h("td", { className, title: String(ns) }, ns > 0 && bar(ns / most), ns > 0 && duration(ns));
  const rows = numbers.map((line, i) => {
    const times = file.get(line);
    const follows = (numbers[i - 1] ?? line - 1) === line - 1;
    return h(
      "tr",
      { className: follows ? "" : "after-gap", ariaCurrent: line === chosen ? "location" : null },
      time("device", times?.device),
      time("idle", times?.idle),
      h("td", { className: "quiet", title: String(line) }, String(line)),
      h("td", { className: "code" }, text?.[line - 1] ?? times?.name ?? ""),
    );
  });
  const titles = ["Device", "Idle", "Line", ""].map((title) => h("th", { scope: "col" }, title));
  const head = h("thead", {}, h("tr", {}, ...titles));
  return h("div", { className: "listing" }, h("table", {}, head, h("tbody", {}, ...rows)));
}

export async function listing({ state, source, run, names, slice }: Context, clock: Clock) {
  const files = new Map<string, File>();
  addTimes(files, workCharges(names, slice, clock), "device");
  addTimes(files, idleCharges(names, slice), "idle");
  const paths = [...files].sort(([, a], [, b]) => longest(b) - longest(a)).map(([path]) => path);
  const body = h("div", {}, remark("None of this time has a line of yours."));
  const absence = source.cutAddress
    ? "The file is not here. Say where it is with cutrace view --source-dir FOLDER."
    : "The page was made without this file. To include it, add --with-source.";

  async function draw(path: string, line: number): Promise<void> {
    const position = run.files.indexOf(path);
    let why = absence;
    const text = await (position < 0 ? null : source.text(position))?.catch((error: unknown) => {
      why = messageOf(error);
    });
    const choices = [...new Set([...paths, path])];
    const options = choices.map((each) =>
      h("option", { selected: each === path, title: each }, baseName(each)),
    );
    const chooser = h("select", { id: "file", ariaLabel: "File" }, ...options);
    chooser.onchange = () =>
      void show({ file: choices[chooser.selectedIndex] ?? "", line: 0, function: null });
    const lines = lineTable(
      files.get(path) ?? new Map<number, Times>(),
      text?.split(/\r?\n/),
      line,
    );
    body.replaceChildren(h("p", {}, chooser, " ", h("code", { className: "quiet" }, path)), lines);
    if (!text) lines.before(remark(why));
    new ResizeObserver(() => {
      const row = lines.querySelector<HTMLElement>("[aria-current]");
      lines.scrollTop = (row?.offsetTop ?? 0) - lines.clientHeight / 2;
    }).observe(lines);
  }

  async function show({ file, line }: Line): Promise<void> {
    remember({ file, line });
    linked = `${file ?? ""}:${line}`;
    await draw(file ?? "", line);
  }

  const first = state.text("file", paths[0]);
  const line = Math.floor(state.number("line"));
  if (first) await draw(first, line);
  const element = panel("source", "Source", "With all that each line calls", body);
  // A link brings its line into view once, after the graphs above it have their heights.
  if (line && linked !== `${first}:${line}`)
    whenSized(element, () =>
      requestAnimationFrame(() => element.scrollIntoView({ block: "nearest" })),
    );
  linked = `${first}:${line}`;
  return { show, element };
}
