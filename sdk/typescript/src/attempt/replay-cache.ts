// Recorded steps, fetched a page at a time so that a long replay needs no call for each.

import { digest } from "../base/digest.js";
import { now } from "../base/time.js";

export interface Recorded {
  result: unknown;
  note?: unknown;
}

export interface Page {
  items: (Recorded & { key: string; sent: string })[];
}

/** How long a page is used. Only calls show the runtime that the agent is alive, and the agent that it is fenced. */
const LIFETIME = 1000;
const FIRST_THRESHOLD = 2;
/** Fetching a full page costs about as much as this many `begin` calls. */
const BREAK_EVEN = 32;

export class ReplayCache {
  #items = new Map<string, Page["items"][number]>();
  #expires = 0;
  #generation = 0;
  #used = 0;
  #misses = 0;
  /** The number of misses that triggers the next fetch. */
  #threshold = FIRST_THRESHOLD;

  take(key: string, input: string): Recorded | undefined {
    const item = this.#items.get(key);
    if (!item || now() > this.#expires || item.sent !== digest(input)) return undefined;
    this.#items.delete(key);
    if (++this.#used >= BREAK_EVEN || !this.#items.size) this.#threshold = FIRST_THRESHOLD;
    return item;
  }

  /** Empties the cache, because this process may have changed what is recorded. */
  invalidate(): void {
    this.#generation++;
    if (this.#items.size) this.#items.clear();
  }

  /** Counts a miss, and fetches a page if one is due. Pages that go unused make fetches rarer. */
  async refill(fetch: () => Promise<Page>): Promise<void> {
    if (++this.#misses < this.#threshold) return;
    this.#threshold *= 4;
    this.#misses = this.#used = 0;
    const generation = this.#generation;
    const { items } = await fetch();
    if (generation !== this.#generation) return;
    this.#items = new Map(items.map((item) => [item.key, item]));
    this.#expires = now() + LIFETIME;
  }
}
