/** The inbox: escalations by cause, and open approvals and signals by topic. */

import { answerButton, isAnswerable } from "../decide/answer.js";
import { openBulkRetry } from "../decide/bulk.js";
import { openRetry } from "../decide/steer.js";
import { h, render } from "../lib/dom.js";
import { amount, count, relative } from "../lib/format.js";
import { button, empty, loading, when } from "../lib/widgets.js";
import { live } from "../live.js";
import { runAddress } from "../routes.js";
import { causeOf, titleOf } from "./causes.js";
import { changedAt, escalations, lastWords, waits } from "./groups.js";
import { overview } from "./overview.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Page, Run } from "../types.js" */
/** @import { Asks, Escalations } from "./groups.js" */

const FIRST_ESCALATIONS = 3;
const FIRST_ASKS = 5;
const MORE_ROWS = 50;
const MAX_MESSAGES = 3;

/** @returns {Page} */
export function inboxPage() {
  const element = h("div", { class: "page inbox" });
  /** @type {Map<string, number>} How many rows the person has asked for, by group. */
  const opened = new Map();

  /**
   * @template Item
   * @param {string} key
   * @param {Item[]} items
   * @param {number} first
   * @param {(item: Item) => HTMLElement} row
   */
  function rows(key, items, first, row) {
    const shown = opened.get(key) ?? first;
    const left = items.length - shown;
    const more = () => {
      opened.set(key, shown + MORE_ROWS);
      update();
    };
    return [
      h("ul", { class: "rows" }, items.slice(0, shown).map(row)),
      left > 0 &&
        h(
          "footer",
          {},
          button(`Show ${left > MORE_ROWS ? `${MORE_ROWS} of ` : ""}${amount(left)} more`, more, {
            kind: "quiet",
            icon: "down",
          }),
        ),
    ];
  }

  /** @param {Escalations} group */
  function escalationCard({ key, reason, ending, runs }) {
    const { advice, retry } = causeOf(reason);
    const title = titleOf(reason, ending);
    const said = lastWords(runs);
    const span = [...new Set([runs[0], runs.at(-1)].map((run) => run && relative(changedAt(run))))].join(
      " to ",
    );
    return h(
      "article",
      { key, class: "card group", "aria-label": title },
      heading(
        "bad",
        runs.length,
        title,
        [h("code", {}, reason), ` · ${span}`],
        retry &&
          runs.length > 1 &&
          button(`Retry all ${amount(runs.length)}`, () => openBulkRetry(runs, title), {
            kind: "primary",
            icon: "retry",
          }),
      ),
      h(
        "div",
        { class: "said" },
        said
          .slice(0, MAX_MESSAGES)
          .map(({ message, times }) =>
            h("blockquote", {}, h("b", {}, `${amount(times)}×`), h("span", {}, message)),
          ),
        said.length > MAX_MESSAGES &&
          h("p", { class: "muted" }, `And ${count(said.length - MAX_MESSAGES, "other message")}.`),
        h("p", {}, advice),
      ),
      rows(key, runs, FIRST_ESCALATIONS, escalationRow),
    );
  }

  /** @param {Asks} group */
  function askCard({ key, kind, topic, asks }) {
    const oldest = asks[0] && changedAt(asks[0].run);
    return h(
      "article",
      { key, class: "card group", "aria-label": `${kind} ${topic}` },
      heading(kind === "approval" ? "ask" : "plain", asks.length, topic, [
        `${count(asks.length, kind)} · the oldest from `,
        when(oldest),
      ]),
      rows(key, asks, FIRST_ASKS, ({ run, request }) =>
        h(
          "li",
          { key: `${run.uid} ${request.id}` },
          h(
            "div",
            { class: "grow" },
            h("div", { class: "subject" }, request.subject ?? request.key),
            h("small", {}, runLink(run), " · ", when(changedAt(run))),
          ),
          answerButton(run, request),
        ),
      ),
    );
  }

  function content() {
    if (!live.runs) return !live.problem && loading("Listing the runs");
    if (!live.runs.length) {
      return empty("flag", "No runs yet", [
        "They appear here as they are created, with ",
        h("code", {}, "kubectl agentrun submit"),
        " or ",
        h("code", {}, "kubectl apply"),
        ".",
      ]);
    }
    return [
      overview(live.runs),
      h(
        "div",
        { class: "columns" },
        column("Escalations", escalations(live.runs).map(escalationCard), "No run is escalated"),
        column("Approvals and signals", waits(live.runs).map(askCard), "No run waits for an answer"),
      ),
    ];
  }

  const update = () => render(element, content());
  return { title: "Inbox", element, update };
}

/** @type {(title: string, cards: HTMLElement[], otherwise: string) => HTMLElement} */
const column = (title, cards, otherwise) =>
  h(
    "section",
    { class: "stack" },
    h("h2", { class: "eyebrow" }, title),
    cards.length ? cards : h("div", { class: "card good" }, empty("check", otherwise)),
  );

/** @type {(tone: string, size: number, title: string, subtitle: Child, action?: Child) => HTMLElement} */
const heading = (tone, size, title, subtitle, action) =>
  h(
    "header",
    {},
    h("span", { class: `size ${tone}` }, amount(size)),
    h("div", { class: "grow" }, h("h3", {}, title), h("small", {}, subtitle)),
    action,
  );

/** @param {Run} run */
const runLink = (run) => h("a", { href: runAddress(run), title: `${run.namespace} / ${run.name}` }, run.name);

/** @param {Run} run */
function escalationRow(run) {
  const { decisionToken } = run;
  const cause = causeOf(run.reason ?? "");
  // A request that is left over from an earlier attempt is not why the run stopped.
  const request = cause.byEnding ? undefined : run.pending?.find(isAnswerable);
  const where = request ? (request.subject ?? request.key) : run.step && `after ${run.step}`;
  return h(
    "li",
    { key: run.uid },
    runLink(run),
    h("span", { class: "grow clip muted" }, run.namespace, where && ` · ${where}`),
    when(changedAt(run)),
    request
      ? answerButton(run, request)
      : cause.retry && decisionToken && button("Retry", () => openRetry(run, decisionToken)),
  );
}
