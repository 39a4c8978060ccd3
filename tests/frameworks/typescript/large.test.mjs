import assert from "node:assert/strict";
import { test } from "node:test";
import { approval, call, step } from "agentrun-client";
import { resumed } from "../../python/typescript/support.mjs";

test("a result of 50 MB is the next step's argument", async () => {
  const measure = step("measure", (text) => text.length);
  const { outputs, steps } = await resumed(async () => {
    const text = await call("large", () => "0123456789".repeat(5_000_000));
    const lengths = [await measure(text), await measure(`${text}!`)];
    await approval("go");
    return lengths;
  });
  assert.deepEqual([outputs, steps.length], [[50_000_000, 50_000_001], 3]);
});
