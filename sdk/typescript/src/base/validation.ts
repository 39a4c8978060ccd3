// Validates keys, durations and usage, so that a mistake is thrown at the call that makes it.

import { inspect } from "node:util";

/** Text such as "90s" or "1h30m". A bare number is refused: JavaScript would read it as milliseconds. */
export type Duration = string;

/** Amounts to add to the run's counters, such as `{ tokens: 1200 }`. Those that are undefined are left out. */
export type Usage = Readonly<Record<string, number | undefined>>;

export function checkDuration(name: string, value: Duration | undefined): Duration | undefined {
  if (value === undefined || (typeof value === "string" && /[a-z]/i.test(value))) return value;
  throw new TypeError(`${name} must be text with a unit, such as "90s" or "500ms", not ${inspect(value)}`);
}

export function checkKey(key: string, longest = 512): string {
  if (typeof key !== "string") throw new TypeError(`a key must be a string, not ${inspect(key)}`);
  if (!key || /[\p{Cc}\p{Cs}]/u.test(key) || Buffer.byteLength(key) > longest) {
    const shown = JSON.stringify(key.slice(0, 100));
    throw new RangeError(`${shown} must have 1 to ${longest} bytes of UTF-8, and no control characters`);
  }
  return key;
}

/** Refuses what a template makes of a missing or unsuitable value, which many calls would share. */
export function checkMadeKey(key: string): string {
  if (!/\[object \w+\]|(^|\/)undefined($|\/)/.test(key)) return key;
  throw new TypeError(`the key "${key}" was made from an object, or from undefined`);
}

export function checkCount(name: string, count: number): number {
  if (Number.isSafeInteger(count) && count >= 1) return count;
  throw new RangeError(`${name} must be a whole number from 1, not ${inspect(count)}`);
}

/** A string and a Map are iterable too, but their letters and pairs are seldom what is meant. */
export function checkList<T>(name: string, list: Iterable<T>): T[] {
  if (typeof list === "object" && list?.[Symbol.iterator] && !(list instanceof Map)) return [...list];
  throw new TypeError(
    `${name} must be an array or the like, not ${inspect(list, { depth: 0 }).slice(0, 100)}`,
  );
}

export function checkUsage(usage: Usage): Map<string, number> {
  const checked = new Map<string, number>();
  for (const [name, amount] of Object.entries(usage)) {
    if (amount === undefined) continue;
    if (typeof amount !== "number" || !(amount >= 0 && amount <= 1e15)) {
      throw new RangeError(`the usage "${name}" must be a number from 0 to 1e15, not ${inspect(amount)}`);
    }
    checked.set(checkKey(name, 63), amount);
  }
  return checked;
}

/** Refuses a misspelled option, which plain JavaScript would let pass. */
export function checkOptions(owner: string, options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw new TypeError(`${owner} has no option "${unknown}"; it takes ${known.join(", ")}`);
}
