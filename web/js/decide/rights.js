/** What the person may do to the runs that a list shows. */

import * as api from "../api.js";
import { isInDoubt } from "../http.js";

/** @import { Run } from "../types.js" */

const RETRY_GAP = 5000;

/**
 * @param {() => void} changed Called when an answer has arrived.
 * @param {AbortSignal} signal
 * @returns {(run: Run) => string[]} Gives no verbs until they are known.
 */
export function rightsCache(changed, signal) {
  /** @type {Map<string, string[]>} */
  const known = new Map();
  return (run) => {
    if (!known.has(run.uid)) {
      known.set(run.uid, []);
      api.overview(run, signal).then(
        ({ verbs }) => {
          known.set(run.uid, verbs);
          changed();
        },
        (error) => isInDoubt(error) && setTimeout(() => known.delete(run.uid), RETRY_GAP),
      );
    }
    return known.get(run.uid) ?? [];
  };
}
