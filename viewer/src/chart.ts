// Charts over time. Dragging over one selects a window for the whole page.
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import type { Slice } from "./data";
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
  /** Otherwise they are stacked, and each value holds until the next time. */
  asPoints?: boolean;
  describe?: (index: number) => string;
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
    const parts = chart.bands.flatMap(({ label, values }) =>
      idx != null && values[idx] ? `${label} ${chart.format(values[idx])}` : [],
    );
    readout.textContent =
      idx == null
        ? ""
        : [chart.describe?.(idx) ?? `At ${duration(chart.times[idx] ?? 0)}`, ...parts].join(
            "  ·  ",
          );
  };
  const choose = (plot: uPlot) => {
    const { left, width: extent } = plot.select;
    if (extent > 3)
      select({ from: plot.posToVal(left, "x"), to: plot.posToVal(left + extent, "x") });
  };
  return {
    width,
    height: chart.height ?? 150,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { setScale: false } },
    scales: {
      x: { time: false, range: [chart.slice.from_ns, chart.slice.to_ns] },
      y: { range: (_, __, most) => [0, chart.top ?? (most || 1) * 1.08] },
    },
    axes: [
      { ...axis, size: 30, space: 80, values: (_, splits) => timeLabels(splits) },
      {
        ...axis,
        size: 72,
        space: 28,
        incrs: steps(chart.unit ?? 10),
        values: (_, splits) => splits.map(chart.format),
      },
    ],
    series: [{}, ...chart.bands.map((band) => seriesFor(band, chart.asPoints ?? false)).reverse()],
    hooks: { setCursor: [show], setSelect: [choose] },
  };
}

export function timeChart(chart: Chart): HTMLElement {
  let sums = chart.times.map(() => 0);
  // The tallest is drawn first, and each lower one covers a part of it.
  const stacked = chart.bands
    .map(({ values }) => (sums = sums.map((sum, i) => sum + (values[i] ?? values.at(-1) ?? 0))))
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
    plot = new uPlot(optionsFor(chart, width, readout), [chart.times, ...stacked], area);
  });
  return h("div", { className: "figure" }, area, readout);
}
