/** The box from which a message is sent to one of a run's queues. */

import * as api from "../api.js";
import { jsonProblem, sendDecision, showFailure } from "../decide/sending.js";
import { h, render } from "../lib/dom.js";
import { button, checkbox } from "../lib/widgets.js";

/** @import { RunRef } from "../types.js" */

/**
 * @param {RunRef} run
 * @param {() => string} queue Gives the key that is chosen.
 */
export function composer(run, queue) {
  const text = h("textarea", {
    rows: 2,
    "aria-label": "Message",
    placeholder: "A message. Ctrl+Enter sends it",
    oninput: draw,
  });
  const result = h("div", { class: "result" });
  const controls = h("div", { class: "controls" });
  const element = h("div", { class: "composer" }, result, text, controls);
  let isJson = false;
  /** While a message's outcome is unknown, it can be neither edited nor sent under another id. */
  let isSent = false;

  const canSend = () => !isSent && text.value.trim() !== "";

  text.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.isComposing) send();
  });

  /** @param {string} why */
  function failed(why) {
    showFailure(result, run.name, why);
    isSent = false;
    draw();
  }

  function applied() {
    render(result);
    text.value = "";
    isSent = false;
    draw();
  }

  function send() {
    if (!canSend()) return;
    const value = isJson ? text.value.trim() : JSON.stringify(text.value);
    const problem = jsonProblem("message", value);
    if (problem) return failed(problem);
    isSent = true;
    text.focus();
    draw();
    const decision = { id: api.decisionId(), action: "Signal", request: "message", key: queue(), value };
    sendDecision(run, decision, { result, applied, failed });
  }

  function draw() {
    text.readOnly = isSent;
    render(
      controls,
      checkbox("As JSON", isJson, (isOn) => {
        isJson = isOn;
      }),
      button("Send", send, { kind: "primary", icon: "send", disabled: !canSend() }),
    );
  }

  draw();
  return element;
}
