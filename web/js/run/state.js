/** The state at any checkpoint, and how it differs from the state at another. */

import * as api from "../api.js";
import { openFork } from "../decide/fork.js";
import { openRewind } from "../decide/rewind.js";
import { h, render } from "../lib/dom.js";
import { downloadButton } from "../lib/download.js";
import { Loader } from "../lib/loader.js";
import { button, empty, note, segmented, when } from "../lib/widgets.js";
import { checkpointsIn } from "./checkpoints.js";
import { coloured, hidden, onceRead, source } from "./reading.js";
import { tokenOf } from "./summary.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Entry, Excerpt, History } from "../types.js" */
/** @import { Checkpoint } from "./checkpoints.js" */
/** @import { RunFeed } from "./feed.js" */

const VIEWS = /** @type {const} */ (["State", "Diff"]);

/** @param {RunFeed} feed */
export function statePanel(feed) {
  /** @type {Entry[]} */
  let entries = [];
  let { all: checkpoints, lastRewind } = checkpointsIn(entries);

  /** @type {typeof VIEWS[number]} */
  let view = "State";
  /** @type {Loader<Excerpt>} */
  const text = new Loader(draw);

  /** @type {HTMLInputElement} */
  const number = h("input", {
    type: "number",
    min: 0,
    "aria-label": "Checkpoint",
    oninput: () => choose(number.valueAsNumber),
  });
  const base = h("input", {
    type: "number",
    min: 0,
    "aria-label": "Compared with checkpoint",
    oninput: draw,
  });
  const against = h("label", { class: "check muted" }, "since", base);
  const views = h("div", { class: "buttons" });
  const about = h("div", { class: "about grow" });
  const step = (/** @type {number} */ by) => () => choose((number.valueAsNumber || 0) + by);
  const back = button("Previous checkpoint", step(-1), { icon: "left", bare: true });
  const forth = button("Next checkpoint", step(1), { icon: "right", bare: true });
  const picker = h("div", { class: "picker" }, back, number, forth, against, about);
  const body = h("div", { class: "panel-body" });
  const element = h(
    "section",
    { class: "card state", "aria-label": "State" },
    h("header", {}, h("h2", { class: "grow" }, "Checkpoint"), views),
    picker,
    body,
  );

  /** @param {number} chosen */
  function choose(chosen) {
    if (chosen !== number.valueAsNumber && !Number.isNaN(chosen)) number.value = `${chosen}`;
    base.value = `${checkpoints.get(chosen)?.parent ?? 0}`;
    draw();
  }

  /** @type {(checkpoint: Checkpoint | undefined) => Child} */
  function content(checkpoint) {
    if (!checkpoints.size)
      return empty("flag", "No checkpoint yet", "The agent's state appears here once it saves one.");
    if (number.valueAsNumber === 0)
      return empty("rewind", "The beginning", "A run that starts from here has no state.");
    if (!checkpoint) return empty("search", "There is no such checkpoint");
    if (isPruned(checkpoint))
      return empty(
        "info",
        "This checkpoint was pruned",
        "It is older than retention.keepCheckpoints reaches.",
      );
    const { ref } = feed;
    const { reveal } = ref;
    if (feed.history?.sensitive && !reveal) return hidden(feed, "state");
    const [from, to] = [base.valueAsNumber, number.valueAsNumber];
    if (view === "State") text.want(`${to} ${reveal}`, (signal) => api.state(ref, to, signal));
    else if (from === 0 || checkpoints.has(from))
      text.want(`${from} ${to} ${reveal}`, (signal) => api.diff(ref, from, to, signal));
    else return empty("search", "There is no such checkpoint to compare with", "0 stands for nothing.");
    return onceRead(feed, text, "state", ({ text, truncated }) => [
      checkpoint.entry.rewound && note("warn", "rewind", "A rewind has discarded this state."),
      truncated && note("warn", "info", "This is only the start. A download has the whole state."),
      text ? source(view === "Diff" ? coloured(text) : text) : empty("check", "Nothing changed"),
    ]);
  }

  /** @param {Checkpoint} checkpoint */
  const isPruned = ({ entry }) => (entry.number ?? 0) < (feed.history?.keptFrom ?? 0);

  function draw() {
    const chosen = number.valueAsNumber;
    const checkpoint = checkpoints.get(chosen);
    const { run, ref } = feed;
    const isKept = checkpoint && !isPruned(checkpoint);
    const isUsable = isKept && !checkpoint.entry.rewound;
    const token = isUsable && feed.may("rewind") && tokenOf(run);
    const save = () => api.bytes(ref, `history/${checkpoint?.entry.index}`, { raw: "state" });
    const switchTo = (/** @type {typeof view} */ choice) => {
      view = choice;
      draw();
    };
    picker.hidden = views.hidden = !checkpoints.size;
    against.hidden = view !== "Diff";
    back.disabled = !checkpoints.has(chosen - 1);
    forth.disabled = !checkpoints.has(chosen + 1);
    render(
      views,
      run &&
        token &&
        button("Rewind to here", () => openRewind(run, token, chosen), { icon: "rewind", kind: "quiet" }),
      isUsable &&
        feed.may("fork") &&
        h(
          "span",
          { key: "fork" },
          button("Fork from here", () => openFork(ref, chosen), { icon: "fork", kind: "quiet" }),
        ),
      segmented(VIEWS, view, switchTo),
    );
    render(
      about,
      checkpoint &&
        h(
          "span",
          { class: "clip grow muted" },
          h("code", {}, checkpoint.entry.key),
          " · ",
          checkpoint.entry.rewound ? "rewound" : when(checkpoint.entry.time),
        ),
      isKept && downloadButton("the state", `${ref.name}-${chosen}.json`, save),
    );
    render(body, content(checkpoint));
  }

  return {
    element,
    choose,

    /**
     * The panel starts at the current checkpoint, and keeps its selection until a rewind.
     * @param {History} history
     */
    show(history) {
      if (history.entries === entries) return draw();
      const found = checkpointsIn(history.entries);
      const moves = !checkpoints.size || found.lastRewind > lastRewind;
      [entries, checkpoints, lastRewind] = [history.entries, found.all, found.lastRewind];
      if (moves) choose(found.current);
      else draw();
    },
  };
}
