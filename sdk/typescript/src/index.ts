export {
  ContextOverflow,
  Failure,
  type FailureClass,
  Final,
  NotApplied,
  NotInRun,
  Permanent,
  PermissionMissing,
  RateLimited,
  Refused,
  Stale,
  StepFailed,
  Transient,
  Unavailable,
  UnreadableValue,
  UnstorableValue,
} from "./base/errors.js";
export type { Duration, Usage } from "./base/validation.js";
export { checkpoint, heartbeat, type Info, idempotencyKey, info, publish, state, usage } from "./calls.js";
export { Child } from "./children/child.js";
export { type Children, cancel, type FirstOptions, first, join, race, settle } from "./children/joins.js";
export { ChildFailed, ChildResult } from "./children/results.js";
export { type MapOptions, map, type SpawnOptions, spawn, spawnEach } from "./children/spawning.js";
export { type Codec, register } from "./codec/leaves.js";
export { Inbox, type Message, type MessageOptions, receive } from "./conversations.js";
export { type Classifier, classifier, classify } from "./failures/classification.js";
export { type RunOptions, run } from "./run.js";
export {
  call,
  type EffectOptions,
  effect,
  type Key,
  type ObservationOptions,
  observation,
  retryStale,
  type StepFunction,
  type StepOptions,
  step,
} from "./steps/definitions.js";
export type { Main } from "./supervise.js";
export * as values from "./values.js";
export { type Answer, type ApprovalOptions, approval, approvals, ask, signal, sleep } from "./waits.js";
