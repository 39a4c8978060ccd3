// Makes functions into steps, observations and effects. No key comes from a function's name: bundlers change those.

import { currentScope, enclosing, scopes } from "../attempt/scope.js";
import { digest } from "../base/digest.js";
import { Stale } from "../base/errors.js";
import { checkDuration, checkKey, checkMadeKey, checkOptions, type Duration } from "../base/validation.js";
import { forPeople, HIDDEN, shownArguments } from "../codec/shown.js";
import { encodeInput } from "../codec/stored.js";
import { Arguments } from "./arguments.js";
import { perform } from "./lifecycle.js";
import type { BeginFields, Body } from "./step.js";

const MAX_STALE_TRIES = 10;
/** An adapter's option, with what people see in place of arguments that would tell them nothing. */
export const SHOWN = Symbol("shown");

/** A function that gives the whole key for a call's arguments, or a name. */
export type Key<A extends unknown[]> = string | NoInfer<(...args: A) => string>;

export interface StepFunction<A extends unknown[], R> {
  (...args: A): Promise<Awaited<R>>;
  /** The key of the call with these arguments, as an effect's `uses` needs it. */
  key(...args: A): string;
}

export interface StepOptions {
  /** The positions of arguments that are no input, such as a client. They are passed as they are. */
  ignore?: readonly number[];
  /** Keeps the input out of the run's status, and from then on the agent's output too. */
  sensitive?: boolean;
  /** Lets the step share a result with other functions that have its key and input, and this option. */
  shared?: boolean;
  /** Only for the adapters. */
  [SHOWN]?: unknown;
}

export interface ObservationOptions extends StepOptions {
  maxAge: Duration;
}

/** What a probe returns. For an effect without a result, that is `true`. */
// biome-ignore lint/suspicious/noConfusingVoidType: a function that returns nothing has this type
type Found<R> = [Awaited<R>] extends [void] ? boolean : Awaited<R>;

/** What follows an unknown outcome: a person, a repeat with the same `idempotencyKey()`, or the probe. */
export type Recovery<A extends unknown[], R> =
  | { kind?: "once" }
  | { kind: "idempotent"; idempotentFor?: Duration }
  | {
      kind: "reconcile";
      /** The longest that the effect can take. */
      timeout: Duration;
      /** Finds out whether the effect happened. Returns its result, or throws `NotApplied`. */
      probe: (...args: A) => Found<R> | PromiseLike<Found<R>>;
    };

export type EffectOptions<A extends unknown[], R> = StepOptions &
  Recovery<A, R> & {
    /** The keys of the observations that must be fresh. */
    uses?: readonly string[] | ((...args: A) => readonly string[]);
  };

interface Definition extends StepOptions {
  key: string | ((...args: never) => string);
  /** Whether a name is followed by the digest of the arguments. */
  addsDigest: boolean;
  body: Body;
  probe?: Body | undefined;
  fields(args: unknown[]): BeginFields;
  isClosure(): boolean;
}

const STEP_OPTIONS = ["ignore", "sensitive", "shared"];
/** Matches code with `this`, and that of a proxy, which is hidden. */
const MAY_USE_THIS = /\bthis\b|\[native code\]/;
const SHARED = Symbol("shared");
/** How many steps have been defined outside a run from each piece of code. */
const definitionCounts = new Map<string, number>();
const boundBodies = new WeakMap<Body, WeakMap<object, Body>>();

function checkBody(body: unknown): void {
  if (typeof body !== "function") throw new TypeError("a step takes a key, and then a function");
  if (/GeneratorFunction/.test(Object.prototype.toString.call(body))) {
    throw new TypeError(
      "a step has one result, so it cannot be a generator. Return an array, or make each item a step",
    );
  }
}

/** Gives a test of whether `body` may be one of several closures: it is defined in a run, or by a factory. */
function closureTest(body: Body): () => boolean {
  if (scopes.getStore()) return () => true;
  const code = String(body);
  definitionCounts.set(code, (definitionCounts.get(code) ?? 0) + 1);
  return () => (definitionCounts.get(code) as number) > 1;
}

function identify(
  { key, addsDigest, ignore = [] }: Definition,
  args: unknown[],
): { key: string; input: string; given: unknown[] } {
  const name = checkKey(typeof key === "string" ? key : key(...(args as never)));
  if (typeof key !== "string") checkMadeKey(name);
  const given = args.map((value, index) =>
    ignore.includes(index) || value instanceof AbortSignal ? undefined : value,
  );
  while (given.length && given.at(-1) === undefined) given.pop();
  const input = encodeInput(given, `the input of the step "${name}"`);
  const isExtended = addsDigest && typeof key === "string" && given.length > 0;
  return { key: isExtended ? checkKey(`${name}/${digest(input)}`) : name, input, given };
}

/** The definition for a call as a method. Like what a closure captures, `this` is no input, so each has its own. */
function boundTo(receiver: object, definition: Definition): Definition {
  const { key, body, probe } = definition;
  const bound = boundBodies.get(body) ?? new WeakMap<object, Body>();
  const own = bound.get(receiver) ?? body.bind(receiver);
  boundBodies.set(body, bound.set(receiver, own));
  return {
    ...definition,
    key: typeof key === "string" ? key : key.bind(receiver),
    body: own,
    probe: probe?.bind(receiver),
    isClosure: () => true,
  };
}

async function invoke(definition: Definition, args: unknown[]): Promise<unknown> {
  const { body, probe, ignore = [], sensitive, shared } = definition;
  const scope = currentScope();
  const { key, input, given } = identify(definition, args);
  const { secrets } = scope.attempt;
  const show = () => {
    // A sensitive step may pass its input on to the steps inside it.
    if (enclosing(scope.operation).some((outer) => outer.isSensitive)) return JSON.stringify(HIDDEN);
    return SHOWN in definition
      ? forPeople(definition[SHOWN], secrets)
      : shownArguments(given, input, secrets);
  };
  return perform(scope, {
    key,
    input,
    shown: sensitive ? undefined : show(),
    body,
    probe,
    args: new Arguments(args, ignore, `the step "${key}"`),
    fields: { ...definition.fields(args), sensitive: sensitive || undefined },
    owner: shared ? SHARED : body,
    isClosure: !shared && definition.isClosure(),
  });
}

function define<A extends unknown[], R>(given: Omit<Definition, "isClosure">): StepFunction<A, R> {
  checkBody(given.body);
  if (typeof given.key !== "function") checkKey(given.key);
  const definition = { ...given, isClosure: closureTest(given.body) };
  const usesThis = [given.key, given.body, given.probe].some(
    (it) => typeof it === "function" && MAY_USE_THIS.test(String(it)),
  );
  function called(this: unknown, ...args: A) {
    const isMethod = usesThis && Object(this) === this;
    return invoke(isMethod ? boundTo(this as object, definition) : definition, args) as Promise<Awaited<R>>;
  }
  return Object.assign(called, { key: (...args: A) => identify(definition, args).key });
}

/**
 * Records the function's result, and replays it whenever the key and the arguments are the same. If `key` is a
 * name, a digest of the arguments follows it.
 */
export function step<A extends unknown[], R>(
  key: Key<A>,
  body: (...args: A) => R,
  options: StepOptions = {},
): StepFunction<A, R> {
  checkOptions("a step", options, STEP_OPTIONS);
  return define({ ...options, key, body, addsDigest: true, fields: () => ({}) });
}

/** Calls a function as a step with exactly this key. */
export async function call<A extends unknown[], R>(
  key: string,
  body: (...args: A) => R,
  ...args: A
): Promise<Awaited<R>> {
  checkBody(body);
  // A function that is written in the call has no name.
  const definition = { key, body, addsDigest: false, fields: () => ({}), isClosure: () => !body.name };
  return (await invoke(definition, args)) as Awaited<R>;
}

/** A step that runs again once its result is older than `maxAge`. */
export function observation<A extends unknown[], R>(
  key: Key<A>,
  body: (...args: A) => R,
  options: ObservationOptions,
): StepFunction<A, R> {
  const maxAge = checkDuration("maxAge", options?.maxAge);
  if (!maxAge) throw new TypeError("an observation needs a maxAge");
  checkOptions("an observation", options, ["maxAge", ...STEP_OPTIONS]);
  return define({ ...options, key, body, addsDigest: true, fields: () => ({ maxAge }) });
}

/**
 * A step that changes the world, and is never silently repeated. Its key names what is done, such as `refund/17`.
 * No digest follows a name, so that a changed input stops the run.
 */
export function effect<A extends unknown[], R>(
  key: Key<A>,
  body: (...args: A) => R,
  options: NoInfer<EffectOptions<A, R>> = {},
): StepFunction<A, R> {
  const { kind = "once", uses } = options;
  const own = { once: [], idempotent: ["idempotentFor"], reconcile: ["timeout", "probe"] }[kind];
  if (!own) throw new TypeError(`kind must be "once", "idempotent" or "reconcile", not "${kind}"`);
  checkOptions(`an effect of the kind "${kind}"`, options, ["kind", "uses", ...own, ...STEP_OPTIONS]);
  const { timeout, idempotentFor, probe } = options as BeginFields & { probe?: Body };
  if (kind === "reconcile" && !(timeout && typeof probe === "function")) {
    throw new TypeError('an effect of the kind "reconcile" needs a timeout and a probe');
  }
  checkDuration("timeout", timeout);
  checkDuration("idempotentFor", idempotentFor);
  const fields = (args: unknown[]) => {
    return {
      effect: kind,
      timeout,
      idempotentFor,
      uses: typeof uses === "function" ? uses(...(args as A)) : uses,
    };
  };
  return define({ ...options, key, body, probe, addsDigest: false, fields });
}

/**
 * Calls the function, and again when an effect in it throws `Stale`, up to ten times in all. Its steps replay and
 * its stale observations run again, so it should hold both those and the effect.
 */
export async function retryStale<R>(body: () => R): Promise<Awaited<R>> {
  const [scope, purpose] = [currentScope(), Symbol("retryStale")];
  for (let tries = 1; ; tries++) {
    try {
      return await scopes.run({ ...scope, rounds: [...scope.rounds, { purpose }] }, body);
    } catch (error) {
      if (!(error instanceof Stale) || tries === MAX_STALE_TRIES) throw error;
    }
  }
}
