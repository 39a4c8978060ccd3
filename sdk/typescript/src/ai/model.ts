// Makes each call of a language model a step with usage.

import { AsyncResource } from "node:async_hooks";
import { callerIn, currentScope } from "../attempt/scope.js";
import { digest } from "../base/digest.js";
import { messageOf, Refused, Unavailable, UnstorableValue } from "../base/errors.js";
import { Deferred } from "../base/time.js";
import { checkOptions } from "../base/validation.js";
import { usage } from "../calls.js";
import { encodeInput } from "../codec/stored.js";
import { dataOf } from "../failures/stored-errors.js";
import { SHOWN, step } from "../steps/definitions.js";
import { type Message, Question } from "./conversations.js";
import { withoutDates } from "./dates.js";
import { halt } from "./escalation.js";
import { functionsOf, noteToolResult } from "./tools.js";

export interface ModelOptions {
  /**
   * `streamText` hides a model's error from its caller, so by default the enclosing step or attempt fails with it, unless
   * the same prompt was answered later. Set this if the agent deals with such errors itself.
   */
  handlesStreamErrors?: boolean;
}

/** The parts of the AI SDK's types that are used here. The SDK is never imported. */
interface Model {
  readonly specificationVersion: string;
  readonly provider: string;
  readonly modelId: string;
  readonly supportedUrls: unknown;
  doGenerate(request: never): PromiseLike<{ content: Part[]; usage: Tokens; response?: object | undefined }>;
  doStream(request: never): PromiseLike<{ stream: unknown }>;
}

interface Request {
  prompt: Message[];
  tools?: object[];
  abortSignal?: AbortSignal;
}

type Count = number | { total: number | undefined } | undefined;
type Tokens = { inputTokens: Count; outputTokens: Count };
type Part = {
  type: string;
  id?: string;
  toolCallId?: string;
  delta?: string;
  providerMetadata?: unknown;
  error?: unknown;
  usage?: Tokens;
};

/** A stream that failed after it had started. It holds the parts so far, so that a replay fails in the same way. */
type StreamFailure = Error & { parts: Part[]; wasThrown: boolean };

const STREAM_FAILED = "StreamFailed";

function countTokens({ inputTokens: input, outputTokens: output }: Tokens): Promise<void> {
  const [inputTokens = 0, outputTokens = 0] = [input, output].map((it) =>
    typeof it === "object" ? it.total : it,
  );
  return usage({ tokens: inputTokens + outputTokens, inputTokens, outputTokens });
}

/** Adds a part, and joins it to the last if both are pieces of one text. */
function append(parts: Part[], part: Part): void {
  const last = parts.at(-1);
  const continues =
    last?.type === part.type && last.id === part.id && !last.providerMetadata && !part.providerMetadata;
  if (continues && last.delta !== undefined) last.delta += part.delta;
  else parts.push({ ...part });
}

class ModelCall {
  readonly #request: Request;
  readonly #settings: object;
  readonly #instructions: string;
  /** Stands for the prompt, whichever model gets it. */
  readonly prompt: string;

  constructor(
    readonly model: Model,
    request: Request,
  ) {
    const { prompt, headers: _, ...settings } = request as Request & { headers?: unknown };
    this.#request = request;
    this.#settings = { ...settings, provider: model.provider, modelId: model.modelId };
    const isInstruction = ({ role }: Message) => role === "system";
    this.#instructions = digest(JSON.stringify(prompt.filter(isInstruction))).slice(0, 16);
    const timeless = prompt.map((it) =>
      isInstruction(it) ? { ...it, content: withoutDates(it.content as string) } : it,
    );
    this.prompt = digest(encodeInput(timeless, "the request to a model", "prompt"));
    for (const { role, content } of prompt) {
      if (role === "tool" && Array.isArray(content))
        for (const part of content) noteToolResult(part.toolCallId);
    }
  }

  /** The request is in the key only as a digest, so a long conversation is stored once, as its answers. */
  async record<T>(
    method: string,
    body: (request: never) => Promise<T>,
    partsOf: (answer: T) => Part[],
  ): Promise<T> {
    const { hiddenErrors } = callerIn(currentScope());
    const [{ prompt, tools }, instructions] = [this.#request, this.#instructions];
    const settings = encodeInput(this.#settings, "the request to a model", "settings");
    const question = new Question(
      digest(`${method}${this.prompt}${settings}`),
      instructions,
      prompt,
      functionsOf(tools),
    );
    const { ambiguity } = question;
    if (ambiguity) return halt(ambiguity);
    const lastAnswer = prompt.findLastIndex(({ role }) => role === "assistant");
    // A tool's result is with the tool's step, which may be sensitive.
    const news = prompt.slice(lastAnswer + 1).filter(({ role }) => role === "user");
    const ask = async () => ({ instructions, answer: await body(this.#request as never) });
    return question.conversation.during(async () => {
      const recorded = await step(question.key, ask, { shared: true, [SHOWN]: news })().catch((error) => {
        question.release();
        throw error;
      });
      await question.compareInstructions(recorded.instructions);
      hiddenErrors.delete(this.prompt);
      const calls = partsOf(recorded.answer).filter(({ type }) => type === "tool-call");
      question.expectTools(calls.map((it) => it.toolCallId as string));
      return recorded.answer;
    });
  }
}

function generate(model: Model, request: Request): Promise<unknown> {
  return new ModelCall(model, request).record(
    "generate",
    async (given) => {
      const result = await model.doGenerate(given);
      await countTokens(result.usage);
      // The request has the whole conversation, the body repeats the answer, and the headers may hold cookies.
      const {
        body: _body,
        headers: _headers,
        ...response
      } = (result.response ?? {}) as Record<string, unknown>;
      return { ...result, request: undefined, response: { timestamp: new Date(), ...response } };
    },
    (answer) => answer.content,
  );
}

/** Reads a model's stream to its end. `forward` gets each part until the first that the agent could act on. */
async function readStream(
  stream: AsyncIterable<Part>,
  forward: (part: Part, kept: number) => void,
): Promise<Part[]> {
  const parts: Part[] = [];
  let failure: { cause: unknown; wasThrown: boolean } | undefined;
  let isHeld = false;
  try {
    for await (const part of stream) {
      isHeld ||= ["tool-call", "tool-approval-request", "finish", "error"].includes(part.type);
      if (part.type === "finish" && part.usage) await countTokens(part.usage);
      if (part.type === "error") failure ??= { cause: part.error, wasThrown: false };
      else append(parts, part);
      if (!isHeld) forward(part, parts.length);
    }
    const isWhole = failure || parts.some((part) => part.type === "finish");
    if (!isWhole) throw new Unavailable("the model's stream ended before its answer did");
  } catch (cause) {
    failure ??= { cause, wasThrown: true };
  }
  if (!failure) return parts;
  const { cause, wasThrown } = failure;
  const harmless = parts.filter((part) => part.type !== "tool-call");
  throw Object.assign(new Error(messageOf(cause), { cause }), {
    name: STREAM_FAILED,
    parts: harmless,
    wasThrown,
  });
}

async function stream(model: Model, request: Request, options: ModelOptions): Promise<unknown> {
  const [{ attempt, operation }, call, started] = [
    currentScope(),
    new ModelCall(model, request),
    new Deferred(),
  ];
  const { hiddenErrors } = callerIn(currentScope());
  let controller: ReadableStreamDefaultController<Part> | undefined;
  const output = new ReadableStream<Part>({
    start(given) {
      controller = given;
    },
    cancel() {
      controller = undefined;
    },
  });
  let forwarded = 0;
  // The SDK's callbacks would otherwise run inside the model's step.
  const forward = AsyncResource.bind((part: Part, kept: number) => {
    forwarded = kept;
    controller?.enqueue(part);
  });
  const finish = (parts: Part[]) => {
    for (const part of parts) controller?.enqueue(part);
    controller?.close();
  };
  const recording = call.record(
    "stream",
    async (given) => {
      const { stream } = await model.doStream(given);
      started.resolve();
      return readStream(stream as AsyncIterable<Part>, forward);
    },
    (parts) => parts,
  );
  const ended = recording.then(
    (parts) => finish(parts.slice(forwarded)),
    (error) => {
      if (error instanceof UnstorableValue || error instanceof Refused)
        return attempt.abandon(operation, error);
      if (!(options.handlesStreamErrors || request.abortSignal?.aborted))
        hiddenErrors.set(call.prompt, error);
      if (dataOf(error, "name") !== STREAM_FAILED) {
        controller?.error(error);
        throw error;
      }
      const { cause, parts, wasThrown } = error as StreamFailure;
      const rest = parts.slice(forwarded);
      const isLast = (part: Part) => part.type === "finish";
      if (wasThrown) return controller?.error(cause);
      return finish([
        ...rest.filter((it) => !isLast(it)),
        { type: "error", error: cause },
        ...rest.filter(isLast),
      ]);
    },
  );
  await Promise.race([started.promise, ended]);
  return { stream: output };
}

/** The same model, with each call a step. Streamed text passes at once, and tool calls once they are recorded. */
export function durableModel<M extends Model>(model: M, options: ModelOptions = {}): Pick<M, keyof Model> {
  if (typeof model?.doGenerate !== "function") {
    throw new TypeError('durableModel takes a model object, such as openai("...") or gateway("...")');
  }
  checkOptions("durableModel", options, ["handlesStreamErrors"]);
  const { specificationVersion, provider, modelId, supportedUrls } = model;
  return {
    specificationVersion,
    provider,
    modelId,
    supportedUrls,
    doGenerate: async (request: Request) => generate(model, request),
    doStream: (request: Request) => stream(model, request, options),
  } as unknown as M;
}
