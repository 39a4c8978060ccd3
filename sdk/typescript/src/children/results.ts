// How a child has ended, in a form that cannot pass a failure off as a result.

import { Permanent } from "../base/errors.js";
import { register } from "../codec/leaves.js";

const FAILURES_NAMED = 3;

/** One child in the runtime's reply. */
export interface Ended {
  key: string;
  runId: string;
  phase: "Succeeded" | "Failed" | "Cancelled";
  reason: string;
  message: string;
  usage: Record<string, number>;
  outputs?: unknown;
}

/** How a child has ended. Like any object it is truthy, even for a failure, so test `succeeded`. */
export class ChildResult<T = unknown> {
  readonly key: string;
  readonly runId: string;
  readonly phase: Ended["phase"];
  readonly succeeded: boolean;
  readonly reason: string;
  readonly message: string;
  /** What it and its own children have used. */
  readonly usage: Record<string, number>;

  constructor(ended: Ended) {
    this.key = ended.key;
    this.runId = ended.runId;
    this.phase = ended.phase;
    this.succeeded = ended.phase === "Succeeded";
    this.reason = ended.reason;
    this.message = ended.message;
    this.usage = ended.usage;
    // As a property of its own, it survives a spread and JSON.stringify.
    if (this.succeeded) Object.defineProperty(this, "outputs", { value: ended.outputs, enumerable: true });
  }

  /** Throws `ChildFailed` unless the child has succeeded. Nothing checks them against `T`. */
  get outputs(): T {
    throw failureOf([this]);
  }
}

register<ChildResult, Ended>("agentrun.dev/child-result", ChildResult, {
  encode: (result) => ({ ...result }),
  decode: (ended) => new ChildResult(ended),
});

/** Children have failed or were cancelled. `results` has those, and every attempt gets the same. */
export class ChildFailed extends Permanent {
  override name = "ChildFailed";

  constructor(
    message = "",
    readonly results: readonly ChildResult[] = [],
  ) {
    super(message);
  }
}

function failureOf(failed: readonly ChildResult[]): ChildFailed {
  const parts = failed
    .slice(0, FAILURES_NAMED)
    .map((it) => `the child "${it.key}" (${it.runId}) ended as ${it.phase}: ${it.message || it.reason}`);
  if (failed.length > parts.length) parts.push(`and ${failed.length - parts.length} more`);
  return new ChildFailed(parts.join("; "), failed);
}

export function requireSuccess(results: readonly ChildResult[]): void {
  const failed = results.filter((it) => !it.succeeded);
  if (failed.length) throw failureOf(failed);
}
