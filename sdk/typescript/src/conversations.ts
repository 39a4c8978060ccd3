// Receives the messages of a queue.

import { type MessagePositions, noteStored } from "./attempt/message-positions.js";
import { currentScope } from "./attempt/scope.js";
import { Permanent } from "./base/errors.js";
import { checkCount, checkDuration, checkKey, checkOptions, type Duration } from "./base/validation.js";
import type { Json } from "./codec/json.js";
import { register } from "./codec/leaves.js";
import { toPlainJson } from "./codec/plain.js";
import { request, wait } from "./steps/waiting.js";

/** One message of the queue `key`. Nothing checks its value against `T`. */
export interface Message<T = unknown> {
  key: string;
  /** From 1. */
  number: number;
  value: T;
  by: string;
}

export interface MessageOptions {
  timeout?: Duration | undefined;
  /** Keeps the reply out of the run's status, and from then on the agent's output too. */
  sensitive?: boolean | undefined;
}

const MESSAGE_OPTIONS = ["timeout", "sensitive"];
const shown = (key: string, reply: unknown): Json => toPlainJson(reply, `the reply in "${key}"`, "reply");

/** The queue's message with this number, however often it is asked for. `reply` answers the one before. */
export async function receive<T = unknown>(
  key: string,
  number: number,
  options: MessageOptions & { reply?: unknown } = {},
): Promise<Message<T>> {
  checkOptions("receive", options, ["reply", ...MESSAGE_OPTIONS]);
  const fields = {
    key: checkKey(key),
    kind: "message",
    number: checkCount("a message's number", number),
    reply: shown(key, options.reply) ?? undefined,
    timeout: checkDuration("timeout", options.timeout),
    sensitive: options.sensitive,
  } as const;
  const { value, by } = await wait(`${key}#${number}`, ({ attempt }) => request<Message<T>>(attempt, fields));
  return { key, number, value, by };
}

/**
 * A place in a queue of messages. Iterate over it with `for await`, and `reply` to each. An agent that replays from
 * the start makes a new one. One that resumes from checkpoints keeps it in its state, and saves that after a reply.
 */
export class Inbox<T = unknown> implements AsyncIterable<Message<T>> {
  readonly key: string;
  #handled = 0;
  /** What the next wait shows. */
  #reply: Json;

  static {
    register<Inbox, { key: string; handled: number; reply: Json }>("agentrun.dev/inbox", Inbox, {
      encode(inbox) {
        noteStored(inbox);
        return { key: inbox.key, handled: inbox.#handled, reply: inbox.#reply };
      },
      decode({ key, handled, reply }) {
        const inbox = new Inbox(key, { greeting: reply });
        inbox.#handled = handled;
        noteStored(inbox);
        return inbox;
      },
    });
  }

  /** `greeting` is shown with the wait for the first message. */
  constructor(key: string, options: { greeting?: unknown } = {}) {
    checkOptions("an Inbox", options, ["greeting"]);
    this.key = checkKey(key);
    this.#reply = shown(key, options.greeting);
  }

  /** How many messages have their reply. */
  get handled(): number {
    return this.#handled;
  }

  async receive(options: MessageOptions = {}): Promise<Message<T>> {
    checkOptions("an Inbox's receive", options, MESSAGE_OPTIONS);
    const next = () => receive<T>(this.key, this.#handled + 1, { ...options, reply: this.#reply });
    return this.#positions().receive(this, next);
  }

  /** Marks the last message as handled. It makes no call: the wait for the next one shows `value`. */
  reply(value?: unknown): void {
    const reply = shown(this.key, value);
    this.#positions().close(this);
    this.#handled++;
    this.#reply = reply;
  }

  async *messages(options?: MessageOptions): AsyncGenerator<Message<T>, never> {
    for (;;) yield await this.receive(options);
  }

  [Symbol.asyncIterator](): AsyncGenerator<Message<T>, never> {
    return this.messages();
  }

  #positions(): MessagePositions {
    const { attempt, operation } = currentScope();
    if (!operation) return attempt.messagePositions;
    throw new Permanent(
      `the Inbox "${this.key}" was used inside the step "${operation.key}", which a later attempt skips, and so ` +
        "would lose count. Use it outside, or call receive(key, number)",
    );
  }
}
