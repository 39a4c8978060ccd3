// Turns results, states and inputs into JSON that loses nothing, and back. docs/typescript.md has the format.

import { digest } from "../base/digest.js";
import { messageOf, UnreadableValue } from "../base/errors.js";
import { builtInName, isPlainObject, type Json, kindOf, TAG, Walk } from "./json.js";
import { leafOf, leafTagged } from "./leaves.js";

/** A longer input is sent as its digest, since the runtime only compares inputs and limits their size. */
const LONGEST_INPUT = 1 << 20;

const tagged = (tag: string, value: Json): Json => ({ [TAG]: tag, value });

class Encoder extends Walk {
  /** The objects met so far, each with its number. For an input, only those around the current place. */
  readonly #seen = new Map<object, number>();
  readonly #openLeaves = new Set<object>();
  /** In an input, the order of names, undefined properties and the sharing of objects do not count. */
  isInput = false;

  encode(value: unknown): Json {
    switch (typeof value) {
      case "boolean":
        return value;
      case "string":
        return value.isWellFormed()
          ? value
          : tagged("utf16", Buffer.from(value, "utf16le").toString("base64"));
      case "number":
        if (Object.is(value, -0)) return tagged("number", "-0");
        return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : tagged("number", String(value));
      case "bigint":
        return tagged("bigint", String(value));
      case "undefined":
        return { [TAG]: "undefined" };
      case "object":
        return value === null ? null : this.#once(value);
      default:
        this.refuse(`is ${kindOf(value)}`);
    }
  }

  #once(value: object): Json {
    const number = this.#seen.get(value);
    if (number !== undefined) {
      return this.isInput || this.#openLeaves.has(value)
        ? this.refuse("contains itself")
        : tagged("ref", number);
    }
    this.#seen.set(value, this.#seen.size);
    const encoded = this.#object(value);
    if (this.isInput) this.#seen.delete(value);
    return encoded;
  }

  #items(items: unknown[]): Json[] {
    return items.map((item, index) => this.at(index, () => this.encode(item)));
  }

  #object(value: object): Json {
    if (isPlainObject(value)) return this.#properties(value);
    const name = builtInName(value);
    if (name === "Array") {
      const items = value as unknown[];
      const names = Object.keys(items);
      if (names.length !== items.length || (names.length && names.at(-1) !== `${items.length - 1}`)) {
        this.refuse("is an array with holes or named properties");
      }
      return this.#items(items);
    }
    if (name === "Set") return tagged(name, this.#items([...(value as Set<unknown>)]));
    if (name === "Map") return tagged(name, this.#pairs([...(value as Map<unknown, unknown>)]));
    if (name === "AbortSignal" && this.isInput) return { [TAG]: "undefined" };
    const leaf = leafOf(value);
    if (!leaf) this.refuse(`is ${kindOf(value)}. Use plain data, or register the class`);
    this.#openLeaves.add(value);
    const encoded = tagged(leaf.tag, this.encode(leaf.encode(value)));
    this.#openLeaves.delete(value);
    return encoded;
  }

  #pairs(pairs: [unknown, unknown][]): Json[] {
    return pairs.map(([key, item], index) =>
      this.at(typeof key === "string" ? key : index, () => [this.encode(key), this.encode(item)]),
    );
  }

  #properties(value: Record<string, unknown>): Json {
    if (
      Object.getOwnPropertySymbols(value).some((it) => Object.prototype.propertyIsEnumerable.call(value, it))
    ) {
      this.refuse("has a symbol as a key");
    }
    let names = Object.keys(value);
    if (this.isInput) {
      const counts = (item: unknown) => item !== undefined && !(item instanceof AbortSignal);
      names = names.filter((name) => counts(value[name])).sort();
    }
    const isBare = !this.isInput && Object.getPrototypeOf(value) === null;
    if (
      isBare ||
      names.some((name) => name.startsWith(TAG) || name === "__proto__" || !name.isWellFormed())
    ) {
      return tagged(isBare ? "bare" : "object", this.#pairs(names.map((name) => [name, value[name]])));
    }
    const encoded: Record<string, Json> = {};
    for (const name of names) encoded[name] = this.at(name, () => this.encode(value[name]));
    return encoded;
  }
}

/** `owner` and `root` name the value in an error, as in `the step "plan"` and `result`. */
export function encode(value: unknown, owner: string, root: string): Json {
  const encoder = new Encoder(owner, root);
  return encoder.whole(() => encoder.encode(value));
}

function inputEncoder(owner: string, root: string): Encoder {
  return Object.assign(new Encoder(owner, root), { isInput: true });
}

/** What `encodeInput` writes as text, however large it is. */
export function inputTree(value: unknown, owner: string): Json {
  return inputEncoder(owner, "arguments").encode(value);
}

/** The JSON text that stands for a step's arguments. Equal arguments give equal text. */
export function encodeInput(value: unknown, owner: string, root = "arguments"): string {
  const encoder = inputEncoder(owner, root);
  const text = encoder.whole(() => JSON.stringify(encoder.encode(value)));
  return text.length > LONGEST_INPUT ? JSON.stringify(tagged("digest", digest(text))) : text;
}

/** Sets a property, even one called `__proto__`. */
export function setProperty(target: object, name: PropertyKey, value: unknown): void {
  Object.defineProperty(target, name, { value, writable: true, enumerable: true, configurable: true });
}

/** Makes a new value from its stored form. Plain JSON, such as a person's, comes back as it is. */
export function decode(stored: unknown, owner: string): unknown {
  const objects: unknown[] = [];
  const numbered = <T>(object: T): T => {
    objects.push(object);
    return object;
  };

  function read(node: unknown): unknown {
    if (typeof node !== "object" || node === null) return node;
    if (Array.isArray(node)) {
      const items = numbered<unknown[]>([]);
      for (const item of node) items.push(read(item));
      return items;
    }
    if (TAG in node) return readTagged(String(node[TAG]), (node as { value?: unknown }).value);
    const object = numbered<Record<string, unknown>>({});
    for (const [name, item] of Object.entries(node)) {
      if (name === "__proto__") setProperty(object, name, read(item));
      else object[name] = read(item);
    }
    return object;
  }

  function readTagged(tag: string, value: unknown): unknown {
    const pairs = value as [unknown, unknown][];
    switch (tag) {
      case "undefined":
        return undefined;
      case "number":
        return Number(value);
      case "bigint":
        return BigInt(value as string);
      case "utf16":
        return Buffer.from(value as string, "base64").toString("utf16le");
      case "ref":
        return objects[value as number];
      case "Set": {
        const set = numbered(new Set());
        for (const item of value as unknown[]) set.add(read(item));
        return set;
      }
      case "Map": {
        const map = numbered(new Map());
        for (const [key, item] of pairs) map.set(read(key), read(item));
        return map;
      }
      case "object":
      case "bare": {
        const object = numbered(tag === "bare" ? Object.create(null) : {});
        for (const [name, item] of pairs) setProperty(object, read(name) as string, read(item));
        return object;
      }
    }
    const leaf = leafTagged(tag);
    if (!leaf)
      throw new Error(`it holds a "${tag.replace(/^class:/, "")}", and no class is registered as that`);
    const number = objects.push(undefined) - 1;
    objects[number] = leaf.decode(read(value));
    return objects[number];
  }

  try {
    return read(stored);
  } catch (cause) {
    throw new UnreadableValue(`${owner} cannot be read: ${messageOf(cause)}`, { cause });
  }
}
