// Every error that the client throws, or understands. Names are spelled out, since bundlers rename classes.

import { inspect } from "node:util";
import type { Duration } from "./validation.js";

export type FailureClass =
  "transient" | "rateLimited" | "unavailable" | "contextOverflow" | "permission" | "permanent" | "final";

/** Tells the run how to go on. Throw one of its subclasses; `run` reports it. */
export class Failure extends Error {
  override name = "Failure";
  readonly failureClass: FailureClass = "transient";
  readonly retryAfter: Duration | undefined;

  constructor(message = "", options: { retryAfter?: Duration | undefined; cause?: unknown } = {}) {
    super(message, options);
    this.retryAfter = options.retryAfter;
  }
}

/** Charges a failure, and retries. Any error that is not recognised counts as this. */
export class Transient extends Failure {
  override name = "Transient";
}

/** Charges a deferral, and retries after `retryAfter` or the backoff. */
export class RateLimited extends Failure {
  override name = "RateLimited";
  override readonly failureClass = "rateLimited";
}

/** A service is down. Charges a deferral, and retries after `retryAfter` or the backoff. */
export class Unavailable extends Failure {
  override name = "Unavailable";
  override readonly failureClass = "unavailable";
}

/** Charges a deferral, and retries at once, so that the agent can build a shorter context. */
export class ContextOverflow extends Failure {
  override name = "ContextOverflow";
  override readonly failureClass = "contextOverflow";
}

/** Escalates: a person has to supply credentials, rights or credit. */
export class PermissionMissing extends Failure {
  override name = "PermissionMissing";
  override readonly failureClass = "permission";
}

/** Escalates: trying again would not help. */
export class Permanent extends Failure {
  override name = "Permanent";
  override readonly failureClass = "permanent";
}

/** Ends the run as Failed. */
export class Final extends Failure {
  override name = "Final";
  override readonly failureClass = "final";
}

/** A value cannot be recorded. The message names the step and the place inside the value. */
export class UnstorableValue extends Permanent {
  override name = "UnstorableValue";
}

/** A recorded value cannot be read by the agent's code as it is now. */
export class UnreadableValue extends Permanent {
  override name = "UnreadableValue";
}

/** Thrown by an effect or its probe when it is certain that the effect did not happen. */
export class NotApplied extends Error {
  override name = "NotApplied";
}

/** Stands for a recorded failure that cannot be rebuilt, once a person has said that it stands. */
export class StepFailed extends Error {
  override name = "StepFailed";
}

/** An effect was not begun, as the observations in `keys` are too old. */
export class Stale extends Error {
  override name = "Stale";

  constructor(
    message = "",
    readonly keys: readonly string[] = [],
  ) {
    super(message);
  }
}

/** A call was made outside `run`, or the process was not started by a run. */
export class NotInRun extends Error {
  override name = "NotInRun";
}

/** The runtime refused a call. `code` is the protocol's error code. */
export class Refused extends Error {
  override name = "Refused";

  constructor(
    message = "",
    readonly code = "",
  ) {
    super(message);
  }
}

/** The runtime has not answered for six minutes. It ends the attempt, and the agent never sees it. */
export class RuntimeUnreachable extends Error {
  override name = "RuntimeUnreachable";
}

/**
 * Unwinds the client's own code when the attempt is over. An agent's `catch` would catch it, so the agent gets a
 * promise that never settles instead.
 */
export class Stop extends Error {
  override name = "Stop";
}

/** A property of anything that can be thrown, or undefined if reading it fails. */
export function propertyOf(source: unknown, ...path: string[]): unknown {
  try {
    return path.reduce((value, name) => (value as Record<string, unknown> | undefined)?.[name], source);
  } catch {
    return undefined;
  }
}

/** The message of anything that can be thrown. */
export function messageOf(error: unknown): string {
  const message = propertyOf(error, "message") ?? error;
  const text =
    typeof message === "object" || typeof message === "function" ? inspect(message) : String(message);
  return text.slice(0, 1000).toWellFormed();
}

/** A short description of an error for the run's status. */
export function describe(error: unknown): string {
  const [name, text] = [propertyOf(error, "name"), messageOf(error)];
  if (typeof name !== "string" || (text && error instanceof Failure)) return text;
  return (text ? `${name}: ${text}` : name).toWellFormed();
}

export function warn(message: string): void {
  process.stderr.write(`agentrun: ${message}\n`);
}
