// Spawns children.

import { type Attempt, bodyWith, type MayStop } from "../attempt/attempt.js";
import { callerIn, currentScope, Operation } from "../attempt/scope.js";
import { beginTurn, currentTurn, Turn } from "../attempt/turns.js";
import { Refused, UnstorableValue } from "../base/errors.js";
import {
  checkCount,
  checkDuration,
  checkKey,
  checkList,
  checkMadeKey,
  checkOptions,
  checkUsage,
  type Duration,
  type Usage,
} from "../base/validation.js";
import { kindOf } from "../codec/json.js";
import { toExactJson } from "../codec/plain.js";
import { asEffect, stopIfClosing } from "../steps/effects.js";
import { Child } from "./child.js";
import { join } from "./joins.js";

const LARGEST_INPUT = 256 << 10;
/** It leaves room for what the key of the spawn's effect has in front. */
const LONGEST_KEY = 506;

export interface ChildOptions {
  /** A PodTemplate that `spec.children.templates` lists. */
  template?: string | undefined;
  /** What to reserve for a child. Of each budget that these leave out, it gets an equal share. */
  usage?: Usage | undefined;
  activeTime?: Duration | undefined;
  /** A child starts only once fewer than this many earlier ones of its group are unfinished. */
  limit?: number | undefined;
}

export interface SpawnOptions extends ChildOptions {
  /** How many children are still to share the budget, this one included. */
  among?: number | undefined;
  group?: string | undefined;
}

export interface MapOptions<Item> extends ChildOptions {
  /** What follows the name in an item's key. The default is its position. */
  key?: ((item: Item) => string | number) | undefined;
}

const CHILD_OPTIONS = ["template", "usage", "activeTime", "limit"];

/** A spawn that has been checked. `input` is JSON text. */
interface Spawn {
  key: string;
  fields: object;
  input: string;
}

function check(key: string, input: unknown, options: SpawnOptions): Spawn {
  const { template, usage = {}, activeTime, among, limit, group } = options;
  const owner = `the input of the child "${checkMadeKey(checkKey(key, LONGEST_KEY))}"`;
  const text = JSON.stringify(toExactJson(input, owner, "input"));
  if (Buffer.byteLength(text) > LARGEST_INPUT)
    throw new UnstorableValue(`${owner} is over the limit of ${LARGEST_INPUT >> 10} KiB`);
  const fields = {
    key,
    template,
    group,
    among: among === undefined ? among : checkCount("among", among),
    limit: limit === undefined ? limit : checkCount("limit", limit),
    budget: {
      usage: Object.fromEntries(checkUsage(usage)),
      activeTime: checkDuration("activeTime", activeTime),
    },
  };
  return { key, fields, input: text };
}

async function post(attempt: Attempt, operation: Operation, key: string, body: string): Promise<string> {
  stopIfClosing(attempt, operation);
  try {
    const { action, runId } = await attempt.post<MayStop & { runId: string }>("/v1/children", body);
    return action === "stop" ? attempt.stop() : runId;
  } catch (error) {
    throw error instanceof Refused
      ? new Refused(`the child "${key}" was refused: ${error.message}`, error.code)
      : error;
  }
}

function send<T>({ key, fields, input }: Spawn): Promise<Child<T>> {
  const [scope, turn] = [currentScope(), currentTurn()];
  const [{ attempt }, { order }] = [scope, callerIn(scope)];
  const operation = new Operation(`child:${key}`, scope.operation, true);
  return attempt.track(operation, async () => {
    const [call, known] = [order.enter(operation.key), attempt.tracker.knownIn(turn)];
    call.state = "running";
    if (!scope.operation) attempt.tracker.noteOuterEffect(operation.key);
    const history = {
      within: scope.operation?.id ?? attempt.parentStep,
      ...attempt.tracker.beginFields(operation.key, turn, known),
      outruns: order.outruns(call),
    };
    const body = bodyWith({ ...fields, ...history }, "input", input);
    attempt.spawning++;
    try {
      // Shares of the budget and places in a group follow the order of the calls.
      const sending = () => attempt.inOrder(() => post(attempt, operation, key, body));
      const runId = await asEffect(attempt, operation, sending);
      attempt.tracker.notePassed(known, operation.key, true);
      if (!attempt.isFirst) await order.letReplaysGoFirst(call);
      order.end(call);
      await order.awaitTurn(call);
      beginTurn(new Turn(turn, known));
      return new Child<T>(key, runId);
    } finally {
      attempt.spawning--;
      order.leave(call);
    }
  });
}

/** Starts a child run, once for each key. Its input must be plain JSON. */
export async function spawn<T = unknown>(
  key: string,
  input?: unknown,
  options: SpawnOptions = {},
): Promise<Child<T>> {
  checkOptions("spawn", options, ["among", "group", ...CHILD_OPTIONS]);
  return send(check(key, input, options));
}

/** Spawns a child for each item, with the keys `NAME/0` and so on. They and the run share what is left of its budget. */
export async function spawnEach<T = unknown, Item = unknown>(
  name: string,
  items: Iterable<Item>,
  options: MapOptions<Item> = {},
): Promise<Child<T>[]> {
  if (typeof options === "function")
    throw new TypeError("options must be an object. A child runs main, with the item as its input");
  checkOptions(`the children "${checkKey(name)}"`, options, ["key", ...CHILD_OPTIONS]);
  const [inputs, spawns] = [checkList("items", items), new Map<string, Spawn>()];
  const group = options.limit === undefined ? undefined : name;
  // All are checked first, so that a bad item spawns none.
  for (const [position, item] of inputs.entries()) {
    const own = options.key ? options.key(item) : position;
    if (typeof own !== "string" && !Number.isFinite(own))
      throw new TypeError(`key must return a string or a finite number, not ${kindOf(own)}`);
    const key = `${name}/${own}`;
    if (spawns.has(key)) throw new RangeError(`several items have the key "${key}", and would be one child`);
    spawns.set(key, check(key, item, { ...options, group, among: inputs.length - position }));
  }
  return Promise.all(Array.from(spawns.values(), send<T>));
}

/** Runs a child for each item, and gives their outputs in the items' order. Throws `ChildFailed`. */
export async function map<T = unknown, Item = unknown>(
  name: string,
  items: Iterable<Item>,
  options?: MapOptions<Item>,
): Promise<T[]> {
  return join(await spawnEach<T, Item>(name, items, options));
}
