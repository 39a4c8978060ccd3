/** All that the journal has about one entry of the timeline. */

import * as api from "../api.js";
import { h, render } from "../lib/dom.js";
import { downloadButton } from "../lib/download.js";
import { elapsed, moment, usage } from "../lib/format.js";
import { Loader } from "../lib/loader.js";
import { button, code, facts, revealNote } from "../lib/widgets.js";
import { describe } from "./entries.js";
import { factsOf, labelOf, partView } from "./parts.js";
import { onceRead } from "./reading.js";
import { linkTo } from "./relations.js";

/** @import { Details, Entry, Part } from "../types.js" */
/** @import { RunFeed } from "./feed.js" */

/**
 * @param {RunFeed} feed
 * @param {() => void} close
 * @param {(attempt: number) => void} showLog
 */
export function detailPanel(feed, close, showLog) {
  const element = h("section", { class: "card", "aria-label": "Entry", hidden: true });
  /** @type {Loader<{details: Details}>} */
  const read = new Loader(draw);
  /** @type {Entry | undefined} */
  let entry;
  let shownWith = feed.ref;

  /** @type {(entry: Entry, part: Part) => HTMLElement} */
  function part({ index, kind }, part) {
    const save = () => api.bytes(feed.ref, `history/${index}`, { raw: part.name });
    // The names of values and of children are the agent's own.
    const label = ["values", "childrenEnded"].includes(kind) ? part.name : labelOf(part.name);
    const isRecorded = part.text === undefined ? part.note?.startsWith("bytes") : !part.note;
    return partView(
      part,
      label,
      isRecorded && downloadButton(label, `${feed.ref.name}-${index}-${part.name}`, save),
    );
  }

  /** @param {Entry} entry */
  function content(entry) {
    const { ref } = feed;
    read.want(`${entry.index} ${ref.reveal}`, (signal) => api.entry(ref, entry.index, signal));
    const details = read.value?.details;
    const child = entry.kind === "spawned" && entry.message;
    const isRepeated =
      details?.parts.some(({ name }) => ["error", "subject"].includes(name)) && entry.kind !== "decision";
    return [
      entry.message &&
        !isRepeated &&
        !child &&
        partView(
          { name: "message", text: entry.message },
          ["decision", "message"].includes(entry.kind) ? "Comment" : "Message",
        ),
      facts([
        ["Key", code(entry.key)],
        ["Child", child && linkTo({ ...ref, name: child })],
        ["Time", moment(entry.time)],
        ["Duration", entry.durationMs !== undefined && elapsed(entry.durationMs)],
        ["Attempt", entry.attempt || undefined],
        ["Charged as", entry.charge],
        ["Usage", usage(entry.usage)],
        ...factsOf(details),
        ["Node", entry.node ?? details?.node],
        ["Slot", entry.slot],
      ]),
      entry.output && partView({ name: "output", text: entry.output }, "Last output"),
      details?.parts.some(({ hidden }) => hidden) &&
        revealNote("Some of this is sensitive.", () => feed.setReveal(true)),
      h(
        "div",
        { class: "stack" },
        onceRead(feed, read, "entry", ({ details }) => details.parts.map((it) => part(entry, it))),
      ),
    ];
  }

  function draw() {
    element.hidden = !entry;
    if (!entry) return render(element);
    const { attempt, kind } = entry;
    render(
      element,
      h(
        "header",
        {},
        h("h2", { class: "grow" }, describe(entry).title),
        attempt && kind.startsWith("attempt")
          ? button("Whole log", () => showLog(attempt), { kind: "quiet" })
          : undefined,
        button("Close the entry", close, { icon: "cross", kind: "quiet", bare: true }),
      ),
      h("div", { key: entry.index, class: "detail" }, content(entry)),
    );
  }

  return {
    element,

    /** @param {Entry | undefined} chosen */
    show(chosen) {
      const isNew = chosen !== entry || shownWith !== feed.ref;
      [entry, shownWith] = [chosen, feed.ref];
      if (isNew) draw();
    },
  };
}
