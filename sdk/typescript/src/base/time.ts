// The client's own waiting. The clock and timers are taken at import, so that a test's fake ones do not stall it.

import * as timers from "node:timers";

const { setTimeout, clearTimeout, setImmediate } = timers;
let isOwn = false;

/** Milliseconds on the monotonic clock. */
export const now: () => number = performance.now.bind(performance);

export class Deferred<T = void> {
  resolve!: (value: T) => void;
  readonly promise = new Promise<T>((resolve) => {
    this.resolve = resolve;
  });
}

/** Calls a function that starts a timer of the client's, which `isStartingOwnTimer` tells from the agent's. */
export function ownTimer<T>(start: () => T): T {
  isOwn = true;
  try {
    return start();
  } finally {
    isOwn = false;
  }
}

export function isStartingOwnTimer(): boolean {
  return isOwn;
}

export function pause(milliseconds: number): Promise<void> {
  return new Promise((resolve) => ownTimer(() => setTimeout(resolve, milliseconds)));
}

/** Resolves once all promise callbacks that are due have run. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

/** Whether `event` happens in time. Unless `keepsAlive`, the wait lets the event loop drain. */
export function happensWithin(
  event: Promise<unknown>,
  milliseconds: number,
  keepsAlive = true,
): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = ownTimer(() => setTimeout(resolve, Math.max(0, milliseconds), false));
    if (!keepsAlive) timer.unref();
    event.then(() => {
      clearTimeout(timer);
      resolve(true);
    });
  });
}
