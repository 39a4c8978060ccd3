// Approvals, signals and sleeps. A wait that is not over ends the attempt, and its promise never settles.

import { Place } from "./attempt/order.js";
import { currentScope } from "./attempt/scope.js";
import { nextTurn } from "./base/time.js";
import { checkDuration, checkKey, checkOptions, type Duration } from "./base/validation.js";
import { toPlainJson } from "./codec/plain.js";
import { request, type Waiting, wait } from "./steps/waiting.js";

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

async function answerTo<T>(key: string, kind: "approval" | "signal", fields: object): Promise<Answer<T>> {
  const asking = ({ attempt }: Waiting) => request<Answer<T>>(attempt, { key, kind, ...fields });
  const { approved, by, comment, value } = await wait(checkKey(key), asking);
  return { approved, by, comment, value };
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
  return answerTo(key, "approval", {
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
  return (await answerTo<T>(key, "signal", { timeout: checkDuration("timeout", options.timeout) }))
    .value as T;
}

/** Sleeps without a pod. The time counts from the key's first call. */
export async function sleep(key: string, duration: Duration): Promise<void> {
  checkDuration("duration", duration);
  const sleeping = async ({ attempt, order, call, place }: Waiting) => {
    // A sleep that races a step must not stop the attempt before the step has begun.
    await nextTurn();
    await order.letReplaysGoFirst(call);
    await attempt.lateTimeouts.save();
    await request(attempt, { key, kind: "sleep", duration });
    // It takes no place in line, so it loses a race against another wait in every attempt.
    place.after = order.line;
  };
  await wait(checkKey(key), sleeping, () => new Place());
}
