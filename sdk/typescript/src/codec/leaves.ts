// The classes whose instances are stored whole, by a pair of functions: built-in ones, and those of `register`.

import { builtInName } from "./json.js";

export interface Codec<T, Stored> {
  /** Gives any value that can be stored. */
  encode(value: T): Stored;
  decode(stored: Stored): T;
}

export interface Leaf extends Codec<object, unknown> {
  tag: string;
}

const byTag = new Map<string, Leaf>();
const byPrototype = new Map<object, Leaf>();

function add<T extends object, Stored>(tag: string, codec: Codec<T, Stored>): Leaf {
  const leaf = { tag, encode: (value: T) => codec.encode(value), decode: (it: Stored) => codec.decode(it) };
  byTag.set(tag, leaf);
  return leaf;
}

export const base64 = (view: ArrayBufferView): string =>
  Buffer.from(view.buffer, view.byteOffset, view.byteLength).toString("base64");
const bytes = (text: string): ArrayBuffer => new Uint8Array(Buffer.from(text, "base64")).buffer;

add<Date, string | null>("Date", {
  encode: (date) => date.toJSON(),
  decode: (text) => new Date(text ?? Number.NaN),
});
add<RegExp, [string, string]>("RegExp", {
  encode: (it) => [it.source, it.flags],
  decode: (it) => new RegExp(...it),
});
add<URL, string>("URL", { encode: (url) => url.href, decode: (text) => new URL(text) });
add<ArrayBuffer, string>("ArrayBuffer", {
  encode: (buffer) => base64(new Uint8Array(buffer)),
  decode: bytes,
});
add<Headers, [string, string][]>("Headers", {
  encode: (it) => [...it],
  decode: (pairs) => new Headers(pairs),
});
byPrototype.set(
  Buffer.prototype,
  add("Buffer", { encode: base64, decode: (text) => Buffer.from(text, "base64") }),
);
for (const kind of [
  Int8Array,
  Uint8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
]) {
  add(kind.name, { encode: base64, decode: (text) => new kind(bytes(text)) });
}

/**
 * Lets instances of exactly this class be results, states and arguments. `name` is stored with them, so keep it
 * when the class is renamed.
 */
export function register<T extends object, Stored>(
  name: string,
  kind: { readonly prototype: T },
  codec: Codec<T, Stored>,
): void {
  if (typeof name !== "string" || typeof codec?.encode !== "function" || typeof codec.decode !== "function") {
    throw new TypeError("register takes a name, a class, and { encode, decode }");
  }
  const tag = `class:${name}`;
  if (byTag.has(tag) && byPrototype.get(kind.prototype)?.tag !== tag) {
    throw new TypeError(`another class is registered as "${name}"`);
  }
  byPrototype.set(kind.prototype, add(tag, codec));
}

export function leafOf(value: object): Leaf | undefined {
  const registered = byPrototype.get(Object.getPrototypeOf(value));
  if (registered) return registered;
  const name = builtInName(value);
  // Node 20 calls this class _Headers, and loads all of fetch when the global is first read.
  const isHeaders = value.constructor?.name.endsWith("Headers") && value.constructor === Headers;
  return byTag.get(isHeaders ? "Headers" : (name ?? ""));
}

export function leafTagged(tag: string): Leaf | undefined {
  return byTag.get(tag);
}
