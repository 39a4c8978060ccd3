/** Each attempt as a bar along the run's progress, showing where it ended and where the next resumed. */

import { h } from "../lib/dom.js";
import { origin, toneOfEnding } from "./entries.js";

/** @import { AttemptStatus, Entry } from "../types.js" */

/**
 * @typedef {object} Attempt
 * @property {number} number
 * @property {number | null} [checkpoint] The checkpoint that the attempt resumed from.
 * @property {string | null} [reason] How the attempt ended, if it has.
 * @property {string | null} [message]
 * @property {string | null} [last] The last step that the run had recorded by its end.
 * @property {boolean} [isInherited] A fork has it from its source.
 * @property {number} [index] The index of the attempt's first entry or, once it has ended, of its last.
 * @property {{resumed: number, from: number, to: number}} [bar] In recorded steps. Those from `resumed` to
 *   `from` came after the checkpoint, and were there to be replayed.
 */

const PROGRESS = ["step", "observation", "checkpoint", "effectApplied", "modelAnswer"];

/**
 * @param {Entry[]} entries
 * @returns {Attempt[]}
 */
export function attemptsIn(entries) {
  const beginning = { position: 0, last: "" };
  /** @type {Map<number, typeof beginning>} */
  const checkpoints = new Map();
  /** @type {Map<number, Required<Pick<Attempt, "bar">> & Attempt>} */
  const attempts = new Map();
  let now = beginning;
  for (const { index, kind, attempt: which, number, key, reason, message } of entries) {
    const point = checkpoints.get(number ?? 0) ?? beginning;
    // An attempt whose pod never ran has an end and no start.
    if (which && (kind === "attemptStarted" || (kind === "attemptEnded" && !attempts.has(which)))) {
      const bar = {
        resumed: (kind === "attemptStarted" ? point : now).position,
        from: now.position,
        to: now.position,
      };
      attempts.set(which, { number: which, checkpoint: number, index, last: now.last, bar });
    }
    const attempt = attempts.get(which ?? 0);
    if (kind === "decision" && reason === "Rewind") now = point;
    if (kind === "forked") for (const earlier of attempts.values()) earlier.isInherited = true;
    if (kind === "attemptEnded" && attempt) Object.assign(attempt, { reason, message, index });
    if (PROGRESS.includes(kind)) {
      now = { position: now.position + 1, last: key ?? now.last };
      if (kind === "checkpoint") checkpoints.set(number ?? 0, now);
      if (attempt) {
        attempt.last = now.last;
        attempt.bar.to = now.position;
      }
    }
  }
  return [...attempts.values()];
}

/**
 * The attempts as the run's status summarises them, for a user who cannot read the journal.
 * @param {AttemptStatus[]} statuses
 * @returns {Attempt[]}
 */
export const attemptsOf = (statuses) =>
  statuses.map(({ number, resumedFrom, reason, message }) => ({
    number,
    checkpoint: resumedFrom,
    reason,
    message,
  }));

/**
 * @param {Attempt[]} attempts
 * @param {(index: number) => void} showEntry
 */
export function attemptChart(attempts, showEntry) {
  const furthest = attempts.reduce((most, { bar }) => Math.max(most, bar?.to ?? 0), 1);
  /** @type {(from: number, to: number) => string} */
  const between = (from, to) =>
    `left: ${(100 * from) / furthest}%; width: ${(100 * (to - from)) / furthest}%`;

  /** @param {Attempt} attempt */
  function row(attempt) {
    const { number, reason, message, last, index, bar } = attempt;
    const tone = reason ? toneOfEnding(reason) : "busy";
    const onclick = index === undefined ? undefined : () => showEntry(index);
    const lane = bar
      ? h(
          "span",
          { class: "lane", "aria-hidden": "true" },
          h("span", { class: "replayed", style: between(bar.resumed, bar.from) }),
          h("span", { class: "worked", style: between(bar.from, bar.to) }),
          h("span", { class: "tip", style: between(bar.to, bar.to) }),
        )
      : h("span", { class: "clip muted" }, message);
    return h(
      "li",
      { key: number },
      h(
        onclick ? "button" : "div",
        { class: `attempt ${tone}`, title: message, onclick },
        h(
          "span",
          { class: "clip" },
          h("b", {}, `Attempt ${number}`),
          " ",
          h(
            "small",
            {},
            origin(attempt).replace(/^./, (first) => first.toUpperCase()),
            attempt.isInherited && ", in the source",
          ),
        ),
        lane,
        h(
          "span",
          { class: "clip" },
          h("b", { class: "toned" }, reason ?? "Under way"),
          " ",
          h("small", {}, last ? `after ${last}` : ""),
        ),
      ),
    );
  }

  return h("ol", { class: "attempts", "aria-label": "Attempts" }, attempts.map(row));
}
