// Remembers each effect and approval of a conversation, to notice when a later attempt no longer comes by it.
//
// Their keys come from a model's request. With another request the agent would start afresh, and pay again.

import type { Attempt } from "../attempt/attempt.js";
import { currentScope, enclosing, Operation } from "../attempt/scope.js";
import { digest } from "../base/digest.js";
import { Deferred, now } from "../base/time.js";
import * as values from "../values.js";
import { escalateOnce } from "./escalation.js";

const ACTIONS = "ai/1/actions/";
/** How long a new action waits for concurrent replays to catch up, before it concludes that they never will. */
const CATCH_UP = 5000;
const POLL_INTERVAL = 20;
/** The most changes that one write takes. */
const MAX_CHANGES = 1000;
/** A list of crossed effects that is this long may be incomplete. */
const MAX_CROSSED = 1000;

interface Action {
  key: string;
  /** The keys of the steps around it, and the number of the checkpoint before it. */
  within: string[];
  after: number;
}

class Actions {
  /** The actions of earlier attempts that this one has not come by. */
  readonly unvisited = new Map<string, Action>();
  /** The others, each with the tries of the steps that were last around it. */
  readonly visited = new Map<string, { key: string; around: Operation[] }>();
  readonly loaded: Promise<void> | undefined;

  constructor(readonly attempt: Attempt) {
    this.loaded = attempt.isFirst ? undefined : this.#load();
  }

  async #load(): Promise<void> {
    for (let after = ACTIONS, more = true; more; ) {
      const page = await values.page({ prefix: ACTIONS, after, values: true });
      for (const { key, value } of page.items) {
        this.unvisited.set(key, JSON.parse(String(value)));
        after = key;
      }
      more = page.more;
    }
  }

  /** The ids and keys of the actions that a new one inside these steps could be a repeat of. */
  missed(around: Operation[]): [string, string][] {
    const { replayed, checkpoints, inFlight } = this.attempt;
    const isRunning = (key: string) => [...inFlight].some((it) => it.key === key && it.id);
    const isSkipped = ({ within, after }: Action) =>
      within.some((key) => replayed.has(key) && !isRunning(key)) || after < (checkpoints?.resumedFrom ?? 0);
    const isFailedTry = (step: Operation) =>
      !step.hasReturned && !inFlight.has(step) && around.some(({ key }) => key === step.key);
    return [
      ...[...this.unvisited].filter(([, action]) => !isSkipped(action)),
      ...(around.length ? [...this.visited] : []).filter(([, action]) => action.around.some(isFailedTry)),
    ].map(([id, { key }]) => [id, key]);
  }
}

const all = new WeakMap<Attempt, Actions>();
const idOf = (key: string, context: string): string => ACTIONS + digest(`${key}\n${context}`);

async function actionsOf(attempt: Attempt): Promise<Actions> {
  const actions = all.get(attempt) ?? new Actions(attempt);
  all.set(attempt, actions);
  await actions.loaded;
  return actions;
}

/**
 * Whether this effect is new, and may repeat one whose key starts with `prefix`. A rewind or a fork drops the
 * actions that it goes back over, so only the runtime knows those.
 */
export async function mayRepeatCrossed(key: string, context: string, prefix: string): Promise<boolean> {
  const { attempt } = currentScope();
  const crossed = attempt.crossedEffects;
  if (crossed.includes(key)) return false;
  if (crossed.length < MAX_CROSSED && !crossed.some((it) => it.startsWith(prefix))) return false;
  const [{ visited, unvisited }, id] = [await actionsOf(attempt), idOf(key, context)];
  return !visited.has(id) && !unvisited.has(id);
}

/**
 * Called before an effect or an approval, with the digest of its tool's context. Escalates if it is new, and may
 * repeat an earlier one.
 */
export async function announce(key: string, context: string): Promise<void> {
  const { attempt, operation } = currentScope();
  const actions = await actionsOf(attempt);
  const [id, around] = [idOf(key, context), enclosing(operation)];
  if (actions.unvisited.delete(id) || actions.visited.has(id)) {
    actions.visited.set(id, { key, around });
    return;
  }
  const deadline = now() + CATCH_UP;
  await attempt.track(new Operation(key, operation), async () => {
    while (actions.missed(around).length && now() < deadline)
      await attempt.wait(new Deferred().promise, POLL_INTERVAL);
  });
  const missed = actions.missed(around);
  if (missed.length) {
    await escalateOnce(
      `actions ${missed.map(([it]) => it).sort()}`,
      `the agent once reached "${missed[0]?.[1]}", and has not come by it again, so "${key}" could repeat it. ` +
        "A prompt, the instructions, a setting, a tool or its context has changed, or the order of equal " +
        "conversations. Read clocks and random ids inside a step. A retry goes on, and may repeat the effect",
    );
    const deletes = missed.map(([it]) => it).slice(0, MAX_CHANGES);
    await values.write({ deletes });
    for (const [it] of missed) for (const known of [actions.unvisited, actions.visited]) known.delete(it);
  }
  actions.visited.set(id, { key, around });
  const action: Action = { key, within: around.map((it) => it.key), after: attempt.checkpoints?.latest ?? 0 };
  await values.write({ puts: { [id]: Buffer.from(JSON.stringify(action)) } });
}
