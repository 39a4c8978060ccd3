// A refund agent: an ordinary tool loop of the Vercel AI SDK, with its model, tools and approvals made durable.

import { openai } from "@ai-sdk/openai";
import { Permanent, run } from "agentrun-client";
import { durableApproval, durableModel, durableTools } from "agentrun-client/ai";
import { generateText, stepCountIs } from "ai";
import { standIn } from "./stand-in.ts";
import { findRefund, tools } from "./tools.ts";

function chooseModel() {
  if (!process.env.OPENAI_BASE_URL) {
    console.log("OPENAI_BASE_URL is not set, so a scripted stand-in plays the model.");
    return standIn;
  }
  if (!process.env.OPENAI_MODEL)
    throw new Permanent("OPENAI_BASE_URL is set, so OPENAI_MODEL must name a model");
  return openai.chat(process.env.OPENAI_MODEL);
}

await run(async ({ task }: { task: string }) => {
  const { text } = await generateText({
    model: durableModel(chooseModel()),
    tools: durableTools(tools, {
      refund: { kind: "reconcile", key: ({ order }) => `refund/${order}`, timeout: "15s", probe: findRefund },
    }),
    toolApproval: durableApproval({ refund: "user-approval" }),
    prompt: task,
    stopWhen: stepCountIs(10),
    maxRetries: 0, // After a 429 the run waits without a pod.
  });
  return { answer: text };
});
