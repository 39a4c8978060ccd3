// The data in a tool's context, which may also hold clients and credentials.

import { EventEmitter } from "node:events";
import { digest } from "../base/digest.js";
import { UnstorableValue } from "../base/errors.js";
import { isPlainObject } from "../codec/json.js";
import { leafOf } from "../codec/leaves.js";
import { encodeInput } from "../codec/stored.js";

const CREDENTIAL =
  /((api|access|private|secret)[-_]?key|secret|password|token|credentials?|authorization|cookie)$/i;
const CLIENT = /(Client|Pool|Connection|Database|Logger|Tracer)$/;
const LOGIN_IN_URL = /(?<=:\/\/[^\s/:@]*):[^\s/@]*@/g;

function isClient(value: object): boolean {
  if (isPlainObject(value)) return false;
  const isLive = [EventEmitter, EventTarget, Promise].some((kind) => value instanceof kind);
  return isLive || CLIENT.test(value.constructor?.name ?? "");
}

function refusePrivateFields(value: object): void {
  for (let kind = value.constructor; typeof kind === "function"; kind = Object.getPrototypeOf(kind)) {
    if (!String(kind).includes("this.#")) continue;
    throw new UnstorableValue(
      `a tool's context has a ${kind.name}, whose private fields a replay cannot see. Use plain data, register the class, or keep it out of the context`,
    );
  }
}

/** A copy without functions, clients and credentials. Of an unregistered class, it has the public properties. */
export function contextData(value: unknown, around: unknown[] = []): unknown {
  if (typeof value === "function" || typeof value === "symbol") return undefined;
  if (typeof value === "string" || value instanceof URL) return String(value).replace(LOGIN_IN_URL, "@");
  if (typeof value !== "object" || value === null) return value;
  const leaf = isPlainObject(value) ? undefined : leafOf(value);
  if (leaf) return leaf.tag === "Headers" ? contextData(new Map(value as Headers)) : value;
  if (around.includes(value) || isClient(value)) return undefined;
  refusePrivateFields(value);
  const inner = (item: unknown) => contextData(item, [...around, value]);
  if (Array.isArray(value) || value instanceof Set) return Array.from(value, inner);
  const entries = (value instanceof Map ? [...value] : Object.entries(value))
    .filter(([name]) => !(typeof name === "string" && CREDENTIAL.test(name)))
    .map((entry) => entry.map(inner));
  return value instanceof Map ? entries : Object.fromEntries(entries);
}

export function contextDigest(context: unknown): string {
  return digest(encodeInput(contextData(context), "a tool's context", "context"));
}
