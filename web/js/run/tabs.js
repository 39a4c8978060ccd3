/** The views of a run's journal, of which one shows at a time. */

import { h, render } from "../lib/dom.js";
import { runAddress } from "../routes.js";
import { comparisonView } from "./comparison.js";
import { conversationView } from "./conversation.js";
import { eventsView } from "./events.js";
import { filesView } from "./files.js";
import { journalView } from "./journal.js";
import { logsView } from "./logs.js";
import { transcriptView } from "./transcript.js";

/** @import { RunFeed } from "./feed.js" */
/** @typedef {{element: HTMLElement, draw: () => void, jumpTo?: (index: number) => void}} View */

const TABS = {
  timeline: "Timeline",
  conversation: "Conversation",
  source: "Beside its source",
  transcript: "Transcript",
  files: "Files",
  logs: "Logs",
  events: "Events",
};

/**
 * @param {RunFeed} feed
 * @param {string | null} first The tab that the address names.
 * @param {AbortSignal} left Aborted when the page is left.
 */
export function tabs(feed, first, left) {
  const bar = h("div", { class: "tabs", role: "tablist" });
  const panel = h("div", { role: "tabpanel" });
  const element = h("div", { class: "stack" }, bar, panel);
  let current = first && Object.hasOwn(TABS, first) ? first : "timeline";
  /** @type {View | undefined} */
  let view;
  let opened = new AbortController();
  let openedWith = feed.ref;
  /** @type {number | undefined} */
  let attempt;

  /** @param {string} tab */
  function applies(tab) {
    if (tab === "conversation") return Boolean(feed.run?.status?.messages?.length);
    return tab !== "source" || Boolean(feed.run?.spec.forkFrom);
  }

  function close() {
    opened.abort();
    view = undefined;
    panel.replaceChildren();
  }

  /** @returns {View} */
  function open() {
    opened = new AbortController();
    openedWith = feed.ref;
    const signal = AbortSignal.any([left, opened.signal]);
    if (current === "conversation") return conversationView(feed, signal);
    if (current === "source") return comparisonView(feed, signal);
    if (current === "transcript") return transcriptView(feed, signal);
    if (current === "files") return filesView(feed);
    if (current === "logs") return logsView(feed, attempt);
    return current === "events"
      ? eventsView(feed, signal)
      : journalView(feed, (attempt) => choose("logs", attempt));
  }

  /** @type {(tab: string, logOf?: number) => void} */
  function choose(tab, logOf) {
    if (tab === current) return;
    [current, attempt] = [tab, logOf];
    history.replaceState(null, "", runAddress(feed.ref, { view: tab === "timeline" ? undefined : tab }));
    close();
    draw();
  }

  function draw() {
    element.hidden = !feed.history;
    // The timeline keeps its selection through a Reveal. The other views read everything anew.
    if (!feed.history || (openedWith !== feed.ref && current !== "timeline")) close();
    if (!feed.history) return;
    if (!view && !applies(current)) current = "timeline";
    render(
      bar,
      Object.entries(TABS)
        .filter(([tab]) => tab === current || applies(tab))
        .map(([tab, title]) =>
          h(
            "button",
            {
              key: tab,
              type: "button",
              role: "tab",
              "aria-selected": `${tab === current}`,
              onclick: () => choose(tab),
            },
            title,
          ),
        ),
    );
    if (!view) {
      view = open();
      panel.append(view.element);
    }
    view.draw();
  }

  return {
    element,
    draw,

    /** @param {number} index */
    showEntry(index) {
      choose("timeline");
      view?.jumpTo?.(index);
    },
  };
}
