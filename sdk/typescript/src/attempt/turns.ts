// Tracks which event the agent's code is reacting to. JavaScript has no threads or tasks to tell that by.
//
// A turn is the code that runs because of one event, such as a step's result or a timer, until all of it awaits
// something else. The client gives each outcome to the agent in a turn of its own. That shows which failures an
// effect can be a response to, and which timers may be a step's timeout.

import { createHook, executionAsyncResource } from "node:async_hooks";
import { isStartingOwnTimer, now } from "../base/time.js";
import type { StepFailure } from "./failure-tracker.js";

/** A step that a timer may overtake. */
export interface Racer {
  /** The turn that called it, and what stands for its caller. */
  turn: Turn;
  caller: object;
  /** Notes that a timer of so many milliseconds fired before the agent had the step's outcome. */
  outlast(delay: number): void;
}

export const racers = new Set<Racer>();
let turns = 0;

export class Turn {
  readonly #serial = turns++;
  /** The latest turn that led to this one and started a timer. */
  readonly #origin: Turn | undefined;
  hasStartedTimer = false;
  /** The steps that were pending when the timers fired which led to this turn, with those timers' delays. */
  overtaken: [Racer, number][] = [];

  constructor(
    from: Turn | undefined,
    /** The failures that led to this turn. It is undefined after input or output, when any of them may have. */
    readonly after?: readonly StepFailure[],
    /** The failure that this turn was given. */
    readonly handling?: StepFailure,
  ) {
    this.#origin = from && (from.hasStartedTimer ? from : from.#origin);
  }

  comesFrom(earlier: Turn): boolean {
    let turn = this.#origin;
    while (turn && turn.#serial > earlier.#serial) turn = turn.#origin;
    return turn === earlier;
  }

  /** Notes that `caller` goes on to more work in this turn. Only that tells a deadline from a timer left behind. */
  noteWork(caller: object): void {
    for (const [racer, delay] of this.overtaken.splice(0)) if (racer.caller === caller) racer.outlast(delay);
  }
}

const DEFERRED_CALLS = new Set(["Immediate", "TickObject", "Microtask"]);
/** The turn that scheduled each callback, and for a timer that has not fired yet, when. */
const scheduled = new WeakMap<object, { turn: Turn; isTimer: boolean; at: number | undefined }>();
let current: Turn | undefined;
/** Nothing shows which turn asked for input or output, so it is taken to be the last that the client began. */
let lastBegun: Turn | undefined;

export function currentTurn(): Turn {
  current ??= new Turn(lastBegun);
  return current;
}

export function beginTurn(turn: Turn): void {
  current = lastBegun = turn;
}

function turnOfTimer(started: Turn, delay: number | undefined): Turn {
  const turn = new Turn(started, started.after, started.handling);
  if (delay === undefined) return turn;
  turn.overtaken = [...started.overtaken];
  for (const racer of racers) {
    if (racer.turn === started) racer.outlast(delay);
    else if (racer.turn.comesFrom(started)) turn.overtaken.push([racer, delay]);
  }
  return turn;
}

const hook = createHook({
  init(_id, type, _trigger, resource) {
    const isTimer = type === "Timeout" && !isStartingOwnTimer();
    if (!isTimer && !DEFERRED_CALLS.has(type)) return;
    const turn = currentTurn();
    turn.hasStartedTimer ||= isTimer;
    scheduled.set(resource, { turn, isTimer, at: isTimer ? now() : undefined });
  },
  before() {
    const resource = executionAsyncResource();
    if (resource instanceof Promise) return;
    const origin = scheduled.get(resource);
    current = origin?.turn;
    if (!origin?.isTimer) return;
    current = turnOfTimer(origin.turn, origin.at && Math.ceil(now() - origin.at));
    origin.at = undefined;
  },
});

export function trackTurns(): void {
  hook.enable();
}
