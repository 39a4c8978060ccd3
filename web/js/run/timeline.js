/** The list of a journal's entries, and the details of the selected one. */

import { h, render } from "../lib/dom.js";
import { amount, clock, moment, usage } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { empty, facts, quoted, segmented } from "../lib/widgets.js";
import { RowWindow } from "../lib/window.js";
import { describe, isRoutine } from "./entries.js";

/** @import { Entry } from "../types.js" */
/** @typedef {{entry: Entry, index: number}} Item */

const ROW_HEIGHT = 30;
const VIEWS = /** @type {const} */ (["Everything", "Key events"]);

/** @param {(checkpoint: number) => void} showCheckpoint */
export function timeline(showCheckpoint) {
  /** @type {Entry[]} */
  let entries = [];
  /** @type {Item[]} */
  let items = [];
  /** @type {typeof VIEWS[number]} */
  let view = "Everything";
  let selected = -1;

  const total = h("span", { class: "muted grow" });
  const search = h("input", {
    type: "search",
    "aria-label": "Find in the timeline",
    placeholder: "Find",
    oninput: refilter,
  });
  const views = h("div");
  const box = h("div", { class: "scroller entries", role: "listbox", "aria-label": "Timeline", tabindex: 0 });
  const rows = new RowWindow(box, ROW_HEIGHT, (/** @type {Item} */ { index }) => `${index}`, row);
  const detail = h("div", { class: "detail" });
  const element = h(
    "section",
    { class: "card timeline" },
    h("header", {}, h("h2", {}, "Timeline"), total, search, views),
    box,
    detail,
  );
  const place = () => items.findIndex(({ index }) => index === selected);

  box.addEventListener("keydown", (event) => {
    const next = rows.after(event.key, place() < 0 ? items.length : place());
    const item = items[next ?? -1];
    if (next === undefined || !item) return;
    event.preventDefault();
    select(item.index);
    rows.scrollTo(next, "nearest");
  });

  /** @type {(item: Item, position: number) => HTMLElement} */
  function row({ entry, index }, position) {
    const { icon: name, tone, title, text } = describe(entry);
    const classes = ["entry", tone, entry.kind.startsWith("attempt") && "edge", entry.rewound && "rewound"];
    return h(
      "div",
      {
        id: `entry-${index}`,
        class: classes.filter(Boolean).join(" "),
        role: "option",
        "aria-selected": `${index === selected}`,
        "aria-posinset": position + 1,
        "aria-setsize": items.length,
        onclick: () => select(index),
      },
      h("time", { datetime: entry.time }, clock(entry.time)),
      h("span", { class: "node" }, icon(name)),
      h("span", { class: "clip grow" }, h("b", {}, title), " ", h("span", {}, text)),
      h("small", {}, entry.rewound ? "rewound" : usage(entry.usage)),
    );
  }

  /** @param {number} index */
  function select(index) {
    selected = index;
    box.setAttribute("aria-activedescendant", `entry-${index}`);
    const entry = entries[index];
    if (entry?.kind === "checkpoint" && entry.number) showCheckpoint(entry.number);
    draw();
  }

  function draw() {
    const choose = (/** @type {typeof view} */ choice) => {
      view = choice;
      refilter();
    };
    const entry = entries[selected];
    render(views, segmented(VIEWS, view, choose));
    render(total, items.length < entries.length && `${amount(items.length)} of `, amount(entries.length));
    box.hidden = !items.length;
    rows.show(items);
    render(
      detail,
      items.length
        ? entry && particulars(entry)
        : empty("search", entries.length ? "No entry matches" : "Nothing is recorded yet"),
    );
  }

  function filter() {
    const sought = search.value.trim().toLowerCase();
    const isFound = (/** @type {Entry} */ entry) => {
      const { title, text } = describe(entry);
      return `${title} ${text ?? ""} ${entry.output ?? ""}`.toLowerCase().includes(sought);
    };
    items = entries
      .map((entry, index) => ({ entry, index }))
      .filter(({ entry }) => (view === "Everything" || !isRoutine(entry)) && (!sought || isFound(entry)));
    draw();
  }

  function refilter() {
    filter();
    rows.scrollTo(Math.max(0, place()), "center");
  }

  return {
    element,

    /**
     * Follows the journal's end, unless the person has scrolled away from it.
     * @param {Entry[]} latest
     */
    show(latest) {
      if (latest === entries) return;
      const isAtEnd = box.scrollTop + box.clientHeight >= box.scrollHeight - ROW_HEIGHT;
      entries = latest;
      filter();
      if (isAtEnd) rows.scrollTo(items.length - 1, "nearest");
    },

    /** @param {number} index */
    jumpTo(index) {
      search.value = "";
      select(index);
      refilter();
      box.focus();
    },
  };
}

/** @param {Entry} entry */
function particulars(entry) {
  return [
    h("h3", {}, describe(entry).title),
    facts([
      ["Key", entry.key && h("code", {}, entry.key)],
      ["Time", moment(entry.time)],
      ["Attempt", entry.attempt || undefined],
      ["Node", entry.node],
      ["Charged as", entry.charge],
      ["Usage", usage(entry.usage)],
      ["Slot", entry.slot],
    ]),
    entry.message && quoted(entry.message),
    entry.output && h("div", { class: "field" }, h("span", {}, "Last output"), quoted(entry.output)),
  ];
}
