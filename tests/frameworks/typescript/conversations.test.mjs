// What a replay checks: that each conversation gets its own answers, tools' results and approvals.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { approval, call, checkpoint, info, state, values } from "agentrun-client";
import { durableApproval, durableModel, durableTools } from "agentrun-client/ai";
import { testRun } from "agentrun-client/testing";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";
import { keys, refusal, resumed } from "../../python/typescript/support.mjs";
import { calling, provider } from "./provider.mjs";

const ONCE = { refund: { kind: "once" } };
const CRASH = { crashAfter: "tool/refund/*" };
const isFirst = async () => (await info()).attempt === 1;
const users = async () => ((await isFirst()) ? ["ann", "bob"] : ["bob", "ann"]);
const refunding = (execute, rules = ONCE) =>
  durableTools({ refund: tool({ inputSchema: z.object({}), contextSchema: z.any(), execute }) }, rules);

/** A conversation in which the model calls `refund` once, with this id or a random one. */
async function desk(context, id) {
  const { model, requests } = await provider(context, calling([["refund", {}, id]]));
  const paid = [];
  const pay = (user) => {
    paid.push(user);
    return `paid ${user}`;
  };
  const shared = refunding((_, { context }) => pay(context?.user));
  const talk = async (settings, how = generateText) =>
    (
      await how({
        model: durableModel(model),
        tools: shared,
        stopWhen: stepCountIs(5),
        prompt: "Go.",
        ...settings,
      })
    ).text;
  return { talk, pay, paid, requests };
}

/** Serves both users at once or one by one, and in the other order after the first attempt. */
const together = (serve) => async () =>
  Object.fromEntries(await Promise.all((await users()).map(async (user) => [user, await serve(user)])));
const inTurn = (serve) => async () => {
  const results = {};
  for (const user of await users()) results[user] = await serve(user);
  return results;
};
const thenWait = (main) => () => main().then((result) => approval("go").then(() => result));

for (const [how, id] of [[generateText], [streamText], [generateText, "call_0"], [streamText, "call_0"]]) {
  test(`reordered conversations keep their payments under ${how.name}, with ${id ?? "unique"} ids`, async (context) => {
    const { talk, pay, paid } = await desk(context, id);
    const serve = (user) =>
      talk(
        {
          prompt: `I am ${user}.`,
          instructions: `It is ${new Date().toISOString()}.`,
          tools: refunding(() => pay(user)),
        },
        how,
      );
    const { outputs } = await resumed(thenWait(together(serve)));
    assert.deepEqual([outputs, paid.sort()], [{ ann: "paid ann", bob: "paid bob" }, ["ann", "bob"]]);
  });
}

test("reordered conversations keep their approvals, which show the context without its secrets", async (context) => {
  const { talk, paid } = await desk(context, "call_0");
  const toolApproval = durableApproval({ refund: "user-approval" });
  const secrets = {
    apiKey: "secret",
    db: new (class DbClient {
      id = Math.random();
    })(),
    url: "pg://u:secret@db",
  };
  const main = together((user) =>
    talk({ prompt: `I am ${user}.`, toolApproval, toolsContext: { refund: { user, ...secrets } } }),
  );
  const asked = (await testRun(main, { reject: "approve/*" })).calls.filter(
    ({ kind }) => kind === "approval",
  );
  const of = (user) => asked.find(({ input }) => input.context.user === user);
  assert.deepEqual(of("ann").input, {
    tool: "refund",
    input: {},
    context: { user: "ann", url: "pg://u@db" },
  });
  const { outputs } = await testRun(main, { approve: of("ann").key, reject: of("bob").key });
  assert.deepEqual([outputs.ann, paid], ["paid ann", ["ann"]]);
});

test("equal conversations that differ in their context get their own results, or stop before paying", async (context) => {
  const { talk, paid } = await desk(context);
  const tools = refunding((_, { context }) => context.user, {});
  const reading = inTurn((user) => talk({ tools, toolsContext: { refund: { user } } }));
  const { outputs } = await resumed(thenWait(reading));
  assert.deepEqual(outputs, { ann: "ann", bob: "bob" });
  const paying = inTurn((user) => talk({ toolsContext: { refund: { user } } }));
  assert.match(await refusal(paying, CRASH), /has not come by it again/);
  assert.deepEqual(paid, ["ann"]);
});

test("equal conversations are refused if they overlap or have other closures, unless steps tell them apart", async (context) => {
  const { talk, pay } = await desk(context);
  const own = (user) => talk({ tools: refunding(() => pay(user)) });
  assert.match(await refusal(together(() => talk())), /same prompt and overlap/);
  assert.match(await refusal(inTurn(own), CRASH), /different closures/);
  const { outputs } = await resumed(thenWait(inTurn((user) => call(user, () => own(user)))));
  assert.deepEqual(outputs, { ann: "paid ann", bob: "paid bob" });
  assert.equal(
    (
      await testRun(
        inTurn(() => talk()),
        CRASH,
      )
    ).effects.length,
    2,
  );
});

test("calls that differ only in the date of their instructions are not swapped", async (context) => {
  const { model } = await provider(context, ([{ content }]) => ({ text: content }));
  const days = { ann: "2026-01-01", bob: "2026-01-02" };
  const main = inTurn(
    async (user) =>
      (await generateText({ model: durableModel(model), instructions: days[user], prompt: "Go." })).text,
  );
  assert.match(await refusal(thenWait(main), { approve: "go" }), /differ only in a date/);
});

test("another time in the instructions replays, and another change stops before the next payment", async (context) => {
  const { talk, paid, requests } = await desk(context);
  const changing = (first, later) => async () => talk((await isFirst()) ? first : later);
  const times = [{ instructions: "It is Monday, 9:59 AM." }, { instructions: "It is Tuesday, 10:00 PM." }];
  await testRun(changing(...times), CRASH);
  assert.deepEqual(
    [paid.length, requests.length, requests[1].messages[0].content],
    [1, 2, times[1].instructions],
  );
  assert.match(
    await refusal(changing({ instructions: "Id a." }, { instructions: "Id b." }), CRASH),
    /once reached "tool\/refund/,
  );
  assert.equal(paid.length, 2);
});

test("a step that is tried again with another prompt does not pay again", async (context) => {
  const { talk, paid } = await desk(context);
  const serve = () =>
    call("serve", () => talk({ prompt: crypto.randomUUID() }).then(() => Promise.reject(new Error("late"))));
  assert.match(await refusal(() => serve().catch(serve)), /once reached/);
  assert.equal(paid.length, 1);
});

test("payments inside a recorded step or before the checkpoint are not missed", async (context) => {
  const { talk, paid } = await desk(context);
  const serve = (user) => call(user, () => talk({ prompt: user }));
  await resumed(async () => {
    if (!(await state())) await serve("ann").then(() => checkpoint("served", true));
    await serve("bob");
    await approval("go");
    await serve("cy");
  });
  assert.equal(paid.length, 3);
});

test("a tool's changes to its context are repeated, or else refused", async (context) => {
  const { model } = await provider(
    context,
    calling(
      [
        ["refund", {}],
        ["refund", {}],
      ],
      [["refund", {}]],
    ),
  );
  const execute = context.mock.fn((_, { context }) => void context.items.push(1));
  const filling = (make, rules) => async () => {
    const refund = make();
    const tools = refunding(execute, rules);
    await generateText({
      model: durableModel(model),
      tools,
      toolsContext: { refund },
      stopWhen: stepCountIs(5),
      prompt: "Go.",
    });
    await approval("go");
    return refund.items;
  };
  for (const rules of [{}, ONCE])
    assert.deepEqual((await resumed(filling(() => ({ items: [], log() {} }), rules))).outputs, [1, 1, 1]);
  assert.equal(execute.mock.callCount(), 6);
  class Cart {
    items = [];
  }
  class Closed {
    #items = [];
    get items() {
      return this.#items;
    }
  }
  assert.match(await refusal(filling(() => new Cart(), {})), /a Cart .* was changed/);
  assert.match(await refusal(filling(() => new Closed(), {})), /private fields/);
});

test("a tool needs a recorded answer, with an id of its own", async (context) => {
  const { model } = await provider(
    context,
    calling([
      ["refund", {}, "same"],
      ["refund", {}, "same"],
    ]),
  );
  const using = (model) => () => generateText({ model, tools: refunding(assert.fail), prompt: "Go." });
  assert.match(await refusal(using(model)), /Wrap the model in durableModel/);
  assert.match(await refusal(using(durableModel(model))), /several calls have the id "same"/);
});

test("keys and values are those of the frozen sample", async (context) => {
  const { talk } = await desk(context, "call_0");
  const main = async () => {
    const toolApproval = durableApproval(() => "user-approval");
    await talk({ instructions: "It is 9:00.", toolApproval, toolsContext: { refund: { user: "ann" } } });
    const { items } = await values.page({ prefix: "ai/1/", values: true });
    return Object.fromEntries(items.map(({ key, value }) => [key, JSON.parse(value)]));
  };
  const { outputs, calls } = await testRun(main, { approve: "approve/*" });
  const stored = { values: outputs, keys: [...new Set(keys(calls))] };
  assert.deepEqual(stored, JSON.parse(readFileSync(new URL("ai-sample-1.json", import.meta.url), "utf8")));
});

test("after a person's retry, the changed conversation goes on", (context) => {
  const folder = mkdtempSync(join(tmpdir(), "agentrun-"));
  context.after(() => rmSync(folder, { recursive: true }));
  const source = `
    import { approval, run } from "agentrun-client";
    import { durableModel, durableTools } from "agentrun-client/ai";
    import { generateText, jsonSchema } from "ai";
    const content = [{ type: "tool-call", toolCallId: "a", toolName: "refund", input: "{}" }];
    const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };
    const doGenerate = async () => ({ content, usage, finishReason: { unified: "tool-calls" }, warnings: [] });
    const refund = { inputSchema: jsonSchema({ type: "object" }), execute: () => console.log("PAID") };
    await run(async () => {
      await generateText({
        model: durableModel({ specificationVersion: "v4", provider: "p", modelId: "m", doGenerate }),
        tools: durableTools({ refund }, { refund: { kind: "once" } }),
        prompt: process.env.AGENTRUN_ATTEMPT === "1" ? "Old." : "New.",
      });
      await approval("go");
    });`;
  const local = (...words) => {
    const options = { cwd: import.meta.dirname, encoding: "utf8", timeout: 120_000 };
    const { status, stdout, stderr } = spawnSync(
      process.env.AGENTRUN_BINARY,
      ["local", "--dir", folder, "--run-id", "r", ...words],
      options,
    );
    return [status, /^PAID$/m.test(stdout + stderr)];
  };
  const start = () => local("--no-wait", "--", process.execPath, "--input-type=module", "-e", source);
  assert.deepEqual(start(), [4, true]);
  local("approve", "go");
  assert.deepEqual(start(), [3, false]);
  local("retry");
  assert.deepEqual(start(), [0, true]);
});
