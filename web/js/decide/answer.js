/** Shows the whole text of a pending request, and answers it. */

import * as api from "../api.js";
import { h, render } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { Loader } from "../lib/loader.js";
import { button, code, facts, loading, note, revealNote, when } from "../lib/widgets.js";
import { factsOf, labelOf, partView } from "../run/parts.js";
import { field, openDecision } from "./dialog.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Pending, Question, RunRef } from "../types.js" */
/** @import { Choice } from "./dialog.js" */

/** A request with more lines or characters than this may not fit in the dialog. */
const SHORT = { lines: 12, characters: 800 };

/** @type {Record<string, {title: string, open: string, verb: string, about?: string, valueLabel?: string, choices: Choice[]}>} */
const KINDS = {
  approval: {
    title: "Approval",
    open: "Review",
    verb: "approve",
    valueLabel: "Value for the agent",
    choices: [
      { action: "Reject", label: "Reject", done: "rejected", kind: "danger" },
      { action: "Approve", label: "Approve", done: "approved", kind: "primary" },
    ],
  },
  signal: {
    title: "Signal",
    open: "Signal",
    verb: "signal",
    valueLabel: "Value for the agent",
    choices: [{ action: "Signal", label: "Send signal", done: "signal sent", kind: "primary" }],
  },
  message: {
    title: "Message",
    open: "Reply",
    verb: "signal",
    choices: [{ action: "Signal", label: "Send", done: "message sent", kind: "primary" }],
  },
  unknownEffect: {
    title: "Effect in doubt",
    open: "Resolve",
    verb: "resolve",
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
    open: "Resolve",
    verb: "resolve",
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
export const titleOf = (request) =>
  KINDS[request.kind]?.title ?? (request.kind === "children" ? "Children" : "Sleep");

/**
 * @param {RunRef} run
 * @param {Pending} request
 * @param {string[]} verbs What the person may do to the run.
 * @param {"primary"} [look]
 */
export function answerButton(run, request, verbs, look) {
  const kind = KINDS[request.kind];
  const open = () => openRequest(run, request, verbs);
  if (kind && verbs.includes(kind.verb)) return button(kind.open, open, { kind: look });
  return kind && verbs.includes("inspect") && button("Read", open);
}

/** @type {(run: RunRef, request: Pending, verbs: string[]) => void} */
export function openRequest(run, request, verbs) {
  const kind = KINDS[request.kind];
  if (!kind) return;
  const mayDecide = verbs.includes(kind.verb);
  const mayRead = request.kind !== "signal" && (mayDecide || verbs.includes("inspect"));
  const text = h("div", { class: "stack" });
  const message = request.kind === "message" && h("textarea", { rows: 3, oninput: () => changed() });
  /** @type {Loader<{requests: Question[]}>} */
  const asked = new Loader(draw);
  let reveal = false;

  const question = () => asked.value?.requests.find(({ id }) => id === request.id);
  const isHidden = () => question()?.sensitive && !reveal;
  const isWhole = () => question() && !isHidden();
  const start = () =>
    request.subject && partView({ name: "subject", text: request.subject }, "At most its first 256 bytes");

  const changed = openDecision({
    run,
    request: request.id,
    title: kind.title,
    body: [
      !mayDecide &&
        note(
          "plain",
          "lock",
          run.store
            ? "A past run cannot be changed."
            : `To decide this, you need the verb "${kind.verb}" on the run.`,
        ),
      kind.about && h("p", {}, kind.about),
      facts([
        ["Key", code(request.key)],
        ["Request", code(request.id)],
        ["Timeout", when(request.until)],
      ]),
      text,
      mayDecide && message && field("Your message", message),
    ],
    valueLabel: kind.valueLabel,
    choices: mayDecide ? kind.choices : [],
    extra(action) {
      if (message) return message.value.trim() ? { value: JSON.stringify(message.value) } : undefined;
      return action !== "Approve" || isWhole() ? {} : undefined;
    },
  });

  function content() {
    if (!mayRead) return start();
    asked.want(`${reveal}`, (signal) => api.requests({ ...run, reveal }, signal));
    if (asked.error) {
      const consequence = request.kind === "approval" ? ", so it cannot be approved here" : "";
      const why = [
        h("b", {}, `You are not seeing the whole request${consequence}. `),
        h("small", {}, asked.error.message),
      ];
      return [
        note(
          "bad",
          "alert",
          why,
          button("Try again", () => asked.retry()),
        ),
        start(),
      ];
    }
    if (!asked.value) return loading("Reading the whole request");
    const found = question();
    if (!found) return note("warn", "alert", "This request is no longer pending.");
    const show = () => {
      reveal = true;
      draw();
    };
    const hint = isHidden() && revealNote("The agent marked this text as sensitive.", show);
    if (!found.effect) return hint || wholeText(found, message ? "The agent's last reply" : "Subject");
    return [
      facts([...factsOf(found.effect), ["Node", found.effect.node]]),
      hint,
      found.effect.parts.map((part) => partView(part, labelOf(part.name))),
    ];
  }

  function draw() {
    render(text, content());
    changed();
  }

  draw();
}

/** @type {(question: Question, label: string) => Child} */
function wholeText({ subject, details }, label) {
  if (!subject && !details) return note("plain", "info", "The agent gave no text with it.");
  const all = [subject, details].filter(Boolean).join("\n");
  const lines = all.split("\n").length;
  const isLong = lines > SHORT.lines || all.length > SHORT.characters;
  const size = `${count(all.length, "character")} in ${count(lines, "line")}`;
  return [
    isLong && note("warn", "down", `This request has ${size}. Read on to its end.`),
    subject && partView({ name: "subject", text: subject }, label),
    details && partView({ name: "details", text: details }, "Details"),
    isLong && h("small", {}, "The request ends here."),
  ];
}
