// Takes one call of a step from `begin` to its outcome.

import { type Attempt, bodyWith, type MayStop } from "../attempt/attempt.js";
import { MAX_LISTED, type StepFailure } from "../attempt/failure-tracker.js";
import { clash } from "../attempt/key-claims.js";
import type { Call, CallOrder } from "../attempt/order.js";
import type { Page, Recorded } from "../attempt/replay-cache.js";
import { callerIn, enclosing, Operation, type Scope, scopes } from "../attempt/scope.js";
import { beginTurn, currentTurn, racers, Turn } from "../attempt/turns.js";
import {
  describe,
  NotApplied,
  Refused,
  Stale,
  StepFailed,
  Stop,
  UnstorableValue,
  warn,
} from "../base/errors.js";
import { MAX_BODY_BYTES } from "../base/transport.js";
import { type Json, TAG } from "../codec/json.js";
import { decode, encode } from "../codec/stored.js";
import { classify, isOutage } from "../failures/classification.js";
import { rebuildThrown, storeThrown } from "../failures/stored-errors.js";
import { asEffect, stopIfClosing } from "./effects.js";
import type { Begun, Body, Failed, Note, Started, Step, StoredFailure } from "./step.js";

const LARGEST_ERROR = 1 << 20;
/** What a body leaves for the result, beside the token, the note and the usage. */
const LARGEST_RESULT = MAX_BODY_BYTES - (64 << 10);

type Outcome = ({ value: unknown } | { failure: StepFailure }) & { changes: unknown };

/** The `NotApplied` errors that an effect has reported. They say nothing of an effect around that one. */
const reported = new WeakSet<NotApplied>();
const isFreshNotApplied = (error: unknown): error is NotApplied =>
  error instanceof NotApplied && !reported.has(error);

/** Replays the step's recorded outcome, or runs it and records that. */
export async function perform(scope: Scope, step: Step): Promise<unknown> {
  // A step inside a probe is not recorded: a replayed "not found" would have the effect repeated.
  if (!step.fields.effect && enclosing(scope.operation).some((outer) => outer.isProbing)) {
    const value = await step.body(...(step.args.copies as never));
    step.args.apply(step.args.changes());
    return value;
  }
  const operation = new Operation(step.key, scope.operation, Boolean(step.fields.effect));
  operation.isSensitive = Boolean(step.fields.sensitive);
  return scope.attempt.track(operation, () => new StepCall(scope, step, operation).perform());
}

class StepCall {
  readonly #attempt: Attempt;
  readonly #owner: string;
  readonly #isPlain: boolean;
  readonly #turn = currentTurn();
  /** The failures that this call may be a response to, and how many there had been in all. */
  readonly #known: readonly StepFailure[];
  readonly #failuresBefore: number;
  readonly #giveUpClaim: () => void;
  readonly #order: CallOrder;
  readonly #call: Call;
  /** The fields of `begin`. */
  readonly #fields: object;

  constructor(
    readonly scope: Scope,
    readonly step: Step,
    readonly operation: Operation,
  ) {
    const { attempt } = scope;
    const { key, fields } = step;
    this.#attempt = attempt;
    this.#owner = `the step "${key}"`;
    this.#isPlain = !fields.effect && !fields.maxAge;
    this.#known = attempt.tracker.knownIn(this.#turn);
    this.#failuresBefore = attempt.tracker.failures.length;
    this.#giveUpClaim = attempt.claims.claim(step, scope.rounds, this.#isPlain);
    this.#order = callerIn(scope).order;
    this.#call = this.#order.enter(key);
    this.#call.isStep = true;
    const history = fields.effect && {
      ...attempt.tracker.beginFields(key, this.#turn, this.#known),
      outruns: this.#order.outruns(this.#call),
    };
    if (fields.effect && !scope.operation) attempt.tracker.noteOuterEffect(key);
    this.#fields = { key, ...fields, within: scope.operation?.id ?? attempt.parentStep, ...history };
  }

  async perform(): Promise<unknown> {
    const [attempt, call, { key, args }] = [this.#attempt, this.#call, this.step];
    const outlast = (delay: number) => {
      if (call.state !== "ended") call.outlasted = Math.max(call.outlasted, delay);
      else if (!call.isReplay) attempt.lateTimeouts.add(key, delay);
    };
    const racer = { turn: this.#turn, caller: this.#order, outlast };
    racers.add(racer);
    try {
      const settle = () => this.#settle();
      const outcome = await (this.operation.isEffect ? asEffect(attempt, this.operation, settle) : settle());
      await this.#order.awaitTurn(call);
      const failure = "failure" in outcome ? outcome.failure : undefined;
      if (!failure || (this.operation.isEffect && !(failure.thrown instanceof NotApplied))) {
        attempt.tracker.notePassed(this.#known, key, this.operation.isEffect);
      }
      beginTurn(new Turn(this.#turn, failure ? [...this.#known, failure] : this.#known, failure));
      args.apply(outcome.changes);
      if ("value" in outcome) return outcome.value;
      throw outcome.failure.thrown;
    } catch (error) {
      this.#giveUpClaim();
      throw error;
    } finally {
      racers.delete(racer);
      this.#order.leave(call);
    }
  }

  /** Calls `begin` and does what the runtime answers, until the step has an outcome. */
  async #settle(): Promise<Outcome> {
    const [{ cache, isEnding }, { key, input, fields }] = [this.#attempt, this.step];
    const isListed = this.#isPlain && !fields.sensitive;
    const cached = isListed && !isEnding && cache.take(key, input);
    if (cached) return this.#replay(cached);
    let cannotReplay: string | undefined;
    for (;;) {
      const begun = await this.#begin({ cannotReplay });
      if (begun.action === "replay") {
        if (isListed)
          await cache.refill(() => this.#attempt.get<Page>(`/v1/steps?after=${encodeURIComponent(key)}`));
        return this.#replay(begun);
      }
      cache.invalidate();
      if (begun.action === "stop") return this.#attempt.stop();
      if (begun.action === "stale") {
        throw new Stale(
          `the effect "${key}" was not begun; observe ${begun.keys.join(", ")} again`,
          begun.keys,
        );
      }
      if (!["failed", "run", "reconcile"].includes(begun.action)) {
        throw new Refused(`the runtime answered "${begun.action}", which this client does not know`);
      }
      const outcome = await (begun.action === "failed" ? this.#replayFailure(begun) : this.#run(begun));
      if (outcome) return outcome;
      cannotReplay = begun.action === "failed" ? begun.id : undefined;
    }
  }

  async #begin(more: object): Promise<Begun> {
    const attempt = this.#attempt;
    stopIfClosing(attempt, this.operation);
    await attempt.lateTimeouts.save();
    try {
      return await this.#sendBegin(more);
    } catch (error) {
      throw error instanceof Refused
        ? new Refused(`${this.#owner} was refused: ${error.message}`, error.code)
        : error;
    }
  }

  async #sendBegin(more: object): Promise<Begun> {
    const [attempt, { input, shown }] = [this.#attempt, this.step];
    const hasShown = shown !== undefined && attempt.acceptsShown;
    const text = hasShown ? `${input},"shown":${shown}` : input;
    try {
      return await attempt.post("/v1/steps/begin", bodyWith({ ...this.#fields, ...more }, "input", text));
    } catch (error) {
      if (!(hasShown && error instanceof Refused && error.message.includes("unknown field `shown`")))
        throw error;
      attempt.acceptsShown = false;
      return this.#sendBegin(more);
    }
  }

  #hold(note: Note): Promise<void> {
    if (!this.operation.id) this.#attempt.replayed.add(this.step.key);
    const outlasted = Math.max(note.outlasted ?? 0, this.#attempt.lateTimeouts.of(this.step.key));
    return this.#order.hold(this.#call, { ...note, outlasted }, this.#attempt.wait);
  }

  async #replay({ result, note: recordedNote }: Recorded): Promise<Outcome> {
    const note = (recordedNote as { js?: Note } | null | undefined)?.js ?? {};
    // An agent that resumes from a checkpoint skips the call that would have claimed the key.
    if (this.step.isClosure && (note.after ?? Infinity) < (this.#attempt.checkpoints?.resumedFrom ?? 0)) {
      throw clash(this.step.key, "this closure and one that ran before the last checkpoint have");
    }
    await this.#hold(note);
    return this.#read(result);
  }

  #read(stored: unknown): Outcome {
    const wrapper = stored as { [TAG]?: string; value: unknown; changes: unknown } | null;
    const { value, changes } = wrapper?.[TAG] === "changed" ? wrapper : { value: stored, changes: undefined };
    return { value: decode(value, `the result of ${this.#owner}`), changes };
  }

  /** The recorded failure, or undefined if it cannot be rebuilt. */
  async #replayFailure({ id, message, error, upheld }: Failed): Promise<Outcome | undefined> {
    const { javascript, inner = [], note = {}, changes, isReported } = error ?? {};
    let thrown: unknown;
    try {
      if (!javascript) throw new Error("its error was not stored");
      thrown = rebuildThrown(javascript, (missing) => this.#diverge(id, missing, upheld));
    } catch (why) {
      warn(`the failure of ${this.#owner} cannot be rebuilt: ${describe(why)}`);
      if (!upheld) return undefined;
      thrown = new StepFailed(message);
    }
    if (isReported && thrown instanceof NotApplied) reported.add(thrown);
    await this.#hold(note);
    return { failure: this.#noteFailure(id, thrown, inner, true), changes };
  }

  /** Puts a replayed failure to a person, as the agent needs a part of it that was not stored. */
  #diverge(id: string, missing: string, isUpheld: boolean): never {
    const [attempt, why] = [this.#attempt, `the replayed failure of ${this.#owner} does not tell ${missing}`];
    if (isUpheld) throw new StepFailed(why);
    if (!attempt.hasDiverged) {
      warn(why);
      const report = new Operation(this.step.key, undefined, true);
      attempt.track(report, () => this.#sendBegin({ diverged: id })).catch((error) => attempt.fail(error));
    }
    for (const outer of enclosing(scopes.getStore()?.operation)) outer.isBlocked = true;
    attempt.hasDiverged = true;
    return attempt.stop();
  }

  #noteFailure(id: string, thrown: unknown, inner: string[], isReplayed: boolean): StepFailure {
    const { key } = this.step;
    return this.#attempt.tracker.add({ id, inner, key, thrown, began: this.#failuresBefore, isReplayed });
  }

  /** Runs the step or its probe, and records the outcome. Returns undefined if the step must be begun again. */
  async #run(begun: Started): Promise<Outcome | undefined> {
    const [attempt, { operation }] = [this.#attempt, this];
    operation.id = begun.id;
    operation.idempotencyKey = begun.idempotencyKey;
    operation.isProbing = begun.action === "reconcile";
    operation.usage = new Map();
    operation.hasReturned = false;
    this.#order.runs(this.#call);
    let [stored, text]: [Json, string] = [null, ""];
    let outcome: Outcome | undefined;
    let thrown: unknown;
    try {
      stored = await this.#execute();
      text = JSON.stringify(stored);
      if (text.length > LARGEST_RESULT / 3 && Buffer.byteLength(text) > LARGEST_RESULT) {
        throw new UnstorableValue(
          `the result of ${this.#owner} is over the limit of ${MAX_BODY_BYTES >> 20} MiB`,
        );
      }
      outcome = this.#read(stored);
    } catch (error) {
      thrown = operation.hiddenErrors.explain(error, attempt.tracker);
    }
    // Its function went on without an inner call's outcome, or was cut short by the attempt's end.
    if (operation.isBlocked || thrown instanceof Stop) throw new Stop();
    operation.mustFinish = true;
    if (!outcome && operation.isProbing && !isOutage(classify(thrown)))
      return this.#answerProbe(begun, thrown);

    // An earlier attempt went on to an effect while this step was unfinished, so it must not finish sooner now.
    const { outrunBy } = begun;
    if (!attempt.isFirst && !outrunBy) await this.#order.letReplaysGoFirst(this.#call);
    const note: Note = outrunBy ? { outrunBy } : this.#order.end(this.#call);
    // A timeout that has failed the attempt is not to be met again.
    if (attempt.isClosing) delete note.outlasted;
    if (this.step.isClosure && attempt.checkpoints) note.after = attempt.checkpoints.latest;
    if (outcome) {
      const fields = { token: begun.token, note: Object.keys(note).length ? { js: note } : undefined };
      const { recorded } = await this.#report<{ recorded: boolean }>("complete", fields, "result", text);
      // If another run of the step completed first, its result is the one that counts.
      if (!recorded) return undefined;
      attempt.tracker.hasMadeProgress = true;
    } else {
      outcome = await this.#recordFailure(begun, thrown, note);
    }
    if (outrunBy) await this.#hold(note);
    return outcome;
  }

  /** Calls the step's function or its probe, and returns the stored form of its result. */
  async #execute(): Promise<Json> {
    const [attempt, { operation, step }] = [this.#attempt, this];
    const body = (operation.isProbing ? step.probe : step.body) as Body;
    const rounds = [...this.scope.rounds, { purpose: operation.idempotencyKey as string }];
    beginTurn(new Turn(this.#turn, this.#known));
    const value = await scopes.run({ attempt, operation, rounds }, () =>
      body(...(step.args.copies as never)),
    );
    for (const hidden of operation.hiddenErrors.values()) throw hidden;
    if (operation.isProbing && (value === undefined || value === null || value === false)) {
      throw new TypeError(`the probe returned ${value}; it must return the result or throw NotApplied`);
    }
    const [result, changes] = [encode(value, `the result of ${this.#owner}`, "result"), step.args.changes()];
    // Once the step is recorded, no attempt would come back to an inner effect that it did not await.
    const isInner = (effect: Operation) => enclosing(effect.parent).includes(operation);
    if (attempt.effects.size) await attempt.until(() => ![...attempt.effects.values()].some(isInner));
    operation.hasReturned = true;
    return changes === undefined ? result : { [TAG]: "changed", value: result, changes };
  }

  async #answerProbe({ token }: Started, thrown: unknown): Promise<undefined> {
    const isAnswer = isFreshNotApplied(thrown);
    if (!isAnswer) warn(`the probe of "${this.step.key}" could not tell: ${describe(thrown)}`);
    const fields = { token, message: describe(thrown), outcome: isAnswer ? "notApplied" : undefined };
    if ((await this.#report<MayStop>("fail", fields, "error", "null")).action === "stop")
      this.#attempt.stop();
    return undefined;
  }

  async #recordFailure({ id, token }: Started, thrown: unknown, note: Note): Promise<Outcome> {
    const attempt = this.#attempt;
    const isNotApplied = this.operation.isEffect && isFreshNotApplied(thrown);
    if (isNotApplied) reported.add(thrown);
    const causes = attempt.tracker.causesOf(thrown, this.#failuresBefore).filter((it) => !it.isAnswered);
    const inner = causes.flatMap((it) => [it.id, ...it.inner]).slice(0, MAX_LISTED);
    const isReported = (thrown instanceof NotApplied && reported.has(thrown)) || undefined;
    let changes: Json | undefined;
    let error = "{}";
    try {
      changes = this.step.args.changes();
      const javascript = storeThrown(thrown);
      const text = JSON.stringify({ javascript, inner, note, changes, isReported } as StoredFailure);
      if (Buffer.byteLength(text) <= LARGEST_ERROR) error = text;
    } catch (unstorable) {
      if (!(unstorable instanceof UnstorableValue)) throw unstorable;
    }
    const fields = {
      token,
      message: describe(thrown),
      outcome: isNotApplied ? "notApplied" : undefined,
      interrupted: attempt.isClosing || undefined,
    };
    const failure = this.#noteFailure(id, thrown, [], false);
    if ((await this.#report<MayStop>("fail", fields, "error", error)).action === "stop") attempt.stop();
    return { failure, changes };
  }

  /** Reports the step's end with its usage. If the runtime refuses the usage, it still gets the outcome. */
  async #report<T>(end: "complete" | "fail", fields: object, name: string, text: string): Promise<T> {
    const [attempt, usage] = [this.#attempt, this.operation.takeUsage()];
    const send = (more: object) =>
      attempt.post<T>(`/v1/steps/${end}`, bodyWith({ ...fields, ...more }, name, text));
    try {
      return await send({ usage });
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      // The agent must not catch this as the step's own failure, since no later attempt would meet it.
      attempt.fail(new Refused(`the end of ${this.#owner} was refused: ${error.message}`, error.code));
      if (usage) await send({});
      throw new Stop();
    } finally {
      attempt.cache.invalidate();
    }
  }
}
