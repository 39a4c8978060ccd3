// Works out which failed steps have ended an attempt, so that the next attempt runs those again.
//
// The runtime replays every other failure that the agent went past, but it sees only the order of calls. The client
// knows which error left `main`, and which calls were made because of which failure.

import { Failure, messageOf, propertyOf } from "../base/errors.js";
import { chainOf } from "../failures/stored-errors.js";
import type { Turn } from "./turns.js";

/** The runtime's limits on the lists in `/v1/fail` and in `begin`. */
const MAX_NAMED = 1000;
export const MAX_LISTED = 64;

/** One failure of a step in this attempt, new or replayed. */
export interface StepFailure {
  id: string;
  /** The ids of the inner steps' failures that a replayed one stands for. */
  inner: readonly string[];
  key: string;
  thrown: unknown;
  /** How many failures there had been when the step began, and when it failed. */
  began: number;
  serial: number;
  isReplayed: boolean;
  /** Whether the agent went on from it to another step. */
  isPassed?: boolean;
  /** Whether it went on to an effect, such as a fallback or a compensation. */
  isAnswered?: boolean;
}

const ids = (failures: readonly StepFailure[]): string[] => failures.map((it) => it.id);
const unlessEmpty = <T>(list: T[]): T[] | undefined => (list.length ? list : undefined);

export class FailureTracker {
  readonly failures: StepFailure[] = [];
  /** Whether a step has been run and recorded, and not only replayed. */
  hasMadeProgress = false;
  /** The keys of effects outside any step, each with how many failures came before it. */
  readonly #effects = new Map<string, number>();

  add(failure: Omit<StepFailure, "serial">): StepFailure {
    const added = { ...failure, serial: this.failures.length };
    this.failures.push(added);
    return added;
  }

  /** The failures that a call in this turn may be a response to, and that no effect has answered. */
  knownIn(turn: Turn): readonly StepFailure[] {
    return (turn.after ?? this.failures).filter((it) => !it.isAnswered);
  }

  noteOuterEffect(key: string): void {
    if (this.failures.length && !this.#effects.has(key)) this.#effects.set(key, this.failures.length);
  }

  /** The fields of an effect's `begin` that name the failures which it responds to. */
  beginFields(key: string, turn: Turn, known: readonly StepFailure[]): object {
    const answers = unlessEmpty(ids(known.filter((it) => it.key !== key).slice(-MAX_LISTED)));
    return { answers, follows: turn.after && answers };
  }

  /** Notes that a step has acted after these failures. */
  notePassed(known: readonly StepFailure[], key: string, isEffect: boolean): void {
    for (const failure of known) {
      failure.isPassed = true;
      if (isEffect && failure.key !== key) failure.isAnswered = true;
    }
  }

  /** The failures from number `since` on that `error` stands for. */
  causesOf(error: unknown, since = 0): StepFailure[] {
    const later = this.failures.slice(since);
    return chainOf(error).flatMap((link) => {
      // One error may be thrown again and again. It then stands for the last failure, and those inside that step.
      const alike = later.filter((it) => Object.is(it.thrown, link));
      return alike.filter((it) => it.serial >= (alike.at(-1) as StepFailure).began);
    });
  }

  /** The fields of `/v1/fail` for an attempt that ends with this error, which was thrown in `turn`. */
  failFields(error: unknown, turn: Turn): Record<string, string[] | undefined> {
    const causes = unlessEmpty(this.causesOf(error)) ?? this.#likelyCauses(error, turn);
    const first = causes.reduce((least, it) => Math.min(least, it.began), Infinity);
    const since = causes.reduce((least, it) => Math.min(least, it.serial), Infinity);
    const beside = this.failures.slice(first).filter((it) => isRetriedWith(it, causes));
    const retry = [...causes.filter((it) => !it.isAnswered), ...beside].flatMap((it) => [it.id, ...it.inner]);
    const compensated = ids(causes.filter((it) => it.isAnswered)).slice(0, MAX_NAMED);
    // An effect in another turn may be a compensation too, as after `Promise.allSettled`.
    const revisits = [...this.#effects].filter(([, count]) => count > since && !compensated.length);
    return {
      retry: unlessEmpty([...new Set(retry)].slice(0, MAX_NAMED - compensated.length)),
      compensated: unlessEmpty(compensated),
      revisits: unlessEmpty(revisits.slice(0, MAX_LISTED).map(([key]) => key)),
    };
  }

  /**
   * The failure that was being handled when `error` was thrown, and those that its message quotes. Such an error may
   * also be a new fault on a branch that should be kept. So they count only if it is a `Failure`, which asks for a
   * retry, or if it has recurred after nothing but replays.
   */
  #likelyCauses(error: unknown, turn: Turn): StepFailure[] {
    const text = messageOf(error);
    const handled = turn.handling ? this.causesOf(turn.handling.thrown) : [];
    // Nothing shows whether a `catch` block that has called other steps is over, so this is only a guess.
    const last = error instanceof Failure ? turn.after?.at(-1) : undefined;
    return this.failures.filter((it) => {
      const isHandled = handled.includes(it);
      const isQuoted = messageOf(it.thrown) !== "" && text.includes(messageOf(it.thrown));
      const hasRecurred = it.isReplayed && !this.hasMadeProgress;
      return (
        !it.isAnswered &&
        ((isHandled && error instanceof Failure) || ((isHandled || isQuoted || it === last) && hasRecurred))
      );
    });
  }
}

/** Whether a step that failed beside the causes is retried too, though its own error was not thrown. */
function isRetriedWith(failure: StepFailure, causes: StepFailure[]): boolean {
  if (failure.isPassed || failure.isAnswered) return false;
  // An earlier attempt went past a replayed failure, though this one may not have got that far.
  const name = propertyOf(failure.thrown, "name");
  return !failure.isReplayed || causes.some((it) => it.isReplayed && propertyOf(it.thrown, "name") === name);
}
