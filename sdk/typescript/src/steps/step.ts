// The description of one call of a step, and the runtime's replies about it.

import type { Claimant } from "../attempt/key-claims.js";
import type { OrderNote } from "../attempt/order.js";
import type { Duration } from "../base/validation.js";
import type { Json } from "../codec/json.js";
import type { Thrown } from "../failures/stored-errors.js";
import type { Arguments } from "./arguments.js";

export type EffectKind = "once" | "idempotent" | "reconcile";

/** The optional fields of `begin` that a step's definition sets. */
export interface BeginFields {
  effect?: EffectKind | undefined;
  timeout?: Duration | undefined;
  idempotentFor?: Duration | undefined;
  maxAge?: Duration | undefined;
  uses?: readonly string[] | undefined;
  sensitive?: boolean | undefined;
}

export type Body = (...args: never) => unknown;

export interface Step extends Claimant {
  body: Body;
  probe: Body | undefined;
  args: Arguments;
  fields: BeginFields;
  /** The JSON that is recorded for people in place of the input, unless that will do. */
  shown: string | undefined;
}

export interface Note extends OrderNote {
  /** For a closure, the number of the checkpoint that it ran after, if the agent had called `state`. */
  after?: number;
}

/** The `error` of a failed step. */
export interface StoredFailure {
  javascript?: Thrown;
  /** The ids of the inner steps' failures that caused it. */
  inner?: string[];
  note?: Note;
  changes?: Json | undefined;
  /** It is a `NotApplied` that an effect has reported, so it says nothing of an effect around that. */
  isReported?: true | undefined;
}

export interface Started {
  action: "run" | "reconcile";
  id: string;
  token: string;
  idempotencyKey: string;
  outrunBy?: { key: string; within: number };
}

export interface Failed {
  action: "failed";
  id: string;
  message: string;
  error: StoredFailure | null;
  upheld: boolean;
}

export type Begun =
  | Started
  | Failed
  | { action: "replay"; result: unknown; note?: unknown }
  | { action: "stale"; keys: string[] }
  | { action: "stop" };
