/** The list of a journal's entries, of which one can be selected. */

import { h, render } from "../lib/dom.js";
import { amount } from "../lib/format.js";
import { empty, segmented } from "../lib/widgets.js";
import { RowWindow } from "../lib/window.js";
import { describe, entryClass, entryLine, isRoutine } from "./entries.js";

/** @import { Entry, History } from "../types.js" */

const ROW_HEIGHT = 30;
const VIEWS = /** @type {const} */ (["Everything", "Key events"]);

/** @param {(entry: Entry | undefined) => void} onSelect */
export function timeline(onSelect) {
  /** @type {Entry[]} */
  let entries = [];
  /** How many older entries are still being read. */
  let missing = 0;
  /** @type {Entry[]} */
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
  const rows = new RowWindow(box, ROW_HEIGHT, (/** @type {Entry} */ { index }) => `${index}`, row);
  const nothing = h("div", { class: "panel-status" });
  const element = h(
    "section",
    { class: "card timeline" },
    h("header", {}, h("h2", {}, "Timeline"), total, search, views),
    box,
    nothing,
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

  /** @type {(entry: Entry, position: number) => HTMLElement} */
  function row(entry, position) {
    const { index } = entry;
    return h(
      "div",
      {
        id: `entry-${index}`,
        class: entryClass(entry),
        role: "option",
        "aria-selected": `${index === selected}`,
        "aria-posinset": position + 1,
        "aria-setsize": items.length,
        onclick: () => select(index),
      },
      entryLine(entry),
    );
  }

  /** @param {number} index */
  function select(index) {
    selected = index;
    box.setAttribute("aria-activedescendant", `entry-${index}`);
    rows.draw();
    onSelect(entries[index - missing]);
  }

  function draw() {
    const choose = (/** @type {typeof view} */ choice) => {
      view = choice;
      refilter();
    };
    render(views, segmented(VIEWS, view, choose));
    render(
      total,
      items.length < entries.length && `${amount(items.length)} of `,
      amount(entries.length + missing),
      missing > 0 && ", still reading the oldest",
    );
    box.hidden = !items.length;
    rows.show(items);
    render(
      nothing,
      !items.length && empty("search", entries.length ? "No entry matches" : "Nothing is recorded yet"),
    );
  }

  function filter() {
    const sought = search.value.trim().toLowerCase();
    const isFound = (/** @type {Entry} */ entry) => {
      const { title, text } = describe(entry);
      return `${title} ${text ?? ""} ${entry.output ?? ""}`.toLowerCase().includes(sought);
    };
    items = entries.filter(
      (entry) => (view === "Everything" || !isRoutine(entry)) && (!sought || isFound(entry)),
    );
    draw();
  }

  function refilter() {
    filter();
    rows.scrollTo(Math.max(0, place()), "center");
  }

  return {
    element,
    select,
    selected: () => entries[selected - missing],

    /**
     * Follows the journal's end, unless the person has scrolled away from it.
     * @param {History} history
     */
    show(history) {
      if (history.entries === entries) return;
      const isAtEnd = box.scrollTop + box.clientHeight >= box.scrollHeight - ROW_HEIGHT;
      [entries, missing] = [history.entries, history.from];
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
