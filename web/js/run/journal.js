/** The timeline, and beside it the selected entry or else a checkpoint's state. */

import { h } from "../lib/dom.js";
import { detailPanel } from "./detail.js";
import { statePanel } from "./state.js";
import { timeline } from "./timeline.js";

/** @import { RunFeed } from "./feed.js" */

/**
 * @param {RunFeed} feed
 * @param {(attempt: number) => void} showLog
 */
export function journalView(feed, showLog) {
  const state = statePanel(feed);
  const detail = detailPanel(feed, () => entries.select(-1), showLog);
  const entries = timeline((entry) => {
    if (entry?.kind === "checkpoint" && entry.number) state.choose(entry.number);
    draw();
  });

  function draw() {
    if (!feed.history) return;
    entries.show(feed.history);
    const selected = entries.selected();
    const entry = selected?.kind === "checkpoint" ? undefined : selected;
    detail.show(entry);
    state.element.hidden = Boolean(entry);
    state.show(feed.history);
  }

  const element = h("div", { class: "journal" }, entries.element, detail.element, state.element);
  return { element, draw, jumpTo: entries.jumpTo };
}
