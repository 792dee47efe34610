declare module "*.css";

// The package has no types. This is the part that is used.
declare module "d3-flame-graph" {
  export interface FlameNode {
    name: string;
    value: number;
    children: FlameNode[];
    detail: string;
    colour: string;
  }
  interface FlameGraph {
    (selection: unknown): void;
    width(pixels: number): this;
    cellHeight(pixels: number): this;
    minFrameSize(pixels: number): this;
    transitionDuration(ms: number): this;
    inverted(is: boolean): this;
    sort(is: boolean): this;
    setLabelHandler(label: (node: { data: FlameNode }) => string): this;
    setColorMapper(colour: (node: { data: FlameNode }) => string): this;
  }
  export default function flamegraph(): FlameGraph;
}
