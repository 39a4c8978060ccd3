/** Fetches a value that depends on the user's choice, and ignores replies for earlier choices. */

/** @template Value */
export class Loader {
  /** @type {Value | undefined} */
  value;
  /** @type {Error | undefined} */
  error;
  /** @type {string | undefined} */
  #key;
  #call = new AbortController();
  #changed;

  /** @param {() => void} changed Called when `value` or `error` has arrived. */
  constructor(changed) {
    this.#changed = changed;
  }

  /**
   * Starts a fetch, unless the last one had the same `key`.
   * @param {string} key
   * @param {(signal: AbortSignal) => Promise<Value>} fetch
   */
  want(key, fetch) {
    if (key === this.#key) return;
    this.forget();
    this.#key = key;
    const { signal } = this.#call;
    const settle = (/** @type {{value: Value} | {error: Error}} */ result) => {
      if (signal.aborted) return;
      Object.assign(this, result);
      this.#changed();
    };
    fetch(signal).then(
      (value) => settle({ value }),
      (error) => settle({ error }),
    );
  }

  /** Has the next `want` fetch again, and asks for that. */
  retry() {
    this.forget();
    this.#changed();
  }

  forget() {
    this.#call.abort();
    this.#call = new AbortController();
    this.#key = this.value = this.error = undefined;
  }
}
