// Turns outputs, subjects and details into the plain JSON that people read, and checks that of a child's input.

import { builtInName, isPlainObject, type Json, kindOf, Walk } from "./json.js";
import { leafOf } from "./leaves.js";

/** Like `JSON.stringify`, but it keeps the content of a Map or a Set, and refuses what that would drop. */
export function toPlainJson(value: unknown, owner: string, root: string): Json {
  const walk: Walk = new Walk(owner, root);
  const around = new Set<object>();

  function convert(item: unknown): Json {
    if (item === undefined || item === null) return null;
    if (typeof item === "boolean") return item;
    if (typeof item === "string") return item.toWellFormed();
    if (typeof item === "number")
      return Number.isFinite(item) ? item : walk.refuse(`is ${item}, which JSON lacks`);
    if (typeof item === "bigint") return Number.isSafeInteger(Number(item)) ? Number(item) : String(item);
    if (typeof item !== "object") walk.refuse(`is ${kindOf(item)}`);
    if (around.has(item)) walk.refuse("contains itself");
    around.add(item);
    const converted = convertObject(item);
    around.delete(item);
    return converted;
  }

  function convertObject(item: object): Json {
    if (Array.isArray(item) || item instanceof Set) {
      return Array.from(item, (each, index) => walk.at(index, () => convert(each)));
    }
    if ("toJSON" in item && typeof item.toJSON === "function") return convert(item.toJSON());
    if (item instanceof Error) return convert({ name: item.name, message: item.message });
    const leaf = isPlainObject(item) ? undefined : leafOf(item);
    if (leaf) return convert(leaf.encode(item));
    const pairs: [unknown, unknown][] = item instanceof Map ? [...item] : Object.entries(item);
    if (item instanceof Promise || !(pairs.length || item instanceof Map || isPlainObject(item))) {
      walk.refuse(`is ${kindOf(item)}, and has nothing to show`);
    }
    const shown = pairs.filter(([, each]) => each !== undefined);
    const object = Object.fromEntries(
      shown.map(([key, each]) => {
        if (typeof key === "object") walk.refuse("is a Map with an object as a key");
        return [String(key).toWellFormed(), walk.at(String(key), () => convert(each))];
      }),
    );
    return Object.keys(object).length === shown.length
      ? object
      : walk.refuse("has keys that are equal as text");
  }

  return walk.whole(() => convert(value));
}

/** Refuses whatever would arrive as something else. Only properties that are undefined are left out. */
export function toExactJson(value: unknown, owner: string, root: string): Json {
  const walk: Walk = new Walk(owner, root);
  const around = new Set<object>();
  const refuse = (what: string) => walk.refuse(`is ${what}, which JSON would change. Convert it yourself`);

  function convert(item: unknown): Json {
    if (item === null || typeof item === "boolean") return item;
    if (typeof item === "string") return item.isWellFormed() ? item : refuse("text with a lone surrogate");
    if (typeof item === "number") {
      // JSON has it as an integer up to 1e21, and one beyond 2^53 is read as a bigint.
      const size = Math.abs(item);
      return size <= Number.MAX_SAFE_INTEGER || (size >= 1e21 && size < Infinity) ? item : refuse(`${item}`);
    }
    if (typeof item !== "object") return refuse(item === undefined ? "undefined" : kindOf(item));
    if (around.has(item)) walk.refuse("contains itself");
    around.add(item);
    const converted = convertObject(item);
    around.delete(item);
    return converted;
  }

  function convertObject(item: object): Json {
    if (builtInName(item) === "Array")
      return Array.from(item as unknown[], (each, index) => walk.at(index, () => convert(each)));
    if (!isPlainObject(item)) return refuse(kindOf(item));
    const pairs = Object.entries(item).filter(([, each]) => each !== undefined);
    return Object.fromEntries(
      pairs.map(([name, each]) => walk.at(name, () => [convert(name), convert(each)])),
    );
  }

  return walk.whole(() => convert(value ?? null));
}
