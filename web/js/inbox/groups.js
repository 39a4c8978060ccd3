/** Sorts what needs a person into groups that can each be dealt with in one way. */

import { isFinal, phaseOf } from "../phases.js";
import { causeOf } from "./causes.js";
import { OBSTACLES } from "./obstacles.js";

/** @import { Pending, Run } from "../types.js" */

/** @typedef {{key: string, reason: string, ending: string, runs: Run[]}} Escalations */
/** @typedef {{key: string, kind: string, topic: string, asks: {run: Run, request: Pending}[]}} Asks */

/** @param {Run} run */
export const changedAt = (run) => run.since ?? run.created;

/** @type {(a: Run, b: Run) => number} */
const oldestFirst = (a, b) =>
  Date.parse(changedAt(a)) - Date.parse(changedAt(b)) || a.name.localeCompare(b.name);

/** @param {Run} run */
const openWaits = (run) =>
  run.phase === "Waiting"
    ? (run.pending ?? []).filter(({ kind }) => !["sleep", "children"].includes(kind))
    : [];

/** @param {Run} run */
export const isStuck = (run) =>
  OBSTACLES.has(run.reason ?? "") &&
  !isFinal(phaseOf(run)) &&
  !["Escalated", "Suspended"].includes(phaseOf(run));

/**
 * The pending request whose answer ends an escalation. Any other is not why the run stopped.
 * @param {{reason?: string | null, pending?: Pending[] | null}} run
 */
export const blockingRequest = ({ reason, pending }) => {
  const kinds = causeOf(reason ?? "").requests ?? [];
  const candidates = (pending ?? []).filter(({ kind }) => kinds.includes(kind));
  return candidates.find(({ until }) => until && Date.parse(until) <= Date.now()) ?? candidates[0];
};

/**
 * Signals and messages are listed too, but not counted: a program mostly sends the one, and a conversation
 * always waits for the other.
 * @param {Run} run
 */
export const needsAPerson = (run) =>
  run.phase === "Escalated" || isStuck(run) || openWaits(run).some(({ kind }) => kind === "approval");

/** @param {Run} run */
const endingOf = (run) => (causeOf(run.reason ?? "").byEnding ? run.ending : undefined);

/**
 * @param {Run[]} runs
 * @returns {Escalations[]} The largest first.
 */
export function escalations(runs) {
  const escalated = runs.filter((run) => run.phase === "Escalated").sort(oldestFirst);
  const groups = Map.groupBy(escalated, (run) => `${run.reason ?? ""}/${endingOf(run)?.reason ?? ""}`);
  return [...groups]
    .map(([key, runs]) => {
      const [reason = "", ending = ""] = key.split("/");
      return { key, reason, ending, runs };
    })
    .sort((a, b) => b.runs.length - a.runs.length || a.key.localeCompare(b.key));
}

/**
 * @param {Run[]} runs
 * @returns {[string, Run[]][]} The stuck runs by their reason, the largest group first.
 */
export const obstacles = (runs) =>
  [...Map.groupBy(runs.filter(isStuck).sort(oldestFirst), (run) => run.reason ?? "")].sort(
    ([a, some], [b, others]) => others.length - some.length || a.localeCompare(b),
  );

/**
 * The messages of stuck runs or of last attempts, the most frequent first. Messages that differ only in an id or
 * a long number count as one, while status and exit codes tell them apart.
 * @param {Run[]} runs
 */
export function lastWords(runs) {
  const messages = runs.flatMap((run) => (isStuck(run) ? run : endingOf(run))?.message || []);
  const alike = Map.groupBy(messages, (message) =>
    message.replace(/[\w-]+/g, (word) => (word.length > 3 && /\d/.test(word) ? "#" : word)),
  );
  return [...alike.values()]
    .map((same) => ({ message: same[0], times: same.length }))
    .sort((a, b) => b.times - a.times);
}

/**
 * Approvals, messages and then signals, by the first part of their keys: `refund/17` goes with `refund/18`.
 * @param {Run[]} runs
 * @returns {Asks[]}
 */
export function waits(runs) {
  const waiting = runs.filter((run) => openWaits(run).length).sort(oldestFirst);
  const asks = waiting.flatMap((run) => openWaits(run).map((request) => ({ run, request })));
  return [...Map.groupBy(asks, ({ request }) => `${request.kind}/${request.key.split("/")[0]}`)]
    .map(([key, asks]) => {
      const [kind = "", topic = ""] = key.split("/");
      return { key, kind, topic, asks };
    })
    .sort(
      (a, b) => a.kind.localeCompare(b.kind) || b.asks.length - a.asks.length || a.key.localeCompare(b.key),
    );
}
