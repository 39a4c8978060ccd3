// What must hold before an effect begins. A spawn is one too.

import type { Attempt } from "../attempt/attempt.js";
import { enclosing, type Operation } from "../attempt/scope.js";
import { Permanent, Stop } from "../base/errors.js";

/** While the agent winds down, only what is inside a running effect may begin. */
export function stopIfClosing(attempt: Attempt, { parent }: Operation): void {
  if (attempt.isClosing && !enclosing(parent).some((outer) => outer.isEffect)) throw new Stop();
}

/** A second `begin` would take a running effect for one whose outcome is unknown, so it waits for the first. */
export async function asEffect<T>(
  attempt: Attempt,
  operation: Operation,
  work: () => Promise<T>,
): Promise<T> {
  const [{ effects }, { key }] = [attempt, operation];
  while (effects.has(key)) {
    const first = effects.get(key) as Operation;
    if (enclosing(operation.parent).includes(first)) {
      throw new Error(`the effect "${key}" was called again from inside itself`);
    }
    await attempt.until(() => first.isBlocked || effects.get(key) !== first);
    if (first.isBlocked) throw new Stop();
  }
  effects.set(key, operation);
  try {
    await refuseUnawaited(attempt, operation);
    return await work();
  } finally {
    effects.delete(key);
    attempt.notify();
  }
}

/** Ends the attempt if this effect is called only because the agent has left out an `await`. */
async function refuseUnawaited(attempt: Attempt, { key, parent }: Operation): Promise<void> {
  const refuse = (why: string) => {
    attempt.fail(new Permanent(`the effect "${key}" was called ${why}`));
    throw new Stop();
  };
  const ended = enclosing(parent).find((outer) => outer.hasReturned);
  if (ended) refuse(`by code that the step "${ended.key}" did not await, and that its replay would skip`);
  // `if (approval(...))` is always true. An approval that is open has stopped the attempt after these waits.
  await attempt.inOrder(async () => {});
  if (attempt.lingering) await attempt.until(() => !attempt.lingering);
  for (const [approval, isRejected] of attempt.unawaitedApprovals) {
    if (isRejected) refuse(`after the approval "${approval}", which was rejected and not awaited`);
  }
}
