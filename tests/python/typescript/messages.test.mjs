import assert from "node:assert/strict";
import { test } from "node:test";
import { call, checkpoint, effect, Inbox, receive, state } from "agentrun-client";
import { testRun } from "agentrun-client/testing";

const messages = { chat: ["one", { two: 2 }, "bye"] };
const answer = effect(
  (number) => `answer/${number}`,
  (number, value) => `${number}: ${JSON.stringify(value)}`,
);

const agents = {
  async "replays from the start"() {
    const [inbox, heard] = [new Inbox("chat", { greeting: "Hello" }), []];
    for await (const { number, value } of inbox) {
      if (value === "bye") return heard;
      heard.push(value);
      inbox.reply(await answer(number, value));
    }
  },
  async "resumes from checkpoints"() {
    const saved = await state({ inbox: new Inbox("chat", { greeting: "Hello" }), heard: [] });
    for await (const { number, value } of saved.inbox) {
      if (value === "bye") return saved.heard;
      saved.heard.push(value);
      saved.inbox.reply(await answer(number, value));
      await checkpoint("answered", saved);
    }
  },
  async "keeps the number itself"() {
    for (let { number, reply, heard } = await state({ number: 1, reply: "Hello", heard: [] }); ; ) {
      const { value } = await receive("chat", number, { reply });
      if (value === "bye") return heard;
      heard.push(value);
      reply = await answer(number++, value);
      await checkpoint("answered", { number, reply, heard });
    }
  },
};

for (const [kind, agent] of Object.entries(agents)) {
  test(`an agent that ${kind} handles each message once through crashes`, async () => {
    const run = await testRun(agent, { messages, crashBefore: "answer/1", crashAfter: "answer/2" });
    assert.deepEqual(run.outputs, ["one", { two: 2 }]);
    assert.deepEqual(
      run.effects.map((it) => it.result),
      ['1: "one"', '2: {"two":2}'],
    );
    assert.deepEqual(run.replies, { chat: ["Hello", '1: "one"', '2: {"two":2}'] });
  });
}

test("whatever would skip a message or handle it twice is refused", async () => {
  const main = async () => {
    const inbox = new Inbox("chat");
    assert.throws(() => inbox.reply(), /no message to reply to/);
    await assert.rejects(receive("chat", 2), /none can be left out/);
    await assert.rejects(receive("chat"), /whole number from 1/);
    const coming = inbox.receive();
    await assert.rejects(inbox.receive(), /awaited already/);
    await coming;
    await assert.rejects(inbox.receive(), /message 1 of "chat" has no reply yet/);
    await assert.rejects(checkpoint("early", { inbox }), /Reply first/);
    inbox.reply();
    await assert.rejects(checkpoint("lacking", { handled: 1 }), /lacks the Inbox/);
    await assert.rejects(new Inbox("chat").receive(), /would give it again/);
    await call("inside", () => assert.rejects(inbox.receive(), /inside the step "inside"/));
    return inbox.handled;
  };
  assert.equal((await testRun(main, { messages: { chat: ["one"] } })).outputs, 1);
});

test("a resumed agent that makes a new Inbox escalates", async () => {
  const main = async () => {
    await state();
    const inbox = new Inbox("chat");
    for await (const _ of inbox) {
      inbox.reply();
      await checkpoint("answered", new Map([["deep", [inbox]]]));
    }
  };
  const { status } = await testRun(main, { messages: { chat: [1, 2] }, expect: "PermanentFailure" });
  assert.match(status.message, /message 1 of "chat" has been handled/);
});
