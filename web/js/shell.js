/** The bar at the top of every page. */

import * as api from "./api.js";
import { isBelowAnother } from "./family.js";
import { messageOf } from "./http.js";
import { needsAPerson } from "./inbox/groups.js";
import { h } from "./lib/dom.js";
import { amount } from "./lib/format.js";
import { button, toast } from "./lib/widgets.js";
import { live } from "./live.js";
import { loggedOut, login } from "./login.js";
import { currentRoute, INBOX, listAddress, pastAddress, SCHEDULES } from "./routes.js";
import { isDark, toggleTheme } from "./theme.js";

export const inboxSize = () => live.runs?.filter(needsAPerson).length ?? 0;

/** @param {() => void} redraw */
export function topBar(redraw) {
  const { session } = live;
  const route = currentRoute();
  const inInbox = route.page === "inbox";
  const inSchedules = route.page === "schedules";
  const inPast = route.page === "past" || (route.page === "run" && Boolean(route.run.store));
  const logOut = () =>
    api.logOut().then(
      () => {
        loggedOut();
        redraw();
      },
      (error) => toast("bad", `You are still logged in: ${messageOf(error)}`),
    );
  const waiting = inboxSize();
  const toggle = () => {
    toggleTheme();
    redraw();
  };
  return [
    h(
      "a",
      { class: "brand", href: INBOX },
      h("img", { src: "icon.svg", alt: "" }),
      h("span", {}, "AgentRun"),
    ),
    h(
      "nav",
      { "aria-label": "Pages" },
      h(
        "a",
        { href: INBOX, "aria-current": inInbox && "page" },
        "Inbox",
        waiting > 0 && h("span", { class: "count urgent" }, amount(waiting)),
      ),
      h(
        "a",
        { href: listAddress(), "aria-current": !inInbox && !inPast && !inSchedules && "page" },
        "Runs",
        live.runs &&
          h("span", { class: "count" }, amount(live.runs.filter((run) => !isBelowAnother(run)).length)),
      ),
      session &&
        session.mode !== "local" && [
          h("a", { href: SCHEDULES, "aria-current": inSchedules && "page" }, "Schedules"),
          h("a", { href: pastAddress(), "aria-current": inPast && "page" }, "Past"),
        ],
    ),
    session &&
      h(
        "div",
        { class: "session" },
        h(
          "span",
          { title: "Context and namespace" },
          session.context && `${session.context} / `,
          h("b", {}, session.namespace ?? (session.mode === "local" ? "local runs" : "all namespaces")),
          session.selector && [" · ", h("code", { title: "Only runs with these labels" }, session.selector)],
        ),
        h("span", { title: "Decisions are made in this name" }, session.user),
      ),
    !login.isLoggedOut && connection(),
    session?.mode === "server" && h("span", { key: "logout" }, button("Log out", logOut, { kind: "quiet" })),
    button(isDark() ? "Use the light theme" : "Use the dark theme", toggle, {
      icon: isDark() ? "sun" : "moon",
      kind: "quiet",
      bare: true,
    }),
  ];
}

function connection() {
  if (live.problem) return h("span", { class: "badge warn connection" }, "Not live");
  return h(
    "span",
    { class: `badge connection ${live.runs ? "good" : "plain"}` },
    live.runs ? "Live" : "Connecting",
  );
}
