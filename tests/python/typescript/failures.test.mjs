import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { test } from "node:test";
import {
  approval,
  call,
  classifier,
  classify,
  effect,
  NotApplied,
  Permanent,
  RateLimited,
  sleep,
  step,
  Unavailable,
  usage,
} from "agentrun-client";
import { testRun } from "agentrun-client/testing";
import { keys, program, reasons, refusal, resumed, serve } from "./support.mjs";

class PaymentError extends Error {}
class OtherError extends Error {}
class Declined extends PaymentError {
  code = 51;
  retry = () => {};
  apiKey = "secret";

  explain() {
    return `code ${this.code}`;
  }
}

const throwing = (error) => () => Promise.reject(error);
const failingOnce = (key, error = new Error("once")) => {
  const errors = [error];
  return step(key, () => (errors.length ? Promise.reject(errors.pop()) : key));
};

test("a caught error is replayed with its class, properties and cause", async () => {
  const timeout = new DOMException("late", "TimeoutError");
  const { steps } = await resumed(async () => {
    const error = await call(
      "a",
      throwing(new Declined("no", { cause: new AggregateError([timeout]) })),
    ).catch((it) => it);
    assert.deepEqual(
      [error instanceof OtherError, error instanceof TypeError, error instanceof PaymentError],
      [false, false, true],
    );
    assert.ok(error instanceof Declined);
    assert.deepEqual(
      [error.message, error.explain(), error.cause.errors[0].name],
      ["no", "code 51", "TimeoutError"],
    );
    assert.deepEqual(await call("b", throwing({ status: 404 })).catch((it) => it), { status: 404 });
    assert.equal(await call("c", throwing(undefined)).catch((it) => it), undefined);
    await approval("go");
  });
  assert.equal(steps.length, 3);
});

for (const part of ["retry", "apiKey", "explain"]) {
  test(`reading ${part}, which was not stored, stops the run whatever is caught`, async () => {
    const main = async () => {
      try {
        await call("a", throwing(new Declined())).catch((error) => error[part]);
      } catch {
        await effect("wrong", () => {})();
      }
      await approval("go");
    };
    assert.deepEqual((await resumed(main, { expect: "ReplayDiverged" })).effects, []);
  });
}

test("a class that was renamed between attempts stops the run", async (context) => {
  const folder = mkdtempSync(`${tmpdir()}/renamed-`);
  context.after(() => rmSync(folder, { recursive: true }));
  const source = (name) =>
    `class ${name} extends Error {}; module.exports = [${name}, () => { throw new ${name}(); }];`;
  writeFileSync(`${folder}/module.cjs`, source("Before"));
  const agent = program(`
    const [Kind, fail] = require("${folder}/module.cjs");
    agentrun.run(async () => {
      await agentrun.call("a", fail).catch((error) => error instanceof Kind);
      require("node:fs").writeFileSync("${folder}/module.cjs", ${JSON.stringify(source("After"))});
      await agentrun.approval("go");
    });`);
  assert.match((await resumed(agent, { expect: "ReplayDiverged" })).log, /Before has been renamed to After/);
});

test("a step runs again if its error ends the attempt as a cause, after other work", async () => {
  const flaky = failingOnce("flaky");
  const { outputs } = await testRun(() =>
    flaky().catch(async (cause) => {
      await call("log", () => {});
      throw new Error("gave up", { cause });
    }),
  );
  assert.equal(outputs, "flaky");
});

test("a handler that does other work and then asks for a retry gets one", async () => {
  const flaky = failingOnce("flaky");
  const handle = () => call("log", () => {}).then(throwing(new RateLimited("later")));
  assert.equal((await testRun(() => flaky().catch(handle))).outputs, "flaky");
});

test("all that failed side by side run again in one retry", async () => {
  const steps = ["a", "b", "c"].map((key) => failingOnce(key));
  const run = await testRun(async () => {
    const running = steps.map((each) => each());
    await Promise.allSettled(running);
    return Promise.all(running);
  });
  assert.deepEqual(run.outputs, ["a", "b", "c"]);
  assert.equal(run.status.attempt, 2);
});

test("a compensation after allSettled stops the run once a retry has left it out", async () => {
  const ship = failingOnce("ship");
  const main = async () => {
    await effect("charge", () => {})();
    const shipping = ship();
    const [shipped] = await Promise.allSettled([shipping, call("other", () => shipping.catch(() => {}))]);
    if (shipped.status === "fulfilled") return;
    await effect("refund", () => {})();
    throw shipped.reason;
  };
  assert.match(await refusal(main), /"refund" was made after "ship" had failed/);
});

test("a failed effect that nothing awaits fails the attempt", async () => {
  const agent = program(`
    process.on("unhandledRejection", () => {});
    const pay = agentrun.effect("pay", () => { if (isFirst) throw new agentrun.NotApplied("declined"); });
    agentrun.run(() => void pay());`);
  const run = await testRun(agent);
  assert.deepEqual([keys(run.effects), run.status.attempt], [["pay", "pay"], 2]);
});

test("an error lets a sibling's effect end, and counts what an abandoned step has used", async () => {
  const agent = program(`let begun = 0; agentrun.run(() => Promise.all([
    agentrun.effect("pay", () => pause(300, begun++))(),
    agentrun.call("think", async () => { await agentrun.usage({ tokens: 5 }); begun++; if (isFirst) await pause(60_000); }),
    agentrun.call("fail", async () => { while (isFirst && begun < 2) await pause(1); if (isFirst) throw new Error("once"); }),
  ]));`);
  const { effects, status } = await testRun(agent);
  assert.deepEqual([effects.length, status.attempt, status.spent.usage], [1, 2, { tokens: 10 }]);
});

test("usage that is refused does not cost an effect its result", async () => {
  const counters = Object.fromEntries(Array.from({ length: 40 }, (_, index) => [`c${index}`, 1]));
  const pay = effect("pay", () => usage(counters).then(() => "paid"));
  const { status } = await testRun(pay, { expect: "PermanentFailure" });
  assert.match(status.message, /after step "pay"/);
  assert.match(status.message, /the end of the step "pay" was refused/);
});

test("a step inside a probe looks again each time", async () => {
  let looks = 0;
  const look = step("look", () => ++looks);
  const probe = async () => ((await look()) === 1 ? Promise.reject(new Unavailable()) : "found");
  const pay = effect("pay", () => "paid", { kind: "reconcile", timeout: "1m", probe });
  assert.equal((await testRun(pay, { crashDuring: "pay" })).outputs, "found");
});

test("the errors of fetch are classified, and a rule of the agent's comes first", async (context) => {
  const url = await serve(context, (request) => request.url === "/reset" && request.socket.destroy());
  const failureOf = (path, options) => fetch(url + path, options).then(assert.fail, classify);
  assert.equal((await failureOf("/reset")).failureClass, "unavailable");
  assert.equal((await failureOf("/silent", { signal: AbortSignal.timeout(20) })).failureClass, "unavailable");
  assert.equal((await failureOf("/aborted", { signal: AbortSignal.abort() })).failureClass, "transient");
  assert.equal(classify(new AggregateError([new RateLimited(), new Permanent()])).failureClass, "permanent");
  classifier((error) => (error instanceof OtherError ? new Permanent("other") : undefined));
  assert.equal(classify(new NotApplied("", { cause: new OtherError() })).message, "other");
});

test("the run waits as long as the provider asks, and a bad delay keeps the class", async () => {
  const errors = [
    new RateLimited("", { retryAfter: 30 }),
    Object.assign(new Error(), { status: 429, headers: { "retry-after": "7200" } }),
  ];
  const run = await testRun(() => errors.length && Promise.reject(errors.pop()));
  assert.deepEqual(reasons(run), ["RateLimited", "RateLimited", "Completed"]);
  const [first, second] = run.status.attempts;
  assert.ok(Date.parse(second.endedAt) - Date.parse(first.endedAt) >= 7_199_000);
});

test("a mistake names its cause where it is made", async () => {
  assert.throws(() => step(() => {}), /a key, and then a function/);
  assert.throws(() => step("a", async function* () {}), /generator/);
  assert.throws(() => effect("a", () => {}, { knd: "idempotent" }), /no option "knd"/);
  assert.throws(() => effect("a", () => {}, { kind: "reconcile", timeout: "1s" }), /a timeout and a probe/);
  await assert.rejects(
    call("a", () => {}),
    { name: "NotInRun" },
  );
  await testRun(async () => {
    await assert.rejects(sleep("a", 1000), /text with a unit/);
    await assert.rejects(sleep("a", "1 lightyear"), /the wait "a" was refused/);
    await assert.rejects(usage({ tokens: Number.NaN }), /from 0 to 1e15/);
    await assert.rejects(
      call("a\n", () => {}),
      /control characters/,
    );
    await assert.rejects(
      effect(
        (order) => `pay/${order.id}`,
        () => {},
      )({}),
      /from undefined/,
    );
  });
});
