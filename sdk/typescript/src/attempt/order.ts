// Gives the agent the outcomes of concurrent calls in the same order in every attempt.
//
// A program may depend on that order, as with `Promise.race` or a timeout. Replays take no time, so without this it
// could take another branch when it resumes. Each outcome is stored with a note of what came before it, and its
// replay is held until that has happened again.

import { warn } from "../base/errors.js";
import { Deferred, happensWithin, nextTurn, now } from "../base/time.js";
import { MAX_LISTED } from "./failure-tracker.js";
import { currentTurn } from "./turns.js";

export interface OrderNote {
  /** The key of the call that ended before this one. */
  follows?: string;
  /** The last call that began while this one ran: the `count`th with its key, at most `within` seconds later. */
  outrunBy?: { key: string; count?: number; within: number };
  /** The milliseconds of a timer that may be its timeout, and fired first. */
  outlasted?: number;
}

/** How much longer than recorded a replay waits for the call that outran it. */
const MARGIN = 5000;
/** The longest timeout that is assumed around earlier steps too. When they replay, all of it is spent on the last. */
const MAX_TIMEOUT = 600_000;
/** How long a new outcome lets replays go first. */
const REPLAYS_FIRST = 1000;

/** Waits for an event for some milliseconds at most, and tells whether it happened. */
export type Wait = (event: Promise<unknown>, milliseconds: number) => Promise<boolean>;

/** One call of a step or a wait. */
export class Call {
  readonly began = now();
  state: "asking" | "running" | "held" | "ended" = "asking";
  /** When it ended, and whether other calls were pending then. */
  ended = 0;
  overlapped = false;
  isReplay = false;
  isStep = false;
  outlasted = 0;
  /** The key of the call that its replay waits for. */
  follows: string | undefined;
  /** Resolves once the call that ended before it has left. */
  turn: Promise<void> | undefined;
  /** Resolves once it is really running, or has left. */
  readonly undelayed = new Deferred();
  readonly left = new Deferred();

  constructor(
    readonly key: string,
    readonly count: number,
  ) {}
}

/** A wait's place in line. Nothing records when waits end, so they do in the order of their calls. */
export class Place {
  readonly passed = new Deferred();

  /** `after` resolves once those before it have passed. */
  constructor(public after?: Promise<void>) {}
}

/** The order of the calls that `main`, or one try of a step, makes. Only those can race with each other. */
export class CallOrder {
  readonly #began = now();
  readonly #pending = new Set<Call>();
  /** The first pending call with each key. */
  readonly #byKey = new Map<string | undefined, Call>();
  readonly #counts = new Map<string, number>();
  readonly #awaited = new Map<string, Deferred>();
  #lastBegun: Call | undefined;
  #lastEnded: Call | undefined;
  #repeatsItself = true;
  /** Resolves once the waits that are in line have passed. */
  line: Promise<void> = Promise.resolve();

  queueUp(): Place {
    const place = new Place(this.line);
    this.line = this.line.then(() => place.passed.promise);
    return place;
  }

  enter(key: string): Call {
    const call = new Call(key, (this.#counts.get(key) ?? 0) + 1);
    this.#counts.set(key, call.count);
    this.#pending.add(call);
    if (!this.#byKey.has(key)) this.#byKey.set(key, call);
    this.#lastBegun = call;
    currentTurn().noteWork(this);
    this.#awaited.get(key)?.resolve();
    this.#awaited.delete(key);
    return call;
  }

  /** Counts calls anew, as an attempt that resumes from the checkpoint which was just saved will. */
  restartCounts(): void {
    this.#counts.clear();
  }

  runs(call: Call): void {
    if (call.state !== "ended") call.state = "running";
    call.undelayed.resolve();
  }

  /** The `outruns` of an effect: the other steps that are pending, which the agent may have given up on. */
  outruns(effect: Call): object | undefined {
    const others = [];
    for (const call of this.#pending) {
      if (call.isStep && call.key !== effect.key && others.push(call) === MAX_LISTED) break;
    }
    return others[0] && { keys: others.map((it) => it.key), within: this.#longestTimeout(others[0]) };
  }

  #longestTimeout(call: Call): number {
    return Math.round(Math.min(now() - this.#began, now() - call.began + MAX_TIMEOUT)) / 1000;
  }

  /** Gives a call that has an outcome its place in the order, and returns its note. */
  end(call: Call): OrderNote {
    const [before, last, note] = [this.#lastEnded, this.#lastBegun, {} as OrderNote];
    if (call.state === "ended") return note;
    if (before && before.key !== call.key && (before.ended > call.began || before.overlapped))
      note.follows = before.key;
    if (last && last.key !== call.key) {
      note.outrunBy = { key: last.key, count: last.count, within: this.#longestTimeout(call) };
    }
    if (call.outlasted) note.outlasted = call.outlasted;
    call.state = "ended";
    call.ended = now();
    call.overlapped = this.#pending.size > 1;
    call.turn = before && this.#pending.has(before) ? before.left.promise : undefined;
    this.#lastEnded = call;
    return note;
  }

  /** Waits until the agent has dealt with every earlier outcome. */
  async awaitTurn(call: Call): Promise<void> {
    if (call.turn) await call.turn;
    await nextTurn();
  }

  leave(call: Call): void {
    this.#pending.delete(call);
    if (this.#byKey.get(call.key) === call) this.#byKey.delete(call.key);
    call.undelayed.resolve();
    call.left.resolve();
  }

  /** Delays an outcome that has no note while concurrent calls replay, since an earlier attempt saw those first. */
  async letReplaysGoFirst(call: Call): Promise<void> {
    const deadline = now() + REPLAYS_FIRST;
    const isUndecided = (it: Call) => it !== call && (it.state === "asking" || it.isReplay);
    while (this.#pending.size > 1 && now() < deadline) {
      const pending = [...this.#pending];
      const others = pending.filter(isUndecided);
      if (!others.length || pending.some((it) => it.follows === call.key)) return;
      const decided = Promise.all(others.map((it) => it.undelayed.promise));
      // The wait is short, so as to notice a replay that turns out to follow this call.
      if ((await happensWithin(decided, 10)) && !others.some((it) => it.isReplay)) return;
      await nextTurn();
    }
  }

  /** Holds a replay until what its note names has happened again. */
  async hold(call: Call, { follows, outrunBy, outlasted }: OrderNote, wait: Wait): Promise<void> {
    if (call.state === "ended") return;
    call.state = "held";
    call.isReplay = true;
    call.follows = follows;
    if (outlasted) await wait(new Deferred().promise, outlasted + 1);
    if (outrunBy) await this.#awaitCall(outrunBy, wait);
    if (follows) {
      // The call before it may be made later in this turn.
      if (!this.#byKey.get(follows)) await nextTurn();
      const before = this.#byKey.get(follows);
      if (before && !this.#waitsFor(before, call)) await before.undelayed.promise;
    }
    this.end(call);
  }

  async #awaitCall(
    { key, count = 1, within }: NonNullable<OrderNote["outrunBy"]>,
    wait: Wait,
  ): Promise<void> {
    const deadline = now() + within * 1000 + MARGIN;
    while (this.#repeatsItself && (this.#counts.get(key) ?? 0) < count) {
      const called = this.#awaited.get(key) ?? new Deferred();
      this.#awaited.set(key, called);
      if ((await wait(called.promise, deadline - now())) || !this.#repeatsItself) continue;
      this.#repeatsItself = false;
      warn(`the program no longer comes by "${key}" where it did before`);
      for (const other of this.#awaited.values()) other.resolve();
    }
  }

  /** Notes from different attempts can form a circle, if a step has run again. */
  #waitsFor(first: Call, second: Call): boolean {
    const seen = new Set<Call>();
    for (let call: Call | undefined = first; call && !seen.has(call); call = this.#byKey.get(call.follows)) {
      if (call === second) return true;
      seen.add(call);
    }
    return false;
  }
}
