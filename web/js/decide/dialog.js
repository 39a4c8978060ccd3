/** A modal dialog, and the form with which every single decision is sent. */

import * as api from "../api.js";
import { h, render } from "../lib/dom.js";
import { button, toast } from "../lib/widgets.js";
import { jsonProblem, sendDecision, showFailure } from "./sending.js";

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
 * @property {Choice[]} choices With none, the dialog only shows its body.
 * @property {string} [valueLabel] If set, the form has a field with this label for a JSON value.
 * @property {(action: string) => Partial<Decision> | undefined} [extra] Further fields, or nothing while the
 *   action cannot be taken.
 * @property {(outcome: Outcome) => string | undefined} [refused] May give its own words for a refusal.
 */

/**
 * @param {Form} form
 * @returns {() => void} To be called when `extra` has changed.
 */
export function openDecision({
  run,
  request,
  title,
  body,
  choices,
  valueLabel,
  extra = () => ({}),
  refused,
}) {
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
    [...[body].flat(), choices.length > 0 && fields],
    h("footer", {}, result, buttons),
  );
  /** While a decision's outcome is unknown, no other can be sent. */
  let isSent = false;

  function draw() {
    value.disabled = comment.disabled = isSent;
    render(
      buttons,
      button("Close", () => dialog.close(), { kind: "quiet" }),
      choices.map((choice) =>
        button(choice.label, () => choose(choice), {
          kind: choice.kind,
          disabled: isSent || !extra(choice.action),
        }),
      ),
    );
  }

  /** @param {string} text */
  function fail(text) {
    showFailure(result, run.name, text);
    isSent = false;
    draw();
  }

  /** @param {Choice} choice */
  function choose({ action, done, withoutValue }) {
    const json = withoutValue ? "" : value.value.trim();
    const problem = jsonProblem("value", json);
    if (problem) {
      value.focus();
      return fail(problem);
    }
    isSent = true;
    draw();
    const said = comment.value.trim() || undefined;
    const decision = { id: api.decisionId(), action, request, value: json, comment: said, ...extra(action) };
    const applied = () => {
      dialog.close();
      toast("good", `${run.name}: ${done}`);
    };
    sendDecision(run, decision, { result, applied, failed: fail, refused });
  }

  draw();
  return draw;
}
