/** A modal dialog, and the form with which every single decision is sent. */

import * as api from "../api.js";
import { h, render } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { button, loading, note, toast } from "../lib/widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Decision, Outcome, RunRef } from "../types.js" */

/**
 * @param {string} title
 * @param {string} subtitle
 * @param {Child} body
 * @param {HTMLElement} footer
 */
export function openDialog(title, subtitle, body, footer) {
  const dialog = h(
    "dialog",
    { "aria-labelledby": "dialog-title" },
    // Focus starts on the title, so that a stray Enter decides nothing.
    h(
      "header",
      {},
      h("h2", { id: "dialog-title", tabindex: -1, autofocus: true }, title),
      h("p", {}, subtitle),
    ),
    h("div", { class: "dialog-body" }, body),
    footer,
  );
  dialog.addEventListener("close", () => dialog.remove());
  document.body.appendChild(dialog).showModal();
  return dialog;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  return h("label", { class: "field" }, h("span", {}, label, hint && h("small", {}, ` ${hint}`)), control);
}

/** @param {Outcome} outcome */
export const explain = (outcome) => [outcome.reason, outcome.message].filter(Boolean).join(": ");

/**
 * @typedef {object} Choice
 * @property {string} action
 * @property {string} label
 * @property {string} done The toast's text once the decision is applied.
 * @property {"primary" | "danger"} [kind]
 * @property {boolean} [withoutValue]
 */

/**
 * @typedef {object} Form
 * @property {RunRef} run
 * @property {string} request The request id or token, fixed at opening so that no later request is decided.
 * @property {string} title
 * @property {Child} body
 * @property {Choice[]} choices
 * @property {string} [valueLabel] If set, the form has a field with this label for a JSON value.
 * @property {() => Partial<Decision> | undefined} [extra] Further fields, or nothing while they are not ready.
 */

/**
 * @param {Form} form
 * @returns {() => void} To be called when `extra` has changed.
 */
export function openDecision({ run, request, title, body, choices, valueLabel, extra = () => ({}) }) {
  const value = h("textarea", { class: "code", rows: 2, spellcheck: "false" });
  const comment = h("input", { type: "text", maxlength: 4096 });
  const result = h("div", { class: "result" });
  const buttons = h("div", { class: "buttons" });
  const fields = [
    valueLabel && field(valueLabel, value, "JSON, optional"),
    field("Comment", comment, "optional, kept in the journal"),
  ];
  const dialog = openDialog(
    title,
    `${run.namespace} / ${run.name}`,
    [...[body].flat(), fields],
    h("footer", {}, result, buttons),
  );
  let isSent = false;

  function draw() {
    const disabled = isSent || !extra();
    render(
      buttons,
      button("Close", () => dialog.close(), { kind: "quiet" }),
      choices.map((choice) => button(choice.label, () => send(choice), { kind: choice.kind, disabled })),
    );
  }

  /** @param {string} text */
  function fail(text) {
    if (dialog.open) render(result, note("bad", "alert", text));
    else toast("bad", `${run.name}: ${text}`);
  }

  /** @param {Choice} choice */
  async function send({ action, done, withoutValue }) {
    const json = withoutValue ? "" : value.value.trim();
    try {
      if (json) JSON.parse(json);
    } catch (error) {
      value.focus();
      return fail(`The value is not JSON. Text needs double quotes. ${api.messageOf(error)}`);
    }
    isSent = true;
    draw();
    render(result, loading("Waiting for the operator"));
    try {
      const outcome = await api.decide(run, {
        action,
        request,
        value: json,
        comment: comment.value.trim() || undefined,
        ...extra(),
      });
      if (outcome.phase === "Applied") {
        dialog.close();
        return toast("good", `${run.name}: ${done}`);
      }
      if (outcome.phase === "Pending") {
        return render(
          result,
          note(
            "warn",
            "clock",
            `Sent, and not applied yet. It stays in the cluster until the operator takes it up. ${explain(outcome)}`,
          ),
        );
      }
      fail(`Refused. ${explain(outcome)}`);
    } catch (error) {
      fail(sentence(api.messageOf(error)));
    }
    isSent = false;
    draw();
  }

  draw();
  return draw;
}
