// A scripted server for OpenAI's chat completions, streamed or not.

import { createOpenAI } from "@ai-sdk/openai";
import { serve } from "../../python/typescript/support.mjs";

export const TOKENS = 120;
const usage = { prompt_tokens: TOKENS - 20, completion_tokens: 20, total_tokens: TOKENS };

/** A script that makes these turns of calls, and then says what they gave. */
export const calling =
  (...turns) =>
  (messages) => {
    const calls = turns[messages.filter(({ role }) => role === "assistant").length];
    const results = messages.filter(({ role }) => role === "tool").map(({ content }) => content);
    return calls ? { text: "So. ", calls } : { text: results.join() };
  };

/**
 * `script(messages)` gives `{ text }`, `{ calls: [[name, input, id?]] }`, or `{ status }`. With `cut`, a stream breaks off
 * after the text: by an "error" event or a "reset". With `held`, it waits there for that promise.
 */
export async function provider(context, script) {
  const requests = [];
  const url = await serve(context, async (_, response, body) => {
    const request = JSON.parse(body);
    requests.push(request);
    const { text, calls, status, cut, held } = script(request.messages);
    const error = { message: "scripted", type: "server_error" };
    if (status)
      return response.writeHead(status, { "retry-after-ms": 1 }).end('{"error": {"message": "scripted"}}');
    const tool_calls = calls?.map(([name, input, id = crypto.randomUUID()], index) => {
      return {
        index,
        id,
        type: "function",
        function: { name, arguments: JSON.stringify(input) },
      };
    });
    const choice = { index: 0, finish_reason: calls ? "tool_calls" : "stop" };
    if (!request.stream) {
      const message = { role: "assistant", content: text, tool_calls };
      return response.end(JSON.stringify({ choices: [{ ...choice, message }], usage }));
    }
    const send = (event) => new Promise((done) => response.write(`data: ${JSON.stringify(event)}\n\n`, done));
    for (const content of text ?? "") await send({ choices: [{ index: 0, delta: { content } }] });
    await held;
    if (cut === "reset") return response.socket.end();
    await send(cut ? { error } : { choices: [{ ...choice, delta: { tool_calls } }], usage });
    response.end("data: [DONE]\n\n");
  });
  return { requests, model: createOpenAI({ baseURL: url, apiKey: "test-key" }).chat("m") };
}
