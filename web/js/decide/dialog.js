/** A modal dialog, and the form with which every single decision is sent. */

import * as api from "../api.js";
import { isInDoubt, messageOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { pause } from "../lib/pause.js";
import { button, loading, note, toast } from "../lib/widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Decision, Outcome, RunRef } from "../types.js" */

const PENDING_GAP = 2000;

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
export const explain = ({ reason, message }) =>
  reason === "UnknownRequest"
    ? "Someone else has decided, or the run has moved on, since you looked. Close this and look again."
    : message || reason || "";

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
    if (dialog.open) render(result, note("bad", "alert", text));
    else toast("bad", `${run.name}: ${text}`);
    isSent = false;
    draw();
  }

  /** @param {Choice} choice */
  function choose({ action, done, withoutValue }) {
    const json = withoutValue ? "" : value.value.trim();
    try {
      if (json) JSON.parse(json);
    } catch (error) {
      value.focus();
      return fail(`The value is not JSON. Text needs double quotes. ${messageOf(error)}`);
    }
    isSent = true;
    draw();
    const said = comment.value.trim() || undefined;
    send({ id: api.decisionId(), action, request, value: json, comment: said, ...extra(action) }, done);
  }

  /** @type {(decision: Decision, done: string, isRepeat?: boolean) => Promise<void>} */
  async function send(decision, done, isRepeat) {
    render(result, loading("Waiting for the operator"));
    try {
      let outcome = await api.decide(run, decision, isRepeat);
      while (outcome.phase === "Pending") {
        const text = `Sent, and not applied yet. It stays until the operator takes it up. ${explain(outcome)}`;
        if (!dialog.open) return toast("bad", `${run.name}: ${text}`);
        render(result, note("warn", "clock", text));
        await pause(PENDING_GAP);
        outcome = await api.decide(run, decision, true);
      }
      if (outcome.phase !== "Applied") return fail(`Refused. ${refused?.(outcome) ?? explain(outcome)}`);
      dialog.close();
      toast("good", `${run.name}: ${done}`);
    } catch (error) {
      if (!isInDoubt(error)) return fail(`Refused: ${messageOf(error)}`);
      const text = `It is not known whether this was applied. ${messageOf(error)}`;
      if (!dialog.open) return toast("bad", `${run.name}: ${text}`);
      const again = button("Find out", () => send(decision, done, true));
      render(
        result,
        note("warn", "alert", [text, h("small", {}, "Asking again never applies it twice.")], again),
      );
    }
  }

  draw();
  return draw;
}
