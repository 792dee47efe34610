// The lists of `cutrace leaks`, and the view of memory that they are in.
import type { Incident, Leak, Names, Rising } from "./data";
import { badge, h, link, panel, prose } from "./dom";
import { bytes, count, duration, seconds } from "./format";
import { holdersPanel, memoryPanels, noneFound } from "./memory";
import { stackDetails, stackSummary } from "./stacks";
import { type Context, go } from "./state";
import { type Column, table } from "./table";

const NOT_SAMPLED = "Tensors that were not sampled";

function marks(leak: Leak): string[] {
  return [
    ...(leak.growing ? ["growing"] : []),
    ...(leak.kept ? ["kept by a library"] : []),
    ...(leak.sampled ? ["sampled: at least this"] : []),
  ];
}

function placeColumns(id: string, names: Names): Column<Leak>[] {
  return [
    { title: "Kind", value: (leak) => leak.kind },
    { title: "Owner", value: (leak) => leak.owner ?? "" },
    {
      title: "Allocated at",
      isText: true,
      value: (leak) => (leak.rest ? NOT_SAMPLED : stackSummary(names, leak.stack)),
      show: (leak) => (leak.rest ? NOT_SAMPLED : stackDetails(names, leak.stack, id)),
    },
  ];
}

function leakTable(id: string, names: Names, leaks: Leak[], ifEmpty = ""): HTMLElement {
  const badges = (leak: Leak) =>
    marks(leak).map((mark) => badge(mark, mark === "growing" ? "bad" : ""));
  const columns: Column<Leak>[] = [
    { title: "Bytes", value: (leak) => leak.bytes, format: bytes },
    { title: "Count", value: (leak) => leak.count, format: (n) => (n ? count(n) : "–") },
    {
      title: "Note",
      value: (leak) => marks(leak).join(", "),
      show: (leak) => h("span", {}, ...badges(leak)),
    },
    ...placeColumns(id, names),
  ];
  return table(id, leaks, columns, { ifEmpty });
}

function growthPanel({ names }: Context): HTMLElement {
  const rate = (value: number, { handle, estimated }: Rising) =>
    value
      ? (estimated ? "~" : "") + (handle ? String(Number(value.toPrecision(3))) : bytes(value))
      : "–";
  const columns: Column<Rising>[] = [
    { title: "Each second", value: (rising) => rising.per_second, format: rate },
    { title: "Each step", value: (rising) => rising.per_step, format: rate },
    { title: "Since", value: (rising) => rising.since_ns, format: duration },
    ...placeColumns("growth", names),
  ];
  const note = "Memory and handles that pile up, even if they are freed at the end";
  return panel("growth", "Growing", note, table("growth", names.risings, columns));
}

function incidentItem(names: Names, incident: Incident, i: number): HTMLElement {
  const { kind, at_ns, asked_bytes, holders, text } = incident;
  const title = kind.replaceAll("_", " ").replace(/^./, (letter) => letter.toUpperCase());
  return h(
    "li",
    {},
    h("strong", {}, title),
    incident.count > 1 && ` ${count(incident.count)} times, the last`,
    " ",
    link(`at ${seconds(at_ns)} s`, () => go({ from: 0, to: at_ns + 1, flame: "window" })),
    asked_bytes > 0 && `, for ${bytes(asked_bytes)}`,
    ".",
    ...prose(text),
    stackDetails(names, incident.stack, "incident"),
    holders.length > 0 && leakTable(`holders-${i}`, names, holders),
  );
}

export function memory(context: Context): HTMLElement[] {
  const { names } = context;
  const incidents = names.incidents.map((incident, i) => incidentItem(names, incident, i));
  const leaks = leakTable("leaks", names, names.leaks, noneFound(context, "None."));
  return [
    ...memoryPanels(context, 210),
    ...(incidents.length
      ? [panel("incidents", "Errors", "For the whole run", h("ul", {}, ...incidents))]
      : []),
    ...(names.risings.length ? [growthPanel(context)] : []),
    holdersPanel(context),
    panel(
      "leaks",
      "Never freed",
      "For the whole run. Tensors stand for the pool that they lie in",
      leaks,
    ),
  ];
}
