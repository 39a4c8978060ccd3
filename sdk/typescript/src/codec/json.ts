// JSON text, and the place in a value at which encoding it failed.

import { messageOf, UnstorableValue } from "../base/errors.js";

export type Json = null | boolean | number | string | Json[] | { [name: string]: Json };

/** The name that marks an object as the stored form of something that JSON lacks. */
export const TAG = "$js";
/** People and other programs send less than this, and only their JSON can have a bare integer beyond 2^53. */
const LARGEST_FOREIGN_TEXT = 2 << 20;

/** Parses JSON. An integer that a number would round becomes a bigint. */
export function parseExactly(text: string, largestForeign = LARGEST_FOREIGN_TEXT): unknown {
  if (text.length > largestForeign || !/[:,[]\s*-?\d{16}/.test(text)) return JSON.parse(text);
  const marked = text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `{"${TAG}:integer":"${token}"}` : token,
  );
  return JSON.parse(marked, (_, value) =>
    value?.[`${TAG}:integer`] ? BigInt(value[`${TAG}:integer`]) : value,
  );
}

export function isPlainObject(value: object): value is Record<string, unknown> {
  const prototype = Object.getPrototypeOf(value);
  // Test runners evaluate code in contexts that have an Object.prototype of their own.
  return (
    prototype === null ||
    (Object.getPrototypeOf(prototype) === null && prototype.constructor?.name === "Object")
  );
}

/** The name of a built-in class, such as "Map", if `value` is an instance of exactly that. */
export function builtInName(value: object): string | undefined {
  const name = Object.prototype.toString.call(value).slice(8, -1);
  return Object.getPrototypeOf(value)?.constructor?.name === name ? name : undefined;
}

export function kindOf(value: unknown): string {
  if (typeof value !== "object") return `a ${typeof value}`;
  if (value instanceof Promise) return "a promise, which lacks an await";
  return `an instance of ${value?.constructor?.name || "a class"}`;
}

/** Walks a value, and knows where in it it is. */
export class Walk {
  readonly #path: (string | number)[] = [];

  /** `owner` is such as `the step "plan"`, and `root` such as `result`. */
  constructor(
    readonly owner: string,
    readonly root: string,
  ) {}

  at<T>(name: string | number, visit: () => T): T {
    this.#path.push(name);
    const result = visit();
    this.#path.pop();
    return result;
  }

  refuse(why: string, cause?: unknown): never {
    const parts = this.#path
      .slice(0, 30)
      .map((name) => (/^[a-z_$][\w$]*$/i.test(`${name}`) ? `.${name}` : `[${JSON.stringify(name)}]`));
    const message = `${this.owner} cannot be stored: ${this.root}${parts.join("")} ${why}`;
    throw new UnstorableValue(message, cause === undefined ? {} : { cause });
  }

  /** Runs the whole walk. A getter that throws, or nesting that overflows the stack, is refused with its place. */
  whole<T>(visit: () => T): T {
    try {
      return visit();
    } catch (error) {
      if (error instanceof UnstorableValue) throw error;
      this.refuse(`could not be read: ${messageOf(error)}`, error);
    }
  }
}
