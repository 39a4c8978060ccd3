/** The API token from the address that the command `ui` printed. It is valid only while that process runs. */

import { stored } from "./lib/stored.js";

const proven = stored("localStorage", "token");
/** A token from the address stays with its tab until it has worked, so a stale one locks no other tab out. */
const offered = stored("sessionStorage", "offered");
/** The page that this tab could not show for want of a token. */
const wanted = stored("sessionStorage", "place");

/** Takes a token out of the address bar, and leaves the page that was asked for there. */
export function takeToken() {
  const [, place, given] = location.hash.match(/^(.*?)[#?&]token=([^&]*)$/) ?? [];
  if (given === undefined) return false;
  history.replaceState(null, "", location.pathname + (place || wanted.get()));
  // A token with anything but printable ASCII could not be sent in a header.
  offered.set(/^[!-~]+$/.test(given) ? given : "");
  return true;
}

export const token = () => offered.get() || proven.get();

/** @param {string} used */
export function tokenWorked(used) {
  wanted.set("");
  if (!used || used !== offered.get()) return;
  proven.set(used);
  offered.set("");
}

/**
 * @param {string} used
 * @returns {boolean} Whether there is another token to try.
 */
export function tokenFailed(used) {
  if (used === offered.get()) offered.set("");
  if (token() && token() !== used) return true;
  wanted.set(location.hash);
  return false;
}
