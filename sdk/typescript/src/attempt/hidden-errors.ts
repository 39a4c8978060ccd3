// Errors that a framework has kept from its caller, who may therefore return half an answer as if it were whole.

import { describe, Failure, Stop } from "../base/errors.js";
import type { FailureTracker } from "./failure-tracker.js";

/** Those of `main`, or of one try of a step, by a name of the adapter's. It fails if one is left when it returns. */
export class HiddenErrors extends Map<string, unknown> {
  /** The first that is a step's failure. */
  failureIn(tracker: FailureTracker): unknown {
    return [...this.values()].find((error) => tracker.causesOf(error).length);
  }

  /** The error to fail with in place of `error`. If that names no step's failure, a hidden one is its likely cause. */
  explain(error: unknown, tracker: FailureTracker): unknown {
    const cause = this.failureIn(tracker);
    const isConsequence =
      cause && !(error instanceof Failure || error instanceof Stop) && !tracker.causesOf(error).length;
    return isConsequence ? new Error(describe(error), { cause }) : error;
  }
}
