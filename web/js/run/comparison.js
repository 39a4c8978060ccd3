/** A fork beside its source: what each was given, what it has done since they parted, and what came of it. */

import * as api from "../api.js";
import { messageOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { summed, usage } from "../lib/format.js";
import { Loader } from "../lib/loader.js";
import { code, facts, loading, note, showMore } from "../lib/widgets.js";
import { live } from "../live.js";
import { phaseBadge, phaseOf } from "../phases.js";
import { entryClass, entryLine } from "./entries.js";
import { RunFeed } from "./feed.js";
import { partView } from "./parts.js";
import { onceRead } from "./reading.js";
import { linkTo, sourceOf, storedSourceOf } from "./relations.js";

/** @import { AgentRun, Entry, Excerpt } from "../types.js" */

const ENTRIES_SHOWN = 100;

/** @param {AgentRun} run */
const imageOf = ({ spec }) =>
  spec.template?.spec?.containers?.find(({ name }) => !spec.agentContainer || name === spec.agentContainer)
    ?.image;

/**
 * One of the two runs, as the cells of its column.
 * @param {"Source" | "Fork"} role
 * @param {RunFeed} page The fork's feed, whose Reveal holds for both.
 * @param {() => void} changed
 */
function side(role, page, changed) {
  /** @type {Record<"input" | "outputs", Loader<Excerpt>>} */
  const texts = { input: new Loader(changed), outputs: new Loader(changed) };
  let shown = ENTRIES_SHOWN;

  /** @type {(feed: RunFeed, which: "input" | "outputs", label: string, exists: boolean) => HTMLElement} */
  function json(feed, which, label, exists) {
    const { ref, run } = feed;
    if (!exists) return partView({ name: which, note: "none" }, label);
    texts[which].want(`${run?.metadata.uid} ${ref.store}`, (signal) => api.json(ref, which, signal));
    const show = (/** @type {Excerpt} */ excerpt) => partView({ name: which, ...excerpt }, label);
    return h("div", {}, onceRead(page, texts[which], which, show));
  }

  /** @type {(feed: RunFeed, isLastShared: (entry: Entry) => boolean) => HTMLElement} */
  function since({ history, historyError }, isLastShared) {
    const start = history?.entries.findLastIndex(isLastShared) ?? -1;
    if (!history || (start < 0 && history.from > 0)) {
      return historyError ? note("warn", "lock", messageOf(historyError)) : loading("Reading the journal");
    }
    const entries = history.entries.slice(start + 1);
    const row = (/** @type {Entry} */ entry) =>
      h("li", { key: entry.index, class: entryClass(entry) }, entryLine(entry));
    return h(
      "div",
      { class: "field" },
      h("span", {}, "Since they parted", h("small", {}, usage(summed(entries.map((entry) => entry.usage))))),
      entries.length
        ? h(
            "ol",
            { class: "since", tabindex: 0, "aria-label": "Since they parted" },
            entries.slice(0, shown).map(row),
          )
        : h("small", {}, "nothing yet"),
      showMore(entries.length - shown, ENTRIES_SHOWN, () => {
        shown += ENTRIES_SHOWN;
        changed();
      }),
    );
  }

  /** @type {(feed: RunFeed | undefined, isLastShared: (entry: Entry) => boolean) => HTMLElement} */
  return (feed, isLastShared) => {
    const column = h("section", { key: role, class: "card", "aria-label": role });
    if (!feed?.overview) {
      const why = feed?.runError && `The source cannot be read: ${messageOf(feed.runError)}`;
      column.append(why ? note("warn", "alert", `${why}`) : loading("Reading the run"));
      return column;
    }
    const { run, hasInput, hasOutputs } = feed.overview;
    const { reason, spent, children } = run.status ?? {};
    const link = role === "Source" ? linkTo(feed.ref) : feed.ref.name;
    column.append(
      h("header", {}, h("h2", { class: "grow" }, `${role}: `, link), phaseBadge(phaseOf(run.status))),
      facts([
        ["Reason", reason],
        ["Usage", usage(spent?.usage) || "none"],
        ["Ended children's usage", usage(children?.usage)],
        ["Active time", spent?.activeTime],
        ["Image", live.session?.mode !== "local" && code(imageOf(run))],
        ["Template", code(run.spec.templateRef?.name)],
      ]),
      json(feed, "input", "Input", hasInput),
      json(feed, "outputs", "Outputs", hasOutputs),
      feed.may("inspect")
        ? since(feed, isLastShared)
        : h("small", {}, 'Its history needs the verb "inspect".'),
    );
    return column;
  };
}

/**
 * @param {RunFeed} feed The fork's.
 * @param {AbortSignal} signal Aborted when the view is left.
 */
export function comparisonView(feed, signal) {
  const element = h("div", { class: "stack" });
  const [sourceSide, forkSide] = [side("Source", feed, draw), side("Fork", feed, draw)];
  /** @type {RunFeed | undefined} */
  let source;
  let reading = new AbortController();
  /** The listed run with the source's id has another store, and so is not the source. */
  let isNamesake = false;

  /** @param {AgentRun} fork */
  function followSource(fork) {
    if (!live.runs && !live.problem) return;
    isNamesake ||= Boolean(source?.run) && source?.run?.spec.storeRef?.name !== fork.spec.storeRef?.name;
    const ref = isNamesake ? storedSourceOf(fork) : sourceOf(fork);
    if (source?.ref.name === ref.name && source.ref.store === ref.store) return;
    reading.abort();
    reading = new AbortController();
    source = new RunFeed(
      { ...ref, reveal: feed.ref.reveal },
      draw,
      AbortSignal.any([signal, reading.signal]),
    );
  }

  function draw() {
    const from = feed.run?.spec.forkFrom;
    if (signal.aborted || !feed.run || !from) return;
    followSource(feed.run);
    const isThePoint = (/** @type {Entry} */ { kind, number }) =>
      kind === "checkpoint" && number === from.checkpoint;
    const point = source?.history?.entries.find(isThePoint);
    const repeats = from.repeat?.flatMap((key, place) => [place > 0 && ", ", code(key)]);
    render(
      element,
      note("plain", "fork", [
        from.checkpoint ? `They part at checkpoint ${from.checkpoint}` : "They part at the beginning",
        point?.key && [", ", code(point.key)],
        ". The source's later effects count as happened in the fork",
        repeats?.length ? [", but for ", ...repeats, "."] : ".",
      ]),
      h(
        "div",
        { class: "comparison" },
        sourceSide(source, isThePoint),
        forkSide(feed, ({ kind }) => kind === "forked"),
      ),
    );
  }

  return { element, draw };
}
