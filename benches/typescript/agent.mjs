// The TypeScript side of benches/python/typescript.py. The texts come in a file.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { run, step } from "agentrun-client";

const [part, file] = process.argv.slice(2);
const texts = JSON.parse(readFileSync(file, "utf8"));

/** Takes a step for each line of the driver's, and prints its seconds. */
async function steps() {
  const speak = step(
    (number) => `speak/${number}`,
    (number) => texts[number],
  );
  for await (const line of createInterface(process.stdin)) {
    const start = performance.now();
    await speak(Number(line));
    console.log((performance.now() - start) / 1000);
  }
}

/** A tool loop in which each turn is a call of the model and one of a tool, which returns a text. */
async function conversation() {
  const { durableModel, durableTools } = await import("agentrun-client/ai");
  const { generateText, jsonSchema, stepCountIs } = await import("ai");
  let turn = 0;
  const doGenerate = async () => ({
    content: [
      { type: "tool-call", toolCallId: crypto.randomUUID(), toolName: "read", input: `{"page": ${turn++}}` },
    ],
    finishReason: { unified: "tool-calls", raw: "tool_calls" },
    usage: { inputTokens: { total: 500 * turn }, outputTokens: { total: 20 } },
    response: { id: crypto.randomUUID(), modelId: "bench", timestamp: new Date() },
    warnings: [],
  });
  const { steps } = await generateText({
    model: durableModel({
      specificationVersion: "v4",
      provider: "bench",
      modelId: "bench",
      supportedUrls: {},
      doGenerate,
    }),
    tools: durableTools({
      read: { inputSchema: jsonSchema({ type: "object" }), execute: ({ page }) => texts[page] },
    }),
    prompt: "Read on.",
    stopWhen: stepCountIs(texts.length),
  });
  return steps.filter(({ toolResults }, page) => toolResults[0].output === texts[page]).length;
}

await run({ steps, conversation }[part]);
