import assert from "node:assert/strict";
import { test } from "node:test";
import {
  approval,
  Child,
  ChildFailed,
  ChildResult,
  call,
  cancel,
  checkpoint,
  Final,
  first,
  Inbox,
  info,
  join,
  map,
  race,
  settle,
  signal,
  spawn,
  spawnEach,
  state,
  step,
} from "agentrun-client";
import { testRun } from "agentrun-client/testing";
import { keys, pause, refusal } from "./support.mjs";

/** A child gives its input back, unless that tells it to fail, to never end or to tell about itself. */
async function asChild(input) {
  if (input === "fail") throw new Final("no luck");
  if (input === "hang") await signal("never");
  return input === "info" ? info() : input;
}

const family = (parent) => async (input) => ((await info()).parent ? asChild(input) : parent());
const runFamily = (parent, { spec, ...options } = {}) =>
  testRun(family(parent), { spec: { children: {}, ...spec }, ...options });

test("map gives the outputs in order through a crash, and shares the budget among its items", async () => {
  const parent = async () => {
    const outputs = await map("part", [{ a: [1.5, null] }, "info", "é"], { limit: 1 });
    return { outputs: await call("after", () => outputs), runId: (await info()).runId };
  };
  const run = await runFamily(parent, { spec: { "budget.usage.tokens": 400 }, crashBefore: "after" });
  const [plain, { parent: lineage, budget }, text] = run.outputs.outputs;
  assert.deepEqual([plain, text, budget.usage], [{ a: [1.5, null] }, "é", { tokens: 100 }]);
  assert.deepEqual(lineage, { runId: run.outputs.runId, key: "part/1", depth: 1 });
  assert.deepEqual([keys(run.children), run.status.children.succeeded], [["part/0", "part/1", "part/2"], 3]);
});

test("results that are awaited together share one wait, so the parent starts only once more", async () => {
  const parent = async () => {
    const early = await Promise.all([spawn("n/0", 0), spawn("n/1", 1)]);
    const late = ["a", "b"].map(async (key) => (await spawn(key, key)).result());
    return Promise.all([...[...early, ...early].map((child) => child.result()), ...late]);
  };
  const { outputs, status, calls } = await runFamily(parent);
  assert.deepEqual([outputs, status.attempt], [[0, 1, 0, 1, "a", "b"], 2]);
  assert.deepEqual(keys(calls.filter((it) => it.outcome === "stopped")), ["n/0 and 3 more"]);
});

test("Promise.race and Promise.any over results go by the order in which the children ended", async () => {
  const parent = async () => {
    const children = await spawnEach("runner", ["fail", "second", "third"], { limit: 1 });
    const results = () => children.toReversed().map((child) => child.result());
    return Promise.all([Promise.race(results()).catch((error) => error.name), Promise.any(results())]);
  };
  assert.deepEqual((await runFamily(parent)).outputs, ["ChildFailed", "second"]);
});

test("a failed child is never a result", async () => {
  const parent = async () => {
    const [good, bad] = await spawnEach("try", ["good", "fail"], { key: (item) => item });
    const [fine, failed] = await settle([good, "try/fail"]);
    assert.deepEqual([{ ...fine }.outputs, failed.succeeded, failed.phase], ["good", false, "Failed"]);
    assert.throws(() => failed.outputs, ChildFailed);
    for (const waiting of [() => bad.result(), () => first([bad]), () => race([bad])])
      await assert.rejects(waiting, ChildFailed);
    assert.equal((await first([bad], { check: false })).key, "try/fail");
    await join([good, bad]);
  };
  assert.match(await refusal(family(parent), { spec: { children: {} } }), /"try\/fail" .* Failed: .*no luck/);
});

test("first leaves the others running, and race and cancel end them", async () => {
  const parent = async () => {
    const [a, b, quick] = await spawnEach("runner", ["hang", "hang", "quick"]);
    const winners = [await first([a, b, quick]), await race([a, quick])];
    const ends = await cancel([a, b, quick, b]);
    return [winners.map((it) => it.outputs), ends.map((it) => it.phase), await join([])];
  };
  assert.deepEqual((await runFamily(parent)).outputs, [
    ["quick", "quick"],
    ["Cancelled", "Cancelled", "Succeeded", "Cancelled"],
    [],
  ]);
});

test("handles, results and a caught ChildFailed survive a step's replay and a checkpoint", async () => {
  const parent = async () => {
    let saved = await state();
    if (!saved) {
      saved = { children: await call("start", () => spawnEach("part", ["good", "fail"])) };
      await checkpoint("started", saved);
    }
    const ends = await call("ends", () => settle(saved.children));
    const error = await call("joined", () => join(saved.children)).catch((error) => error);
    const fallback = await (await spawn("fallback", "spare")).result();
    assert.throws(() => ends[1].outputs, ChildFailed);
    return [ends[0].outputs, error instanceof ChildFailed && keys(error.results), fallback];
  };
  const { outputs, status } = await runFamily(parent, { crashDuring: "start" });
  assert.deepEqual([outputs, status.children.succeeded], [["good", ["part/1"], "spare"], 2]);
});

test("a step that a timer has beaten to a spawn does not win when the parent resumes", async () => {
  let tries = 0;
  const slow = step("slow", () => pause(tries++ ? 0 : 300, "step"));
  const parent = async () => (await spawn("next", await Promise.race([slow(), pause(20, "timer")]))).result();
  assert.equal((await runFamily(parent, { crashDuring: "slow" })).outputs, "timer");
});

test("bad input is refused before any child is spawned", async () => {
  const parent = async () => {
    for (const [mistake, message] of [
      [() => map("m", [1, { at: new Date() }]), /"m\/1" .* input\.at is an instance of Date/],
      [() => map("m", [1, [undefined]]), /input\[0\] is undefined/],
      [() => map("m", [1, 2 ** 60]), /JSON would change/],
      [() => map("m", [1, Number.NaN]), /is NaN/],
      [() => map("m", [1, "x".repeat(256 << 10)]), /256 KiB/],
      [() => map("m", [1, "1"], { key: (item) => item }), /several items have the key "m\/1"/],
      [() => map("m", [{}], { key: (item) => item.id }), /key must return/],
      [() => map("m", "text"), /must be an array/],
      [() => map("m", [1], { limit: 0 }), /limit must be/],
      [() => map("m", [1], (item) => item), /options must be an object/],
      [() => spawn(`m/${{}}`), /made from an object/],
      [() => spawn("m", 1, { limt: 1 }), /no option "limt"/],
      [() => spawn("m", 1, { template: "other" }), /the child "m" was refused/],
      [() => join([Promise.resolve()]), /lacks an await/],
      [() => join(["unknown"]), /no child has been spawned/],
      [() => race([]), /takes 1 to 1000/],
    ])
      await assert.rejects(mistake, message);
  };
  assert.deepEqual((await runFamily(parent)).children, []);
});

test("one key with two inputs stops the run, and an approval that lacks its await spawns nothing", async () => {
  await runFamily(() => Promise.all([1, 2].map((item) => spawn("same", item))), { expect: "ReplayDiverged" });
  const careless = () => approval("hire") && spawn("worker");
  assert.deepEqual((await runFamily(careless, { reject: "hire", expect: "PermanentFailure" })).children, []);
});

test("a handle, a result and an inbox keep their stored forms", async () => {
  const child = { key: "a", runId: "a-1" };
  const ended = { ...child, phase: "Succeeded", reason: "Completed", message: "", usage: {}, outputs: 1 };
  const made = () => [new Child("a", "a-1"), new ChildResult(ended), new Inbox("chat", { greeting: "Hi" })];
  assert.deepEqual((await testRun(() => call("made", made).then(() => {}))).steps[0].result, [
    { $js: "class:agentrun.dev/child", value: child },
    { $js: "class:agentrun.dev/child-result", value: { ...ended, succeeded: true } },
    { $js: "class:agentrun.dev/inbox", value: { key: "chat", handled: 0, reply: "Hi" } },
  ]);
});
