// Where the data comes from: the CLI's server, or the page itself if it is a single file.
import type { Names, Run, Slice, Span } from "./data";

export interface Source {
  run(): Promise<Run>;
  names(process: number): Promise<Names>;
  slice(process: number, span: Span | null): Promise<Slice>;
  /** The text of one of the run's files, if it is to be had. */
  text(file: number): Promise<string | null>;
  /** Where a window's trace is. A single file has none. */
  cutAddress: ((process: number, span: Span | null) => string) | null;
}

export async function get(address: string): Promise<Response> {
  const response = await fetch(address).catch(() => null);
  if (!response) throw new Error("cutrace view does not answer. Is it still running?");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function query(route: string, process: number, span: Span | null): string {
  const times = span ? `&from=${Math.round(span.from)}&to=${Math.round(span.to)}` : "";
  return `${route}?process=${process}${times}`;
}

function serverSource(): Source {
  const json = async <T>(address: string) => (await (await get(address)).json()) as T;
  const names = new Map<number, Names>();
  return {
    run: () => json<Run>("run"),
    async names(process) {
      const known = names.get(process) ?? (await json<Names>(query("names", process, null)));
      names.set(process, known);
      return known;
    },
    slice: (process, span) => json<Slice>(query("window", process, span)),
    text: async (file) => (await json<[string | null]>(`source?file=${file}`))[0],
    cutAddress: (process, span) => query("cut", process, span),
  };
}

interface Level {
  process: number;
  names: Names | null;
  windows: Slice[];
}

interface Text {
  file: number;
  text: [string | null];
}

type Contents = [Run, ...(Level | Text)[]];

function likeness(slice: Slice, span: Span): number {
  const shared = Math.min(slice.to_ns, span.to) - Math.max(slice.from_ns, span.from);
  return shared / (Math.max(slice.to_ns, span.to) - Math.min(slice.from_ns, span.from));
}

function fileSource([run, ...pieces]: Contents): Source {
  const levels = pieces.filter((piece) => "process" in piece);
  const texts = pieces.filter((piece) => "file" in piece);
  const of = (process: number) => levels.filter((level) => level.process === process);
  const found = <T>(value: T | null | undefined) =>
    value
      ? Promise.resolve(value)
      : Promise.reject(
          new Error("This process's details did not fit in the file. Use cutrace view."),
        );
  return {
    run: () => Promise.resolve(run),
    names: (process) => found(of(process)[0]?.names),
    slice(process, span) {
      const slices = of(process).flatMap((level) => level.windows);
      if (span) slices.sort((a, b) => likeness(b, span) - likeness(a, span));
      return found(slices[0]);
    },
    text: (file) => Promise.resolve(texts.find((each) => each.file === file)?.text[0] ?? null),
    cutAddress: null,
  };
}

export function openSource(): Source {
  const text = document.getElementById("data")?.textContent;
  return text ? fileSource(JSON.parse(text) as Contents) : serverSource();
}
