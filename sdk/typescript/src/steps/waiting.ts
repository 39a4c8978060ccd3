// Takes a wait from the agent's call to its outcome.
//
// One that is not over ends the attempt, and its promise never settles. With `spec.linger` it first stays in the
// call. That must change only the speed, so effects wait meanwhile, and waits end in the order of their calls.

import type { Attempt, MayStop } from "../attempt/attempt.js";
import type { Call, CallOrder, Place } from "../attempt/order.js";
import { callerIn, currentScope, Operation } from "../attempt/scope.js";
import { beginTurn, currentTurn, racers, Turn } from "../attempt/turns.js";
import { Refused, Stop } from "../base/errors.js";
import { parseExactly } from "../codec/json.js";

/** A request to `/v1/waits`. */
export interface WaitFields {
  key: string;
  kind: "approval" | "signal" | "sleep" | "message" | "children";
  [field: string]: unknown;
}

async function send(attempt: Attempt, fields: WaitFields): Promise<MayStop> {
  await attempt.events.flush();
  const body = await attempt.send("POST", "/v1/waits", JSON.stringify(fields), attempt.linger);
  // Children in any language may have written much of it.
  const reply = parseExactly(body.toString(), Infinity) as MayStop & { approved?: boolean };
  if (reply.approved === false && attempt.unawaitedApprovals.has(fields.key))
    attempt.unawaitedApprovals.set(fields.key, true);
  return reply;
}

/** Stays in the call until the wait is over, or the agent fails or is terminated. */
async function linger(attempt: Attempt, fields: WaitFields): Promise<MayStop> {
  let isOver = false;
  const closing = attempt.until(() => isOver || attempt.isClosing).then(() => Promise.reject(new Stop()));
  attempt.lingering++;
  try {
    return await Promise.race([send(attempt, fields), closing]);
  } finally {
    isOver = true;
    attempt.lingering--;
    attempt.notify();
  }
}

/** Registers the wait after the agent's earlier calls, but holds up no later one while it lingers. */
async function sendInOrder(attempt: Attempt, fields: WaitFields): Promise<MayStop> {
  const [reply] = await attempt.inOrder(async () => {
    const first = await send(attempt, attempt.linger ? { ...fields, more: true } : fields);
    return [first.action === "pending" ? linger(attempt, fields) : first] as const;
  });
  return reply;
}

/** Gives the runtime's reply once the wait is over. Throws `Stop` if the attempt ends first. */
export async function request<T>(attempt: Attempt, fields: WaitFields): Promise<T> {
  try {
    // A short sleep is waited out in the call, so it must not hold up other calls.
    const reply = await (fields.kind === "sleep" ? send : sendInOrder)(attempt, fields);
    return reply.action === "stop" ? attempt.stop() : (reply as T);
  } catch (error) {
    throw error instanceof Refused
      ? new Refused(`the wait "${fields.key}" was refused: ${error.message}`, error.code)
      : error;
  }
}

export interface Waiting {
  attempt: Attempt;
  order: CallOrder;
  call: Call;
  place: Place;
}

/**
 * Does the requests behind one wait of the agent, and gives it the outcome in a turn of its own. `name` must be the
 * same in every attempt.
 */
export async function wait<T>(
  name: string,
  work: (waiting: Waiting) => Promise<T>,
  placeIn = (order: CallOrder): Place => order.queueUp(),
): Promise<T> {
  const [scope, turn] = [currentScope(), currentTurn()];
  const [{ attempt }, { order }] = [scope, callerIn(scope)];
  const [operation, timeoutKey] = [new Operation(name, scope.operation), `\nthe wait ${name}`];
  operation.isWait = true;
  return attempt.track(operation, async () => {
    if (attempt.isClosing) throw new Stop();
    const [call, known, place] = [order.enter(name), attempt.tracker.knownIn(turn), placeIn(order)];
    const racer = {
      // A long wait outlasts many timers, so only those count after which the agent goes on without it.
      get turn() {
        return new Turn(turn);
      },
      caller: order,
      outlast: (delay: number) => void (call.isReplay || attempt.lateTimeouts.add(timeoutKey, delay)),
    };
    if (attempt.linger) racers.add(racer);
    try {
      // Calls that follow this one are held until it has left, but no other waits to learn whether it replays.
      call.state = "running";
      const outlasted = attempt.lateTimeouts.of(timeoutKey);
      const outcome = await work({ attempt, order, call, place });
      if (!attempt.isFirst) await order.letReplaysGoFirst(call);
      await place.after;
      if (outlasted) await order.hold(call, { outlasted }, attempt.wait);
      order.end(call);
      place.passed.resolve();
      await order.awaitTurn(call);
      beginTurn(new Turn(turn, known));
      return outcome;
    } finally {
      racers.delete(racer);
      place.passed.resolve();
      order.leave(call);
    }
  });
}
