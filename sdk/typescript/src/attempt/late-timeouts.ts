// Remembers timers that overtook a step, when that became known too late for the step's note.
//
// An outage of the store does that to a timeout around a step. They are kept in one value of the run.

import type { Transport } from "../base/transport.js";
import { refusalOf } from "../base/transport.js";

export const LATE_TIMEOUTS_KEY = "agentrun-client.outlasted";
const PATH = `/v1/values/${LATE_TIMEOUTS_KEY}`;

export class LateTimeouts {
  /** The timer's milliseconds, by the step's key. */
  #delays = new Map<string, number>();
  #isChanged = false;
  #saving: Promise<void> | undefined;

  constructor(readonly transport: Transport) {}

  async load(): Promise<void> {
    const reply = await this.transport.send("GET", PATH);
    if (reply.status === 200) this.#delays = new Map(JSON.parse(reply.body.toString()));
    else if (reply.status !== 404 && reply.status !== 409) throw refusalOf(reply);
  }

  of(key: string): number {
    return this.#delays.get(key) ?? 0;
  }

  add(key: string, delay: number): void {
    this.#delays.set(key, Math.max(delay, this.of(key)));
    this.#isChanged = true;
  }

  /** To be awaited before new work, which may depend on the timeout. Undefined if there has never been one. */
  save(): Promise<void> | undefined {
    if (this.#isChanged) {
      this.#isChanged = false;
      this.#saving = Promise.resolve(this.#saving).then(async () => {
        const reply = await this.transport.send("PUT", PATH, JSON.stringify([...this.#delays]));
        // After a 409, the call for the new work is refused too.
        if (reply.status !== 200 && reply.status !== 409) throw refusalOf(reply);
      });
    }
    return this.#saving;
  }
}
