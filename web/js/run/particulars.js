/** The facts at the foot of a run's page, and its input and outputs. */

import * as api from "../api.js";
import { isSensitive } from "../http.js";
import { h, render } from "../lib/dom.js";
import { downloadButton } from "../lib/download.js";
import { Loader } from "../lib/loader.js";
import { button, code, facts, loading, note, revealNote, when } from "../lib/widgets.js";
import { listAddress, pastAddress } from "../routes.js";
import { partView } from "./parts.js";

/** @import { Excerpt } from "../types.js" */
/** @import { RunFeed } from "./feed.js" */

/**
 * A text that is fetched each time it is unfolded.
 * @param {RunFeed} feed
 * @param {"input" | "outputs"} which
 * @param {string} title
 */
function folded(feed, which, title) {
  const body = h("div", { class: "stack" });
  const element = h("details", {}, h("summary", {}, title), body);
  /** @type {Loader<Excerpt>} */
  const json = new Loader(draw);

  function content() {
    const { ref } = feed;
    json.want(`${feed.run?.metadata.uid} ${Boolean(ref.reveal)}`, (signal) => api.json(ref, which, signal));
    if (isSensitive(json.error))
      return revealNote("This may hold sensitive text.", () => feed.setReveal(true));
    if (json.error)
      return note(
        "bad",
        "alert",
        json.error.message,
        button("Try again", () => json.retry()),
      );
    if (!json.value) return loading("Reading");
    const save = downloadButton(`the ${which}`, `${ref.name}-${which}.json`, () =>
      api.bytes(ref, which, { raw: true }),
    );
    return partView({ name: which, ...json.value }, "JSON", save);
  }

  function draw() {
    const isShown = element.open && !element.hidden;
    if (!isShown) json.forget();
    render(body, isShown && content());
  }

  element.addEventListener("toggle", draw);
  return { element, draw };
}

/** @param {RunFeed} feed */
export function particulars(feed) {
  const about = h("div");
  const input = folded(feed, "input", "Input");
  const outputs = folded(feed, "outputs", "Outputs");
  const element = h(
    "section",
    { class: "card particulars stack", "aria-label": "Details" },
    about,
    input.element,
    outputs.element,
  );

  function draw() {
    const { overview } = feed;
    element.hidden = !overview;
    input.element.hidden = !overview?.hasInput;
    outputs.element.hidden = !overview?.hasOutputs;
    input.draw();
    outputs.draw();
    if (!overview) return render(about);
    const { metadata, spec, status = {} } = overview.run;
    const all = overview.past ? pastAddress : listAddress;
    const labels = Object.entries(metadata.labels ?? {}).map(([name, value]) => `${name}=${value}`);
    render(
      about,
      facts([
        ["Created", when(metadata.creationTimestamp)],
        ["Finished", when(status.finishedAt)],
        ["Next attempt", when(status.nextAttemptAt)],
        ["Queue", spec.concurrency && `${spec.concurrency.key}, ${spec.concurrency.limit} at a time`],
        ["Latest pod", code(status.podName)],
        ["Run id", code(status.runId)],
        ["Store", code(feed.ref.store)],
        [
          "Labels",
          labels.length > 0 && labels.map((label) => h("a", { class: "tag", href: all({ label }) }, label)),
        ],
      ]),
    );
  }

  return { element, draw };
}
