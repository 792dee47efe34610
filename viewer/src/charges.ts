// A window's device time and idle time, each with the place that it is charged to.
import type { Frame, Names, Place, Slice } from "./data";
import { framesOf } from "./stacks";

export const CLOCKS = { launched: "Launched here", ran: "Ran here" };
export type Clock = keyof typeof CLOCKS;

export interface Charge {
  place: Place;
  frames: Frame[];
  ns: number;
}

export interface WorkCharge extends Charge {
  work: number;
  count: number;
  isInGraph: boolean;
}

export interface IdleCharge extends Charge {
  doing: string;
}

export function workCharges(names: Names, slice: Slice, clock: Clock): WorkCharge[] {
  return slice.paths.flatMap(([path, launched_ns, ran_ns, count]) => {
    const [position = -1, work = 0, isInGraph] = names.paths[path] ?? [];
    const place = names.places[position];
    if (!place) return [];
    const ns = clock === "ran" ? ran_ns : launched_ns;
    const frames = framesOf(names, place.stack);
    return { place, frames, ns, work, count, isInGraph: Boolean(isInGraph) };
  });
}

export function idleCharges(names: Names, slice: Slice): IdleCharge[] {
  return slice.idle.flatMap(([path, ns]) => {
    const [position = -1, doing = 0] = names.idle_paths[path] ?? [];
    const place = names.places[position];
    if (!place) return [];
    return { place, frames: framesOf(names, place.stack), ns, doing: names.doings[doing] ?? "" };
  });
}
