/** What is kept of each attempt's log. */

import * as api from "../api.js";
import { h, render } from "../lib/dom.js";
import { downloadButton } from "../lib/download.js";
import { Loader } from "../lib/loader.js";
import { button, empty, note } from "../lib/widgets.js";
import { onceRead, source } from "./reading.js";

/** @import { RunFeed } from "./feed.js" */

/**
 * @param {RunFeed} feed
 * @param {number} [first] The attempt to show, in place of the latest.
 */
export function logsView(feed, first) {
  const picker = h("select", { "aria-label": "Attempt", onchange: draw });
  const actions = h("div", { class: "buttons" });
  const body = h("div", { class: "panel-body" });
  const element = h(
    "section",
    { class: "card panel", "aria-label": "Logs" },
    h("header", {}, picker, h("span", { class: "grow" }), actions),
    body,
  );
  /** @type {Loader<{text: string, cut: boolean}>} */
  const log = new Loader(draw);
  /** @type {unknown} */
  let shown;

  function draw() {
    const last = feed.history?.entries.findLast(({ kind }) => kind !== "decision");
    const latest = last?.attempt ?? 0;
    picker.hidden = !latest;
    if (!latest) return render(body, empty("clock", "No attempt has started"));
    for (let number = picker.length + 1; number <= latest; number++)
      picker.append(
        h(
          "option",
          { value: number, selected: !picker.dataset.filled && number === (first ?? latest) },
          `Attempt ${number}`,
        ),
      );
    picker.dataset.filled = "yes";
    const attempt = Number(picker.value);
    const isUnderWay = attempt === latest && last?.kind !== "attemptEnded";
    log.want(`${attempt} ${isUnderWay}`, (signal) => api.log(feed.ref, attempt, signal));
    const { value, error } = log;
    render(
      actions,
      button("Refresh", () => log.retry(), { icon: "retry", kind: "quiet" }),
      value?.text &&
        downloadButton("the log", `${feed.ref.name}-${attempt}.log`, async () => new Blob([value.text])),
    );
    if (value && value === shown && !error) return;
    shown = value;
    render(
      body,
      onceRead(feed, log, "log", ({ text, cut }) => [
        isUnderWay &&
          note("plain", "info", "This attempt is under way. Its latest lines may not be saved yet."),
        cut && note("warn", "info", "Only the end of this log is kept."),
        text ? source(text) : empty("info", "No output is kept of this attempt"),
      ]),
    );
    const text = body.querySelector("pre");
    text?.scrollTo(0, text.scrollHeight);
  }

  return { element, draw };
}
