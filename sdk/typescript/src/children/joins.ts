// Waits for several children.

import type { Attempt } from "../attempt/attempt.js";
import { checkKey, checkList, checkOptions } from "../base/validation.js";
import { kindOf } from "../codec/json.js";
import { wait } from "../steps/waiting.js";
import { Child } from "./child.js";
import { allOf, cancelAll, firstOf, labelOf, MAX_AWAITED } from "./requests.js";
import { ChildResult, type Ended, requireSuccess } from "./results.js";

/** Handles, or the keys that the children were spawned with. */
export type Children<T = unknown> = Iterable<Child<T> | string>;

export interface FirstOptions {
  /** False gives a failure as a result, in place of throwing `ChildFailed`. */
  check?: boolean | undefined;
}

function keysOf(children: Children): string[] {
  return checkList("children", children).map((child) => {
    if (child instanceof Child) return child.key;
    if (typeof child === "string") return checkKey(child);
    throw new TypeError(`children must be handles or keys, but one is ${kindOf(child)}`);
  });
}

async function each<T>(
  children: Children<T>,
  ask: (attempt: Attempt, keys: string[]) => Promise<Ended[]>,
): Promise<ChildResult<T>[]> {
  const keys = keysOf(children);
  if (!keys.length) return [];
  const ends = await wait(`the children ${labelOf(keys)}`, ({ attempt }) => ask(attempt, [...new Set(keys)]));
  const byKey = new Map(ends.map((it) => [it.key, it]));
  return keys.map((key) => new ChildResult<T>(byKey.get(key) as Ended));
}

async function one<T>(
  until: "first" | "race",
  children: Children<T>,
  options: FirstOptions,
): Promise<ChildResult<T>> {
  checkOptions(until, options, ["check"]);
  const keys = [...new Set(keysOf(children))];
  if (!keys.length || keys.length > MAX_AWAITED)
    throw new RangeError(`${until} takes 1 to ${MAX_AWAITED} children, not ${keys.length}`);
  const ended = await wait(`the children ${labelOf(keys)}`, ({ attempt }) => firstOf(attempt, keys, until));
  const result = new ChildResult<T>(ended);
  if (options.check !== false) requireSuccess([result]);
  return result;
}

/** Waits for all, and tells how each has ended. */
export function settle<T = unknown>(children: Children<T>): Promise<ChildResult<T>[]> {
  return each(children, allOf);
}

/** Waits for all, and gives the outputs of each. Throws `ChildFailed` unless all have succeeded. */
export async function join<T = unknown>(children: Children<T>): Promise<T[]> {
  const results = await settle(children);
  requireSuccess(results);
  return results.map((it) => it.outputs);
}

/** The first to end. The others go on. */
export function first<T = unknown>(
  children: Children<T>,
  options: FirstOptions = {},
): Promise<ChildResult<T>> {
  return one("first", children, options);
}

/** The first to end, once the others have been cancelled. */
export function race<T = unknown>(
  children: Children<T>,
  options: FirstOptions = {},
): Promise<ChildResult<T>> {
  return one("race", children, options);
}

/** Cancels those that have not ended, and tells how each has. */
export function cancel<T = unknown>(children: Children<T>): Promise<ChildResult<T>[]> {
  return each(children, cancelAll);
}
