// Asks the runtime how children have ended, in as many waits as its limits need.

import type { Attempt } from "../attempt/attempt.js";
import { Refused } from "../base/errors.js";
import { request } from "../steps/waiting.js";
import type { Ended } from "./results.js";

/** The runtime's limit on the keys of one wait. */
export const MAX_AWAITED = 1000;
/** The square root of the most children that a run can have. */
const SORTED_AT_ONCE = 100;
const LONGEST_LABEL = 100;

export type Until = "all" | "first" | "race" | "cancelled";

export function labelOf([first = "", ...others]: readonly string[]): string {
  return others.length ? `${first.slice(0, LONGEST_LABEL).toWellFormed()} and ${others.length} more` : first;
}

function chunks(keys: readonly string[], size: number): string[][] {
  return Array.from({ length: Math.ceil(keys.length / size) }, (_, at) =>
    keys.slice(at * size, (at + 1) * size),
  );
}

async function ask(attempt: Attempt, children: string[], until: Until): Promise<Ended[]> {
  const fields = { key: labelOf(children), kind: "children", children, until } as const;
  try {
    return (await request<{ children: Ended[] }>(attempt, fields)).children;
  } catch (error) {
    const isDivisible = children.length > 1 && (until === "all" || until === "cancelled");
    if (!(isDivisible && error instanceof Refused && error.code === "tooLarge")) throw error;
    // Their outputs do not fit one reply.
    const half = children.length >> 1;
    const front = await ask(attempt, children.slice(0, half), until);
    return [...front, ...(await ask(attempt, children.slice(half), until))];
  }
}

export async function firstOf(attempt: Attempt, keys: string[], until: Until = "first"): Promise<Ended> {
  return (await ask(attempt, keys, until))[0] as Ended;
}

export async function allOf(attempt: Attempt, keys: string[]): Promise<Ended[]> {
  const ends = [];
  for (const chunk of chunks(keys, MAX_AWAITED)) ends.push(...(await ask(attempt, chunk, "all")));
  return ends;
}

/** Asks for all at once, or later ones would start as the first made room for them. */
export async function cancelAll(attempt: Attempt, keys: string[]): Promise<Ended[]> {
  const asked = chunks(keys, MAX_AWAITED).map((chunk) => ask(attempt, chunk, "cancelled"));
  await Promise.allSettled(asked);
  return (await Promise.all(asked)).flat();
}

/** Sorts children that have ended by when they did. The runtime tells only which of several was first. */
export async function inOrderOfEnds(attempt: Attempt, keys: string[]): Promise<string[]> {
  const earliest = async (some: string[]) =>
    some.length > 1 ? (await firstOf(attempt, some)).key : (some[0] as string);
  /** Each group, by its earliest child. */
  const groups = new Map<string, string[]>();
  for (const group of chunks(keys, SORTED_AT_ONCE)) groups.set(await earliest(group), group);
  const sorted = [];
  while (groups.size) {
    const key = await earliest([...groups.keys()]);
    const rest = (groups.get(key) as string[]).filter((it) => it !== key);
    sorted.push(key);
    groups.delete(key);
    if (rest.length) groups.set(await earliest(rest), rest);
  }
  return sorted;
}
