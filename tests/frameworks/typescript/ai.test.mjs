import assert from "node:assert/strict";
import { test } from "node:test";
import { approval, call, checkpoint, NotApplied, RateLimited, state } from "agentrun-client";
import { durableApproval, durableModel, durableTools } from "agentrun-client/ai";
import { testRun } from "agentrun-client/testing";
import { generateText, stepCountIs, streamText, ToolLoopAgent, tool } from "ai";
import { z } from "zod";
import { keys, reasons, refusal, resumed } from "../../python/typescript/support.mjs";
import { calling, provider, TOKENS } from "./provider.mjs";

const using = (execute, more) =>
  tool({ inputSchema: z.object({ cents: z.number().optional() }), execute, ...more });
const REFUND = ["refund", { cents: 5 }];
const ONCE = { refund: { kind: "once" } };

const quiet = { onError: () => {} };
const WAYS = {
  generateText: async (settings) => (await generateText(settings)).text,
  streamText: (settings) => streamText({ ...quiet, ...settings }).text,
  ToolLoopAgent: async ({ prompt, ...settings }) =>
    (await new ToolLoopAgent(settings).generate({ prompt })).text,
};

function agent(model, tools, rules, more, way = "generateText") {
  const settings = () => ({
    model: durableModel(model),
    tools: durableTools(tools, rules),
    stopWhen: stepCountIs(9),
  });
  return () => WAYS[way]({ ...settings(), prompt: "Go.", ...(typeof more === "function" ? more() : more) });
}

for (const way of Object.keys(WAYS)) {
  test(`${way} survives crashes and an approval with one payment, and counts each call once`, async (context) => {
    const { model, requests } = await provider(
      context,
      calling(
        [
          ["look", {}],
          ["look", {}],
          ["broken", {}],
        ],
        [REFUND],
      ),
    );
    const [look, refund] = [context.mock.fn(async () => "seen"), context.mock.fn(async () => "paid")];
    const broken = context.mock.fn(async () => Promise.reject(new (class Broken extends Error {})("broken")));
    const tools = { look: using(look), refund: using(refund), broken: using(broken) };
    const more = { toolApproval: durableApproval({ refund: "user-approval" }) };
    const script = { approve: "approve/refund/*", crashAfter: ["model/*", "tool/refund/*"] };
    const { outputs, status, calls } = await testRun(agent(model, tools, ONCE, more, way), script);
    assert.match(outputs, /^seen,seen,.*broken.*,paid$/);
    assert.deepEqual(
      [look, broken, refund].map((it) => it.mock.callCount()),
      [2, 1, 1],
    );
    assert.deepEqual(
      [requests.length, status.spent.usage],
      [3, { tokens: 3 * TOKENS, inputTokens: 300, outputTokens: 60 }],
    );
    assert.deepEqual(calls.find(({ kind }) => kind === "approval").input, {
      tool: "refund",
      input: { cents: 5 },
    });
  });

  test(`under ${way}, a payment in doubt is not shown to the model, which would try again`, async (context) => {
    const { model, requests } = await provider(context, calling([REFUND], [REFUND]));
    const main = agent(model, { refund: using(() => Promise.reject(new Error("timeout"))) }, ONCE, {}, way);
    const { effects } = await testRun(main, { expect: "EffectOutcomeUnknown" });
    assert.deepEqual([effects.length, requests.length], [1, 1]);
  });

  test(`under ${way}, a provider's errors get their class, and the SDK's own retries replay`, async (context) => {
    const statuses = [429, 429, 503];
    const { model, requests } = await provider(context, () => ({ status: statuses.shift(), text: "done" }));
    const main = agent(model, {}, {}, { maxRetries: 1 }, way);
    const run = await resumed(async () => [await main(), await approval("go")]);
    assert.deepEqual(
      [run.outputs, reasons(run), requests.length],
      [["done", true], ["RateLimited", "Stopped", "Completed"], 4],
    );
  });
}

test("a rejection reaches the model, with either kind of approval", async (context) => {
  const { model } = await provider(context, calling([REFUND]));
  const asking = { toolApproval: durableApproval(() => "user-approval") };
  for (const main of [
    agent(model, { refund: using(assert.fail) }, ONCE, asking),
    agent(model, { refund: using(assert.fail, { needsApproval: ({ cents }) => cents > 1 }) }, ONCE),
  ]) {
    const { outputs, effects } = await testRun(main, { reject: "approve/refund/*" });
    assert.match(outputs, /denied|rejected/);
    assert.deepEqual(effects, []);
  }
});

test("an approval that the SDK only returns is no success", async (context) => {
  const { model } = await provider(context, calling([REFUND]));
  for (const way of ["generateText", "streamText"]) {
    const main = agent(
      model,
      { refund: using(assert.fail) },
      ONCE,
      { toolApproval: { refund: "user-approval" } },
      way,
    );
    assert.match(await refusal(main), /"refund", which never ran.*durableApproval/);
  }
});

test("with a rule's key, a prompt that changes between attempts pays once, or stops", async (context) => {
  for (const [step, expect] of [
    [0, "Succeeded"],
    [1, "ReplayDiverged"],
  ]) {
    let cents = 5;
    const { model } = await provider(context, (messages) => calling([["refund", { cents }]])(messages));
    const varying = () => {
      cents += step;
      return { prompt: `It is ${performance.now()}.` };
    };
    const rules = { refund: { kind: "once", key: () => "refund" } };
    const main = agent(model, { refund: using(() => "paid") }, rules, varying);
    assert.equal((await testRun(main, { crashAfter: "refund", expect })).effects.length, 1);
  }
});

test("a refusal goes to the model, a failure class ends the attempt, and a stateful tool runs again", async (context) => {
  const { model } = await provider(
    context,
    calling([["note", {}]], [REFUND], [["refund", { cents: 1 }]], [["look", {}]]),
  );
  const [notes, limits] = [[], [new RateLimited()]];
  const tools = {
    note: using(() => String(notes.push(1) > 0)),
    refund: using(({ cents }) => (cents > 1 ? Promise.reject(new NotApplied("too much")) : "paid")),
    look: using(async function* () {
      if (limits.length) throw limits.pop();
      yield* ["looking", "seen"];
    }),
  };
  const run = await testRun(agent(model, tools, { ...ONCE, note: { kind: "stateful" } }));
  assert.match(run.outputs, /^true,.*too much.*,paid,seen$/);
  assert.deepEqual([reasons(run), notes.length, run.effects.length], [["RateLimited", "Completed"], 2, 2]);
});

test("streamed text arrives before the model has finished, and is replayed", async (context) => {
  const { promise: held, resolve } = Promise.withResolvers();
  const { model, requests } = await provider(context, () => ({ text: "abc", held }));
  const texts = [];
  await resumed(async () => {
    let text = "";
    for await (const piece of streamText({ model: durableModel(model), prompt: "Go." }).textStream) {
      text += piece;
      resolve();
    }
    texts.push(text);
    await approval("go");
  });
  assert.deepEqual([texts, requests.length], [["abc", "abc"], 1]);
});

for (const cut of ["error", "reset"]) {
  test(`a stream that breaks off with ${cut} is no success`, async (context) => {
    const cuts = [cut];
    const { model } = await provider(context, () =>
      cuts.length ? { text: "ha", cut: cuts.pop() } : { text: "half" },
    );
    const run = await testRun(agent(model, {}, {}, {}, "streamText"));
    assert.deepEqual([run.outputs, reasons(run)], ["half", ["Unavailable", "Completed"]]);
  });
}

test("half an answer is neither a step's result nor a checkpoint", async (context) => {
  const saving = async (speak) =>
    (await state()) ?? speak().then((text) => checkpoint("spoken", text).then(() => text));
  for (const keep of [(speak) => call("speak", speak), saving]) {
    const cuts = ["error"];
    const { model } = await provider(context, () =>
      cuts.length ? { text: "ha", cut: cuts.pop() } : { text: "half" },
    );
    assert.equal((await testRun(() => keep(agent(model, {}, {}, {}, "streamText")))).outputs, "half");
  }
});

test("an agent that handles a stream's error meets it again", async (context) => {
  const { model, requests } = await provider(context, () => ({ text: "ha", cut: "error" }));
  const seen = [];
  await resumed(async () => {
    const onError = ({ error }) => void seen.push(error.message);
    seen.push(
      await streamText({ model: durableModel(model, { handlesStreamErrors: true }), prompt: "Go.", onError })
        .text,
    );
    await approval("go");
  });
  assert.deepEqual([seen, requests.length], [["scripted", "ha", "scripted", "ha"], 1]);
});

test("equal calls are separate, inside a tool and after a checkpoint too", async (context) => {
  let answers = 0;
  const { model: inner } = await provider(context, () => ({ text: String(++answers) }));
  const { model } = await provider(context, calling([["ask", {}]]));
  const sample = agent(inner, {}, {});
  const { outputs } = await resumed(async () => {
    let seen = await state();
    if (!seen) {
      seen = [await sample(), await agent(model, { ask: using(sample) })(), await sample()];
      await checkpoint("sampled", seen);
    }
    const last = await sample();
    await approval("go");
    return [...seen, last];
  });
  assert.deepEqual(outputs, ["1", "2", "3", "4"]);
});

test("an agent that reads its checkpoint must name its effects", async (context) => {
  const { model } = await provider(context, calling([REFUND]));
  const paying = (rules) => () => state().then(agent(model, { refund: using(() => "paid") }, rules));
  assert.match(await refusal(paying(ONCE)), /Give its rule a key/);
  const { effects } = await testRun(paying({ refund: { kind: "once", key: ({ cents }) => `pay/${cents}` } }));
  assert.deepEqual(keys(effects), ["pay/5"]);
  assert.throws(() => durableTools({ refund: using(() => {}) }, { refnud: { kind: "once" } }), /refnud/);
});
