import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createRequire } from "node:module";
import { test } from "node:test";
import { promisify } from "node:util";
import { approval, call, effect, step } from "agentrun-client";
import { testRun } from "agentrun-client/testing";
import { gate, keys, pause, program, refusal, resumed, serve } from "./support.mjs";

test("no catch or finally sees a stop, and cleanup does", async () => {
  const agent = program(`agentrun.run(async () => {
    for (;;) {
      try { return await agentrun.call("outer", () => agentrun.approval("go")); }
      catch { console.log("caught"); }
      finally { if (isFirst) console.log("finally"); }
    }
  }, { cleanup: async () => console.log(await pause(10, "cleaned")) });`);
  const { outputs, log } = await resumed(agent);
  assert.deepEqual([outputs, log.match(/^(caught|finally|cleaned)$/gm)], [true, ["cleaned", "cleaned"]]);
});

test("an agent that goes on past an open wait begins nothing, and does not succeed", async () => {
  const main = async () => {
    approval("forgotten");
    await pause(10);
    await effect("pay", () => {})();
  };
  assert.deepEqual((await testRun(main, { expect: "AwaitingApproval" })).effects, []);
  await testRun(() => void approval("forgotten"), { expect: "AwaitingApproval" });
});

test("an approval that lacks its await lets no effect begin, unless it is given", async () => {
  const main = () => approval("pay") && effect("pay", () => {})();
  assert.deepEqual((await testRun(main, { expect: "AwaitingApproval" })).effects, []);
  assert.deepEqual((await testRun(main, { reject: "pay", expect: "PermanentFailure" })).effects, []);
  const heeding = async () => (await approval("pay")) || effect("apologise", () => {})();
  assert.deepEqual(keys((await testRun(heeding, { reject: "pay" })).effects), ["apologise"]);
});

test("the run waits for what forEach has started", async () => {
  const [look, pay] = [
    step("look", (id) => pause(20, id)),
    effect(
      (id) => `pay/${id}`,
      () => {},
    ),
  ];
  const { effects } = await testRun(() => [1, 2].forEach(async (id) => void (await pay(await look(id)))));
  assert.deepEqual(keys(effects).sort(), ["pay/1", "pay/2"]);
});

test("a step is not recorded before an effect that it did not await", async () => {
  const pay = effect("pay", () => pause(100), { kind: "idempotent" });
  const { effects } = await testRun(() => call("outer", () => void pay()), { crashDuring: "pay" });
  assert.deepEqual(keys(effects), ["pay", "pay"]);
  const [released, release] = gate();
  const late = () =>
    call("outer", () => void released.then(() => pay()))
      .then(release)
      .then(() => call("next", () => {}));
  assert.match(await refusal(late), /"outer" did not await/);
});

for (const [what, statement, message] of [
  ["a drained event loop", "await new Promise(() => {})", /inside "a" that nothing is left to settle/],
  ["an error in a timer", "setTimeout(() => { throw new Error('stray'); }); await pause(60_000)", /stray/],
  [
    "a handler that exits with 0 on SIGTERM",
    "process.on('SIGTERM', () => process.exit(0)); process.kill(process.pid); await pause(60_000)",
    /process\.exit\(0\)/,
  ],
  ["SIGTERM in a plain step", "process.kill(process.pid); await pause(600_000)", /143/],
]) {
  test(`${what} is no success`, async () => {
    const agent = program(
      `agentrun.run(() => agentrun.call("a", async () => { if (isFirst) { ${statement}; } return 1; }));`,
    );
    const { outputs, status, log } = await testRun(agent);
    assert.deepEqual([outputs, status.attempt], [1, 2]);
    assert.match(log + JSON.stringify(status.attempts), message);
  });
}

test("a lost reply and a 503 are sent again with the same key, past any proxy variable", async (context) => {
  const [begins, proxied] = [[], []];
  const proxy = await serve(context, (request, response) => response.end(String(proxied.push(request.url))));
  const relay = await serve(context, async (request, response, body) => {
    const key = request.headers["idempotency-key"];
    const count = request.url === "/v1/steps/begin" ? begins.push(key) : 0;
    if (count === 2) return response.writeHead(503, { "content-length": 0 }).end();
    const sending = { method: request.method, body: body || undefined, headers: { "idempotency-key": key } };
    const reply = await fetch(process.env.AGENTRUN_URL + request.url, sending);
    const text = await reply.text();
    if (count === 1) return request.socket.destroy();
    response.writeHead(reply.status, { "content-length": Buffer.byteLength(text) }).end(text);
  });
  const [node, ...words] = program(`agentrun.run(agentrun.effect("pay", () => "paid"));`);
  const env = { AGENTRUN_URL: relay, AGENTRUN_ATTEMPT: "1", HTTP_PROXY: proxy, NODE_USE_ENV_PROXY: "1" };
  // The child completes the run, and this attempt only lends it the runtime.
  const { outputs } = await testRun(() => promisify(execFile)(node, words, { env }));
  assert.deepEqual([outputs, begins.length, new Set(begins).size, proxied], ["paid", 3, 1, []]);
});

test("outside a run, the error says how to start one", async () => {
  const [node, ...words] = program("agentrun.run(() => {})");
  await assert.rejects(promisify(execFile)(node, words, { env: {} }), {
    code: 1,
    stderr: /agentrun local --/,
  });
});

test("import and require give one copy", () => {
  assert.equal(createRequire(import.meta.url)("agentrun-client").step, step);
});

test("testRun fails for an unused answer, another ending and an assertion inside the agent", async () => {
  await assert.rejects(
    testRun(() => {}, { approve: "typo" }),
    /never came to --approve typo/,
  );
  await assert.rejects(
    testRun(() => approval("open")),
    /Waiting \(AwaitingApproval\), not Succeeded/,
  );
  await assert.rejects(
    testRun(() => call("a", () => assert.fail("inside"))),
    { message: "inside" },
  );
});

test("testRun crashes an agent before, during and after a step, also beside another test", async () => {
  const runs = ["crashBefore", "crashDuring", "crashAfter"].map(async (when) => {
    let calls = 0;
    const { outputs, status } = await testRun(() => call("a", () => ++calls), { [when]: "a" });
    return [outputs, status.attempt];
  });
  assert.deepEqual(await Promise.all(runs), [
    [1, 2],
    [2, 2],
    [1, 2],
  ]);
});
