// Gives each call of a model its key, and ties each call of a tool to the recorded answer that asked for it.
//
// Nothing shows where a conversation begins, so a call is known by its request. Calls with equal requests are twins,
// which only their order tells apart.

import type { Attempt } from "../attempt/attempt.js";
import { callerIn, currentScope } from "../attempt/scope.js";
import { digest } from "../base/digest.js";
import { Permanent } from "../base/errors.js";
import { escalateOnce, halt } from "./escalation.js";

export interface Message {
  role: string;
  content: string | { type?: string; text?: string; toolCallId?: string }[];
}

export interface ToolCall {
  toolCallId: string;
  messages?: Message[];
}

export class Conversation {
  /** How many of its calls of a model, tools and approvals are pending. */
  pending = 0;

  async during<T>(work: () => Promise<T>): Promise<T> {
    this.pending++;
    try {
      return await work();
    } finally {
      this.pending--;
    }
  }
}

/** A call of a tool that an answer asks for. */
export interface ToolRequest {
  /** Stands for the answer, and the call's position in it. */
  name: string;
  conversation: Conversation;
  outline: string;
}

interface Twin {
  conversation: Conversation;
  /** The functions of the tools that it offers. */
  tools: unknown[];
  /** Digests of the instructions that it has, and of those that its answer was recorded for. */
  given: string;
  recorded?: string;
}

const ADVICE = "Tell them apart in the prompt, or have each inside a step with a key of its own";

/** The twins of each attempt or try of a step, by the start of their keys. A failed call leaves a gap. */
const allTwins = new WeakMap<object, Map<string, (Twin | undefined)[]>>();
/** By a tool call's id: its latest conversation, and the requests that are still open. */
type Ledger = Map<string, { conversation: Conversation; open: ToolRequest[] }>;
const ledgers = new WeakMap<Attempt, Ledger>();
const marks = new WeakMap<object, string>();

function ledger(): Ledger {
  const { attempt } = currentScope();
  if (!ledgers.has(attempt)) ledgers.set(attempt, new Map());
  return ledgers.get(attempt) as Ledger;
}

/** A resumed agent skips what is inside recorded steps and before its checkpoint, so each counts for itself. */
function placeOfCall(): string {
  const { attempt, operation } = currentScope();
  if (operation) return `in-${digest(operation.key).slice(0, 16)}/`;
  const content = attempt.checkpoints?.content;
  if (!content) return "";
  if (!marks.has(content)) marks.set(content, digest(JSON.stringify(content)).slice(0, 16));
  return `after-${marks.get(content)}/`;
}

/** What a model and a tool both see of a conversation. It tells calls apart if a provider repeats its ids. */
function outlineOf(messages: Message[]): string {
  const texts = messages
    .filter(({ role }) => role === "user")
    .map(({ content }) => (typeof content === "string" ? content : content.map((it) => it.text).join("")));
  return digest(JSON.stringify([texts, messages.filter(({ role }) => role === "assistant").length]));
}

/** One call of a model, among its twins. */
export class Question {
  readonly key: string;
  readonly conversation: Conversation;
  readonly #own: Twin;
  readonly #twins: (Twin | undefined)[];
  readonly #ledger = ledger();
  readonly #outline: string;

  /** `request` and `instructions` are digests. The first leaves out the dates and times of the second. */
  constructor(request: string, instructions: string, prompt: Message[], tools: unknown[]) {
    const [caller, start] = [callerIn(currentScope()), `model/${request}/${placeOfCall()}`];
    const last = prompt.at(-1)?.content;
    const answered = Array.isArray(last) ? last[0]?.toolCallId : undefined;
    this.conversation = (answered && this.#ledger.get(answered)?.conversation) || new Conversation();
    this.#outline = outlineOf(prompt);
    this.#own = { conversation: this.conversation, tools, given: instructions };
    const byStart = allTwins.get(caller) ?? new Map<string, (Twin | undefined)[]>();
    this.#twins = byStart.get(start) ?? [];
    allTwins.set(caller, byStart.set(start, this.#twins));
    const gap = this.#twins.indexOf(undefined);
    const index = gap < 0 ? this.#twins.length : gap;
    this.#twins[index] = this.#own;
    this.key = `${start}${index + 1}`;
  }

  get #others(): Twin[] {
    return this.#twins.filter((it): it is Twin => it !== undefined && it !== this.#own);
  }

  /** Why a later attempt could give this call's tools the results of a twin's, if it could. */
  get ambiguity(): Permanent | undefined {
    const { tools } = this.#own;
    for (const other of tools.length ? this.#others : []) {
      const hasOtherTools = tools.some((it, index) => it !== other.tools[index]);
      if (!hasOtherTools && !other.conversation.pending) continue;
      return new Permanent(
        `two conversations have the same prompt and ${hasOtherTools ? "tools that are different closures" : "overlap"}, ` +
          `so a resumed agent could swap their tools' results. ${ADVICE}`,
      );
    }
    return undefined;
  }

  /** Gives the key to the next twin, which is then a retry. */
  release(): void {
    this.#twins[this.#twins.indexOf(this.#own)] = undefined;
  }

  /** Allows an answer that was recorded for another date or time, unless that may be what tells twins apart. */
  async compareInstructions(recorded: string): Promise<void> {
    const own = this.#own;
    own.recorded = recorded;
    const mayBelongTo = (first: Twin, second: Twin) =>
      first.recorded && first.recorded !== first.given && first.recorded === second.given;
    const isInDoubt = (other: Twin) =>
      mayBelongTo(own, other) ||
      mayBelongTo(other, own) ||
      (recorded !== own.given && other.conversation.pending > 0);
    if (!this.#others.some(isInDoubt)) return;
    await escalateOnce(
      `instructions ${this.key}`,
      `the instructions of "${this.key}" and of another call differ only in a date or time, and their answers ` +
        `may be swapped. ${ADVICE}. A retry goes on with the recorded answers`,
    );
  }

  expectTools(ids: string[]): void {
    const [{ conversation }, answer] = [this, digest(this.key).slice(0, 16)];
    for (const [index, id] of ids.entries()) {
      const request = { name: `${answer}-${index + 1}`, conversation, outline: this.#outline };
      this.#ledger.set(id, { conversation, open: [...(this.#ledger.get(id)?.open ?? []), request] });
    }
  }
}

/** The open request behind a call of a tool. Ends the attempt unless there is exactly one. */
export function requestFor(
  tool: string,
  { toolCallId, messages = [] }: ToolCall,
): ToolRequest | Promise<never> {
  const open = ledger().get(toolCallId)?.open ?? [];
  const outline = open.length > 1 && outlineOf(messages);
  const [found, ...more] = open.filter((it) => !outline || it.outline === outline);
  if (found && !more.length) return found;
  const why = open.length
    ? `several calls have the id "${toolCallId}". ${ADVICE}`
    : "no recorded answer asks for it. Wrap the model in durableModel";
  return halt(new Permanent(`the call of "${tool}" cannot be recorded, as ${why}`));
}

export function closeRequest({ toolCallId }: ToolCall, request: ToolRequest): void {
  const entry = ledger().get(toolCallId);
  if (entry) entry.open = entry.open.filter((it) => it !== request);
}
