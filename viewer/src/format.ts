// Figures as the CLI prints them.
import type { Line, Process, Work } from "./data";

function scaled(value: number, units: [string, number][]): string {
  const [unit, size] = units.findLast(([, each]) => value >= each) ?? units[0] ?? ["", 1];
  const amount = value / size;
  const digits = size === 1 || amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2;
  return `${amount.toFixed(digits)} ${unit}`;
}

export function duration(ns: number): string {
  return scaled(ns, [
    ["ns", 1],
    ["µs", 1e3],
    ["ms", 1e6],
    ["s", 1e9],
    ["min", 6e10],
    ["h", 3.6e12],
  ]);
}

export function bytes(value: number): string {
  return scaled(
    value,
    ["B", "KiB", "MiB", "GiB", "TiB"].map((unit, i) => [unit, 1024 ** i]),
  );
}

export function count(value: number): string {
  return Math.round(value).toLocaleString("en-US");
}

export function percent(share: number): string {
  return `${(100 * share).toFixed(1)}%`;
}

export function seconds(ns: number): string {
  return String(Number((ns / 1e9).toFixed(6)));
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function lineName({ file, line, function: name }: Line): string {
  return line ? `${baseName(file ?? "")}:${line}` : (name ?? "?");
}

export function workName({ kind, name, short }: Work, isShort = false): string {
  return (kind === "copy" ? "Memcpy " : "") + ((isShort ? short : name) ?? "");
}

export function processName(process: Process): string {
  const who = process.rank === undefined ? baseName(process.path) : `Rank ${process.rank}`;
  return `${who} (${process.host}, ${process.pid})`;
}

/** A long C++ name without its namespaces, which rarely tell two apart. */
export function shortName(name: string): string {
  if (name.length <= 80) return name;
  const bare = name.replace(/^void |\(anonymous namespace\)::|\w+::/g, "");
  return bare.length > 110 ? `${bare.slice(0, 109)}…` : bare;
}
