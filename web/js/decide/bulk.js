/** Retries many runs at a rate, so that a provider which has just come back is not knocked over again. */

import * as api from "../api.js";
import { isInDoubt, messageOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { amount, count, duration } from "../lib/format.js";
import { pause } from "../lib/pause.js";
import { button, note, toast } from "../lib/widgets.js";
import { field, openDialog } from "./dialog.js";
import { explain } from "./sending.js";

/** @import { Outcome, Run } from "../types.js" */

const RATES = [0.2, 1, 2, 5, 10];
const USUAL_RATE = 2;
// Each pending decision holds one of the browser's six connections until the operator has answered.
const MAX_IN_FLIGHT = 4;

/**
 * @param {Run[]} runs The runs as the user saw them. A retry of one that was decided since is refused.
 * @param {string} cause
 */
export function openBulkRetry(runs, cause) {
  const option = (/** @type {number} */ rate) =>
    h(
      "option",
      { value: rate, selected: rate === USUAL_RATE },
      `${rate < 1 ? `${rate * 60} a minute` : `${rate} a second`}, about ${duration(Math.ceil(runs.length / rate))} in all`,
    );
  const rate = h("select", {}, RATES.map(option));
  const comment = h("input", { type: "text", maxlength: 4096 });
  const progress = h("div", { class: "stack" });
  const buttons = h("div", { class: "buttons" });
  const body = [
    h(
      "p",
      {},
      "Each run resumes from its last checkpoint. Remove the cause first, or they will escalate again.",
    ),
    field("Rate", rate),
    field("Comment", comment, "optional, kept in each journal"),
    progress,
  ];
  const dialog = openDialog(`Retry ${count(runs.length, "run")}`, cause, body, h("footer", {}, buttons));
  const stop = new AbortController();
  /** @type {{run: Run, outcome: Outcome}[]} */
  const results = [];
  /** @type {"ready" | "sending" | "over"} */
  let stage = "ready";

  dialog.addEventListener("close", () => stop.abort());

  /** @param {Run} run */
  async function retry(run) {
    const outcome = await api
      .decide(run, {
        id: api.decisionId(),
        action: "Retry",
        request: run.decisionToken ?? "",
        comment: comment.value.trim() || undefined,
      })
      .catch((error) => ({ phase: isInDoubt(error) ? "Unknown" : "Refused", message: messageOf(error) }));
    results.push({ run, outcome });
    draw();
  }

  async function sendAll() {
    stage = "sending";
    comment.disabled = true;
    draw();
    /** @type {Set<Promise<unknown>>} */
    const inFlight = new Set();
    for (const [index, run] of runs.entries()) {
      if (index > 0) await pause(1000 / Number(rate.value), stop.signal);
      if (inFlight.size >= MAX_IN_FLIGHT) await Promise.race(inFlight);
      if (stop.signal.aborted) break;
      /** @type {Promise<unknown>} */
      const sent = retry(run).then(() => inFlight.delete(sent));
      inFlight.add(sent);
    }
    await Promise.all(inFlight);
    stage = "over";
    rate.disabled = true;
    draw();
    if (!dialog.open) toast(applied() === runs.length ? "good" : "bad", summary());
  }

  const applied = () => results.filter(({ outcome }) => outcome.phase === "Applied").length;

  function summary() {
    const having = (/** @type {string} */ phase) =>
      results.filter(({ outcome }) => outcome.phase === phase).length;
    const others = Object.entries({
      refused: having("Refused"),
      "not applied yet": having("Pending"),
      "with no answer": having("Unknown"),
      "not sent": stage === "over" ? runs.length - results.length : 0,
    });
    const rest = others.flatMap(([what, number]) => (number ? [`${amount(number)} ${what}`] : []));
    return [`${amount(applied())} of ${amount(runs.length)} retried`, ...rest].join(", ");
  }

  function draw() {
    const troubled = results.filter(({ outcome }) => outcome.phase !== "Applied");
    const isFine = applied() === runs.length;
    render(
      progress,
      stage === "sending" && [
        h("progress", { max: runs.length, value: results.length, "aria-label": "Runs answered" }),
        h("p", { role: "status" }, `${summary()}. Closing this stops it.`),
      ],
      stage === "over" && note(isFine ? "good" : "warn", isFine ? "check" : "alert", summary()),
      troubled.length > 0 &&
        h(
          "ul",
          { class: "rows boxed", tabindex: 0, "aria-label": "Not retried" },
          troubled.map(({ run, outcome }) =>
            h(
              "li",
              {},
              h("b", { title: run.namespace }, run.name),
              h("span", { class: "grow muted" }, explain(outcome)),
            ),
          ),
        ),
    );
    render(
      buttons,
      stage === "sending"
        ? button("Stop", () => stop.abort())
        : button("Close", () => dialog.close(), { kind: "quiet" }),
      stage === "ready" &&
        button(`Retry ${count(runs.length, "run")}`, sendAll, { kind: "primary", icon: "retry" }),
    );
  }

  draw();
}
