import assert from "node:assert/strict";
import { test } from "node:test";
import { approval, call, checkpoint, effect, retryStale, sleep, state, step } from "agentrun-client";
import { testRun } from "agentrun-client/testing";
import { gate, keys, pause, program, refusal, resumed } from "./support.mjs";

const nap = step(
  (name) => name,
  (name, milliseconds) => pause(milliseconds, name),
);
const pay = effect(
  (how) => `pay/${how}`,
  (how) => how,
);

/** Races a step that ends only once the race is over against `rival()`, and does nothing until it has ended. */
async function raceSlow(rival) {
  const [isOver, end] = gate();
  const slow = call("slow", () => isOver.then(() => "slow"));
  const winner = await Promise.race([slow, rival()]);
  end();
  await slow;
  return pay(winner);
}

/** Runs `work` in each of two attempts, and gives what both must have returned. */
async function sameTwice(work, options) {
  const seen = [];
  const run = await resumed(async () => {
    seen.push(await work());
    await approval("go");
  }, options);
  assert.ok(seen.length > 1);
  for (const later of seen) assert.deepEqual(later, seen[0]);
  assert.doesNotMatch(run.log, /no longer comes by/);
  return seen[0];
}

test("a race has the same winner, though the loser is recorded too", async () => {
  assert.equal(await sameTwice(() => raceSlow(() => nap("quick", 1))), "quick");
});

test("a chain of steps wins a race again, and Promise.any skips the same failure", async () => {
  const chain = async () => `${await nap("one", 1)} ${await nap("two", 1)}`;
  const failing = step("failing", () => Promise.reject(new Error("no")));
  assert.equal(await sameTwice(() => raceSlow(() => Promise.any([failing(), chain()]))), "one two");
});

test("workers on a queue take the same items", async () => {
  await sameTwice(async () => {
    const [queue, taken] = [Array.from({ length: 40 }, (_, index) => index), []];
    const work = async (worker) => {
      for (let item = queue.shift(); item !== undefined; item = queue.shift()) {
        taken.push([worker, await nap(`item/${item}`, (item * 7) % 11)]);
      }
    };
    await Promise.all([0, 1, 2, 3].map(work));
    return taken;
  });
});

test("a timeout is met again, even if the step ended before anything else was called", async () => {
  assert.equal(await sameTwice(() => raceSlow(() => pause(200, "late"))), "late");
});

test("a deadline around several steps is met again", async () => {
  const work = async () => {
    const [isOver, end] = gate();
    const chain = nap("one", 0).then(() => call("two", () => isOver));
    const first = await Promise.race([chain, pause(500, "late")]);
    end("in time");
    await pause(300);
    return pay(first);
  };
  assert.equal(await sameTwice(work), "late");
});

test("a timer that was left behind delays no replay", async () => {
  const fired = [];
  await resumed(async () => {
    const [timeout, fire] = gate();
    const timer = setTimeout(() => fire(fired.push("timer")), 2000);
    await Promise.race([nap("one", 0), timeout]);
    await call("two", () => timeout);
    clearTimeout(timer);
    await approval("go");
  });
  assert.deepEqual(fired, ["timer"]);
});

test("a timeout is met again if it fired while the result was being stored", async () => {
  const result = await sameTwice(async () => {
    let timer;
    const timeout = new Promise((resolve) => {
      timer = setTimeout(resolve, 300, "late");
    });
    // The result is sent, and the timer is due before the reply is read.
    const body = () => {
      timer.refresh();
      setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 350));
      return "in time";
    };
    return pay(await Promise.race([call("stored", body), timeout]));
  });
  assert.equal(result, "late");
});

test("a step that was never recorded does not overtake the effect that followed its timeout", async () => {
  const agent = program(`agentrun.run(async () => {
    const slow = agentrun.call("slow", () => pause(isFirst ? 600_000 : 0, "slow"));
    return agentrun.effect((how) => "pay/" + how, (how) => how)(await Promise.race([slow, pause(300, "late")]));
  });`);
  const { outputs, effects } = await testRun(agent, { crashAfter: "pay/late" });
  assert.deepEqual([outputs, keys(effects)], ["late", ["pay/late"]]);
});

test("a step that beat a sleep does so again", async () => {
  const first = await sameTwice(() =>
    Promise.race([sleep("limit", "1h").then(() => "late"), nap("quick", 0)]).then(pay),
  );
  assert.equal(first, "quick");
});

test("a sleep that beat a step does so again", async () => {
  assert.equal(await sameTwice(() => raceSlow(() => sleep("limit", "10ms").then(() => "late"))), "late");
});

test("a long replay gives every result", async () => {
  const square = step("square", (number) => number ** 2);
  const sum = await sameTwice(async () => {
    let sum = 0;
    for (let number = 0; number < 60; number++) sum += await square(number);
    return sum;
  });
  assert.equal(sum, 70210);
});

test("closures that share a key are refused, also across a checkpoint", async () => {
  const looping = async () => {
    for (const page of ["a", "b"]) await call("summary", () => page);
  };
  assert.match(await refusal(looping), /two functions have the key "summary"/);
  const resuming = async () => {
    for (let page = await state(0); page < 2; page++) {
      await call("summary", () => page);
      await checkpoint("page", page + 1);
      await approval("go");
    }
  };
  assert.match(
    await refusal(resuming, { approve: "go" }),
    /before the last checkpoint have the key "summary"/,
  );
});

test("closures may be made again by code that is tried again", async () => {
  let tries = 0;
  const outer = step("outer", async () => {
    const inner = await call("inner", () => tries);
    if (tries++ === 0) throw new Error("once");
    return inner;
  });
  assert.equal((await testRun(() => retryStale(() => outer().catch(() => outer())))).outputs, 0);
});
