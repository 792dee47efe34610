// Flame graphs of time or bytes, and of the difference between two of them.
import flamegraph from "d3-flame-graph";
import { select } from "d3-selection";
import type { Frame, Line } from "./data";
import { h, themeColour, whenSized } from "./dom";
import { lineName } from "./format";
import { frameText } from "./stacks";
import { sumOf } from "./sum";

export interface Box {
  label: string;
  tone: "own" | "python" | "native" | "plain" | "backward" | "graph";
  /** In full, if the label is not. */
  detail?: string;
  line?: Line;
}

export interface Branch {
  /** Outermost first. */
  boxes: Box[];
  amount: number;
}

interface Tree extends Box {
  amount: number;
  before: number;
  children: Map<string, Tree>;
}

interface Drawn {
  name: string;
  value: number;
  children: Drawn[];
  title: string;
  colour: string;
  line?: Line;
}

interface Flame {
  branches: Branch[];
  /** With these, each box shows its change. */
  before?: Branch[];
  format: (amount: number) => string;
  pick?: (line: Line) => void;
}

const SMALLEST_CHANGE = 0.05;

export function frameBox(frame: Frame): Box {
  return {
    label: lineName(frame) + (frame.line ? ` ${frame.function ?? ""}` : ""),
    tone: frame.user ? "own" : frame.python ? "python" : "native",
    detail: frameText(frame),
    line: frame,
  };
}

function sapling(box: Box): Tree {
  return { ...box, amount: 0, before: 0, children: new Map() };
}

// Lines go by their labels, so that two checkouts of one program can be compared.
function grow(root: Tree, branches: Branch[], side: "amount" | "before"): void {
  for (const { boxes, amount } of branches) {
    let parent = root;
    root[side] += amount;
    for (const box of boxes) {
      const key = box.line ? box.label : (box.detail ?? box.label);
      const child = parent.children.get(key) ?? sapling(box);
      parent.children.set(key, child);
      child[side] += amount;
      parent = child;
    }
  }
}

// The size comes first, since a narrow box shows only the start.
function drawn(tree: Tree, flame: Flame, colourOf: (name: string) => string): Drawn {
  const { amount, before, label, detail = label, line } = tree;
  const { format } = flame;
  const children = [...tree.children.values()].map((child) => drawn(child, flame, colourOf));
  const inside = sumOf(children, (child) => child.value);
  const shared = { children, line, value: Math.max(amount, before, inside) };
  if (!flame.before) {
    const [name, title] = [`${format(amount)} ${label}`, `${detail}: ${format(amount)}`];
    return { ...shared, name, title, colour: colourOf(tree.tone) };
  }
  const change = amount - before;
  const isSame = Math.abs(change) <= SMALLEST_CHANGE * Math.max(amount, before);
  return {
    ...shared,
    name: `${change < 0 ? "−" : "+"}${format(Math.abs(change))} ${label}`,
    title: `${detail}: ${format(amount)}, against ${format(before)}`,
    colour: colourOf(isSame ? "plain" : change > 0 ? "more" : "less"),
  };
}

export function flameGraph(flame: Flame): HTMLElement {
  const root = sapling({ label: "All", tone: "plain" });
  grow(root, flame.branches, "amount");
  grow(root, flame.before ?? [], "before");
  const colours: Record<string, string> = {};
  const colourOf = (name: string) => (colours[name] ??= themeColour(`flame-${name}`));
  const area = h("div", { className: "flame" });
  return whenSized(area, (width) => {
    area.replaceChildren();
    const chart = flamegraph<Drawn>()
      .width(width)
      .cellHeight(22)
      .minFrameSize(2)
      .transitionDuration(0)
      .inverted(true)
      .sort((a, b) => b.data.value - a.data.value)
      .onClick(({ data }) => data.line && flame.pick?.(data.line))
      .setLabelHandler(({ data }) => data.title)
      .setColorMapper(({ data }) => data.colour);
    select(area)
      .datum(drawn(root, flame, colourOf))
      .call(chart);
  });
}
