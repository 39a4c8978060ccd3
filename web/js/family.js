/** How the runs in the live list are related. */

import { live, rowOf } from "./live.js";

/** @import { Run, RunRef } from "./types.js" */

export const SCHEDULE_LABEL = "agentrun.dev/cron";

/** @param {Run} run */
const parentOf = ({ namespace, parent }) => (parent ? rowOf({ namespace, name: parent }) : undefined);

/**
 * Whether the run is reached through its parent. A child whose parent is not listed stands for itself.
 * @param {Run} run
 */
export const isBelowAnother = (run) => parentOf(run) !== undefined;

/**
 * The run's listed parent, that run's parent, and so on.
 * @param {Run} run
 */
function ancestorsOf(run) {
  /** @type {Run[]} */
  const found = [];
  // Anyone who may create a run can write the annotations that make a cycle.
  for (let next = parentOf(run); next && !found.includes(next); next = parentOf(next)) found.push(next);
  return found;
}

/** @param {RunRef} ref */
export function descendantsOf(ref) {
  const top = rowOf(ref);
  return (live.runs ?? []).filter((run) => top && run.parent && ancestorsOf(run).includes(top));
}

/**
 * The first item of each tree of runs, then the second of each, so that one large tree hides no other run.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => Run} runOf
 */
export function treesInTurn(items, runOf) {
  const trees = Map.groupBy(items, (item) => ancestorsOf(runOf(item)).at(-1) ?? item);
  const turns = new Map([...trees.values()].flatMap((tree) => tree.map((item, turn) => [item, turn])));
  return items.toSorted((a, b) => (turns.get(a) ?? 0) - (turns.get(b) ?? 0));
}

/** @type {(namespace: string, runId: string) => Run | undefined} */
export const rowWithId = (namespace, runId) =>
  live.runs?.find((run) => run.namespace === namespace && run.runId === runId);

/** @type {(namespace: string, runId: string) => Run[]} */
export const forksOf = (namespace, runId) =>
  (live.runs ?? []).filter((run) => run.namespace === namespace && run.forkFrom?.runId === runId);
