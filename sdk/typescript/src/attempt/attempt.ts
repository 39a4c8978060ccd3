// This process's state for its attempt: the link to the runtime, the operations in flight, and why it is ending.

import { Permanent, RuntimeUnreachable, Stop } from "../base/errors.js";
import { Deferred, happensWithin, now } from "../base/time.js";
import { refusalOf, Transport } from "../base/transport.js";
import { parseExactly } from "../codec/json.js";
import { secretsIn } from "../codec/shown.js";
import { EventQueue } from "./event-queue.js";
import { FailureTracker } from "./failure-tracker.js";
import { HiddenErrors } from "./hidden-errors.js";
import { KeyClaims } from "./key-claims.js";
import { LateTimeouts } from "./late-timeouts.js";
import { MessagePositions } from "./message-positions.js";
import { CallOrder } from "./order.js";
import { ReplayCache } from "./replay-cache.js";
import { enclosing, type Operation } from "./scope.js";
import { currentTurn, type Turn } from "./turns.js";

const HEARTBEAT_INTERVAL = 1000;

/** The part of a reply that tells the agent to exit. */
export interface MayStop {
  action?: string;
}

/** The body of a call: `fields`, and one more that is JSON text already. */
export function bodyWith(fields: object, name: string, text: string): string {
  return `${JSON.stringify(fields).slice(0, -1)},"${name}":${text}}`;
}

const never = (): Promise<never> => new Deferred<never>().promise;

export class Attempt {
  readonly transport: Transport;
  readonly lateTimeouts: LateTimeouts;
  readonly events: EventQueue;
  /** What is hidden wherever it occurs in a recorded input. */
  readonly secrets: string[];
  readonly isFirst: boolean;
  /** The id of the `agentrun step` try that started this process. */
  readonly parentStep: string | undefined;
  readonly inFlight = new Set<Operation>();
  /** The effects in flight, by key. */
  readonly effects = new Map<string, Operation>();
  /** The keys of the steps whose recorded outcomes it has been given. */
  readonly replayed = new Set<string>();
  readonly order = new CallOrder();
  readonly cache = new ReplayCache();
  readonly tracker = new FailureTracker();
  readonly claims = new KeyClaims();
  /** The approvals whose promises the agent has not awaited, and whether each is known to be rejected. */
  readonly unawaitedApprovals = new Map<string, boolean>();
  readonly hiddenErrors = new HiddenErrors();
  readonly messagePositions = new MessagePositions();
  /** `spec.linger` in milliseconds, and how many open waits are staying in their calls. */
  linger = 0;
  lingering = 0;
  crossedEffects: readonly string[] = [];
  /** How many spawns are in flight. */
  spawning = 0;
  /**
   * Once the agent has called `state`: the numbers of the checkpoint that it resumed from and of its latest, and
   * what that holds.
   */
  checkpoints: { resumedFrom: number; latest: number; content: object | undefined } | undefined;

  /** The runtime has stopped the attempt. */
  isStopped = false;
  /** It can record nothing more: it is fenced, or in a test, killed. */
  isCutOff = false;
  /** The agent has read what a replayed error lacks, so none of its further calls may count. */
  hasDiverged = false;
  isTerminated = false;
  isCompleted = false;
  /** An older runtime records no input, and refuses `shown`. */
  acceptsShown = true;
  /** The event loop has drained, so nothing that is pending will ever end. */
  isDrained = false;
  failure: { error: unknown; turn: Turn } | undefined;

  readonly #ending = new Deferred();
  #changed: Deferred | undefined;
  #lastWrite: Promise<unknown> = Promise.resolve();
  #lastHeartbeat = 0;

  constructor(url: string, environment: NodeJS.ProcessEnv) {
    this.transport = new Transport(url);
    this.lateTimeouts = new LateTimeouts(this.transport);
    this.events = new EventQueue(this.transport);
    this.secrets = secretsIn(environment);
    this.isFirst = environment.AGENTRUN_ATTEMPT === "1";
    this.parentStep = environment.AGENTRUN_STEP || undefined;
  }

  /** Whether this process begins no more work, for a reason of its own. */
  get isClosing(): boolean {
    return this.isTerminated || this.failure !== undefined;
  }

  get isEnding(): boolean {
    return this.isClosing || this.isStopped;
  }

  end(why: "isStopped" | "isTerminated" | "isDrained"): void {
    this[why] = true;
    this.notify();
  }

  /** Ends the attempt with this error, unless an earlier one has. */
  fail(error: unknown): void {
    if (!(error instanceof Stop)) this.failure ??= { error, turn: currentTurn() };
    this.notify();
  }

  stop(): never {
    this.end("isStopped");
    throw new Stop("this attempt is over");
  }

  cutOff(): void {
    this.isCutOff = true;
    this.transport.close();
    this.end("isStopped");
  }

  /** Wakes whoever waits in `until`. */
  notify(): void {
    if (this.isEnding) this.#ending.resolve();
    this.#changed?.resolve();
    this.#changed = undefined;
  }

  /** Waits for a condition on the attempt's state or its operations in flight. */
  async until(holds: () => boolean): Promise<void> {
    while (!holds()) {
      this.#changed ??= new Deferred();
      await this.#changed.promise;
    }
  }

  /** Makes a call, and returns the body of its 200. */
  async send(method: string, path: string, body?: string, heldFor?: number): Promise<Buffer> {
    const reply = await this.transport.send(method, path, body, heldFor);
    if (reply.status === 200) return reply.body;
    const refusal = refusalOf(reply);
    if (reply.status !== 409) throw refusal;
    if (refusal.code !== "stopped") this.cutOff();
    this.stop();
  }

  async get<T>(path: string): Promise<T> {
    return parseExactly((await this.send("GET", path)).toString()) as T;
  }

  async post<T>(path: string, body: object | string): Promise<T> {
    const text = typeof body === "string" ? body : JSON.stringify(body);
    return parseExactly((await this.send("POST", path, text)).toString()) as T;
  }

  /** Makes calls one after another, in the order of asking, even if the agent does not await them. */
  inOrder<T>(call: () => Promise<T>): Promise<T> {
    const result = this.#lastWrite.then(() => this.lateTimeouts.save()).then(call);
    this.#lastWrite = result.catch(() => {});
    return result;
  }

  /**
   * Does the work behind one of the agent's calls. If the attempt ends first, the promise never settles: no `catch`
   * can then mistake the end for an error and go on.
   */
  async track<T>(operation: Operation, work: () => Promise<T>): Promise<T> {
    if (this.isCompleted) {
      throw new Permanent(`"${operation.key}" was called after the run had completed. Await it in main`);
    }
    this.inFlight.add(operation);
    try {
      if (this.hasDiverged || this.isCutOff) throw new Stop();
      return await work();
    } catch (error) {
      if (!(error instanceof Stop || error instanceof RuntimeUnreachable)) throw error;
      return this.abandon(operation, error);
    } finally {
      this.inFlight.delete(operation);
      this.notify();
    }
  }

  /** Ends the attempt because of `error`, and gives the promise for a call inside `operation` that cannot return. */
  abandon(operation: Operation | undefined, error: unknown): Promise<never> {
    for (const outer of enclosing(operation)) outer.isBlocked = true;
    this.fail(error);
    return never();
  }

  /** Waits for an event while showing the runtime that the agent is alive. Throws `Stop` if the attempt ends. */
  readonly wait = async (event: Promise<unknown>, milliseconds: number): Promise<boolean> => {
    const deadline = now() + milliseconds;
    const either = Promise.race([event.then(() => true), this.#ending.promise]);
    while (!(await happensWithin(either, Math.min(deadline - now(), HEARTBEAT_INTERVAL)))) {
      if (now() >= deadline) return false;
      if (now() - this.#lastHeartbeat < HEARTBEAT_INTERVAL) continue;
      this.#lastHeartbeat = now();
      await this.post("/v1/heartbeat", "");
    }
    if (await either) return true;
    throw new Stop();
  };
}
