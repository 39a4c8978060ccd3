import assert from "node:assert/strict";
import { test } from "node:test";
import { approval, call, Final, publish, UnstorableValue } from "agentrun-client";
import { testRun } from "agentrun-client/testing";
import { program, resumed } from "./support.mjs";

const seen = ({ events }) => events.map(({ attempt, type, data }) => [attempt, type, data]);

test("events arrive in order, before a wait and the end, and not again from a replayed step", async () => {
  const run = await resumed(async () => {
    await call("work", () => void publish("working", { done: 1 }));
    publish("asking");
    await approval("go");
    for (let number = 0; number < 2500; number++) publish("n", number);
  });
  const numbers = Array.from({ length: 2500 }, (_, number) => [2, "n", number]);
  const asking = (attempt) => [attempt, "asking", null];
  assert.deepEqual(seen(run), [[1, "working", { done: 1 }], asking(1), asking(2), ...numbers]);
});

test("a bad event throws at its call, and the others are sent before a failure", async () => {
  const main = () => {
    publish("before");
    for (const data of [() => {}, NaN, "x".repeat(65_535)])
      assert.throws(() => publish("bad", data), UnstorableValue);
    assert.throws(() => publish("a\nb"), RangeError);
    assert.throws(() => publish("bad", 1, { secret: true }), TypeError);
    throw new Final("no");
  };
  assert.deepEqual(seen(await testRun(main, { expect: "Failed" })), [[1, "before", null]]);
});

test("a publisher waits while much is unsent", async () => {
  const run = await testRun(async () => {
    let resolved = 0;
    const all = Array.from({ length: 100 }, (_, at) =>
      publish("large", [at, "x".repeat(60_000)]).then(() => resolved++),
    );
    await all[0];
    assert.ok(resolved < 100);
    await Promise.all(all);
  });
  assert.deepEqual(
    run.events.map(({ data }) => data[0]),
    [...Array(100).keys()],
  );
});

test("a runtime from before events and shown inputs costs one warning", async () => {
  const agent = program(`const [runtime, refused] = [process.env.AGENTRUN_URL, []];
    const older = require("node:http").createServer(async (request, response) => {
      const body = Buffer.concat(await request.toArray()).toString() || undefined;
      const status = request.url === "/v1/events" ? 404 : body?.includes('"shown"') && 400;
      const reply = status
        ? Response.json({ error: { message: "unknown field \\x60shown\\x60" } }, { status })
        : await fetch(runtime + request.url, { method: request.method, body });
      if (status) refused.push(status);
      response.statusCode = reply.status;
      response.end(await reply.text());
    });
    older.listen(0, "127.0.0.1", async () => {
      process.env.AGENTRUN_URL = "http://127.0.0.1:" + older.address().port;
      await agentrun.run(async () => {
        for (const key of ["a", "b"]) {
          await agentrun.call(key, () => {}, { token: "t" });
          await agentrun.publish("tick");
          await agentrun.sleep("after " + key, "1ms");
        }
        return refused;
      });
      process.exit();
    });`);
  const { outputs, log } = await testRun(agent);
  assert.deepEqual([outputs, log.match(/takes no progress events/g).length], [[400, 404], 1]);
});
