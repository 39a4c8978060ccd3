// Collects progress events, and sends them in batches.

import { messageOf, Permanent, Stop, warn } from "../base/errors.js";
import { Deferred, happensWithin } from "../base/time.js";
import { refusalOf, type Transport } from "../base/transport.js";

const BATCH_TIME = 200;
/** The runtime's limits on one call. */
const [BATCH_EVENTS, BATCH_BYTES] = [1000, 1 << 20];
/** How much may be unsent before a publisher is made to wait, and before one that does not wait is refused. */
const [MAX_EVENTS, MAX_BYTES, MAX_UNAWAITED_BYTES] = [10 * BATCH_EVENTS, 4 * BATCH_BYTES, 64 << 20];

export class EventQueue {
  /** The events as JSON. Each stays until the runtime has answered for it. */
  readonly #unsent: { text: string; size: number }[] = [];
  readonly #warnings = new Set<string>();
  #size = 0;
  /** How many events have left, and how many someone waits for. */
  #settled = 0;
  #awaited = 0;
  #due = new Deferred();
  #sent = new Deferred();
  #isSensitive = false;
  #isUnsupported = false;

  constructor(readonly transport: Transport) {}

  /** The promise resolves once there is room for more. */
  add(text: string, isSensitive: boolean): Promise<void> {
    if (this.#isUnsupported) return Promise.resolve();
    if (this.#size > MAX_UNAWAITED_BYTES) {
      throw new Permanent(`over ${MAX_UNAWAITED_BYTES >> 20} MiB of events are unsent. Await publish`);
    }
    const size = Buffer.byteLength(text);
    this.#isSensitive ||= isSensitive;
    this.#size += size;
    if (this.#unsent.push({ text, size }) === 1) void this.#sendAll();
    if (this.#isDue) this.#due.resolve();
    return this.#until(() => this.#unsent.length < MAX_EVENTS && this.#size < MAX_BYTES);
  }

  /** Waits until the events so far have been sent. */
  flush(): Promise<void> {
    const awaited = this.#settled + this.#unsent.length;
    this.#awaited = awaited;
    this.#due.resolve();
    return this.#until(() => this.#settled >= awaited);
  }

  get #isDue(): boolean {
    return this.#unsent.length >= BATCH_EVENTS || this.#size >= BATCH_BYTES || this.#settled < this.#awaited;
  }

  async #until(holds: () => boolean): Promise<void> {
    while (!holds()) await this.#sent.promise;
  }

  async #sendAll(): Promise<void> {
    while (this.#unsent.length) {
      this.#due = new Deferred();
      if (!this.#isDue) await happensWithin(this.#due.promise, BATCH_TIME);
      const batch = this.#nextBatch();
      const count = (await this.#send(batch)) ? batch.length : this.#unsent.length;
      for (const { size } of this.#unsent.splice(0, count)) this.#size -= size;
      this.#settled += count;
      this.#sent.resolve();
      this.#sent = new Deferred();
    }
  }

  #nextBatch(): string[] {
    const batch: string[] = [];
    let total = 0;
    for (const { text, size } of this.#unsent) {
      total += size;
      if (total > BATCH_BYTES || batch.length === BATCH_EVENTS) break;
      batch.push(text);
    }
    return batch;
  }

  /**
   * Returns whether later batches are worth a try. A loss is only warned about: an error would reach whichever call
   * came next, and a replay would not.
   */
  async #send(batch: string[]): Promise<boolean> {
    const body = `{${this.#isSensitive ? '"sensitive":true,' : ""}"events":[${batch.join()}]}`;
    try {
      const reply = await this.transport.send("POST", "/v1/events", body);
      this.#isUnsupported = reply.status === 404;
      if (this.#isUnsupported)
        this.#warn("this runtime takes no progress events, so they are dropped. Upgrade agentrun");
      else if (reply.status !== 200) this.#warn(`progress events were lost: ${refusalOf(reply).message}`);
      return reply.status !== 404 && reply.status !== 409;
    } catch (error) {
      if (!(error instanceof Stop)) this.#warn(`progress events were lost: ${messageOf(error)}`);
      return false;
    }
  }

  #warn(message: string): void {
    if (!this.#warnings.has(message)) warn(message);
    this.#warnings.add(message);
  }
}
