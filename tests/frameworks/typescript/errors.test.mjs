// The errors of the real libraries, as they are thrown and as they are replayed.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { approval, call, classify } from "agentrun-client";
import { APICallError, generateText } from "ai";
import OpenAI from "openai";
import { resumed, serve } from "../../python/typescript/support.mjs";

const request = { model: "m", max_tokens: 1, messages: [{ role: "user", content: "Hello" }] };
const LIBRARIES = {
  openai: {
    ask: async (options) => new OpenAI({ ...options, maxRetries: 0 }).chat.completions.create(request),
    isRateLimit: (error) =>
      !(error instanceof OpenAI.BadRequestError) && error instanceof OpenAI.RateLimitError,
  },
  anthropic: {
    ask: async (options) => new Anthropic({ ...options, maxRetries: 0 }).messages.create(request),
    isRateLimit: (error) =>
      error instanceof Anthropic.RateLimitError && error.headers.get("retry-after") === "7",
  },
  ai: {
    ask: (options) =>
      generateText({ model: createOpenAI(options).chat("m"), prompt: "Hello", maxRetries: 0 }),
    isRateLimit: (error) => APICallError.isInstance(error) && error.statusCode === 429,
  },
};
const REPLIES = [
  [429, { message: "Slow down" }, "rateLimited"],
  [429, { message: "You exceeded your current quota", code: "insufficient_quota" }, "permission"],
  [400, { message: "Your credit balance is too low" }, "permission"],
  [401, { message: "Bad key" }, "permission"],
  [400, { message: "prompt is too long: 9 tokens > 8 maximum" }, "contextOverflow"],
  [400, { message: "Too much", code: "context_length_exceeded" }, "contextOverflow"],
  [400, { message: "Unknown parameter" }, "transient"],
  [529, { message: "Overloaded", type: "overloaded_error" }, "unavailable"],
  [undefined, undefined, "unavailable"],
];

function answering(context) {
  return serve(context, (request, response) => {
    const [status, error] = REPLIES[request.url.split("/")[1]];
    if (!status) return request.socket.destroy();
    response
      .writeHead(status, { "content-type": "application/json", "retry-after": 7 })
      .end(JSON.stringify({ error }));
  });
}

for (const [name, { ask, isRateLimit }] of Object.entries(LIBRARIES)) {
  test(`the errors of ${name} are classified`, async (context) => {
    const url = await answering(context);
    const failureOf = (index, apiKey) =>
      ask({ baseURL: `${url}/${index}`, apiKey }).then(assert.fail, classify);
    for (const [index, [, , expected]] of REPLIES.entries()) {
      const { failureClass, message } = await failureOf(index, "test-key");
      assert.equal(failureClass, expected, message);
    }
    assert.equal((await failureOf(0, "test-key")).retryAfter, "7000ms");
    assert.equal((await failureOf(0, undefined)).failureClass, "permission");
  });

  test(`a caught error of ${name} is replayed`, async (context) => {
    const options = { baseURL: `${await answering(context)}/0`, apiKey: "test-key" };
    const { steps } = await resumed(async () => {
      const error = await call("ask", () => ask(options)).catch((it) => it);
      assert.deepEqual([classify(error).retryAfter, isRateLimit(error)], ["7000ms", true]);
      await approval("go");
    });
    assert.equal(steps.length, 1);
  });
}
