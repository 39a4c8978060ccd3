/** Shows the whole text of a pending request, and answers it. */

import * as api from "../api.js";
import { h, render } from "../lib/dom.js";
import { Loader } from "../lib/loader.js";
import { button, facts, loading, note, quoted, when } from "../lib/widgets.js";
import { openDecision } from "./dialog.js";

/** @import { Pending, Question, RunRef } from "../types.js" */
/** @import { Choice } from "./dialog.js" */

/** @type {Record<string, {title: string, verb: string, about?: string, valueLabel?: string, choices: Choice[]}>} */
const KINDS = {
  approval: {
    title: "Approval",
    verb: "Review",
    valueLabel: "Value for the agent",
    choices: [
      { action: "Reject", label: "Reject", done: "rejected", kind: "danger" },
      { action: "Approve", label: "Approve", done: "approved", kind: "primary" },
    ],
  },
  signal: {
    title: "Signal",
    verb: "Signal",
    valueLabel: "Value for the agent",
    choices: [{ action: "Signal", label: "Send signal", done: "signal sent", kind: "primary" }],
  },
  unknownEffect: {
    title: "Effect in doubt",
    verb: "Resolve",
    about:
      "This effect was begun, and nothing shows whether it happened. Check that the old pod is gone, then ask the provider. If it did not happen, it runs again.",
    valueLabel: "Its result, if it happened",
    choices: [
      {
        action: "MarkNotApplied",
        label: "It did not happen",
        done: "marked as not applied",
        withoutValue: true,
      },
      { action: "MarkApplied", label: "It happened", done: "marked as applied" },
    ],
  },
  divergedEffect: {
    title: "Diverged effect",
    verb: "Resolve",
    about:
      "The agent now asks for this with another input than it happened with, or its recorded failure cannot be replayed. The run's message says which.",
    choices: [
      {
        action: "MarkNotApplied",
        label: "Do it a second time",
        done: "the effect will happen again",
        kind: "danger",
      },
      {
        action: "MarkApplied",
        label: "Keep the recorded result",
        done: "the recorded result stands",
        kind: "primary",
      },
    ],
  },
};

/** @param {Pending} request */
export const isAnswerable = (request) => request.kind in KINDS;

/** @param {Pending} request */
export const titleOf = (request) => KINDS[request.kind]?.title ?? "Sleep";

/**
 * @param {RunRef} run
 * @param {Pending} request
 * @param {"primary"} [look]
 */
export function answerButton(run, request, look) {
  const kind = KINDS[request.kind];
  if (!kind) return undefined;
  const open = () => {
    const { title, about, valueLabel, choices } = kind;
    const body = [
      about && h("p", {}, about),
      facts([
        ["Key", h("code", {}, request.key)],
        ["Request", h("code", {}, request.id)],
        ["Timeout", when(request.until)],
      ]),
      request.kind !== "signal" && wholeText(run, request),
    ];
    openDecision({ run, request: request.id, title, body, valueLabel, choices });
  };
  return button(kind.verb, open, { kind: look });
}

/**
 * @param {RunRef} run
 * @param {Pending} request
 */
function wholeText(run, request) {
  const element = h("div", { class: "stack" });
  /** @type {Loader<{requests: Question[]}>} */
  const asked = new Loader(draw);
  const subjectLabel = request.kind === "approval" ? "Subject" : "Input";
  let reveal = false;

  /** @type {(label: string, text?: string | null) => HTMLElement | undefined} */
  const part = (label, text) =>
    text ? h("div", { class: "field", key: label }, h("span", {}, label), quoted(text)) : undefined;

  function content() {
    const start = part(`${subjectLabel}, at most its first 256 bytes`, request.subject);
    if (asked.error) {
      return [
        start,
        note("warn", "lock", [
          h("b", {}, "You are not seeing the whole request. "),
          `It is in the journal, which cannot be read: ${asked.error.message}. You can still decide.`,
        ]),
      ];
    }
    if (!asked.value) return [start, loading("Reading the whole request")];
    const question = asked.value.requests.find(({ id }) => id === request.id);
    if (!question) return [start, note("warn", "alert", "This request is no longer pending.")];
    if (question.sensitive && !reveal) {
      const show = () => {
        reveal = true;
        draw();
      };
      return note(
        "plain",
        "lock",
        "The agent marked this text as sensitive.",
        button("Reveal", show, { icon: "eye" }),
      );
    }
    if (!question.subject && !question.details)
      return note("plain", "info", "The agent gave no text with it.");
    return [part(subjectLabel, question.subject), part("Details", question.details)];
  }

  function draw() {
    asked.want(`${reveal}`, (signal) => api.requests(run, reveal, signal));
    render(element, content());
  }

  draw();
  return element;
}
