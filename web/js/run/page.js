/** A run's page. */

import { openRequest } from "../decide/answer.js";
import { messageOf, statusOf } from "../http.js";
import { openRewind } from "../decide/rewind.js";
import { h, render } from "../lib/dom.js";
import { amount } from "../lib/format.js";
import { button, empty, loading, note } from "../lib/widgets.js";
import { live, rowOf } from "../live.js";
import { listAddress, runAddress } from "../routes.js";
import { attemptChart, attemptsIn, attemptsOf } from "./attempts.js";
import { RunFeed } from "./feed.js";
import { gauges } from "./gauges.js";
import { statePanel } from "./state.js";
import { particulars } from "./particulars.js";
import { heading, openRequests, standing, tokenOf } from "./summary.js";
import { timeline } from "./timeline.js";

/** @import { AgentRun, Page, RunRef } from "../types.js" */

const LATEST_ATTEMPTS = 8;

/**
 * @param {RunRef} ref
 * @param {AbortSignal} signal Aborted when the page is left.
 * @returns {Page}
 */
export function runPage(ref, query, signal) {
  const feed = new RunFeed(ref, draw, signal);
  const top = h("div", { class: "stack" });
  const journal = h("div", { class: "journal", hidden: true });
  const foot = particulars(feed);
  const element = h("div", { class: "page run" }, top, journal, foot.element);
  /** @type {{state: ReturnType<typeof statePanel>, entries: ReturnType<typeof timeline>} | undefined} */
  let panels;
  let linked = query.get("request");
  let gone = false;
  let showsAllAttempts = false;
  /** @type {string | undefined} */
  let listed;

  function rewinder() {
    const token = tokenOf(feed.run);
    return token ? (/** @type {number} */ checkpoint) => openRewind(feed.run, token, checkpoint) : undefined;
  }

  /** @param {AgentRun} run */
  function attempts(run) {
    const all = feed.history ? attemptsIn(feed.history.entries) : attemptsOf(run.status?.attempts ?? []);
    const shown = showsAllAttempts ? all : all.slice(-LATEST_ATTEMPTS);
    const showAll = () => {
      showsAllAttempts = true;
      draw();
    };
    return (
      all.length > 0 &&
      h(
        "section",
        { key: "attempts", class: "card" },
        h(
          "header",
          {},
          h("h2", { class: "grow" }, "Attempts"),
          feed.history &&
            h(
              "small",
              { class: "legend" },
              h("i", { class: "worked" }),
              "new work",
              h("i", { class: "replayed" }),
              "already recorded",
            ),
          shown.length < all.length && button(`Show all ${amount(all.length)}`, showAll, { kind: "quiet" }),
        ),
        attemptChart(shown, (index) => panels?.entries.jumpTo(index)),
      )
    );
  }

  /** @param {AgentRun} run */
  function aboutTheJournal(run) {
    const { history, historyError } = feed;
    const { reveal } = feed.ref;
    if (!feed.may("inspect")) return false;
    if (historyError) {
      const lead = history
        ? "The timeline may be out of date. "
        : "The timeline and the state need the bucket. ";
      return note(
        "warn",
        "lock",
        [
          h("b", {}, lead),
          "Everything else here works without it, decisions included.",
          h("small", {}, messageOf(historyError)),
        ],
        button("Try again", () => feed.readJournal()),
      );
    }
    if (!history) {
      return h(
        "div",
        { class: "card" },
        run.status?.journal
          ? loading("Reading the journal")
          : empty("clock", "Nothing is recorded yet", "The timeline begins with the first attempt."),
      );
    }
    return (
      history.sensitive &&
      note(
        "plain",
        "lock",
        reveal
          ? "Sensitive text is showing."
          : "This run handles sensitive text. Its state, output and messages are hidden.",
        button(reveal ? "Hide" : "Reveal", () => feed.setReveal(!reveal), { icon: reveal ? "lock" : "eye" }),
      )
    );
  }

  function withoutRun() {
    if (!feed.runError) return loading("Reading the run");
    const title =
      statusOf(feed.runError) === 404
        ? `There is no run ${ref.name} in ${ref.namespace}`
        : "The run cannot be read";
    return empty(
      "search",
      title,
      messageOf(feed.runError),
      h("a", { class: "button", href: listAddress() }, "All runs"),
    );
  }

  function draw() {
    const { run, history } = feed;
    render(
      top,
      run
        ? [
            heading(feed.overview, () => feed.refresh()),
            Boolean(feed.runError) &&
              !live.problem &&
              note("warn", "alert", `This may be out of date: ${messageOf(feed.runError)}`),
            gone && note("warn", "info", "The request that this link names is no longer pending."), standing(ref, feed.overview),
            h("section", { class: "gauges", "aria-label": "Budgets" }, gauges(run, true)),
            attempts(run),
            aboutTheJournal(run),
          ]
        : withoutRun(),
    );
    foot.draw();
    if (run && linked) {
      const request = openRequests(run.status).find(({ id }) => id === linked);
      linked = null;
      gone = !request;
      if (request) openRequest(ref, request, feed.overview.verbs);
      else draw();
    }
    journal.hidden = !history;
    if (!history) {
      panels = undefined;
      return journal.replaceChildren();
    }
    if (!panels) {
      const state = statePanel(feed, rewinder);
      panels = { state, entries: timeline(state.choose) };
      journal.append(panels.entries.element, state.element);
    }
    panels.entries.show(history.entries);
    panels.state.show(history.entries);
  }

  function update() {
    const row = rowOf(ref);
    if (row !== listed) feed.refresh();
    listed = row;
    draw();
  }

  return { title: ref.name, element, update };
}
