// Charts over time. Dragging over one selects a window for the whole page.
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import type { Slice, Span } from "./data";
import { h, themeColour, whenSized } from "./dom";
import { duration } from "./format";
import { select } from "./state";

export interface Band {
  label: string;
  colour: string;
  values: number[];
  isEstimate?: boolean;
}

interface Chart {
  label: string;
  slice: Slice;
  times: number[];
  bands: Band[];
  format: (value: number) => string;
  height?: number;
  top?: number;
  /** Over the bands, and not stacked. */
  lines?: Band[];
  /** Stretches of which the trace says nothing. */
  unknown?: Span[];
  /** Otherwise they are stacked, and each value holds until the next time. */
  points?: { describe: (index: number) => string; choose: (index: number) => void };
  isLogarithmic?: boolean;
  unit?: number;
}

function stripes(colour: string): CanvasPattern | string {
  const tile = h("canvas", { width: 8, height: 8 });
  const pen = tile.getContext("2d");
  if (!pen) return colour;
  pen.fillStyle = colour;
  pen.fillRect(0, 0, 8, 8);
  pen.strokeStyle = themeColour("panel");
  pen.globalAlpha = 0.6;
  pen.lineWidth = 2;
  pen.stroke(new Path2D("M-1 9L9 -1M-1 1L1 -1M7 9L9 7"));
  return pen.createPattern(tile, "repeat") ?? colour;
}

function seriesFor(band: Band, asPoints: boolean): uPlot.Series {
  if (asPoints)
    return {
      stroke: band.colour,
      paths: () => null,
      points: { show: true, size: 5, fill: band.colour },
    };
  return {
    width: 0,
    fill: band.isEstimate ? stripes(band.colour) : band.colour,
    paths: uPlot.paths.stepped?.({ align: 1 }),
    points: { show: false },
  };
}

function lineFor({ colour }: Band): uPlot.Series {
  const paths = uPlot.paths.stepped?.({ align: 1 });
  return { stroke: colour, width: 1, paths, points: { show: false } };
}

function coverUnknown(plot: uPlot, { unknown = [], slice }: Chart): void {
  const { ctx: pen, bbox } = plot;
  for (const span of unknown) {
    const left = plot.valToPos(Math.max(span.from, slice.from_ns), "x", true);
    const width = plot.valToPos(Math.min(span.to, slice.to_ns), "x", true) - left;
    if (width <= 0) continue;
    pen.save();
    pen.fillStyle = stripes(themeColour("line"));
    pen.fillRect(left, bbox.top, width, bbox.height + devicePixelRatio);
    pen.fillStyle = themeColour("quiet");
    pen.textAlign = "center";
    if (width > 90 * devicePixelRatio)
      pen.fillText("Unknown", left + width / 2, bbox.top + bbox.height / 2);
    pen.restore();
  }
}

function timeLabels(splits: number[]): string[] {
  const step = ((splits[1] ?? 1e9) - (splits[0] ?? 0)) / 1e9;
  const [unit, size] = step >= 1800 ? ["h", 3.6e12] : step >= 60 ? ["min", 6e10] : ["s", 1e9];
  return splits.map((ns) => `${Number((ns / size).toFixed(6))} ${unit}`);
}

function optionsFor(chart: Chart, width: number, readout: HTMLElement): uPlot.Options {
  const line = { stroke: themeColour("line"), width: 1 };
  const axis = {
    stroke: themeColour("quiet"),
    grid: line,
    ticks: line,
    font: "12px system-ui, sans-serif",
  };
  const steps = (unit: number) =>
    Array.from({ length: 48 }, (_, i) =>
      unit === 2 ? 2 ** i : ([1, 2, 5][i % 3] ?? 1) * 10 ** Math.floor(i / 3),
    );
  const show = ({ cursor: { idx } }: uPlot) => {
    const parts = [...(chart.lines ?? []), ...chart.bands].flatMap(({ label, values }) =>
      idx != null && values[idx] ? `${label} ${chart.format(values[idx])}` : [],
    );
    readout.textContent =
      idx == null
        ? ""
        : [chart.points?.describe(idx) ?? `At ${duration(chart.times[idx] ?? 0)}`, ...parts].join(
            "  ·  ",
          );
  };
  const choose = (plot: uPlot) => {
    const { left, width: extent } = plot.select;
    if (extent > 3)
      select({ from: plot.posToVal(left, "x"), to: plot.posToVal(left + extent, "x") });
  };
  const pickOnClick = (plot: uPlot) => {
    let pressedAt = 0;
    plot.over.onmousedown = (event) => (pressedAt = event.clientX);
    plot.over.onmouseup = ({ clientX }) => {
      const index = plot.posToIdx(clientX - plot.over.getBoundingClientRect().left);
      if (Math.abs(clientX - pressedAt) <= 3) chart.points?.choose(index);
    };
  };
  const values = chart.bands.flatMap((band) => band.values);
  const y: uPlot.Scale = chart.isLogarithmic
    ? { distr: 3, range: () => [Math.max(Math.min(...values), 2) / 2, 2 * Math.max(...values)] }
    : { range: (_, __, most) => [0, chart.top ?? (most || 1) * 1.08] };
  return {
    width,
    height: chart.height ?? 150,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { setScale: false } },
    scales: {
      x: { time: false, range: [chart.slice.from_ns, chart.slice.to_ns] },
      y,
    },
    axes: [
      { ...axis, size: 30, space: 80, values: (_, splits) => timeLabels(splits) },
      {
        ...axis,
        size: 72,
        space: 28,
        incrs: steps(chart.unit ?? 10),
        values: (_, splits) => splits.map(chart.format),
        ...(chart.isLogarithmic && {
          filter: (_, splits) => splits,
          splits: (_, __, least, most) =>
            steps(10).filter((value, i) => i % 3 === 0 && value >= least && value <= most),
        }),
      },
    ],
    series: [
      {},
      ...chart.bands.map((band) => seriesFor(band, Boolean(chart.points))).reverse(),
      ...(chart.lines ?? []).map(lineFor),
    ],
    hooks: {
      init: [pickOnClick],
      setCursor: [show],
      setSelect: [choose],
      draw: [(plot) => coverUnknown(plot, chart)],
    },
  };
}

export function timeChart(chart: Chart): HTMLElement {
  const held = (values: number[]) => chart.times.map((_, i) => values[i] ?? values.at(-1) ?? 0);
  const lines = (chart.lines ?? []).map(({ values }) => held(values));
  let sums = held([]);
  // The tallest is drawn first, and each lower one covers a part of it.
  const stacked = chart.bands
    .map(({ values }) => (sums = held(values).map((value, i) => value + (sums[i] ?? 0))))
    .reverse();
  const readout = h("div", { className: "readout" });
  const area = h("div", {
    className: "chart",
    role: "img",
    ariaLabel: chart.label,
    ondblclick: () => select(null),
  });
  let plot: uPlot | undefined;
  whenSized(area, (width) => {
    plot?.destroy();
    plot = new uPlot(optionsFor(chart, width, readout), [chart.times, ...stacked, ...lines], area);
  });
  return h("div", { className: "figure" }, area, readout);
}
