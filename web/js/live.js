/** The list of runs, kept up to date by long polling. */

import * as api from "./api.js";
import { pause } from "./lib/pause.js";

/** @import { Listing, Run } from "./types.js" */

const LEAST_GAP = 400;
const RETRY_GAP = 2000;
const HIDDEN_GAP = 20_000;

export const live = {
  /** @type {Run[] | undefined} Undefined until the first answer. */
  runs: undefined,
  /** Why `runs` may be out of date. */
  problem: "",
  /** Whether the plugin refuses the token. */
  isLockedOut: false,
};

/**
 * Keeps `live` up to date, and calls `changed` after each poll. Never returns.
 * @param {() => void} changed
 */
export async function follow(changed) {
  /** @type {Listing["version"] | undefined} */
  let version;
  let round = new AbortController();
  document.addEventListener("visibilitychange", () => round.abort());
  for (;;) {
    round = new AbortController();
    let gap = LEAST_GAP;
    try {
      // A browser has six connections to a host for all its tabs, so a hidden tab does not long-poll.
      const listing = await api.runs(document.hidden ? undefined : version, round.signal);
      version = listing.version;
      Object.assign(live, { runs: listing.runs, problem: listing.error ?? "", isLockedOut: false });
      gap = Math.max(gap, listing.runs.length / 4);
    } catch (error) {
      if (round.signal.aborted) continue;
      version = undefined;
      Object.assign(live, { problem: api.messageOf(error), isLockedOut: api.statusOf(error) === 401 });
      gap = RETRY_GAP;
    }
    changed();
    await pause(document.hidden ? HIDDEN_GAP : gap, round.signal);
  }
}
