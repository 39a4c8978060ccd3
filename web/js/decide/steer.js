/** Retry, cancel and early signal, which name the run's decision token and no request; and suspension. */

import * as api from "../api.js";
import { messageOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { note, toast } from "../lib/widgets.js";
import { field, openDecision } from "./dialog.js";

/** @import { RunRef } from "../types.js" */

/** @type {(run: RunRef, token: string) => void} */
export function openRetry(run, token) {
  openDecision({
    run,
    request: token,
    title: "Retry",
    body: h(
      "p",
      {},
      "The run resumes from its last checkpoint, with its failures, disruptions and deferrals refilled. Time and usage are not refilled.",
    ),
    choices: [{ action: "Retry", label: "Retry", done: "retried", kind: "primary" }],
  });
}

/** @type {(run: RunRef, token: string) => void} */
export function openCancel(run, token) {
  openDecision({
    run,
    request: token,
    title: "Cancel the run",
    body: h(
      "p",
      {},
      "This stops the agent and ends the run for good. Effects that have happened are not undone.",
    ),
    choices: [{ action: "Cancel", label: "Cancel the run", done: "cancelled", kind: "danger" }],
  });
}

/** @type {(run: RunRef, token: string) => void} */
export function openEarlySignal(run, token) {
  const key = h("input", { type: "text", class: "code", maxlength: 512, spellcheck: "false" });
  const warning = h("div", { class: "stack" });
  const hasEdgeSpace = () => key.value !== key.value.trim();
  const changed = openDecision({
    run,
    request: token,
    title: "Signal",
    body: [h("p", {}, "The agent gets the signal when it waits for this key."), field("Key", key), warning],
    valueLabel: "Value for the agent",
    choices: [{ action: "Signal", label: "Send signal", done: "signal sent", kind: "primary" }],
    extra: () => (key.value && !hasEdgeSpace() ? { key: key.value } : undefined),
  });
  key.addEventListener("input", () => {
    render(warning, hasEdgeSpace() && note("bad", "alert", "A key cannot begin or end with a space."));
    changed();
  });
}

/** @type {(run: RunRef, suspend: boolean) => Promise<void>} */
export async function setSuspended(run, suspend) {
  try {
    await api.suspend(run, suspend);
    toast("good", `${run.name}: ${suspend ? "suspended" : "resumed"}`);
  } catch (error) {
    toast("bad", `${run.name}: ${messageOf(error)}`);
  }
}
