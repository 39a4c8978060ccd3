/** The messages of one of a run's queues, the agent's replies, and a box for the next message. */

import * as api from "../api.js";
import { isSensitive, messageOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { Follower } from "../lib/follower.js";
import { count, moment } from "../lib/format.js";
import { empty, loading, note } from "../lib/widgets.js";
import { isFinal, phaseOf } from "../phases.js";
import { composer } from "./composer.js";
import { hidden } from "./reading.js";
import { stream } from "./stream.js";

/** @import { Said } from "../types.js" */
/** @import { RunFeed } from "./feed.js" */

const TURNS_SHOWN = 100;
const LEAST_GAP = 200;
/** The kinds of entry that can change a conversation. */
const SIGNS = ["message", "messageTaken", "asked", "decision", "forked"];

/** @param {Said} said */
function turn({ kind, number, time, by, json, unread }) {
  // Only a string is parsed, since parsing would round numbers.
  const isText = json.startsWith('"');
  const about = [kind === "reply" ? "The agent" : by, moment(time), unread && "not taken yet"];
  return h(
    "li",
    { class: `turn said-${kind}`, "aria-label": `${kind === "reply" ? "Reply" : "Message"} ${number}` },
    h("small", {}, about.filter(Boolean).join(" · ")),
    h("pre", { tabindex: 0, class: !isText && "json" }, isText ? `${JSON.parse(json)}` : json),
  );
}

/**
 * @param {RunFeed} feed
 * @param {AbortSignal} signal Aborted when the view is left.
 */
export function conversationView(feed, signal) {
  const queues = () => feed.run?.status?.messages ?? [];
  let key = feed.run?.status?.pending?.find(({ kind }) => kind === "message")?.key ?? queues()[0]?.key ?? "";
  const choice = h("select", { "aria-label": "Queue", onchange: choose });
  const total = h("span", { class: "muted" });
  const status = h("div", { class: "panel-status" });
  const list = stream(TURNS_SHOWN, turn);
  const box = composer(feed.ref, () => key);
  const closed = h("p", { class: "composer muted" });
  const element = h(
    "section",
    { class: "card panel conversation", "aria-label": "Conversation" },
    h("header", {}, h("h2", { class: "grow" }, "Conversation"), total, choice),
    status,
    list.element,
    box,
    closed,
  );
  const read = new Follower(fetchTurns, draw, LEAST_GAP, signal);
  /** @type {Map<string, Said>} A turn that has not changed keeps its object, and so its element. */
  let known = new Map();

  async function fetchTurns() {
    const queue = key;
    const { messages } = await api.messages(feed.ref, queue, signal);
    const old = known;
    known = new Map(
      messages.map((said) => {
        const identity = [said.key, said.kind, said.number, said.time, said.unread].join(" ");
        return [identity, old.get(identity) ?? said];
      }),
    );
    return { queue, turns: [...known.values()] };
  }

  function choose() {
    key = choice.value;
    draw();
  }

  /** @param {Said[] | undefined} turns */
  function standing(turns) {
    if (isSensitive(read.error)) return hidden(feed, "conversation");
    if (read.error) return note("warn", "alert", `The conversation cannot be read: ${messageOf(read.error)}`);
    if (!turns) return loading("Reading the conversation");
    const first = turns.find(({ kind }) => kind === "message")?.number ?? 1;
    if (first > 1)
      return note(
        "plain",
        "info",
        `This starts at message ${first}. The command messages prints the earlier ones.`,
      );
    return !turns.length && empty("send", "No message yet");
  }

  function whyClosed() {
    if (feed.ref.store) return "A past run takes no messages.";
    if (isFinal(phaseOf(feed.run?.status))) return "The run has finished, and takes no more messages.";
    return feed.may("signal") ? "" : 'To send a message, you need the verb "signal" on the run.';
  }

  function draw() {
    const last = feed.history?.entries.findLast(({ kind }) => SIGNS.includes(kind));
    read.want(`${last?.index} ${key}`);
    const turns = read.value?.queue === key ? read.value.turns : undefined;
    render(total, turns && count(turns.at(-1)?.number ?? 0, "message"));
    render(
      choice,
      queues().map((queue) => h("option", { key: queue.key, value: queue.key }, queue.key)),
    );
    choice.value = key;
    render(status, standing(turns));
    list.show(turns ?? []);
    const why = whyClosed();
    render(closed, why);
    closed.hidden = !why;
    // The outcome of a message that was under way stays in sight.
    box.hidden = Boolean(why) && !box.querySelector(".result > *");
  }

  return { element, draw };
}
