/** Logging in to the server, and out. The session is in cookies that the page cannot read. */

import { stored } from "./lib/stored.js";

const LOOP_TIME = 60_000;

/** When this tab was last sent to log in, unless a call has worked since. */
const sentAt = stored("sessionStorage", "login");
const otherTabs = new BroadcastChannel("agentrun.logout");

export const login = { isLeaving: false, isLoggedOut: false };

export const loginAddress = () => `/auth/login?next=${encodeURIComponent(location.hash)}`;

export const loginWorked = () => sentAt.set("");

/** Sends the browser to log in, unless that has just failed, or would lose what is typed in a dialog. */
export function loginFailed() {
  if (login.isLeaving || login.isLoggedOut || document.querySelector("dialog[open]")) return;
  if (Date.now() - Number(sentAt.get()) < LOOP_TIME || !sentAt.set(`${Date.now()}`)) return;
  login.isLeaving = true;
  location.replace(loginAddress());
}

/** Tells the other tabs too, which would otherwise log in again by themselves. */
export function loggedOut() {
  login.isLoggedOut = true;
  otherTabs.postMessage(null);
}

/** @param {() => void} changed */
export function onLogoutElsewhere(changed) {
  otherTabs.onmessage = () => {
    login.isLoggedOut = true;
    changed();
  };
}
