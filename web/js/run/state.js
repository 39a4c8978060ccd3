/** The state at any checkpoint, and how it differs from the state at another. */

import * as api from "../api.js";
import { h, render } from "../lib/dom.js";
import { Loader } from "../lib/loader.js";
import { button, empty, loading, note, segmented, when } from "../lib/widgets.js";

/** @import { Entry, Excerpt } from "../types.js" */
/** @import { RunFeed } from "./feed.js" */

const VIEWS = /** @type {const} */ (["State", "Diff"]);

/**
 * @typedef {object} Checkpoint
 * @property {Entry} entry
 * @property {number} parent The checkpoint that this one followed. After a rewind, the rewind's target.
 */

/** @param {Entry[]} entries */
function checkpointsIn(entries) {
  /** @type {Map<number, Checkpoint>} */
  const checkpoints = new Map();
  let parent = 0;
  for (const entry of entries) {
    if (entry.kind === "checkpoint") checkpoints.set(entry.number ?? 0, { entry, parent });
    if (entry.kind === "checkpoint" || (entry.kind === "decision" && entry.reason === "Rewind"))
      parent = entry.number ?? 0;
  }
  return checkpoints;
}

/**
 * @param {RunFeed} feed
 * @param {() => ((checkpoint: number) => void) | undefined} rewinder Gives nothing if the run cannot be rewound.
 */
export function statePanel(feed, rewinder) {
  /** @type {Entry[]} */
  let entries = [];
  let checkpoints = checkpointsIn(entries);
  /** @type {typeof VIEWS[number]} */
  let view = "State";
  /** @type {Loader<Excerpt>} */
  const text = new Loader(draw);

  /** @type {HTMLInputElement} */
  const number = h("input", {
    type: "number",
    min: 1,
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
  const body = h("div", { class: "state-body" });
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

  /** @param {Checkpoint | undefined} checkpoint */
  function content(checkpoint) {
    if (!checkpoints.size)
      return empty("flag", "No checkpoint yet", "The agent's state appears here once it saves one.");
    if (!checkpoint) return empty("search", "There is no such checkpoint");
    if (checkpoint.entry.reason === "Pruned")
      return empty(
        "info",
        "This checkpoint was pruned",
        "It is older than retention.keepCheckpoints reaches.",
      );
    const { ref } = feed;
    const { reveal } = ref;
    if (feed.history?.sensitive && !reveal) {
      return empty(
        "lock",
        "The state is hidden",
        "This run handles sensitive text.",
        button("Reveal", () => feed.setReveal(true), { icon: "eye" }),
      );
    }
    const [from, to] = [base.valueAsNumber, number.valueAsNumber];
    if (view === "State") text.want(`${to} ${reveal}`, (signal) => api.state(ref, to, signal));
    else if (from === 0 || checkpoints.has(from))
      text.want(`${from} ${to} ${reveal}`, (signal) => api.diff(ref, from, to, signal));
    else return empty("search", "There is no such checkpoint to compare with", "0 stands for nothing.");
    if (text.error) {
      const again = () => {
        text.forget();
        draw();
      };
      return empty("alert", "The state cannot be read", text.error.message, button("Try again", again));
    }
    if (!text.value) return loading("Reading the state");
    if (!text.value.text) return empty("check", "Nothing changed");
    return [
      text.value.truncated &&
        note(
          "warn",
          "info",
          `This is only the start. kubectl agentrun ${view.toLowerCase()} prints all of it.`,
        ),
      h(
        "pre",
        { class: "source", tabindex: 0 },
        view === "Diff" ? coloured(text.value.text) : text.value.text,
      ),
    ];
  }

  function draw() {
    const chosen = number.valueAsNumber;
    const checkpoint = checkpoints.get(chosen);
    const rewind = checkpoint && !checkpoint.entry.rewound && !checkpoint.entry.reason && rewinder();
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
      rewind && button("Rewind to here", () => rewind(chosen), { icon: "rewind", kind: "quiet" }),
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
    );
    render(body, content(checkpoint));
  }

  return {
    element,
    choose,

    /**
     * Takes new entries. The panel starts at the latest checkpoint, and keeps its selection after that.
     * @param {Entry[]} latest
     */
    show(latest) {
      const hadNone = !checkpoints.size;
      if (latest !== entries) checkpoints = checkpointsIn(latest);
      entries = latest;
      if (!hadNone || !checkpoints.size) return draw();
      const all = [...checkpoints.values()].map(({ entry }) => entry);
      choose((all.findLast((entry) => !entry.rewound) ?? all.at(-1))?.number ?? 1);
    },
  };
}

/**
 * Colours a diff. Consecutive lines of one kind share an element, which keeps a long diff's DOM small.
 * @param {string} diff
 */
function coloured(diff) {
  // Lines end at \n alone. A regular expression's ^ and . would also end them at U+2028 in a JSON string.
  const lines = diff.replace(/^--- [^\n]*\n\+\+\+ [^\n]*\n/, "").split(/(?<=\n)/);
  /** @type {string[]} */
  const stretches = [];
  for (const line of lines) {
    stretches.push(stretches.at(-1)?.[0] === line[0] ? `${stretches.pop() ?? ""}${line}` : line);
  }
  return stretches.map((text) => {
    if (text.startsWith("+")) return h("ins", {}, text);
    return text.startsWith("-")
      ? h("del", {}, text)
      : h("span", { class: text.startsWith("@") && "muted" }, text);
  });
}
