// The calls other than steps and waits.

import type { Attempt, MayStop } from "./attempt/attempt.js";
import { currentScope, enclosing, Operation, type Scope } from "./attempt/scope.js";
import { NotInRun, Permanent, Stop, UnstorableValue } from "./base/errors.js";
import { checkKey, checkOptions, checkUsage, type Usage } from "./base/validation.js";
import type { Json } from "./codec/json.js";
import { toPlainJson } from "./codec/plain.js";
import { decode, encode } from "./codec/stored.js";

const LARGEST_EVENT = 64 << 10;

/** The run, as this attempt finds it. */
export interface Info {
  runId: string;
  attempt: number;
  input: unknown;
  /** The last checkpoint. */
  checkpoint: { number: number; step: string } | null;
  /** How the last attempt ended, such as "ContextOverflow". It is null in the first. */
  resume: { reason: string; pausedSeconds: number } | null;
  /** What is left. */
  budget: {
    failures: number;
    disruptions: number;
    deferrals: number;
    activeSeconds?: number;
    deadlineSeconds?: number;
    usage?: Record<string, number>;
  };
  /** The run that has spawned this one, the key that it gave, and 1 unless it is a child itself. */
  parent: { runId: string; key: string; depth: number } | null;
  /** `spec.linger`. */
  lingerSeconds: number;
  /** The keys of up to 1,000 effects that a rewind or a fork has gone back over, and that stay happened. */
  crossedEffects: string[];
  /** Whether the pod is being terminated. */
  draining: boolean;
}

/** Makes a call after those that the agent made before it. The attempt's end waits for it. */
export async function inOrder<T>(
  name: string,
  send: (attempt: Attempt, scope: Scope) => Promise<T>,
): Promise<T> {
  const scope = currentScope();
  const [{ attempt }, operation] = [scope, new Operation(name, scope.operation)];
  operation.mustFinish = true;
  return attempt.track(operation, () => attempt.inOrder(() => send(attempt, scope)));
}

export async function info(): Promise<Info> {
  const run = await inOrder("info", (attempt) => attempt.get<Info>("/v1/run?state=false"));
  return {
    ...run,
    parent: run.parent ?? null,
    crossedEffects: run.crossedEffects ?? [],
    lingerSeconds: run.lingerSeconds ?? 0,
    checkpoint: run.checkpoint && { number: run.checkpoint.number, step: run.checkpoint.step },
  };
}

/** The state of the last checkpoint, or `initial` if there is none. */
export function state<T = unknown>(): Promise<T | undefined>;
export function state<T>(initial: T): Promise<T>;
export function state(initial?: unknown): Promise<unknown> {
  return inOrder("state", async (attempt) => {
    const { checkpoint } = await attempt.get<{ checkpoint: (Info["checkpoint"] & { state: Json }) | null }>(
      "/v1/run",
    );
    const number = checkpoint?.number ?? 0;
    const content = checkpoint ? { step: checkpoint.step, state: checkpoint.state } : undefined;
    attempt.checkpoints ??= { resumedFrom: number, latest: number, content };
    if (!checkpoint) return initial;
    return attempt.messagePositions.resume(() =>
      decode(checkpoint.state, `the checkpoint "${checkpoint.step}"`),
    );
  });
}

/** The fields of a checkpoint. The state is also read back, so that a mistake shows now and not on resuming. */
export function encodeCheckpoint(step: string, value: unknown): { step: string; state: Json } {
  const owner = `the checkpoint "${checkKey(step)}"`;
  const encoded = currentScope().attempt.messagePositions.save(owner, () => encode(value, owner, "state"));
  decode(encoded, owner);
  return { step, state: encoded };
}

/** An agent that resumed from a checkpoint would never meet the failure again. */
export function refuseAfterHiddenFailure(attempt: Attempt): void {
  const hidden = attempt.hiddenErrors.failureIn(attempt.tracker);
  if (!hidden) return;
  attempt.fail(hidden);
  throw new Stop();
}

export function noteCheckpoint(attempt: Attempt, number: number, content: object | undefined): void {
  if (!attempt.checkpoints) return;
  attempt.checkpoints = { ...attempt.checkpoints, latest: number, content };
  attempt.order.restartCounts();
}

/** Saves the agent's whole state as it is at the call, and gives the checkpoint's number. */
export async function checkpoint(name: string, value: unknown): Promise<number> {
  const fields = encodeCheckpoint(name, value);
  return inOrder(name, async (attempt, scope) => {
    refuseAfterHiddenFailure(attempt);
    const { number, action } = await attempt.post<MayStop & { number: number }>("/v1/checkpoints", fields);
    noteCheckpoint(attempt, number, fields);
    // Inside a step it returns, so that the step can finish.
    return action === "stop" && !scope.operation ? attempt.stop() : number;
  });
}

/** Adds to the run's counters: when the enclosing step ends, or else at once. */
export async function usage(amounts: Usage): Promise<void> {
  const checked = checkUsage(amounts);
  const sums = enclosing(currentScope().operation).find((operation) => operation.usage)?.usage;
  if (sums) for (const [name, amount] of checked) sums.set(name, (sums.get(name) ?? 0) + amount);
  else if (checked.size)
    await inOrder("usage", (it) => it.post("/v1/values", { usage: Object.fromEntries(checked) }));
}

/**
 * Publishes a progress event, which is sent in the background. The promise waits only while many are unsent. A bad
 * event throws at once, so that a callback which cannot await is told too.
 */
export function publish(type: string, data?: unknown, options: { sensitive?: boolean } = {}): Promise<void> {
  checkOptions("publish", options, ["sensitive"]);
  const [{ attempt }, owner] = [currentScope(), `the event "${checkKey(type)}"`];
  if (attempt.isCompleted) throw new Permanent(`${owner} was published after the run had completed`);
  const text = JSON.stringify(toPlainJson(data, owner, "data"));
  if (Buffer.byteLength(text) > LARGEST_EVENT)
    throw new UnstorableValue(`the data of ${owner} is over the limit of ${LARGEST_EVENT >> 10} KiB`);
  return attempt.events.add(`{"type":${JSON.stringify(type)},"data":${text}}`, Boolean(options.sensitive));
}

/** Shows the runtime that the agent is alive, and tells whether the pod is being terminated. */
export async function heartbeat(): Promise<boolean> {
  return (await inOrder("heartbeat", (attempt) => attempt.post<Info>("/v1/heartbeat", ""))).draining;
}

/** The key to give the provider from inside an effect or its probe. It is the same in every attempt. */
export function idempotencyKey(): string {
  const operations = enclosing(currentScope().operation);
  // A step inside an effect must send the key that the effect's probe will look for.
  const key = (operations.find((operation) => operation.isEffect) ?? operations[0])?.idempotencyKey;
  if (!key) throw new NotInRun("idempotencyKey() works only inside an effect, a probe or a step");
  return key;
}
