/** The calls through the gateway, as a conversation with what each has cost. */

import * as api from "../api.js";
import { isSensitive, messageOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { amount, clock, count, dollars } from "../lib/format.js";
import { pause } from "../lib/pause.js";
import { empty, loading, note } from "../lib/widgets.js";
import { hidden } from "./reading.js";
import { stream } from "./stream.js";

/** @import { Call } from "../types.js" */
/** @import { RunFeed } from "./feed.js" */

const CALLS_SHOWN = 50;
const LEAST_GAP = 300;
const RETRY_GAP = 3000;
const SPEAKERS = ["system", "user", "assistant", "failed"];

/** @param {Record<string, number>} usage */
const cost = ({ inputTokens = 0, outputTokens = 0, costUsd }) =>
  `${amount(inputTokens)} tokens in, ${amount(outputTokens)} out${costUsd === undefined ? "" : ` · ${dollars(costUsd)}`}`;

/** @param {Call} call */
function callView({
  number,
  after,
  time,
  attempt,
  provider,
  model,
  usage,
  estimated,
  withheld,
  open,
  lines,
}) {
  const origin = [
    provider,
    model,
    `attempt ${attempt}`,
    clock(time),
    after && after + 1 !== number && `after call ${after}`,
    !after && number > 1 && lines.some(({ label }) => label === "user") && "a new conversation",
  ];
  return h(
    "li",
    { class: "call", "aria-label": `Call ${number}` },
    h(
      "header",
      {},
      h("b", {}, `Call ${number}`),
      h("small", { class: "grow" }, origin.filter(Boolean).join(" · ")),
      h("small", {}, open ? "no answer yet" : cost(usage), estimated && ", estimated"),
    ),
    lines.map(({ label, text }) =>
      h(
        "div",
        { class: `turn from-${SPEAKERS.includes(label) ? label : "tool"}` },
        h("small", {}, label),
        h("pre", { tabindex: 0 }, text),
      ),
    ),
    withheld && note("warn", "info", "The agent has not been given these tool calls."),
  );
}

/**
 * @param {RunFeed} feed
 * @param {AbortSignal} signal Aborted when the view is left.
 */
export function transcriptView(feed, signal) {
  const total = h("span", { class: "muted" });
  const status = h("div", { class: "panel-status" });
  const list = stream(CALLS_SHOWN, callView);
  const element = h(
    "section",
    { class: "card panel", "aria-label": "Transcript" },
    h("header", {}, h("h2", { class: "grow" }, "Model calls"), total),
    status,
    list.element,
  );
  /** @type {Call[]} */
  let calls = [];
  /** How many entries the timeline had at the last read. */
  let readAt = -1;
  let isReading = false;

  async function read() {
    const unsettled = calls.slice(-CALLS_SHOWN).find(({ open, withheld }) => open || withheld);
    const from = unsettled ? unsettled.number - 1 : calls.length;
    const reply = await api.transcript(feed.ref, from, signal);
    calls = calls.slice(0, from).concat(reply.calls);
    render(total, calls.length > 0 && `${count(calls.length, "call")} · ${cost(reply.usage)}`);
    render(
      status,
      !calls.length &&
        empty("info", "No call to a model", "Calls appear here if they go through the gateway."),
    );
    list.show(calls);
  }

  async function draw() {
    const entries = feed.history?.total ?? 0;
    if (isReading || signal.aborted || entries === readAt) return;
    isReading = true;
    readAt = entries;
    const began = performance.now();
    try {
      await read();
      // A long transcript that keeps growing is read less often.
      await pause(Math.max(LEAST_GAP, performance.now() - began), signal);
    } catch (error) {
      if (isSensitive(error)) return render(status, hidden(feed, "transcript"));
      render(status, note("warn", "alert", `The transcript cannot be read: ${messageOf(error)}`));
      readAt = -1;
      await pause(RETRY_GAP, signal);
    }
    isReading = false;
    draw();
  }

  render(status, loading("Reading the transcript"));
  return { element, draw };
}
