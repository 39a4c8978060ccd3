/** One run's object and journal, kept up to date while its page is open. */

import * as api from "../api.js";
import { pause } from "../lib/pause.js";

/** @import { AgentRun, History, RunRef } from "../types.js" */

// The live list reports most changes at once. Polling the object catches the rest, such as an edited budget.
const OBJECT_GAP = 5000;
const LEAST_JOURNAL_GAP = 500;

export class RunFeed {
  /** @type {AgentRun | undefined} */
  run;
  /** @type {unknown} */
  runError;
  /** @type {History | undefined} */
  history;
  /** @type {unknown} */
  historyError;
  reveal = false;

  #changed;
  #left;
  #nap = new AbortController();
  #reading = new AbortController();
  #isReading = false;
  /** The journal's end, as the status gave it before the latest read. */
  #readAt = "";

  /**
   * @param {RunRef} ref
   * @param {() => void} changed
   * @param {AbortSignal} left
   */
  constructor(ref, changed, left) {
    this.ref = ref;
    this.#changed = changed;
    this.#left = left;
    this.#followObject();
  }

  refresh() {
    this.#nap.abort();
  }

  /** @param {boolean} reveal */
  setReveal(reveal) {
    this.reveal = reveal;
    // What was revealed must leave the page now, whether or not the next read works.
    if (!reveal) this.history = undefined;
    this.readJournal();
  }

  async readJournal() {
    this.#reading.abort();
    this.#reading = new AbortController();
    const signal = AbortSignal.any([this.#left, this.#reading.signal]);
    const began = performance.now();
    this.#isReading = true;
    this.#readAt = this.#end();
    if (!this.history) this.historyError = undefined;
    this.#changed();
    const result = await api.history(this.ref, this.reveal, signal).then(
      (history) => ({ history, historyError: undefined }),
      (historyError) => ({ historyError }),
    );
    if (signal.aborted) return;
    Object.assign(this, result);
    this.#changed();
    // A long journal that keeps growing is read less often.
    await pause(Math.max(LEAST_JOURNAL_GAP, 2 * (performance.now() - began)), signal);
    if (signal.aborted) return;
    this.#isReading = false;
    this.#catchUp();
  }

  #end() {
    const journal = this.run?.status?.journal;
    return journal ? `${journal.id} ${journal.slot}` : "";
  }

  /** Rereads a journal that has grown. A failed first read is not retried: the user likely has no access. */
  #catchUp() {
    const hasGivenUp = this.historyError && !this.history;
    if (!this.#isReading && !hasGivenUp && this.#end() && this.#end() !== this.#readAt) this.readJournal();
  }

  async #followObject() {
    while (!this.#left.aborted) {
      this.#nap = new AbortController();
      try {
        const run = await api.run(this.ref, this.#left);
        if (this.run && this.run.metadata.uid !== run.metadata.uid) this.#forget();
        Object.assign(this, { run, runError: undefined });
      } catch (error) {
        this.runError = error;
        if (api.statusOf(error) === 404) this.#forget();
      }
      if (this.#left.aborted) return;
      this.#changed();
      this.#catchUp();
      await pause(OBJECT_GAP, AbortSignal.any([this.#left, this.#nap.signal]));
    }
  }

  /** Drops all that is known of the run, since another run may take its name. */
  #forget() {
    this.#reading.abort();
    this.#isReading = this.reveal = false;
    this.#readAt = "";
    this.run = this.history = this.historyError = undefined;
  }
}
