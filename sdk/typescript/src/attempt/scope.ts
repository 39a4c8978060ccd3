// Where a call is made: in which attempt, and inside which steps.

import { AsyncLocalStorage } from "node:async_hooks";
import { NotInRun } from "../base/errors.js";
import type { Attempt } from "./attempt.js";
import { HiddenErrors } from "./hidden-errors.js";
import { CallOrder } from "./order.js";

/** A step, a wait or a write, from its call until the agent has its outcome. */
export class Operation {
  /** The runtime's id for this try of a step, once it has begun. */
  id: string | undefined;
  idempotencyKey: string | undefined;
  isProbing = false;
  isSensitive = false;
  isWait = false;
  /** Whether the step's function has returned its result. */
  hasReturned = false;
  /** Whether the attempt's end waits for it even after a failure or SIGTERM. */
  mustFinish: boolean;
  /** Whether a call inside it has met the attempt's end and will never return, so that nothing may wait for it. */
  isBlocked = false;
  /** What the step has used, while its function runs. */
  usage: Map<string, number> | undefined;
  readonly hiddenErrors = new HiddenErrors();
  #order: CallOrder | undefined;

  constructor(
    readonly key: string,
    readonly parent: Operation | undefined,
    readonly isEffect = false,
  ) {
    this.mustFinish = isEffect;
  }

  /** The order of the calls inside it. */
  get order(): CallOrder {
    this.#order ??= new CallOrder();
    return this.#order;
  }

  takeUsage(): Record<string, number> | undefined {
    const usage = this.usage;
    this.usage = undefined;
    return usage?.size ? Object.fromEntries(usage) : undefined;
  }
}

/** One run of a function that may be run again for the same purpose: a step's, or that of `retryStale`. */
export interface Round {
  purpose: string | symbol;
}

export interface Scope {
  attempt: Attempt;
  operation?: Operation | undefined;
  rounds: readonly Round[];
}

export const scopes = new AsyncLocalStorage<Scope>();
/** The outermost scope of each attempt in this process. There are several only in concurrent tests. */
export const rootScopes = new Set<Scope>();

export function currentScope(): Scope {
  // A callback has no context if an emitter or a pool that is older than the attempt calls it.
  const scope = scopes.getStore() ?? (rootScopes.size === 1 ? [...rootScopes][0] : undefined);
  if (scope) return scope;
  throw new NotInRun(
    "this call works only inside run(main), on its thread and with the same copy of agentrun-client. " +
      'In a test, use testRun from "agentrun-client/testing"',
  );
}

/** The operation and those around it, innermost first. */
export function enclosing(innermost: Operation | undefined): Operation[] {
  const operations = [];
  for (let operation = innermost; operation; operation = operation.parent) operations.push(operation);
  return operations;
}

/** The try of a step that makes a call, or else the attempt. */
export function callerIn({ attempt, operation }: Scope): Operation | Attempt {
  return operation ?? attempt;
}
