// Approvals, signals and sleeps. A wait that is not over ends the attempt, and its promise never settles.

import type { MayStop } from "./attempt/attempt.js";
import { callerIn, currentScope, Operation } from "./attempt/scope.js";
import { beginTurn, currentTurn, Turn } from "./attempt/turns.js";
import { Refused, Stop } from "./base/errors.js";
import { nextTurn } from "./base/time.js";
import { checkDuration, checkKey, checkOptions, type Duration } from "./base/validation.js";
import { toPlainJson } from "./codec/plain.js";

/** A person's answer. Like any object it is truthy, even for a rejection, so test `approved`. */
export interface Answer<T = unknown> {
  approved: boolean;
  by: string | null;
  comment: string | null;
  value: T | null;
}

export interface ApprovalOptions {
  /** More for the person to read. Unlike the subject, it may change without their being asked again. */
  details?: unknown;
  timeout?: Duration | undefined;
  sensitive?: boolean | undefined;
}

async function wait<T>(key: string, kind: string, fields: object): Promise<Answer<T>> {
  const [scope, turn] = [currentScope(), currentTurn()];
  const [{ attempt }, order] = [scope, callerIn(scope).order];
  const send = async () => {
    await attempt.events.flush();
    const reply = await attempt.post<Answer<T> & MayStop>("/v1/waits", { key, kind, ...fields });
    if (reply.approved === false && attempt.unawaitedApprovals.has(key))
      attempt.unawaitedApprovals.set(key, true);
    return reply;
  };
  return attempt.track(new Operation(checkKey(key), scope.operation), async () => {
    if (attempt.isClosing) throw new Stop();
    const [call, known] = [order.enter(key), attempt.tracker.knownIn(turn)];
    try {
      // Calls that follow this one are held until it has left, but no other waits to learn whether it replays.
      call.state = "running";
      if (kind === "sleep") {
        // A sleep that races a step must not stop the attempt before the step has begun.
        await nextTurn();
        await order.letReplaysGoFirst(call);
        await attempt.lateTimeouts.save();
      }
      // A short sleep is waited out in the call, so it must not hold up other calls.
      const { action, approved, by, comment, value } = await (kind === "sleep"
        ? send()
        : attempt.inOrder(send));
      if (action === "stop") attempt.stop();
      if (!attempt.isFirst) await order.letReplaysGoFirst(call);
      order.end(call);
      await order.awaitTurn(call);
      beginTurn(new Turn(turn, known));
      return { approved, by, comment, value };
    } catch (error) {
      throw error instanceof Refused
        ? new Refused(`the wait "${key}" was refused: ${error.message}`, error.code)
        : error;
    } finally {
      order.leave(call);
    }
  });
}

/** Asks a person, and gives their whole answer. It covers `subject`: if that changes, they are asked again. */
export async function ask<T = unknown>(
  key: string,
  subject?: unknown,
  options: ApprovalOptions = {},
): Promise<Answer<T>> {
  checkOptions("an approval", options, ["details", "timeout", "sensitive"]);
  const shown = (value: unknown, name: string) =>
    toPlainJson(value, `the approval "${key}"`, name) ?? undefined;
  return wait(key, "approval", {
    subject: shown(subject, "subject"),
    details: shown(options.details, "details"),
    timeout: checkDuration("timeout", options.timeout),
    sensitive: options.sensitive,
  });
}

/** A promise that tells when it is awaited. */
class WatchedPromise<T> extends Promise<T> {
  static override readonly [Symbol.species] = Promise;
  onAwait = () => {};

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  override then<A, B>(...handlers: Parameters<typeof Promise.prototype.then<A, B>>): Promise<A | B> {
    this.onAwait();
    return super.then(...handlers);
  }
}

/** Asks a person, and tells whether they approved. */
export function approval(key: string, subject?: unknown, options?: ApprovalOptions): Promise<boolean> {
  const { unawaitedApprovals } = currentScope().attempt;
  unawaitedApprovals.set(key, false);
  const answer = ask(key, subject, options);
  const isApproved = new WatchedPromise<boolean>((resolve) => resolve(answer.then((it) => it.approved)));
  isApproved.onAwait = () => unawaitedApprovals.delete(key);
  return isApproved;
}

/** Asks several approvals at once, each a key with its subject. */
export async function approvals<K extends string>(
  subjects: Readonly<Record<K, unknown>>,
  options?: ApprovalOptions,
): Promise<Record<K, boolean>> {
  const asked = Object.entries(subjects).map(async ([key, subject]) => [
    key,
    await approval(key, subject, options),
  ]);
  return Object.fromEntries(await Promise.all(asked));
}

/** The signal's value. Nothing checks it against `T`. */
export async function signal<T = unknown>(key: string, options: { timeout?: Duration } = {}): Promise<T> {
  checkOptions("a signal", options, ["timeout"]);
  return (await wait<T>(key, "signal", { timeout: checkDuration("timeout", options.timeout) })).value as T;
}

/** Sleeps without a pod. The time counts from the key's first call. */
export async function sleep(key: string, duration: Duration): Promise<void> {
  await wait(key, "sleep", { duration: checkDuration("duration", duration) });
}
