/** Starts the view, and shows the page that the address names. */

import { isServer } from "./http.js";
import { inboxPage } from "./inbox/page.js";
import { h, render } from "./lib/dom.js";
import { empty, loading, note, toasts } from "./lib/widgets.js";
import { listPage } from "./list/page.js";
import { follow, live } from "./live.js";
import { login, loginAddress, onLogoutElsewhere } from "./login.js";
import { pastPage } from "./past/page.js";
import { currentRoute } from "./routes.js";
import { runPage } from "./run/page.js";
import { schedulesPage } from "./schedules/page.js";
import { inboxSize, topBar } from "./shell.js";
import { startTheme } from "./theme.js";
import { takeToken } from "./token.js";

/** @import { Page } from "./types.js" */

const CLOCK_TICK = 5000;

const header = h("header", { class: "top" });
const banner = h("div", { class: "banner" });
const main = h("main", { tabindex: -1 });
/** @type {Page | undefined} */
let page;
let visit = new AbortController();

function leave() {
  visit.abort();
  visit = new AbortController();
  page = undefined;
  main.replaceChildren();
}

function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function open() {
  const route = currentRoute();
  if (route.page === "run") return runPage(route.run, route.query, visit.signal);
  if (route.page === "past") return pastPage(route.query, visit.signal);
  if (route.page === "schedules") return schedulesPage(visit.signal);
  return route.page === "list" ? listPage(route.query, visit.signal) : inboxPage(visit.signal);
}

function draw() {
  if (login.isLoggedOut) closeDialogs();
  if (login.isLoggedOut || live.isLockedOut) {
    leave();
    Object.assign(live, { runs: undefined, session: undefined });
  } else if (!page) {
    page = open();
    main.append(page.element);
    main.scrollTop = 0;
  }
  render(header, topBar(draw));
  render(banner, trouble());
  const waiting = inboxSize();
  document.title = `${waiting ? `(${waiting}) ` : ""}${page ? `${page.title} · ` : ""}AgentRun`;
  page?.update();
}

function trouble() {
  const logIn = h("a", { class: "button primary", href: loginAddress() }, "Log in");
  if (login.isLoggedOut) return empty("lock", "You are logged out", undefined, logIn);
  if (login.isLeaving) return loading("Going to the login");
  if (live.isLockedOut && isServer()) return empty("lock", "You are not logged in", live.problem, logIn);
  if (live.isLockedOut) {
    return empty("lock", "This page has no valid token", [
      "Open the whole address that the command ",
      h("code", {}, "ui"),
      " printed, which has a new token each time it starts. This tab then goes on to the page you asked for.",
    ]);
  }
  const lead = live.runs ? "What you see may be out of date. " : "The runs cannot be listed. ";
  return live.problem && note("warn", "alert", [h("b", {}, lead), live.problem]);
}

takeToken();
startTheme(draw);
onLogoutElsewhere(draw);
document.body.append(header, banner, main, toasts);
addEventListener("hashchange", () => {
  // The next call tries the token. A tab that was locked out need not wait for that.
  if (takeToken()) live.isLockedOut = false;
  closeDialogs();
  leave();
  draw();
  main.focus({ preventScroll: true });
});
draw();
setInterval(draw, CLOCK_TICK);
follow(draw);
