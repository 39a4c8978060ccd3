/** One run's object and journal, kept up to date while its page is open. */

import * as api from "../api.js";
import { statusOf } from "../http.js";
import { pause } from "../lib/pause.js";
import { isFinal, phaseOf } from "../phases.js";

/** @import { History, Overview, RunRef } from "../types.js" */

// The live list reports most changes at once. Polling the object catches the rest, such as an edited budget.
const OBJECT_GAP = 5000;
const LEAST_JOURNAL_GAP = 100;
const RETRY_GAP = 2000;
/** The journal's end is shown first. Older entries follow in pages. */
const FIRST_ENTRIES = 500;
const PAGE = 10_000;

export class RunFeed {
  /** @type {Overview | undefined} */
  overview;
  /** @type {unknown} */
  runError;
  /** @type {History | undefined} The entries from `from` to the end. Each change makes a new object. */
  history;
  /** @type {unknown} */
  historyError;

  #changed;
  #left;
  #nap = new AbortController();
  #reading = new AbortController();
  /** The id of the journal that is being read. */
  #journal = "";

  /**
   * @param {RunRef} ref
   * @param {() => void} changed
   * @param {AbortSignal} left
   */
  constructor(ref, changed, left) {
    /** Replaced when sensitive text is revealed or hidden. */
    this.ref = ref;
    this.#changed = changed;
    this.#left = left;
    this.#followObject();
  }

  get run() {
    return this.overview?.run;
  }

  /** @param {string} verb */
  may(verb) {
    return this.overview?.verbs.includes(verb) ?? false;
  }

  refresh() {
    this.#nap.abort();
  }

  /** @param {boolean} reveal */
  setReveal(reveal) {
    this.ref = { ...this.ref, reveal };
    // What was revealed must leave the page now, whether or not the next read works.
    if (!reveal) this.history = undefined;
    this.readJournal();
  }

  /** Reads the journal anew, and follows it. A failed first read is not retried: the user likely has no access. */
  async readJournal() {
    this.#reading.abort();
    this.#reading = new AbortController();
    const signal = AbortSignal.any([this.#left, this.#reading.signal]);
    this.#journal = (this.may("inspect") && this.run?.status?.journal?.id) || "";
    this.historyError = undefined;
    this.#changed();
    if (!this.#journal || !(await this.#read({ tail: FIRST_ENTRIES }, signal, (first) => first))) return;
    this.#readOlder(signal);
    if (!this.ref.store) this.#readNewer(signal);
  }

  /**
   * @param {api.Query} range
   * @param {AbortSignal} signal
   * @param {(reply: History, known: History) => History} merge
   * @returns {Promise<boolean>} Whether it has worked.
   */
  async #read(range, signal, merge) {
    try {
      const reply = await api.history(this.ref, range, signal);
      if (signal.aborted) return false;
      const known = this.history ?? reply;
      if (reply.journal !== known.journal) {
        this.#forget();
        this.refresh();
      } else this.history = merge(reply, known);
      this.historyError = undefined;
    } catch (error) {
      if (signal.aborted) return false;
      this.historyError = error;
    }
    this.#changed();
    return !this.historyError;
  }

  /** @param {AbortSignal} signal */
  async #readOlder(signal) {
    while (!signal.aborted && this.history?.from) {
      const from = Math.max(0, this.history.from - PAGE);
      const hasWorked = await this.#read({ from, limit: this.history.from - from }, signal, withOlder);
      if (!hasWorked) await pause(RETRY_GAP, signal);
    }
  }

  /** @param {AbortSignal} signal */
  async #readNewer(signal) {
    let round = new AbortController();
    document.addEventListener("visibilitychange", () => round.abort(), { signal });
    while (!signal.aborted && this.history) {
      round = new AbortController();
      const during = AbortSignal.any([signal, round.signal]);
      const { total, entries } = this.history;
      const status = this.run?.status;
      const isOver = isFinal(phaseOf(status)) && (entries.at(-1)?.slot ?? 0) >= (status?.journal?.slot ?? 0);
      // A long poll that follows an error would hide that the error is over.
      const range = { after: this.historyError ? Math.max(0, total - 1) : total };
      // A hidden tab leaves the browser's few connections to the others.
      const isIdle = document.hidden || (isOver && !this.historyError);
      const hasWorked = !isIdle && (await this.#read(range, during, withNewer));
      await pause(hasWorked ? LEAST_JOURNAL_GAP : RETRY_GAP, during);
    }
  }

  async #followObject() {
    while (!this.#left.aborted) {
      this.#nap = new AbortController();
      try {
        const overview = await api.overview(this.ref, this.#left);
        if (this.run && this.run.metadata.uid !== overview.run.metadata.uid) this.#forget();
        Object.assign(this, { overview, runError: undefined });
      } catch (error) {
        this.runError = error;
        if ([403, 404].includes(statusOf(error))) this.#forget();
      }
      if (this.#left.aborted) return;
      if (this.#journal !== ((this.may("inspect") && this.run?.status?.journal?.id) || "")) {
        this.history = undefined;
        this.readJournal();
      } else this.#changed();
      if (this.ref.store && this.run) return;
      await pause(OBJECT_GAP, AbortSignal.any([this.#left, this.#nap.signal]));
    }
  }

  /** Drops all that is known of the run, since another run may take its name. */
  #forget() {
    this.#reading.abort();
    this.#journal = "";
    this.ref = { ...this.ref, reveal: false };
    this.overview = this.history = this.historyError = undefined;
  }
}

/**
 * After a rewind, the reply starts at the first entry that it has changed.
 * @type {(reply: History, known: History) => History}
 */
function withNewer(reply, known) {
  if (reply.from <= known.from) return reply;
  const kept = known.entries.slice(0, reply.from - known.from);
  return { ...reply, from: known.from, entries: kept.concat(reply.entries) };
}

/** @type {(reply: History, known: History) => History} */
function withOlder(reply, known) {
  const older = reply.entries.slice(0, Math.max(0, known.from - reply.from));
  return { ...known, from: known.from - older.length, entries: older.concat(known.entries) };
}
