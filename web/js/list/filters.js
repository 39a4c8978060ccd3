/** Which runs the list shows, and in what order. */

import { changedAt } from "../inbox/groups.js";
import { PHASES, phaseOf } from "../phases.js";

/** @import { Run } from "../types.js" */
/** @typedef {Record<"text" | "phase" | "reason" | "namespace" | "label" | "children" | "sort", string>} Filters */

/**
 * @param {URLSearchParams} query
 * @returns {Filters}
 */
export function readFilters(query) {
  const get = (/** @type {keyof Filters} */ name) => query.get(name) ?? "";
  return {
    text: get("text"),
    phase: get("phase"),
    reason: get("reason"),
    namespace: get("namespace"),
    label: get("label"),
    children: get("children"),
    sort: get("sort"),
  };
}

/**
 * Parses a label selector in kubectl's syntax. Returns undefined if it is invalid.
 * @param {string} selector
 * @returns {((labels: Record<string, string>) => boolean) | undefined}
 */
export function labelTest(selector) {
  const terms = selector.split(/,(?![^(]*\))/).map((term) => term.trim());
  const tests = terms.filter(Boolean).map(termTest);
  return tests.includes(undefined) ? undefined : (labels) => tests.every((test) => test?.(labels));
}

/**
 * @param {string} term
 * @returns {((labels: Record<string, string>) => boolean) | undefined}
 */
function termTest(term) {
  const [, not, name] = term.match(/^(!?)\s*([\w./-]+)$/) ?? [];
  if (name) return (labels) => Object.hasOwn(labels, name) !== Boolean(not);
  const [, key, operator, listed = ""] =
    term.match(/^([\w./-]+)\s*(!=|==?)\s*([\w.-]*)$/) ??
    term.match(/^([\w./-]+)\s+(in|notin)\s*\(([\w.,\s-]*)\)$/) ??
    [];
  if (!key) return undefined;
  const values = listed.split(",").map((value) => value.trim());
  const isNegated = operator === "!=" || operator === "notin";
  return (labels) => values.some((value) => labels[key] === value) !== isNegated;
}

/**
 * Applies every filter but the phase, so that the phases' buttons can count what they would show.
 * @param {Run[]} runs
 * @param {Filters} filters
 */
export function matching(runs, { text, reason, namespace, label }) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const hasLabels = labelTest(label) ?? (() => false);
  const hasWords = (/** @type {Run} */ run) => {
    const subjects = (run.pending ?? []).flatMap(({ key, subject }) => [key, subject]);
    const relatives = [run.parent, run.forkFrom?.runId];
    const all = [
      run.name,
      run.runId,
      run.namespace,
      run.reason,
      run.message,
      run.step,
      ...relatives,
      ...subjects,
    ]
      .join(" ")
      .toLowerCase();
    return words.every((word) => all.includes(word));
  };
  return runs.filter(
    (run) =>
      (!reason || run.reason === reason) &&
      (!namespace || run.namespace === namespace) &&
      hasLabels(run.labels ?? {}) &&
      (!words.length || hasWords(run)),
  );
}

/**
 * Children are left out, unless the person asks for them or looks for something.
 * @param {Filters} filters
 */
export const showsChildren = ({ children, text, reason, label }) =>
  Boolean(children || text.trim() || reason || label.trim());

const byText = new Intl.Collator("en", { numeric: true }).compare;

/** @type {Map<string, (run: Run) => number>} The sort key of each column. Ties are sorted by name. */
const RANKS = new Map([
  ["phase", (run) => PHASES.indexOf(phaseOf(run))],
  ["attempt", (run) => -(run.attempt ?? 0)],
  ["changed", (run) => -Date.parse(changedAt(run))],
]);

/** @param {string} sort A column, with a minus for the reverse. */
export function readSort(sort) {
  return { column: sort.replace(/^-/, "") || "phase", isReversed: sort.startsWith("-") };
}

/**
 * @param {Run[]} runs
 * @param {string} sort
 */
export function sorted(runs, sort) {
  const { column, isReversed } = readSort(sort);
  const rank = RANKS.get(column) ?? (() => 0);
  const ranked = runs.map((run) => ({ run, rank: rank(run) }));
  ranked.sort(
    (a, b) => a.rank - b.rank || byText(a.run.name, b.run.name) || byText(a.run.namespace, b.run.namespace),
  );
  return (isReversed ? ranked.reverse() : ranked).map(({ run }) => run);
}
