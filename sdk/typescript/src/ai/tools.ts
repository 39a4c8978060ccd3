// Makes the AI SDK's tools steps or effects, and its approvals the run's.

import { callerIn, currentScope } from "../attempt/scope.js";
import { Failure, NotApplied, Permanent, Refused, Stale } from "../base/errors.js";
import { checkOptions } from "../base/validation.js";
import { Arguments } from "../steps/arguments.js";
import { type EffectOptions, effect, type Recovery, SHOWN, step } from "../steps/definitions.js";
import { ask } from "../waits.js";
import { announce, mayRepeatCrossed } from "./actions.js";
import { contextData, contextDigest } from "./context.js";
import { type ToolCall as Call, closeRequest, requestFor, type ToolRequest } from "./conversations.js";
import { halt } from "./escalation.js";

/** The parts of the AI SDK's types that are used here. The SDK is never imported. */
interface Tool {
  providerOptions?: object;
  execute?(input: unknown, call: ToolCall): unknown;
  onInputAvailable?(call: ToolCall): unknown;
  needsApproval?: boolean | ((input: unknown, call: ToolCall) => unknown);
}

interface ToolCall extends Call {
  context?: unknown;
}

type Status = string | { type: string; reason?: string } | undefined;

type Decider = (input: unknown, call: Call) => Status | Promise<Status>;

type InputOf<T> = T extends { execute?: (input: infer Input, ...rest: never) => unknown } ? Input : never;
type Last<R> = R extends AsyncIterable<infer Item> ? Item : Awaited<R>;
type OutputOf<T> = T extends { execute?: (...args: never) => infer Result } ? Last<Result> : never;

/** How a tool is recorded. One that has no rule is a plain step. */
export type ToolRule<Input, Output> =
  | (Recovery<[Input], Output> & {
      kind: string;
      /** Names what is done, such as `refund/17`. By default it is named after the answer that asks for it. */
      key?: (input: Input) => string;
      sensitive?: boolean;
    })
  /** It changes only the agent's memory, so it runs again in each attempt. */
  | { kind: "stateful" };

export type ToolRules<Tools> = {
  [Name in keyof Tools]?: ToolRule<InputOf<Tools[Name]>, OutputOf<Tools[Name]>>;
};

type Rule = {
  kind: string;
  key?: (input: unknown) => string;
  sensitive?: boolean;
  probe?: (input: unknown) => unknown;
};

/** Each tool's function by its `providerOptions`, which is the one part of a tool that reaches the model as it is. */
const functions = new WeakMap<object, unknown>();

/** The functions of the durable tools among those in a request to a model. */
export function functionsOf(offered: { providerOptions?: object }[] = []): unknown[] {
  return offered.map((it) => it.providerOptions && functions.get(it.providerOptions)).filter(Boolean);
}

/** Notes that the SDK has dealt with a tool call. */
export function noteToolResult(toolCallId: string | undefined): void {
  callerIn(currentScope()).hiddenErrors.delete(`tool ${toolCallId}`);
}

async function askAbout(
  request: ToolRequest,
  subject: { tool: string; input: unknown; context: unknown },
  more: { details?: unknown; sensitive?: boolean | undefined },
) {
  const [key, context] = [`approve/${subject.tool}/${request.name}`, contextData(subject.context)];
  await announce(key, contextDigest(context));
  const { approved, comment } = await ask(key, { ...subject, context }, more);
  return { approved, reason: comment ?? undefined };
}

const rejection = (reason: string | null | undefined): Error =>
  new Error(`A person rejected this call${reason ? `: ${reason}` : "."}`);

/** A tool's result, which for a generator is its last item. */
async function resultOf(returned: unknown): Promise<unknown> {
  if (!(returned instanceof Object && Symbol.asyncIterator in returned)) return returned;
  let last: unknown;
  for await (const item of returned as AsyncIterable<unknown>) last = item;
  return last;
}

/** A tool's step takes the input, the digest of the context, and a list for the changes to the context. */
type StepArguments = [input: unknown, context: string, changes: unknown[]];

async function runAsEffect(
  name: string,
  rule: Rule,
  request: ToolRequest,
  body: (...args: StepArguments) => unknown,
  args: StepArguments,
) {
  const [{ key: keyOf, ...options }, [, context]] = [rule, args];
  const { attempt, operation } = currentScope();
  if (!keyOf && attempt.checkpoints && !operation) {
    throw new Permanent(
      `an agent that reads its checkpoint cannot tell the calls of "${name}" apart. Give its rule a key`,
    );
  }
  const ownKey = `tool/${name}/${request.name}`;
  if (!keyOf && (await mayRepeatCrossed(ownKey, context, `tool/${name}/`))) {
    const details = "A rewind or a fork has gone back over a call of this tool, which this one may repeat";
    const more = { details, sensitive: rule.sensitive };
    const { approved, comment } = await ask(`repeat/${ownKey}`, { tool: name, input: args[0] }, more);
    if (!approved) throw rejection(comment);
  }
  const { probe } = rule;
  const declared = {
    ...options,
    ...(probe && { probe: (given: unknown) => probe(given) }),
    shared: true,
    [SHOWN]: args[0],
  };
  try {
    const perform = effect(
      keyOf ? (given) => keyOf(given) : ownKey,
      body,
      declared as EffectOptions<StepArguments, unknown>,
    );
    await announce(perform.key(...args), context);
    return await perform(...args);
  } catch (error) {
    // A model that is told of an error calls the tool again, though the first call may have worked.
    if (!(error instanceof NotApplied)) return halt(error);
    throw error;
  }
}

function durableTool(name: string, tool: Tool, rule: Rule | undefined): Tool {
  const { execute, needsApproval, onInputAvailable } = tool;
  if (!execute) return tool;
  const providerOptions = { ...tool.providerOptions };
  functions.set(providerOptions, execute);

  async function requireApproval(request: ToolRequest, input: unknown, call: ToolCall, context: unknown) {
    if (!(typeof needsApproval === "function" ? await needsApproval(input, call) : needsApproval)) return;
    const { approved, reason } = await askAbout(
      request,
      { tool: name, input, context },
      { sensitive: rule?.sensitive },
    );
    if (!approved) throw rejection(reason);
  }

  async function perform(request: ToolRequest, input: unknown, call: ToolCall): Promise<unknown> {
    if (rule?.kind === "stateful") {
      await requireApproval(request, input, call, call.context);
      return resultOf(execute?.call(tool, input, call));
    }
    // The copy is made before any wait, so that it does not depend on how far parallel tools have come.
    const held = new Arguments([call.context], [], `the tool "${name}"`, contextDigest);
    const [context] = held.copies;
    const args: StepArguments = [input, contextDigest(context), []];
    await requireApproval(request, input, call, context);
    const body = async (...[given, , changes]: StepArguments) => {
      try {
        return await resultOf(execute?.call(tool, given, { ...call, context }));
      } finally {
        const made = held.changes();
        if (made) changes.push(made);
      }
    };
    try {
      if (rule) return await runAsEffect(name, rule, request, body, args);
      return await step(`tool/${name}/${request.name}`, body, { shared: true, [SHOWN]: input })(...args);
    } finally {
      held.apply(args[2][0]);
    }
  }

  return {
    ...tool,
    providerOptions,
    needsApproval: false,
    onInputAvailable(call) {
      // With a request for approval, the SDK returns as if the agent had finished.
      const why = `the model called "${name}", which never ran. If it needs approval, use durableApproval`;
      callerIn(currentScope()).hiddenErrors.set(`tool ${call.toolCallId}`, new Permanent(why));
      return onInputAvailable?.call(tool, call);
    },
    async execute(input, call) {
      noteToolResult(call.toolCallId);
      const request = await requestFor(name, call);
      closeRequest(call, request);
      try {
        return await request.conversation.during(() => perform(request, input, call));
      } catch (error) {
        // The SDK would only tell the model.
        const endsAttempt = [Failure, Refused, Stale].some((kind) => error instanceof kind);
        if (endsAttempt) return halt(error);
        throw error;
      }
    },
  };
}

/** The same tools, with each call a step, or what its rule says. */
export function durableTools<Tools extends Record<string, object>>(
  tools: Tools,
  rules: NoInfer<ToolRules<Tools>> = {},
): Tools {
  checkOptions("the set of rules", rules, Object.keys(tools));
  const ruleOf = new Map(Object.entries(rules as Record<string, Rule>));
  for (const [name, { key: _, ...options }] of ruleOf) {
    if (!(tools[name] as Tool).execute) throw new TypeError(`the tool "${name}" has a rule, but no execute`);
    // Defining an effect checks its options.
    if (options.kind !== "stateful") effect(name, () => {}, options as object);
  }
  const wrapped = Object.entries(tools).map(([name, tool]) => [
    name,
    durableTool(name, tool, ruleOf.get(name)),
  ]);
  return Object.fromEntries(wrapped);
}

async function decide(
  status: Status,
  tool: string,
  input: unknown,
  call: Call,
  context: unknown,
): Promise<Status> {
  const { type, reason: details } = typeof status === "object" ? status : { type: status, reason: undefined };
  if (type !== "user-approval" && type !== "denied") return status;
  const request = await requestFor(tool, call);
  const asking = () => askAbout(request, { tool, input, context }, { details });
  const answer = type === "denied" ? undefined : await request.conversation.during(asking);
  if (!answer?.approved) {
    noteToolResult(call.toolCallId);
    closeRequest(call, request);
  }
  return answer ? { type: answer.approved ? "approved" : "denied", reason: answer.reason } : status;
}

/** The same `toolApproval`, with each "user-approval" put to a person as an approval of the run. */
export function durableApproval<const Configuration extends object>(
  configuration: Configuration,
): Configuration {
  if (typeof configuration === "function") {
    type Given = Omit<Call, "toolCallId"> & {
      toolCall: Call & { toolName: string; input: unknown };
      toolsContext?: Record<string, unknown>;
    };
    return (async (given: Given) => {
      const { toolName, toolCallId, input } = given.toolCall;
      const status = await (configuration as (given: object) => Status)(given);
      return decide(status, toolName, input, { ...given, toolCallId }, given.toolsContext?.[toolName]);
    }) as Configuration;
  }
  const deciders = Object.entries(configuration as Record<string, Status | Decider>)
    .filter(([, status]) => status !== undefined)
    .map(([tool, status]) => [
      tool,
      async (input: unknown, call: Call & { toolContext?: unknown }) =>
        decide(
          typeof status === "function" ? await status(input, call) : status,
          tool,
          input,
          call,
          call.toolContext,
        ),
    ]);
  return Object.fromEntries(deciders);
}
