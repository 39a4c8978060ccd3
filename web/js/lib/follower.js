/** Fetches a value again whenever there is a sign that it has changed, and keeps the last one meanwhile. */

import { isInDoubt } from "../http.js";
import { pause } from "./pause.js";

const RETRY_GAP = 3000;

/** @template Value */
export class Follower {
  /** @type {Value | undefined} */
  value;
  /** @type {unknown} Why the last fetch has failed. */
  error;
  /** @type {string | undefined} */
  #wanted;
  /** @type {string | undefined} */
  #fetched;
  #isBusy = false;
  #fetch;
  #changed;
  #gap;
  #signal;

  /**
   * @param {() => Promise<Value>} fetch
   * @param {() => void} changed Called after each fetch.
   * @param {number} gap The least time between two fetches, in milliseconds. A slow fetch makes it longer.
   * @param {AbortSignal} signal
   */
  constructor(fetch, changed, gap, signal) {
    this.#fetch = fetch;
    this.#changed = changed;
    this.#gap = gap;
    this.#signal = signal;
  }

  /** @param {string} sign Any text that changes when the value may have. */
  async want(sign) {
    this.#wanted = sign;
    if (this.#isBusy) return;
    this.#isBusy = true;
    while (!this.#signal.aborted && this.#fetched !== this.#wanted) {
      const began = performance.now();
      this.#fetched = this.#wanted;
      try {
        Object.assign(this, { value: await this.#fetch(), error: undefined });
      } catch (error) {
        this.error = error;
        if (isInDoubt(error)) this.#fetched = undefined;
        else this.value = undefined;
      }
      if (!this.#signal.aborted) this.#changed();
      await pause(Math.max(this.error ? RETRY_GAP : this.#gap, performance.now() - began), this.#signal);
    }
    this.#isBusy = false;
  }
}
