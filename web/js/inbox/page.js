/** The inbox: escalated and stuck runs by cause, and open approvals, signals and conversations by topic. */

import { answerButton } from "../decide/answer.js";
import { openBudget } from "../decide/budget.js";
import { openBulkRetry } from "../decide/bulk.js";
import { rightsCache } from "../decide/rights.js";
import { openRetry } from "../decide/steer.js";
import { treesInTurn } from "../family.js";
import { h, render } from "../lib/dom.js";
import { amount, count, relative } from "../lib/format.js";
import { button, empty, loading, showMore, when } from "../lib/widgets.js";
import { live } from "../live.js";
import { runAddress } from "../routes.js";
import { causeOf, titleOf } from "./causes.js";
import { blockingRequest, changedAt, escalations, lastWords, obstacles, waits } from "./groups.js";
import { overview } from "./overview.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Page, Run } from "../types.js" */
/** @import { Asks, Escalations } from "./groups.js" */

const FIRST_ESCALATIONS = 3;
const FIRST_ASKS = 5;
const MORE_ROWS = 50;
const MAX_MESSAGES = 3;

/**
 * @param {AbortSignal} signal Aborted when the page is left.
 * @returns {Page}
 */
export function inboxPage(signal) {
  const verbsOf = rightsCache(() => update(), signal);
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
    const more = () => {
      opened.set(key, shown + MORE_ROWS);
      update();
    };
    return [
      h("ul", { class: "rows" }, items.slice(0, shown).map(row)),
      showMore(items.length - shown, MORE_ROWS, more),
    ];
  }

  /** @param {Escalations} group */
  function escalationCard({ key, reason, ending, runs }) {
    const { advice, retry } = causeOf(reason);
    const title = titleOf(reason, ending);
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
          runs.slice(0, FIRST_ESCALATIONS).some((run) => verbsOf(run).includes("retry")) &&
          button(`Retry all ${amount(runs.length)}`, () => openBulkRetry(runs, title), {
            kind: "primary",
            icon: "retry",
          }),
      ),
      quotes(runs, advice),
      rows(key, inTurn(runs), FIRST_ESCALATIONS, (run) => escalationRow(run, verbsOf(run))),
    );
  }

  /** @param {[string, Run[]]} group */
  function obstacleCard([reason, runs]) {
    return h(
      "article",
      { key: reason, class: "card group", "aria-label": `Stuck on ${reason}` },
      heading("warn", runs.length, `Stuck on ${reason}`, [
        "the oldest from ",
        when(runs[0] && changedAt(runs[0])),
      ]),
      quotes(runs, "Remove the cause. Each run then goes on by itself."),
      rows(reason, inTurn(runs), FIRST_ESCALATIONS, (run) => runRow(run)),
    );
  }

  /** @param {Asks} group */
  function askCard({ key, kind, topic, asks }) {
    const oldest = asks[0] && changedAt(asks[0].run);
    return h(
      "article",
      { key, class: "card group", "aria-label": `${kind} ${topic}` },
      heading(kind === "approval" ? "ask" : "plain", asks.length, topic, [
        `${count(asks.length, kind === "message" ? "conversation" : kind)} · the oldest from `,
        when(oldest),
      ]),
      rows(
        key,
        treesInTurn(asks, ({ run }) => run),
        FIRST_ASKS,
        ({ run, request }) =>
          h(
            "li",
            { key: `${run.uid} ${request.id}` },
            h(
              "div",
              { class: "grow" },
              h("div", { class: "subject" }, request.subject ?? request.key),
              h(
                "small",
                {},
                runLink(run, kind === "message" ? "conversation" : undefined),
                childOf(run),
                !live.session?.namespace && ` · ${run.namespace}`,
                " · ",
                when(changedAt(run)),
              ),
            ),
            answerButton(run, request, verbsOf(run)),
          ),
      ),
    );
  }

  function content() {
    if (!live.runs) return !live.problem && loading("Listing the runs");
    if (!live.runs.length) {
      return empty("flag", "No runs yet", "They appear here as they are created.");
    }
    return [
      overview(live.runs),
      h(
        "div",
        { class: "columns" },
        column(
          "Escalated and stuck",
          [...escalations(live.runs).map(escalationCard), ...obstacles(live.runs).map(obstacleCard)],
          "No run is escalated or stuck",
        ),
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

/** @param {Run[]} runs */
const inTurn = (runs) => treesInTurn(runs, (run) => run);

/** @param {Run} run */
const childOf = ({ parent }) => parent && ` · child of ${parent}`;

/** @type {(run: Run, view?: string) => HTMLElement} */
const runLink = (run, view) =>
  h("a", { href: runAddress(run, { view }), title: `${run.namespace} / ${run.name}` }, run.name);

/** @type {(runs: Run[], advice: string) => HTMLElement} */
function quotes(runs, advice) {
  const said = lastWords(runs);
  return h(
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
  );
}

/** @type {(run: Run, where?: string | null, action?: HTMLElement | false) => HTMLElement} */
const runRow = (run, where, action) =>
  h(
    "li",
    { key: run.uid },
    runLink(run),
    h("span", { class: "grow clip muted" }, run.namespace, childOf(run), where && ` · ${where}`),
    when(changedAt(run)),
    action,
  );

/** @type {(run: Run, verbs: string[]) => HTMLElement} */
function escalationRow(run, verbs) {
  const request = blockingRequest(run);
  if (request) return runRow(run, request.subject ?? request.key, answerButton(run, request, verbs));
  const { retry, raise } = causeOf(run.reason ?? "");
  const where = run.step && `after ${run.step}`;
  if (raise)
    return runRow(run, where, verbs.includes("patch") && button("Raise the budget", () => openBudget(run)));
  const token = retry && run.retryHelps && verbs.includes("retry") && run.decisionToken;
  return runRow(run, where, token ? button("Retry", () => openRetry(run, token)) : undefined);
}
