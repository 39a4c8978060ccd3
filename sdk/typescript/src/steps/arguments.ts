// Gives a step a copy of its arguments, and carries its changes over to the caller's.
//
// A step starts some time after its call, so without a copy it could see what the caller has changed since, which
// is not in its input. And as its changes reach the caller only through their stored form, a replay makes the
// same ones.

import { Permanent, UnstorableValue } from "../base/errors.js";
import { builtInName, isPlainObject, type Json } from "../codec/json.js";
import { decode, encode, encodeInput, setProperty } from "../codec/stored.js";

type Container = unknown[] | Set<unknown> | Map<unknown, unknown> | Record<string, unknown>;
type Entry = [key: unknown, value: unknown];
/** The number of a container that was among the arguments, or a new value in a list of one. */
type Part = number | [unknown];
/** For an array or a Set, how many items stay and those that follow. Otherwise, removed keys and set entries. */
type Change =
  { place: number; kept: number; added: Part[] } | { place: number; removed: Part[]; set: Part[][] };

interface Place {
  original: Container;
  copy: Container;
  /** The entries of each when the step was called. */
  originalEntries: Entry[];
  copyEntries: Entry[];
}

const isList = (it: Container): it is unknown[] | Set<unknown> => Array.isArray(it) || it instanceof Set;

function entriesOf(container: Container): Entry[] {
  if (isList(container)) return Array.from(container, (item, index) => [index, item]);
  return container instanceof Map ? [...container] : Object.entries(container);
}

function put(container: Container, key: unknown, value: unknown): void {
  if (Array.isArray(container)) container.push(value);
  else if (container instanceof Set) container.add(value);
  else if (container instanceof Map) container.set(key, value);
  else setProperty(container, key as string, value);
}

function emptyLike(value: object): Container | undefined {
  if (isPlainObject(value)) return Object.create(Object.getPrototypeOf(value));
  const name = builtInName(value);
  return name === "Array" ? [] : name === "Set" ? new Set() : name === "Map" ? new Map() : undefined;
}

/** How many entries at the start of two lists are the same. */
function commonLength(first: Entry[], second: Entry[]): number {
  const index = first.findIndex(([, item], at) => at >= second.length || !Object.is(item, second[at]?.[1]));
  return index < 0 ? first.length : index;
}

export class Arguments {
  /** What the step's function is given. */
  readonly copies: unknown[];
  /** The containers, depth first and by sorted names. */
  readonly #places: Place[] = [];
  readonly #copyOf = new Map<object, Container>();
  /** Objects such as a Date, which are passed as they are, with their content at the call. */
  readonly #leaves = new Map<object, string>();
  readonly #owner: string;
  readonly #contentOf: (leaf: object) => string;

  constructor(
    given: readonly unknown[],
    ignored: readonly number[],
    owner: string,
    contentOf = (leaf: object) => encodeInput(leaf, owner),
  ) {
    this.#contentOf = contentOf;
    this.#owner = owner;
    this.copies = given.map((value, index) => (ignored.includes(index) ? value : this.#copy(value)));
  }

  #copy(value: unknown): unknown {
    if (typeof value !== "object" || value === null) return value;
    const known = this.#copyOf.get(value);
    if (known) return known;
    const copy = emptyLike(value);
    if (!copy) {
      this.#leaves.set(value, this.#contentOf(value));
      return value;
    }
    this.#copyOf.set(value, copy);
    const original = value as Container;
    const place: Place = { original, copy, originalEntries: entriesOf(original), copyEntries: [] };
    this.#places.push(place);
    if (isPlainObject(value)) for (const name of Object.keys(value).sort()) this.#copyContainer(value[name]);
    for (const [key, item] of place.originalEntries) put(copy, this.#copy(key), this.#copy(item));
    place.copyEntries = entriesOf(copy);
    return copy;
  }

  #copyContainer(value: unknown): void {
    if (typeof value === "object" && value !== null && emptyLike(value)) this.#copy(value);
  }

  /** The stored form of what the step has changed, if anything. */
  changes(): Json | undefined {
    for (const [leaf, before] of this.#leaves) {
      if (this.#contentOf(leaf) === before) continue;
      throw new UnstorableValue(
        `a ${leaf.constructor.name} among the arguments of ${this.#owner} was changed while it ran, which a ` +
          "replay cannot repeat. Return a new one",
      );
    }
    let numbers: Map<unknown, number> | undefined;
    const part = (value: unknown): Part => {
      numbers ??= new Map(this.#places.map(({ copy }, number) => [copy, number]));
      return numbers.get(value) ?? [value];
    };
    const changes = this.#places.flatMap(({ copy, copyEntries }, place): Change[] => {
      const entries = entriesOf(copy);
      if (isList(copy)) {
        const kept = commonLength(copyEntries, entries);
        const added = entries.slice(kept).map(([, item]) => part(item));
        return kept < copyEntries.length || added.length ? [{ place, kept, added }] : [];
      }
      const before = new Map(copyEntries);
      const set = entries.filter(([key, item]) => !before.has(key) || !Object.is(before.get(key), item));
      for (const [key] of entries) before.delete(key);
      const removed = [...before.keys()].map(part);
      return set.length || removed.length
        ? [{ place, removed, set: set.map((entry) => entry.map(part)) }]
        : [];
    });
    return changes.length ? encode(changes, this.#owner, "the changes to its arguments") : undefined;
  }

  /** Makes stored changes to the caller's arguments. */
  apply(stored: unknown): void {
    if (stored === undefined) return;
    const read = (part: Part): unknown => (typeof part === "number" ? this.#place(part).original : part[0]);
    for (const change of decode(stored, this.#owner) as Change[]) {
      const { original, originalEntries } = this.#place(change.place);
      const entries = entriesOf(original);
      if ("kept" in change) {
        // Additions at the end can follow those of a parallel step. Other changes would undo them.
        if (change.kept < originalEntries.length) {
          const isUntouched =
            commonLength(entries, originalEntries) === Math.max(entries.length, originalEntries.length);
          if (!isUntouched) this.#conflict();
          if (Array.isArray(original)) original.length = change.kept;
          else for (const [, item] of entries.slice(change.kept)) (original as Set<unknown>).delete(item);
        }
        for (const part of change.added) put(original, undefined, read(part));
        continue;
      }
      const [before, current] = [new Map(originalEntries), new Map(entries)];
      const [removed, set] = [change.removed.map(read), change.set.map((entry) => entry.map(read))];
      const keys = [...removed, ...set.map(([key]) => key)];
      if (keys.some((key) => !Object.is(before.get(key), current.get(key)))) this.#conflict();
      for (const key of removed) {
        if (original instanceof Map) original.delete(key);
        else delete (original as Record<string, unknown>)[key as string];
      }
      for (const [key, item] of set) put(original, key, item);
    }
  }

  #place(number: number): Place {
    return this.#places[number] ?? this.#conflict();
  }

  #conflict(): never {
    throw new Permanent(
      `${this.#owner} changed a part of its arguments that other code changed too while it ran. ` +
        "Return what is new, and make the change in the caller",
    );
  }
}
