/** A run's progress events as they come, with a model's tokens joined into running text. */

import * as api from "../api.js";
import { messageOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { pause } from "../lib/pause.js";
import { note } from "../lib/widgets.js";
import { stream } from "./stream.js";

/** @import { Frame } from "../types.js" */
/** @import { RunFeed } from "./feed.js" */

/**
 * @typedef {object} Item
 * @property {"mark" | "event" | "text"} kind
 * @property {string | null} time
 * @property {string} title
 * @property {string} [text]
 * @property {string} [call] For running text: the attempt and the call that it is of.
 */

const EVENTS_SHOWN = 300;
const RECONNECT_GAP = 1000;
const DATA = ',"data":';

/** @param {Item} item */
const itemView = ({ kind, time, title, text }) =>
  h(
    "li",
    { class: `event is-${kind}` },
    h("time", {}, time && clock(time)),
    h("b", {}, title),
    text && h("pre", {}, text),
  );

/** @type {(items: Item[], frame: Frame) => void} */
function add(items, { name, json }) {
  const { attempt, time, type, data, hidden, phase } = JSON.parse(json);
  const call = data?.call === undefined ? undefined : `${attempt} ${data.call}`;
  const earlier = () => items.findLastIndex((item) => item.call === call);
  if (name === "end") items.push({ kind: "mark", time, title: `The run has ended: ${phase}` });
  else if (name === "attempt") {
    const again = attempt > 1 ? ". Work that it redoes may publish again" : "";
    items.push({ kind: "mark", time, title: `Attempt ${attempt} started${again}` });
  } else if (call && type === "token" && typeof data.text === "string") {
    const at = earlier();
    const said = items[at];
    if (said) items[at] = { ...said, text: said.text + data.text };
    else items.push({ kind: "text", time, title: "answer", text: data.text, call });
  } else if (call && type === "discard") {
    if (earlier() >= 0) items.splice(earlier(), 1);
  } else {
    // The data is the last field, and is cut out so that its numbers stay as they are written.
    const written = hidden ? "(sensitive)" : json.slice(json.indexOf(DATA) + DATA.length, -1);
    items.push({ kind: "event", time, title: type, text: written === "null" ? "" : written });
  }
}

/**
 * @param {RunFeed} feed
 * @param {AbortSignal} signal Aborted when the view is left.
 */
export function eventsView(feed, signal) {
  const status = h("div", { class: "panel-status" });
  const list = stream(EVENTS_SHOWN, itemView);
  const element = h(
    "section",
    { class: "card panel", "aria-label": "Events" },
    h(
      "header",
      {},
      h("h2", { class: "grow" }, "Progress events"),
      h("small", {}, "What the agent publishes, as it comes"),
    ),
    status,
    list.element,
  );
  /** @type {Item[]} */
  const items = [];
  /** @type {Frame | undefined} */
  let last;

  /** @param {Frame[]} frames */
  function take(frames) {
    for (const frame of frames) {
      add(items, frame);
      last = frame;
    }
    render(status);
    if (frames.length) list.show(items);
  }

  async function follow() {
    let round = new AbortController();
    document.addEventListener("visibilitychange", () => round.abort(), { signal });
    while (!signal.aborted && last?.name !== "end") {
      round = new AbortController();
      const during = AbortSignal.any([signal, round.signal]);
      try {
        // A hidden tab leaves the browser's few connections to the others.
        if (!document.hidden) await api.events(feed.ref, last?.id ?? "", take, during);
      } catch (error) {
        if (!during.aborted)
          render(status, note("warn", "alert", `Events are not arriving: ${messageOf(error)}`));
      }
      await pause(RECONNECT_GAP, during);
    }
  }

  follow();
  return { element, draw() {} };
}
