/** Sends a decision until its outcome is known, and shows how that goes. */

import * as api from "../api.js";
import { isInDoubt, messageOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { pause } from "../lib/pause.js";
import { button, loading, note, toast } from "../lib/widgets.js";

/** @import { Decision, Outcome, RunRef } from "../types.js" */

const PENDING_GAP = 2000;

/** @param {Outcome} outcome */
export const explain = ({ reason, message }) =>
  reason === "UnknownRequest"
    ? "Someone else has decided, or the run has moved on, since you looked. Close this and look again."
    : message || reason || "";

/**
 * @typedef {object} Sender
 * @property {HTMLElement} result Shows the progress. Once it has left the page, a toast does.
 * @property {() => void} applied
 * @property {(text: string) => void} failed Called once the decision is known not to have been applied.
 * @property {(outcome: Outcome) => string | undefined} [refused] May give its own words for a refusal.
 */

/** @type {(run: RunRef, decision: Decision, sender: Sender, isRepeat?: boolean) => Promise<void>} */
export async function sendDecision(run, decision, sender, isRepeat) {
  const { result, applied, failed, refused } = sender;
  render(result, loading("Waiting for the operator"));
  try {
    let outcome = await api.decide(run, decision, isRepeat);
    while (outcome.phase === "Pending") {
      const text = `Sent, and not applied yet. It stays until the operator takes it up. ${explain(outcome)}`;
      if (!result.isConnected) return toast("bad", `${run.name}: ${text}`);
      render(result, note("warn", "clock", text));
      await pause(PENDING_GAP);
      outcome = await api.decide(run, decision, true);
    }
    if (outcome.phase !== "Applied") return failed(`Refused. ${refused?.(outcome) ?? explain(outcome)}`);
    applied();
  } catch (error) {
    if (!isInDoubt(error)) return failed(`Refused: ${messageOf(error)}`);
    const text = `It is not known whether this was applied. ${messageOf(error)}`;
    if (!result.isConnected) return toast("bad", `${run.name}: ${text}`);
    const again = button("Find out", () => sendDecision(run, decision, sender, true));
    render(
      result,
      note("warn", "alert", [text, h("small", {}, "Asking again never applies it twice.")], again),
    );
  }
}

/** @type {(result: HTMLElement, name: string, text: string) => void} */
export function showFailure(result, name, text) {
  if (result.isConnected) render(result, note("bad", "alert", text));
  else toast("bad", `${name}: ${text}`);
}

/**
 * Says why a text that a person has typed is not JSON. An empty one is fine.
 * @param {string} what
 * @param {string} text
 */
export function jsonProblem(what, text) {
  try {
    if (text) JSON.parse(text);
    return undefined;
  } catch (error) {
    return `The ${what} is not JSON. Text needs double quotes. ${messageOf(error)}`;
  }
}
