// Keeps two functions from sharing one result.
//
// JavaScript cannot see what a closure has captured, so two closures with one key and input would replay each
// other's result. Each key and input therefore belongs to the first function object that is called with it.

import { digest } from "../base/digest.js";
import { Permanent, warn } from "../base/errors.js";
import type { Round } from "./scope.js";

/** This many calls with one key and input look like polling, and cause a warning. */
const POLLING = 20;

interface Claim {
  owner: unknown;
  rounds: readonly Round[];
  calls: number;
}

export interface Claimant {
  key: string;
  input: string;
  /** The function, or whatever stands for all the functions that may share the result. */
  owner: unknown;
  /** Whether the function may be one of several that were made from the same code. */
  isClosure: boolean;
}

export function clash(key: string, evidence: string): Permanent {
  return new Permanent(
    `${evidence} the key "${key}" and the same input, and would share one result. Tell them apart in the key ` +
      "or by an argument. If they may share it, define the step with `shared: true`",
  );
}

export class KeyClaims {
  readonly #claims = new Map<string, Claim>();

  /** Throws if another function has the key and input. Returns what gives them up, for when the step fails. */
  claim({ key, input, owner, isClosure }: Claimant, rounds: readonly Round[], isPlain: boolean): () => void {
    const id = `${key}\n${input.length > 64 ? digest(input) : input}`;
    const first = this.#claims.get(id);
    // Code that runs again for the same purpose makes its closures again.
    const isAgain = first?.rounds.some((it) =>
      rounds.some((own) => own !== it && own.purpose === it.purpose),
    );
    if (first && !isAgain) {
      if (first.owner !== owner) throw clash(key, "two functions have");
      if (++first.calls === (isClosure ? 2 : POLLING) && isPlain) {
        warn(
          `the step "${key}" was called again with the same input, and gave its first result. To run it ` +
            "again, pass what has changed as an argument, or make it an observation",
        );
      }
      return () => {};
    }
    this.#claims.set(id, { owner, rounds, calls: 1 });
    return () => this.#claims.delete(id);
  }
}
