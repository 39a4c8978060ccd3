/** A run's page. */

import { openRequest } from "../decide/answer.js";
import { messageOf, statusOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { amount } from "../lib/format.js";
import { button, code, empty, loading, note } from "../lib/widgets.js";
import { live, rowOf } from "../live.js";
import { phaseOf } from "../phases.js";
import { listAddress, runAddress } from "../routes.js";
import { attemptChart, attemptsIn, attemptsOf } from "./attempts.js";
import { RunFeed } from "./feed.js";
import { gauges } from "./gauges.js";
import { particulars } from "./particulars.js";
import { relations } from "./relations.js";
import { heading, openRequests, standing } from "./summary.js";
import { tabs } from "./tabs.js";
import { treeCard } from "./tree.js";

/** @import { AgentRun, Entry, Overview, Page, Run, RunRef } from "../types.js" */

const LATEST_ATTEMPTS = 8;

/**
 * In local mode, nothing but a command starts an agent.
 * @param {AgentRun} run
 */
const isUnstartedLocalFork = ({ spec, status }) =>
  live.session?.mode === "local" &&
  Boolean(spec.forkFrom) &&
  ["Pending", "Recovering"].includes(phaseOf(status));

/**
 * @param {RunRef} ref
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal Aborted when the page is left.
 * @returns {Page}
 */
export function runPage(ref, query, signal) {
  const feed = new RunFeed(ref, draw, signal);
  const top = h("div", { class: "stack" });
  const journal = tabs(feed, query.get("view"), signal);
  const children = treeCard(ref, draw, signal);
  const foot = particulars(feed);
  const element = h("div", { class: "page run" }, top, journal.element, foot.element);
  /** The id of the request that the address names, until it has been looked for. */
  let linked = query.get("request");
  let isLinkStale = false;
  let showsAllAttempts = false;
  /** @type {Run | undefined} */
  let listed;
  /** @type {{entries?: Entry[], attempts: ReturnType<typeof attemptsIn>}} */
  let charted = { attempts: [] };

  /** The attempts as the journal has them, once all of it has been read. */
  function recordedAttempts() {
    if (feed.history?.from !== 0) return undefined;
    const { entries } = feed.history;
    if (charted.entries !== entries) charted = { entries, attempts: attemptsIn(entries) };
    return charted.attempts;
  }

  /** @param {AgentRun} run */
  function attempts(run) {
    const recorded = recordedAttempts();
    const all = recorded ?? attemptsOf(run.status?.attempts ?? []);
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
          recorded &&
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
        attemptChart(shown, journal.showEntry),
      )
    );
  }

  /** @param {AgentRun} run */
  function aboutTheJournal(run) {
    const { history, historyError } = feed;
    const { reveal } = feed.ref;
    if (!feed.may("inspect"))
      return h(
        "p",
        { class: "muted" },
        'The timeline, transcript, files, logs and events need the verb "inspect".',
      );
    if (historyError) {
      const lead = history
        ? "The timeline may be out of date. "
        : "The timeline and the state need the bucket. ";
      return note(
        "warn",
        "lock",
        [
          h("b", {}, lead),
          "The status and the budgets do not depend on it.",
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
      (history.sensitive || reveal) &&
      note(
        "plain",
        "lock",
        reveal
          ? "Sensitive text is showing."
          : "This run handles sensitive text. What it has recorded, and its outputs, are hidden.",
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

  /** @param {Overview} overview */
  function openLinked({ run, verbs }) {
    const request = openRequests(run.status).find(({ id }) => id === linked);
    linked = null;
    isLinkStale = !request;
    if (!request) return;
    openRequest(ref, request, verbs);
    // Until then the address keeps the request, for a reload or a new login.
    const forget = () => signal.aborted || history.replaceState(null, "", runAddress(ref));
    document.querySelector("dialog[open]")?.addEventListener("close", forget);
  }

  /** @param {Overview} overview */
  function summary(overview) {
    const { run, past } = overview;
    return [
      heading(ref, overview, () => feed.refresh()),
      relations(overview),
      past && note("plain", "info", "This is read from the run's journal alone, and cannot be changed here."),
      isUnstartedLocalFork(run) &&
        note("plain", "info", ["Start it with ", code(`agentrun local --run-id ${ref.name} -- COMMAND`)]),
      isLinkStale && note("warn", "info", "The request that this link names is no longer pending."),
      Boolean(feed.runError) &&
        !live.problem &&
        note("warn", "alert", `This may be out of date: ${messageOf(feed.runError)}`),
      standing(ref, overview),
      h("section", { class: "gauges", "aria-label": "Budgets" }, gauges(run, !past)),
      children(run),
      attempts(run),
      aboutTheJournal(run),
    ];
  }

  function draw() {
    const { overview } = feed;
    if (signal.aborted) return;
    if (overview && linked) openLinked(overview);
    render(top, overview ? summary(overview) : withoutRun());
    journal.draw();
    foot.draw();
  }

  function update() {
    if (rowOf(ref) !== listed) feed.refresh();
    listed = rowOf(ref);
    draw();
  }

  return { title: ref.name, element, update };
}
