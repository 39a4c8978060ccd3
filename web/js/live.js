/** The session, and the list of runs, kept up to date by long polling. */

import * as api from "./api.js";
import { messageOf, statusOf } from "./http.js";
import { pause } from "./lib/pause.js";
import { login } from "./login.js";

/** @import { Run, RunRef, Session } from "./types.js" */

const LEAST_GAP = 200;
const RETRY_GAP = 2000;
const HIDDEN_GAP = 20_000;

export const live = {
  /** @type {Session | undefined} */
  session: undefined,
  /** @type {Run[] | undefined} Undefined until the first answer. */
  runs: undefined,
  /** Why `runs` may be out of date. */
  problem: "",
  /** Whether the page's token or login is refused. */
  isLockedOut: false,
};

/** @type {Map<string, Run>} */
const rows = new Map();

/** @param {RunRef} run */
const keyOf = ({ namespace, name }) => `${namespace}/${name}`;

/**
 * A run's row, which stays the same object until the run changes.
 * @param {RunRef} run
 */
export const rowOf = (run) => rows.get(keyOf(run));

/**
 * Keeps `live` up to date until a logout, and calls `changed` after each poll.
 * @param {() => void} changed
 */
export async function follow(changed) {
  /** @type {string | undefined} */
  let cursor;
  let round = new AbortController();
  document.addEventListener("visibilitychange", () => round.abort());
  while (!login.isLoggedOut) {
    round = new AbortController();
    let gap = LEAST_GAP;
    try {
      if (!cursor) live.session = await api.session();
      // A browser has six connections to a host for all its tabs, so a hidden tab does not long-poll.
      const listing = await api.runs(document.hidden ? undefined : cursor, round.signal);
      cursor = listing.cursor;
      if (listing.full) rows.clear();
      for (const run of listing.removed) rows.delete(keyOf(run));
      for (const run of listing.runs) rows.set(keyOf(run), run);
      Object.assign(live, { runs: [...rows.values()], problem: listing.error ?? "", isLockedOut: false });
      gap = Math.max(gap, rows.size / 20);
    } catch (error) {
      if (round.signal.aborted) continue;
      cursor = undefined;
      Object.assign(live, { problem: messageOf(error), isLockedOut: statusOf(error) === 401 });
      gap = RETRY_GAP;
    }
    changed();
    await pause(document.hidden ? HIDDEN_GAP : gap, round.signal);
  }
}
