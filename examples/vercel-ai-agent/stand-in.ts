// A script in place of a model. It gets a quote for the order that the task names, and asks for that refund.

import { MockLanguageModelV4 } from "ai/test";

const usage = {
  inputTokens: { total: 100, noCache: 100, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 20, text: 20, reasoning: 0 },
};

function calling(toolName: string, input: object) {
  const call = { type: "tool-call" as const, toolCallId: toolName, toolName, input: JSON.stringify(input) };
  return {
    content: [call],
    finishReason: { unified: "tool-calls" as const, raw: undefined },
    usage,
    warnings: [],
  };
}

function saying(text: string) {
  const content = [{ type: "text" as const, text }];
  return { content, finishReason: { unified: "stop" as const, raw: undefined }, usage, warnings: [] };
}

export const standIn = new MockLanguageModelV4({
  doGenerate: async ({ prompt }) => {
    const order = /order-\d+/.exec(JSON.stringify(prompt))?.[0];
    const results = prompt.flatMap((message) => (message.role === "tool" ? message.content : []));
    const [quote, refund] = results.flatMap((part) => (part.type === "tool-result" ? [part.output] : []));
    if (!quote) return calling("quote", { order });
    if (quote.type !== "json") return saying("I found no such order.");
    if (!refund) return calling("refund", { order, cents: (quote.value as { cents: number }).cents });
    return saying(refund.type === "text" ? `I paid ${refund.value}.` : "The refund was refused.");
  },
});
