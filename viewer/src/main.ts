import "./style.css";
import type { Run } from "./data";
import { diff } from "./diff";
import { alertBox, h, link, messageOf } from "./dom";
import { endingBanner } from "./findings";
import { count, processName, seconds } from "./format";
import { hotspots } from "./hotspots";
import { KEYS, pressKey } from "./keys";
import { memory } from "./leaks";
import { calls, kernels } from "./operations";
import { overview } from "./overview";
import { ranks } from "./ranks";
import { openSource } from "./source";
import { type Context, go, select, State } from "./state";
import { WindowBar } from "./window-bar";

const VIEWS = {
  overview: "Overview",
  hotspots: "Hotspots",
  memory: "Memory",
  kernels: "Kernels",
  calls: "Calls",
  ranks: "Ranks",
  diff: "Diff",
};
// In a notebook's frame, an address such as "#view=memory" would lead to the notebook's own page.
if (location.protocol === "about:") document.head.append(h("base", { href: "about:srcdoc" }));
const source = openSource();
const darkness = matchMedia("(prefers-color-scheme: dark)");
let latest = 0;
let current: Context | null = null;
let released = Promise.resolve();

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
  chooser.onchange = () => {
    go({ process: chooser.selectedIndex, from: null, to: null });
  };
  const process = processes[position];
  const theme = isDark(state) ? "light" : "dark";
  return h(
    "header",
    {},
    h("h1", {}, "cutrace"),
    h("nav", {}, ...tabs),
    h("code", { className: "grow", title: process?.path ?? "" }, process?.command ?? ""),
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

async function contextFor(run: Run, state: State): Promise<Context | null> {
  const position = state.position(run.report);
  const process = run.report.processes[position];
  if (!process) return null;
  if (state.span && state.span.from >= process.duration_ns)
    throw new RangeError(
      `The window starts after the run's end, at ${seconds(process.duration_ns)} s.`,
    );
  const [names, slice] = await Promise.all([
    source.names(position),
    source.slice(position, state.span),
  ]);
  return { state, source, run, position, process, names, slice };
}

async function build(
  run: Run,
  state: State,
  view: keyof typeof VIEWS,
): Promise<[Context | null, HTMLElement[]]> {
  if (view === "ranks") return [null, ranks(run, state)];
  if (view === "diff") return [null, diff(run)];
  try {
    const context = await contextFor(run, state);
    return [
      context,
      context ? await { overview, hotspots, memory, kernels, calls }[view](context) : [],
    ];
  } catch (error) {
    const escape =
      error instanceof RangeError ? [link("Show the whole run", () => select(null))] : [];
    return [null, [...alertBox([messageOf(error)]), ...escape]];
  }
}

async function draw(run: Run, bar: WindowBar): Promise<void> {
  const [state, ticket] = [new State(), ++latest];
  document.documentElement.dataset.theme = isDark(state) ? "dark" : "light";
  page.ariaBusy = "true";
  const view = state.oneOf("view", VIEWS, run.diff ? "diff" : "overview");
  const [context, panels] = await build(run, state, view);
  await released;
  if (ticket !== latest) return;
  const focused = document.activeElement?.id;
  // Charts get their height only after this, and the page must not jump meanwhile.
  page.style.minHeight = `${scrollY + innerHeight}px`;
  top.firstChild?.replaceWith(header(run, state, view, state.position(run.report)));
  bar.show((current = context));
  const content = h(
    "main",
    {},
    ...alertBox(alerts(run)),
    ...endingBanner(run, view !== "overview"),
    ...panels,
  );
  top.nextSibling?.replaceWith(content);
  page.ariaBusy = "false";
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

// A click is lost if its button is replaced between the press and the release.
function holdRedraws({ button, target }: MouseEvent): void {
  if (button || target instanceof HTMLSelectElement || target instanceof HTMLOptionElement) return;
  released = new Promise((resolve) => {
    const stop = new AbortController();
    const release = () => {
      stop.abort();
      setTimeout(resolve);
    };
    for (const name of ["mouseup", "dragend", "blur", "keydown"])
      addEventListener(name, release, { signal: stop.signal });
  });
}

const top = h("div", { className: "top" }, h("header"));
const page = h("div", { id: "page" }, top, h("div"), h("footer", { className: "quiet" }, KEYS));
document.body.append(page);
source.run().then(
  (run) => {
    const bar = new WindowBar(source, run);
    const redraw = () => void draw(run, bar);
    bar.show(null);
    top.append(bar.element);
    document.title = `cutrace: ${run.report.processes[0]?.command ?? "no trace"}`;
    addEventListener("hashchange", redraw);
    addEventListener("mousedown", holdRedraws, true);
    addEventListener("keydown", (event) => pressKey(event, Object.keys(VIEWS), current));
    darkness.onchange = redraw;
    redraw();
  },
  (error: unknown) => page.replaceChildren(...alertBox([messageOf(error)])),
);
