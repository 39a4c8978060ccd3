// Compiled and never run: what the types must accept, and what they must refuse.

import { openai } from "@ai-sdk/openai";
import {
  approval,
  call,
  effect,
  Inbox,
  join,
  map,
  observation,
  race,
  sleep,
  spawn,
  state,
  step,
} from "agentrun-client";
import { durableApproval, durableModel, durableTools } from "agentrun-client/ai";
import { testRun } from "agentrun-client/testing";
import { streamText, ToolLoopAgent, tool } from "ai";
import { z } from "zod";

const quote = observation("quote", async (order: number) => order * 1.5, { maxAge: "5m" });
const pay = effect(
  (order) => `refund/${order.toFixed()}`,
  async (order: number, amount: number) => `${order}: ${amount}`,
  {
    kind: "reconcile",
    timeout: "30s",
    probe: async (order) => `${order}`,
    uses: (order) => [quote.key(order)],
  },
);
export const receipt: string = await pay(1, await quote(1));
export const length: number = await call("length", (text: string) => text.length, "text");
export const isApproved: boolean = await approval("pay");
export const count: number = (await state({ count: 0 })).count;
effect("mail", async () => {}, { kind: "reconcile", timeout: "1s", probe: async () => true });

const child = await spawn<number>("count", { text: "a b" });
export const counts: number[] = [
  await child.result(),
  (await race([child])).outputs,
  ...(await join([child])),
];
export const titles: string[] = await map("title", [{ id: 1 }], { key: (book) => book.id, limit: 2 });
for await (const { value } of new Inbox<string>("chat")) value.trim();

// @ts-expect-error: the spawn lacks its await
await join([spawn("count")]);
// @ts-expect-error: an argument has the wrong type
await step("double", (value: number) => value * 2)("2");
// @ts-expect-error: the probe returns something else than the effect
effect("pay", async () => "receipt", { kind: "reconcile", timeout: "1s", probe: async () => 1 });
// @ts-expect-error: there is no probe
effect("pay", async () => "receipt", { kind: "reconcile", timeout: "1s" });
// @ts-expect-error: a duration needs its unit
await sleep("pause", 1000);
// @ts-expect-error: the input is not that of main
await testRun((input: { order: number }) => input, { input: { order: "17" } });

const model = durableModel(openai("m"));
const tools = {
  refund: tool({ inputSchema: z.object({ cents: z.number() }), execute: async ({ cents }) => `${cents}` }),
};
new ToolLoopAgent({
  model,
  tools: durableTools(tools, { refund: { kind: "idempotent", key: ({ cents }) => cents.toFixed() } }),
  toolApproval: durableApproval({
    refund: ({ cents }: { cents: number }) => (cents > 100 ? "user-approval" : "approved"),
  }),
});
streamText({
  model,
  tools: durableTools(tools, { refund: { kind: "once" } }),
  toolApproval: durableApproval(({ toolCall }) =>
    toolCall.toolName === "refund" ? "user-approval" : undefined,
  ),
  prompt: "Refund it.",
});
// @ts-expect-error: there is no such tool
durableTools(tools, { refnud: { kind: "once" } });
