declare module "*.css";

// The package has no types. This is the part that is used.
declare module "d3-flame-graph" {
  interface FlameGraph<Node> {
    (selection: unknown): void;
    width(pixels: number): this;
    cellHeight(pixels: number): this;
    minFrameSize(pixels: number): this;
    transitionDuration(ms: number): this;
    inverted(is: boolean): this;
    sort(compare: (a: { data: Node }, b: { data: Node }) => number): this;
    onClick(act: (node: { data: Node }) => void): this;
    setLabelHandler(label: (node: { data: Node }) => string): this;
    setColorMapper(colour: (node: { data: Node }) => string): this;
  }
  export default function flamegraph<
    Node extends { name: string; value: number; children: Node[] },
  >(): FlameGraph<Node>;
}
