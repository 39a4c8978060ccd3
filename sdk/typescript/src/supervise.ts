// Runs `main` for one attempt, and reports its outputs or its failure.

import type { Attempt } from "./attempt/attempt.js";
import { type Operation, rootScopes, scopes } from "./attempt/scope.js";
import { beginTurn, Turn, trackTurns } from "./attempt/turns.js";
import { describe, Permanent, Refused, Stop, Transient, warn } from "./base/errors.js";
import { happensWithin, nextTurn, now, pause } from "./base/time.js";
import { checkDuration } from "./base/validation.js";
import { type Info, info } from "./calls.js";
import type { Json } from "./codec/json.js";
import { toPlainJson } from "./codec/plain.js";
import { classify } from "./failures/classification.js";

/** The agent. It takes the run's input, which nothing checks against its type, and returns the outputs. */
export type Main<Input = never> = (input: Input) => unknown;

export const EXIT_CODES = { completed: 0, failed: 1, stopped: 75, terminated: 143 };
/** How long running steps get once the attempt is ending. It is what the runtime allows after a stop. */
const GRACE = 600_000;
const CLEANUP = 5000;
/** After a stop, how long calls that belong with the last one get to be made, such as further approvals. */
const SIBLINGS = 10;
/** The key under which the end of `main` takes its place in the order of calls. No step can have it. */
const END_OF_MAIN = "\nthe end of main";

const listed = (operations: Operation[]): string =>
  operations
    .slice(0, 5)
    .map(({ key }) => `"${key}"`)
    .join(", ");

/** The operations that the attempt's end waits for. */
function awaited(attempt: Attempt): Operation[] {
  const isHurried = attempt.isTerminated || (attempt.isClosing && !attempt.isStopped);
  return [...attempt.inFlight].filter((it) => !it.isBlocked && (it.mustFinish || !isHurried));
}

/** Waits until no operation is in flight, and none follows from the last. Returns false if that takes too long. */
async function windDown(attempt: Attempt): Promise<boolean> {
  let deadline = now() + GRACE;
  const isIdle = () => attempt.isDrained || !awaited(attempt).length;
  do {
    while (!(await happensWithin(attempt.until(isIdle), deadline - now(), false))) {
      // A wait may linger for longer, and the runtime ends it.
      if (attempt.isEnding || !awaited(attempt).some((it) => it.isWait)) return false;
      deadline = now() + GRACE;
    }
    await (attempt.isStopped ? pause(SIBLINGS) : nextTurn());
  } while (!isIdle());
  return true;
}

/** Gives the outputs once `main` has returned, or undefined if the attempt ends in another way. */
async function callMain(attempt: Attempt, main: Main): Promise<Json | undefined> {
  let outputs: Json | undefined;
  const start = async () => {
    const [{ input, lingerSeconds, crossedEffects }]: [Info, unknown] = await Promise.all([
      info(),
      attempt.isFirst || attempt.lateTimeouts.load(),
    ]);
    attempt.crossedEffects = crossedEffects;
    attempt.linger = Math.ceil(lingerSeconds * 1000);
    beginTurn(new Turn(undefined, []));
    outputs = toPlainJson(await main((input ?? undefined) as never), "the run's outputs", "outputs");
    attempt.order.leave(attempt.order.enter(END_OF_MAIN));
    attempt.notify();
  };
  start().catch((error) => attempt.fail(attempt.hiddenErrors.explain(error, attempt.tracker)));
  await attempt.until(() => outputs !== undefined || attempt.isEnding || attempt.isDrained);
  if (outputs === undefined && !attempt.isEnding) {
    const inside = attempt.inFlight.size ? ` inside ${listed([...attempt.inFlight])}` : "";
    attempt.fail(
      new Transient(`main cannot finish: it awaits a promise${inside} that nothing is left to settle`),
    );
  }
  return outputs;
}

/** Lets the calls finish that `main` has left behind, since `forEach(async ...)` looks just like a lost race. */
async function awaitStragglers(attempt: Attempt): Promise<void> {
  const stragglers = awaited(attempt).filter((it) => !it.mustFinish || it.isEffect);
  if (stragglers.length && !attempt.isEnding)
    warn(`main has returned, and the run waits for ${listed(stragglers)}`);
  if (!(await windDown(attempt)) && !attempt.isEnding) {
    const advice = "Await it, or end it with an AbortSignal";
    attempt.fail(
      new Permanent(`${listed(awaited(attempt))} still runs ten minutes after main returned. ${advice}`),
    );
  }
  if (!attempt.isEnding) for (const error of attempt.hiddenErrors.values()) attempt.fail(error);
}

async function reportFailure(attempt: Attempt, error: unknown, turn: Turn): Promise<void> {
  const { tracker } = attempt;
  const [failure, causes] = [classify(error), tracker.failFields(error, turn)];
  const replayed = tracker.failures.findLast((it) => it.isReplayed);
  if (replayed && !tracker.hasMadeProgress && !Object.values(causes).some(Boolean)) {
    warn(
      `the failure of "${replayed.key}" was replayed, since an earlier attempt went past it. A step is tried ` +
        "again if its error ends the attempt, alone or as the `cause` of another",
    );
  }
  const fields = { class: failure.failureClass, message: describe(failure), ...causes };
  try {
    await attempt.post("/v1/fail", {
      ...fields,
      retryAfter: checkDuration("retryAfter", failure.retryAfter),
    });
  } catch (refusal) {
    if (!(refusal instanceof Refused || refusal instanceof TypeError) || failure.retryAfter === undefined)
      throw refusal;
    warn(`retryAfter is left out: ${refusal.message}`);
    await attempt.post("/v1/fail", fields);
  }
}

async function conclude(attempt: Attempt, outputs: Json | undefined): Promise<number> {
  // Steps that will never finish have still used this.
  for (const operation of attempt.inFlight) {
    const usage = operation.takeUsage();
    if (usage) await attempt.post("/v1/values", { usage }).catch((error) => attempt.fail(error));
  }
  // SIGTERM leaves little time, and the store may be down.
  await (attempt.isTerminated ? happensWithin(attempt.events.flush(), CLEANUP) : attempt.events.flush());
  if (!attempt.isEnding) {
    try {
      await attempt.lateTimeouts.save();
      attempt.isCompleted = true;
      // A callback may have published more in the meantime.
      await attempt.events.flush();
      await attempt.post("/v1/complete", { outputs: outputs ?? undefined });
      return EXIT_CODES.completed;
    } catch (error) {
      attempt.fail(error);
    }
  }
  if (attempt.isTerminated) return EXIT_CODES.terminated;
  if (attempt.failure) console.error(attempt.failure.error);
  if (attempt.isStopped || !attempt.failure) return EXIT_CODES.stopped;
  try {
    await reportFailure(attempt, attempt.failure.error, attempt.failure.turn);
  } catch (error) {
    if (error instanceof Stop) return EXIT_CODES.stopped;
    warn(`the failure could not be reported: ${describe(error)}`);
  }
  return EXIT_CODES.failed;
}

/** Runs the attempt to its end, and gives the exit code. `cleanup` runs last before the runtime is told. */
export async function supervise(attempt: Attempt, main: Main, cleanup?: () => unknown): Promise<number> {
  const scope = { attempt, rounds: [] };
  trackTurns();
  rootScopes.add(scope);
  try {
    const outputs = await scopes.run(scope, callMain, attempt, main);
    await awaitStragglers(attempt);
    if (cleanup) {
      const done = (async () => scopes.run(scope, cleanup))().catch((error) =>
        warn(`cleanup failed: ${describe(error)}`),
      );
      if (!(await happensWithin(done, CLEANUP))) warn(`cleanup did not end within ${CLEANUP / 1000} s`);
    }
    return await conclude(attempt, outputs);
  } finally {
    rootScopes.delete(scope);
  }
}
