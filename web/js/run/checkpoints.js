/** The checkpoints in a timeline. */

/** @import { Entry } from "../types.js" */

/**
 * @typedef {object} Checkpoint
 * @property {Entry} entry
 * @property {number} parent The checkpoint that this one followed. After a rewind, the rewind's target.
 */

/**
 * `current` is the checkpoint that the run would resume from, or 0.
 * @param {Entry[]} entries The timeline, or its end.
 */
export function checkpointsIn(entries) {
  /** @type {Map<number, Checkpoint>} */
  const all = new Map();
  /** @type {number | undefined} */
  let current;
  let lastRewind = 0;
  for (const entry of entries) {
    const number = entry.number ?? 0;
    const isRewind = entry.kind === "decision" && entry.reason === "Rewind";
    if (entry.kind === "checkpoint") all.set(number, { entry, parent: current ?? number - 1 });
    if (entry.kind === "checkpoint" || isRewind) current = number;
    if (isRewind) lastRewind = entry.index;
  }
  return { all, current: current ?? 0, lastRewind };
}
