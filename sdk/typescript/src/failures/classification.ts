// Assigns a failure class to an error.

import { describe, Failure, type FailureClass, Permanent, Refused, Transient, warn } from "../base/errors.js";
import { recognise, retryAfterOf } from "./provider-errors.js";
import { chainOf, dataOf } from "./stored-errors.js";

export type Classifier = (error: unknown) => Failure | undefined;

const classifiers: Classifier[] = [];
/** An AggregateError gets the first of these that any of its members has. */
const BY_SEVERITY: FailureClass[] = [
  "final",
  "permanent",
  "permission",
  "contextOverflow",
  "transient",
  "rateLimited",
  "unavailable",
];

/** Adds a rule that is asked before the built-in ones, about each error in a chain of causes. */
export function classifier(rule: Classifier): void {
  classifiers.unshift(rule);
}

function askClassifiers(error: unknown): Failure | undefined {
  for (const rule of classifiers) {
    try {
      const failure = rule(error);
      if (failure instanceof Failure) return failure;
      if (failure) throw new TypeError("it returned neither a Failure nor undefined");
    } catch (fault) {
      warn(`a classifier failed: ${describe(fault)}`);
    }
  }
  return undefined;
}

/** The failure that `run` would report for the error. */
export function classify(error: unknown): Failure {
  const members = error instanceof AggregateError ? dataOf(error, "errors") : undefined;
  if (Array.isArray(members) && members.length) {
    const severity = (failure: Failure) => BY_SEVERITY.indexOf(failure.failureClass);
    return members.map(classify).reduce((worst, it) => (severity(it) < severity(worst) ? it : worst));
  }
  const chain = chainOf(error);
  for (const link of chain) {
    const failure = link instanceof Failure ? link : askClassifiers(link);
    if (failure) return failure;
  }
  for (const link of chain) {
    // Another attempt would send the same oversized call.
    if (link instanceof Refused && link.code === "tooLarge") return new Permanent(describe(link));
    const Kind = recognise(link);
    if (!Kind) continue;
    const message = link === error ? describe(error) : `${describe(error)} (${describe(link)})`;
    const waits = isOutage(new Kind());
    return new Kind(message, { cause: error, retryAfter: waits ? retryAfterOf(link) : undefined });
  }
  return new Transient(describe(error), { cause: error });
}

/** Whether the failure passes by waiting. */
export function isOutage({ failureClass }: Failure): boolean {
  return failureClass === "rateLimited" || failureClass === "unavailable";
}
