import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import {
  approval,
  ask,
  call,
  checkpoint,
  effect,
  register,
  signal,
  state,
  step,
  values,
} from "agentrun-client";
import { testRun } from "agentrun-client/testing";
import { Money, sampleError, sampleValue } from "./sample.mjs";
import { keys, pause, refusal, resumed } from "./support.mjs";

register("Money", Money, { encode: (money) => money.cents, decode: (cents) => new Money(cents) });
const SAMPLE = JSON.parse(readFileSync(new URL("sample-1.json", import.meta.url), "utf8"));

function assertIsSample(value) {
  assert.deepEqual(value, sampleValue());
  assert.equal(value.shared[0], value.shared[1].get("same"));
  assert.equal(value.loop.loop, value.loop);
  assert.equal(value.money.cents, 4050n);
}

test("results and states keep what JSON loses, at the first call and in a replay", async () => {
  const [original, seen] = [sampleValue(), []];
  await resumed(async () => {
    seen.push(await call("value", () => original), await state());
    await checkpoint("saved", original);
    await approval("go");
  });
  assert.notEqual(seen[0], original);
  for (const index of [0, 2, 3]) assertIsSample(seen[index]);
});

test("the frozen sample is read, and its key and input are computed again", async () => {
  const send = async (path, body) =>
    (
      await fetch(`${process.env.AGENTRUN_URL}/v1/steps/${path}`, {
        method: "POST",
        body: JSON.stringify(body),
      })
    ).json();
  const unreached = () => assert.fail("the step ran");
  await resumed(async () => {
    if (process.env.AGENTRUN_ATTEMPT === "1") {
      for (const [begin, end, fields] of SAMPLE)
        await send(end, { token: (await send("begin", begin)).token, ...fields });
      await approval("go");
    }
    const list = [{ z: 1, a: new Date(0), skipped: undefined }];
    assertIsSample(await step("value", unreached)(list));
    assert.deepEqual(list.slice(1), ["added"]);
    const error = await call("error", unreached).catch((thrown) => thrown);
    assert.ok(error instanceof sampleError().constructor);
    assert.deepEqual([error.message, error.code, error.cause.name], ["declined", 51, "RangeError"]);
  });
});

test("what cannot be stored is refused with its place", async () => {
  class Page {
    toJSON() {
      return "lossy";
    }
  }
  const cases = [
    [{ pages: [new Page()] }, /result\.pages\[0\] is an instance of Page/],
    [{ toJSON: () => 1 }, /result\.toJSON is a function/],
    [new Map([["a b", Symbol()]]), /result\["a b"\] is a symbol/],
    [{ later: Promise.resolve() }, /result\.later is a promise/],
    [new Array(2), /holes/],
    ["a".match(/a/), /named properties/],
    [new (class extends Map {})(), /an instance of/],
    [{ [Symbol("key")]: 1 }, /symbol as a key/],
    [
      Object.defineProperty({}, "bad", { enumerable: true, get: () => null.x }),
      /result\.bad could not be read/,
    ],
  ];
  await testRun(async () => {
    for (const [index, [value, message]] of cases.entries()) {
      await assert.rejects(
        call(`case/${index}`, () => value),
        { name: "UnstorableValue", message },
      );
    }
    await assert.rejects(
      call("input", () => 1, { client: new Page() }),
      /arguments\[0\]\.client is an instance/,
    );
  });
  assert.match(await refusal(() => ({ mean: 0 / 0 })), /outputs\.mean is NaN/);
});

test("outputs are plain JSON that keeps the content of collections", async () => {
  const outputs = {
    map: new Map([[1, new Set(["a"])]]),
    at: new Date(0),
    none: undefined,
    money: new Money(5n),
  };
  assert.deepEqual((await testRun(() => outputs)).outputs, {
    map: { 1: ["a"] },
    at: "1970-01-01T00:00:00.000Z",
    money: 5,
  });
});

test("a person's integer that a number would round is a bigint", async () => {
  const flags = [
    "--input",
    '{"id": 9007199254740993, "text": ":9007199254740993", "real": 0.12345678901234568}',
  ];
  const main = async (input) => {
    assert.deepEqual(input, { id: 9007199254740993n, text: ":9007199254740993", real: 0.12345678901234568 });
    assert.equal(await signal("id"), -9007199254740993n);
    assert.deepEqual((await ask("limit")).value, { cents: 5 });
  };
  await testRun(main, {
    flags: [...flags, "--signal", "id=-9007199254740993"],
    approve: { limit: { cents: 5 } },
  });
});

test("a step's changes to its arguments are repeated, even those of a failed one", async () => {
  const edit = step("edit", (job) => {
    job.items.sort((a, b) => a.n - b.n)[0].first = true;
    job.seen.add("x");
    job.counts.set("x", 1).delete("old");
    delete job.draft;
  });
  const fail = step("fail", (log) => {
    log.push("tried");
    throw new Error("no");
  });
  const { steps } = await resumed(async () => {
    const [item, log] = [{ n: 1 }, []];
    const job = { items: [{ n: 2 }, item], seen: new Set(), counts: new Map([["old", 1]]), draft: "" };
    await edit(job);
    await assert.rejects(fail(log));
    assert.deepEqual(job, {
      items: [{ n: 1, first: true }, { n: 2 }],
      seen: new Set("x"),
      counts: new Map([["x", 1]]),
    });
    assert.deepEqual([job.items[0] === item, log], [true, ["tried"]]);
    await approval("go");
  });
  assert.equal(steps.length, 2);
});

test("a step sees its arguments as they were at the call", async () => {
  const read = step("read", (query) => query.page);
  const { outputs } = await testRun(() => {
    const query = {};
    return Promise.all([1, 2].map((page) => read(Object.assign(query, { page }))));
  });
  assert.deepEqual(outputs, [1, 2]);
});

test("parallel steps may append to one list, and other shared changes are refused", async () => {
  const append = step("append", async (list, item) => void list.push(await pause(item, item)));
  const lists = [];
  await resumed(async () => {
    const list = [];
    await Promise.all([append(list, 150), append(list, 1)]);
    lists.push(list);
    await approval("go");
  });
  assert.deepEqual(lists[1], lists[0]);
  assert.equal(lists[0].length, 2);
  const count = step("count", (totals, _) => void totals.n++);
  const totals = { n: 0 };
  assert.match(
    await refusal(() => Promise.all([count(totals, 1), count(totals, 2)])),
    /other code changed too/,
  );
  assert.match(await refusal(() => call("date", (date) => date.setTime(1), new Date(0))), /a Date among/);
});

test("a person's result for an effect is read as a stored one", async () => {
  const pay = effect("pay", () => new Date());
  const main = async () => (await pay()).getTime();
  assert.equal((await testRun(main, { crashDuring: "pay", applied: { pay: new Date(5) } })).outputs, 5);
});

test("values hold any bytes under any key, and writes keep their order unawaited", async () => {
  await testRun(async () => {
    const bytes = Buffer.from([0, 255]);
    for (const number of [1, 2, 3]) checkpoint("count", number);
    await values.write({ puts: { "a/ü ?": bytes, "a/gone": bytes, b: bytes } });
    await values.write({ deletes: ["a/gone"] });
    assert.deepEqual(
      [await values.get("a/ü ?"), await values.get("a/gone"), await state()],
      [bytes, undefined, 3],
    );
    assert.deepEqual((await values.page({ prefix: "a/", values: true })).items, [
      { key: "a/ü ?", size: 2, value: bytes },
    ]);
    assert.deepEqual(keys((await values.page({ limit: 1, reverse: true })).items), ["b"]);
  });
});

test("a step that is a method gets its object, and two objects do not share a result", async () => {
  class User {
    constructor(name) {
      this.name = name;
    }
  }
  function greet(word) {
    return `${word} ${this.name}`;
  }
  User.prototype.greet = step("greet", greet);
  const [ann, bob] = [new User("ann"), new User("bob")];
  const { outputs } = await testRun(async () => [
    await ann.greet("hi"),
    await ann.greet("hi"),
    await bob.greet("ho"),
  ]);
  assert.deepEqual(outputs, ["hi ann", "hi ann", "ho bob"]);
  assert.match(await refusal(async () => [await ann.greet("hi"), await bob.greet("hi")]), /share one result/);
});
