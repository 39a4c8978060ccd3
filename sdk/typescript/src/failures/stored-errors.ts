// Stores what a step threw, and rebuilds it for a later attempt. docs/typescript.md has the format.

import { propertyOf } from "../base/errors.js";
import type { Json } from "../codec/json.js";
import { decode, encode } from "../codec/stored.js";
import {
  classNames,
  defineMissing,
  KNOWN_CLASSES,
  lineageOf,
  type Origin,
  originOf,
  substituteClass,
  substituteOf,
} from "./substitutes.js";

export type Thrown = { value: Json } | { list: Thrown[] } | { error: StoredError };

interface StoredError {
  base: string;
  classes?: string[];
  members?: string[];
  origin?: Origin | undefined;
  /** A name, whether it is enumerable, and the value unless it could not be stored. */
  properties: [name: string, isEnumerable: boolean, value?: Thrown][];
  /** The properties under symbols of `Symbol.for`, by which some libraries know their errors. */
  symbols: [name: string, value: Thrown][];
}

/** Properties that hold the request, with its credentials and its whole prompt. */
const PRIVATE = /^(req|request|requestBodyValues|config|options)$|authorization|api_?key|secret|password/i;
const DEEPEST = 8;
const OWNER = "a step's error";

/** The stored form, or undefined if there is none. */
export function storeThrown(thrown: unknown, depth = 0): Thrown | undefined {
  try {
    if (depth > DEEPEST) return undefined;
    if (thrown instanceof Error) return { error: storeError(thrown, depth) };
    if (!(Array.isArray(thrown) && thrown.some((it) => it instanceof Error))) {
      return { value: encode(thrown, OWNER, "error") };
    }
    const list = thrown.map((it) => storeThrown(it, depth + 1));
    return list.every((it) => it !== undefined) ? { list } : undefined;
  } catch {
    return undefined;
  }
}

function storeError(error: Error, depth: number): StoredError {
  const { prototypes, base = "Error" } = lineageOf(Object.getPrototypeOf(error));
  const substitute = substituteOf(error);
  const stored: StoredError = { base, properties: [], symbols: [] };
  const own = new Set(["name", "message", "stack", ...Object.getOwnPropertyNames(error)]);
  for (const name of own) {
    const { enumerable = false, get } = Object.getOwnPropertyDescriptor(error, name) ?? {};
    // A getter may be that of a part which an earlier attempt did not store.
    const isLeftOut = PRIVATE.test(name) || (get && !enumerable && name !== "stack");
    const value = isLeftOut ? undefined : storeThrown(propertyOf(error, name), depth + 1);
    stored.properties.push(value ? [name, enumerable, value] : [name, enumerable]);
  }
  for (const symbol of [error, ...prototypes].flatMap(Object.getOwnPropertySymbols)) {
    const name = Symbol.keyFor(symbol);
    const value = name && storeThrown(Reflect.get(error, symbol), depth + 1);
    if (value) stored.symbols.push([name, value]);
  }
  if (!prototypes.length) return stored;
  // `instanceof` cannot be answered for a class that was not declared with `extends`.
  if (!substitute && !Object.prototype.isPrototypeOf.call(Error, error.constructor)) throw new TypeError();
  const members = new Set(prototypes.flatMap(Object.getOwnPropertyNames));
  return {
    ...stored,
    classes: substitute?.classes ?? classNames(prototypes),
    members: [...members].filter((name) => name !== "constructor" && !own.has(name)),
    origin: substitute ? substitute.origin : originOf(error),
  };
}

/** No constructor of the agent's runs. `diverge` is called if the agent reads what was not stored. */
export function rebuildThrown(thrown: Thrown, diverge: (missing: string) => never): unknown {
  if ("value" in thrown) return decode(thrown.value, OWNER);
  if ("list" in thrown) return thrown.list.map((it) => rebuildThrown(it, diverge));
  const { base, classes, members = [], origin, properties, symbols } = thrown.error;
  const kind = KNOWN_CLASSES.get(base);
  if (!kind) throw new Error(`this client has no class ${base}`);
  const parts = new Map(properties.map(([name, , value]) => [name, value && rebuildThrown(value, diverge)]));
  const error: Error =
    kind === DOMException
      ? new DOMException(String(parts.get("message")), String(parts.get("name")))
      : Object.setPrototypeOf(new Error(), kind.prototype);
  const define = (name: PropertyKey, value: unknown, enumerable: boolean) =>
    Object.defineProperty(error, name, { value, enumerable, writable: true, configurable: true });
  for (const [name, enumerable, value] of properties) {
    if (value) define(name, parts.get(name), enumerable);
    else defineMissing(error, name, diverge);
  }
  for (const [name, value] of symbols) define(Symbol.for(name), rebuildThrown(value, diverge), false);
  if (classes) substituteClass(error, members, { classes, origin, diverge });
  return error;
}

/** A property that holds data. It calls no getter, since that of a part which was not stored stops the attempt. */
export function dataOf(source: unknown, ...path: string[]): unknown {
  return path.reduce(
    (value, name) =>
      value instanceof Object ? Object.getOwnPropertyDescriptor(value, name)?.value : undefined,
    source,
  );
}

/** The error, its members and its causes, from the outside in. */
export function chainOf(error: unknown): unknown[] {
  const chain = new Set([error]);
  for (const link of chain) {
    const members = dataOf(link, "errors");
    for (const inner of [
      dataOf(link, "lastError"),
      dataOf(link, "cause"),
      ...(Array.isArray(members) ? members : []),
    ]) {
      if (inner !== undefined) chain.add(inner);
    }
  }
  return [...chain];
}
