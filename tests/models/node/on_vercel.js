// An agent on the Vercel AI SDK. The argument is chat or responses, and may end with -stream.
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [api, streams] = process.argv[2].split("-");

// The tools of tests/python/gateway/agents/service.py.
const served = (name, description, shape) =>
  tool({
    description,
    inputSchema: z.object(shape),
    execute: async (input) => {
      const reply = await fetch(`${process.env.TOOLS_URL}/${name}`, {
        method: "POST",
        body: JSON.stringify(input),
      });
      return reply.json();
    },
  });

const result = await (streams ? streamText : generateText)({
  model: openai[api]("m"),
  system: "You handle refunds.",
  prompt: "Refund A-17",
  tools: {
    lookup: served("lookup", "Looks an order up.", { order: z.string() }),
    refund: served("refund", "Pays a refund.", { order: z.string(), cents: z.number().int() }),
    note: served("note", "Writes a note.", { text: z.string() }),
  },
  stopWhen: stepCountIs(10),
});
console.log(await result.text);
