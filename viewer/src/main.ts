import "./style.css";
import type { Run, Span } from "./data";
import { diff } from "./diff";
import { badge, h } from "./dom";
import { count, processName } from "./format";
import { memory } from "./memory";
import { calls, kernels } from "./operations";
import { overview } from "./overview";
import { ranks } from "./ranks";
import { openSource } from "./source";
import { go, select, State } from "./state";
import { moveWindow, windowBar } from "./window-bar";

const VIEWS = {
  overview: "Overview",
  memory: "Memory",
  kernels: "Kernels",
  calls: "Calls",
  ranks: "Ranks",
  diff: "Diff",
};
const KEYS =
  "Keys: 1 to 6 views, W and S zoom, A and D move, 0 whole run, / search, P Perfetto, T theme";
// In a notebook's frame, an address such as "#view=memory" would lead to the notebook's own page.
if (location.protocol === "about:") document.head.append(h("base", { href: "about:srcdoc" }));
const source = openSource();
const darkness = matchMedia("(prefers-color-scheme: dark)");
let latest = 0;
let current: { span: Span; whole: number } | null = null;

function isDark(state: State): boolean {
  return state.text("theme", darkness.matches ? "dark" : "light") === "dark";
}

function header(run: Run, state: State, view: string, position: number): HTMLElement {
  const { processes } = run.report;
  const tabs = Object.entries(VIEWS).map(([key, label]) =>
    h(
      "button",
      {
        id: `view-${key}`,
        ariaCurrent: key === view ? "page" : null,
        onclick: () => go({ view: key }),
      },
      label,
    ),
  );
  const chooser = h(
    "select",
    { id: "process", ariaLabel: "Process", hidden: processes.length < 2 },
    ...processes.map((process, i) =>
      h("option", { selected: i === position }, processName(process)),
    ),
  );
  chooser.onchange = () => go({ process: chooser.selectedIndex, from: null, to: null });
  const process = processes[position];
  const theme = isDark(state) ? "light" : "dark";
  return h(
    "header",
    {},
    h("h1", {}, "cutrace"),
    h("nav", {}, ...tabs),
    h("code", { className: "grow", title: process?.path ?? "" }, process?.command ?? ""),
    process !== undefined && process.ending !== "exited" && badge(process.ending),
    chooser,
    h("button", { id: "theme", onclick: () => go({ theme }) }, theme === "dark" ? "Dark" : "Light"),
  );
}

function alerts(run: Run): string[] {
  const { processes, dropped, unrecorded } = run.report;
  return [
    ...run.problems,
    ...(processes.length ? [] : ["There is nothing to show: no process could be read."]),
    ...(dropped
      ? [`${count(dropped)} calls were dropped. They are counted, but have no times.`]
      : []),
    ...(unrecorded
      ? [
          `${count(unrecorded)} calls came while recording was off, or in segments that are gone. They are only counted.`,
        ]
      : []),
  ];
}

function alertBox(messages: string[]): HTMLElement[] {
  return messages.length
    ? [
        h(
          "ul",
          { className: "alerts", role: "alert" },
          ...messages.map((text) => h("li", {}, text)),
        ),
      ]
    : [];
}

function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

async function build(run: Run, state: State): Promise<HTMLElement[]> {
  const view = state.oneOf("view", VIEWS, "overview");
  const position = Math.min(Math.floor(state.number("process")), run.report.processes.length - 1);
  const process = run.report.processes[position];
  const top = h("div", { className: "top" }, header(run, state, view, position));
  const main = h("main", {}, ...alertBox(alerts(run)));
  current = null;
  if (process && (view === "ranks" || view === "diff")) {
    main.append(...(view === "ranks" ? ranks(run, state) : diff(run)));
  } else if (process && view !== "ranks" && view !== "diff") {
    try {
      const [names, slice] = await Promise.all([
        source.names(position),
        source.slice(position, state.span),
      ]);
      const context = { state, run, process, names, slice };
      current = {
        span: state.span ?? { from: 0, to: process.duration_ns },
        whole: process.duration_ns,
      };
      top.append(windowBar(context, source, position));
      main.append(...{ overview, memory, kernels, calls }[view](context));
    } catch (error) {
      main.append(...alertBox([messageOf(error)]));
    }
  }
  return [top, main, h("footer", { className: "quiet" }, KEYS)];
}

async function draw(run: Run, page: HTMLElement): Promise<void> {
  const [state, ticket] = [new State(), ++latest];
  document.documentElement.dataset.theme = isDark(state) ? "dark" : "light";
  page.ariaBusy = "true";
  const parts = await build(run, state);
  if (ticket !== latest) return;
  const focused = document.activeElement?.id;
  // Charts get their height only after this, and the page must not jump meanwhile.
  page.style.minHeight = `${scrollY + innerHeight}px`;
  page.replaceChildren(...parts);
  page.ariaBusy = "false";
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

function pressKey(event: KeyboardEvent): void {
  if (
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    event.target instanceof HTMLInputElement ||
    event.target instanceof HTMLSelectElement
  )
    return;
  const move = (shift: number, zoom: number) => () =>
    current && moveWindow(current.span, current.whole, shift, zoom);
  const view = Object.keys(VIEWS)[Number(event.key) - 1];
  const actions: Record<string, (() => unknown) | undefined> = {
    w: move(0, 0.5),
    s: move(0, 2),
    a: move(-0.5, 1),
    d: move(0.5, 1),
    0: () => select(null),
    p: () => document.getElementById("perfetto")?.click(),
    t: () => document.getElementById("theme")?.click(),
    "/": () => document.querySelector<HTMLElement>("input[type=search]:not([hidden])")?.focus(),
  };
  const action = view ? () => go({ view }) : actions[event.key.toLowerCase()];
  if (action) event.preventDefault();
  action?.();
}

const page = document.body.appendChild(h("div", { id: "page" }));
source.run().then(
  (run) => {
    const redraw = () => void draw(run, page);
    document.title = `cutrace: ${run.report.processes[0]?.command ?? "no trace"}`;
    addEventListener("hashchange", redraw);
    addEventListener("keydown", pressKey);
    darkness.onchange = redraw;
    redraw();
  },
  (error: unknown) => page.append(...alertBox([messageOf(error)])),
);
