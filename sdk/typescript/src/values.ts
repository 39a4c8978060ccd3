// Bytes under keys, for a framework that has a checkpoint model of its own.

import type { MayStop } from "./attempt/attempt.js";
import { LATE_TIMEOUTS_KEY } from "./attempt/late-timeouts.js";
import { Refused } from "./base/errors.js";
import { checkKey, checkOptions, checkUsage, type Usage } from "./base/validation.js";
import { encodeCheckpoint, inOrder, noteCheckpoint, refuseAfterHiddenFailure } from "./calls.js";
import { base64 } from "./codec/leaves.js";

export interface Changes {
  puts?: Readonly<Record<string, Uint8Array>>;
  deletes?: readonly string[];
  usage?: Usage;
  checkpoint?: { name: string; state: unknown };
}

export interface Query {
  prefix?: string;
  /** The last key of the page before. */
  after?: string;
  limit?: number;
  reverse?: boolean;
  /** Whether to fetch the values too. */
  values?: boolean;
}

export interface Page {
  items: { key: string; size: number; value?: Buffer }[];
  /** Whether there are further keys. */
  more: boolean;
}

/** The key's bytes, or undefined. */
export async function get(key: string): Promise<Buffer | undefined> {
  const path = `/v1/values/${encodeURIComponent(checkKey(key))}`;
  try {
    return await inOrder(key, (attempt) => attempt.send("GET", path));
  } catch (error) {
    if (error instanceof Refused && error.code === "notFound") return undefined;
    throw error;
  }
}

/** Applies up to 1,000 changes, all or none. Tells whether the attempt is stopped; they are stored even so. */
export async function write(changes: Changes): Promise<boolean> {
  checkOptions("a write", changes, ["puts", "deletes", "usage", "checkpoint"]);
  const { puts = {}, deletes = [], usage = {}, checkpoint } = changes;
  if (puts instanceof Map || !Object.values(puts).every(ArrayBuffer.isView)) {
    throw new TypeError("puts must be an object whose values are bytes");
  }
  const fields = {
    puts: Object.entries(puts).map(([key, bytes]) => ({ key: checkKey(key), base64: base64(bytes) })),
    deletes: deletes.map((key) => checkKey(key)),
    usage: Object.fromEntries(checkUsage(usage)),
    checkpoint: checkpoint && encodeCheckpoint(checkpoint.name, checkpoint.state),
  };
  return inOrder("values", async (attempt) => {
    if (checkpoint) refuseAfterHiddenFailure(attempt);
    const { action, number } = await attempt.post<MayStop & { number?: number }>("/v1/values", fields);
    if (number) noteCheckpoint(attempt, number, fields.checkpoint);
    return action === "stop";
  });
}

/** Up to 1,000 of the keys that start with `prefix`, in byte order. */
export async function page(query: Query = {}): Promise<Page> {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const path = `/v1/values?${given.map(([name, value]) => `${name}=${encodeURIComponent(value)}`).join("&")}`;
  type Listing = { items: { key: string; size: number; base64?: string }[]; more: boolean };
  const { items, more } = await inOrder("values", (attempt) => attempt.get<Listing>(path));
  const listed = items.filter(({ key }) => key !== LATE_TIMEOUTS_KEY);
  if (more && !listed.length) return page({ ...query, after: LATE_TIMEOUTS_KEY });
  const read = (text = "") => (query.values ? { value: Buffer.from(text, "base64") } : {});
  return { items: listed.map((it) => ({ key: it.key, size: it.size, ...read(it.base64) })), more };
}
