// Stands in for the class of a replayed error, since JavaScript cannot look a class up by its name.
//
// The agent shows a class when it tests `error instanceof Kind`. Every subclass of Error inherits the method behind
// that operator from Error, so once there is a substitute, that method is replaced by one that knows them.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { digest } from "../base/digest.js";
import * as errors from "../base/errors.js";

type ErrorClass = { readonly prototype: Error };

/** The classes that can be found by name. */
export const KNOWN_CLASSES = new Map<string, ErrorClass>(
  Object.entries({
    ...{ Error, AggregateError, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError },
    ...(Object.fromEntries(
      Object.entries(errors).filter(([, it]) => it.prototype instanceof Error),
    ) as object),
    DOMException,
  }),
);
const knownNames = new Map([...KNOWN_CLASSES].map(([name, kind]) => [kind.prototype as object, name]));

/** An error's prototypes up to its first known class, and the name of that. */
export function lineageOf(start: object | null): { prototypes: object[]; base: string | undefined } {
  const prototypes = [];
  for (let prototype = start; prototype; prototype = Object.getPrototypeOf(prototype)) {
    const base = knownNames.get(prototype);
    if (base) return { prototypes, base };
    prototypes.push(prototype);
  }
  return { prototypes, base: undefined };
}

export const classNames = (prototypes: object[]): string[] => prototypes.map((it) => it.constructor.name);

const fileDigests = new Map<string, string | undefined>();

function digestOfFile(file: string): string | undefined {
  if (!fileDigests.has(file)) {
    try {
      fileDigests.set(file, digest(readFileSync(file.startsWith("file:") ? fileURLToPath(file) : file)));
    } catch {
      fileDigests.set(file, undefined);
    }
  }
  return fileDigests.get(file);
}

/** The file that made an error, and its digest. While that file is the same, so is the name of the error's class. */
export type Origin = [file: string, digest: string];

export function originOf(error: Error): Origin | undefined {
  const file = /^\s+at (?:.*\()?((?:file:)?\/.*?):\d+:\d+\)?$/m.exec(String(error.stack))?.[1];
  const content = file && digestOfFile(file);
  return content ? [file, content] : undefined;
}

interface Substitute {
  /** The names of the unknown classes, from the error's own upwards. */
  classes: string[];
  origin: Origin | undefined;
  /** Stops the attempt, as the agent needs something that was not stored. */
  diverge(missing: string): never;
}

const substitutes = new WeakMap<object, Substitute>();
const isOrdinaryInstance = Function.prototype[Symbol.hasInstance];

function hasInstance(this: ErrorClass & { name: string }, value: object): boolean {
  if (isOrdinaryInstance.call(this, value)) return true;
  const substitute = substitutes.get(value);
  if (!substitute) return false;
  const { classes, origin } = substitute;
  const asked = classNames(lineageOf(this.prototype).prototypes);
  if (!asked.length) return false;
  if (asked.join() === classes.join()) {
    substitutes.delete(value);
    Object.setPrototypeOf(value, this.prototype);
    return true;
  }
  if (asked.join() === classes.slice(-asked.length).join()) return true;
  if (origin && digestOfFile(origin[0]) === origin[1]) return false;
  return substitute.diverge(`whether its class ${classes[0]} has been renamed to ${this.name}`);
}

/** Defines a property that was not stored, so that reading it stops the attempt. */
export function defineMissing(target: object, name: string, diverge: Substitute["diverge"]): void {
  Object.defineProperty(target, name, { configurable: true, get: () => diverge(`its property "${name}"`) });
}

/** Gives `error` a substitute class. `members` names the methods and getters of the real one. */
export function substituteClass(error: Error, members: string[], substitute: Substitute): void {
  const prototype = Object.create(Object.getPrototypeOf(error));
  const kind = Object.defineProperties(class {}, { name: { value: substitute.classes[0] } });
  Object.defineProperty(prototype, "constructor", { value: kind });
  for (const name of members) defineMissing(prototype, name, substitute.diverge);
  Object.setPrototypeOf(error, prototype);
  substitutes.set(error, substitute);
  Object.defineProperty(Error, Symbol.hasInstance, { value: hasInstance, configurable: true });
}

/** What a substitute stands for, so that it can be stored again as the failure of an enclosing step. */
export function substituteOf(error: Error): Substitute | undefined {
  return substitutes.get(error);
}
