// The handle of a child, and the wait for its result.
//
// `Promise.all` over many results must not start a pod for each, and `Promise.race` must have the same, true winner
// in every attempt. So the results that are awaited together share one wait, and come in the order of their ends.

import type { Attempt } from "../attempt/attempt.js";
import { type CallOrder, Place } from "../attempt/order.js";
import { nextTurn } from "../base/time.js";
import { register } from "../codec/leaves.js";
import { wait } from "../steps/waiting.js";
import { allOf, inOrderOfEnds } from "./requests.js";
import { ChildResult, type Ended } from "./results.js";

/** The gathering that each caller's next result joins. */
const gatherings = new WeakMap<CallOrder, Gathering>();

class Gathering {
  /** The places of the calls that wait for each child. */
  readonly #places = new Map<string, Place[]>();
  readonly #ends: Promise<Map<string, Ended>>;

  constructor(
    readonly attempt: Attempt,
    readonly order: CallOrder,
  ) {
    gatherings.set(order, this);
    const place = order.queueUp();
    this.#ends = this.#gather(place).catch((error) => {
      place.passed.resolve();
      throw error;
    });
  }

  async endOf(key: string, place: Place): Promise<Ended> {
    this.#places.set(key, [...(this.#places.get(key) ?? []), place]);
    return (await this.#ends).get(key) as Ended;
  }

  async #gather(shared: Place): Promise<Map<string, Ended>> {
    const ends = await this.#awaitAll();
    let last = shared.after;
    for (const key of await inOrderOfEnds(this.attempt, [...ends.keys()])) {
      for (const place of this.#places.get(key) ?? []) [place.after, last] = [last, place.passed.promise];
    }
    last?.then(() => shared.passed.resolve());
    return ends;
  }

  async #awaitAll(): Promise<Map<string, Ended>> {
    const [{ attempt }, ends] = [this, new Map<string, Ended>()];
    try {
      do {
        // The results of children that are being spawned are likely to be asked for next.
        do await attempt.until(() => !attempt.spawning).then(nextTurn);
        while (attempt.spawning);
        const open = [...this.#places.keys()].filter((key) => !ends.has(key));
        for (const ended of await allOf(attempt, open)) ends.set(ended.key, ended);
      } while (ends.size < this.#places.size);
      return ends;
    } finally {
      gatherings.delete(this.order);
    }
  }
}

/** A run that this one has spawned. It can be stored, as in a step's result or a checkpoint's state. */
export class Child<T = unknown> {
  constructor(
    readonly key: string,
    readonly runId: string,
  ) {}

  /** Its outputs, once it has ended. Throws `ChildFailed`. Nothing checks them against `T`. */
  async result(): Promise<T> {
    const ended = await wait(
      `the result of ${this.key}`,
      ({ attempt, order, place }) =>
        (gatherings.get(order) ?? new Gathering(attempt, order)).endOf(this.key, place),
      () => new Place(),
    );
    return new ChildResult<T>(ended).outputs;
  }
}

register<Child, { key: string; runId: string }>("agentrun.dev/child", Child, {
  encode: ({ key, runId }) => ({ key, runId }),
  decode: ({ key, runId }) => new Child(key, runId),
});
