/** The table of runs. */

import { changedAt } from "../inbox/groups.js";
import { h, render } from "../lib/dom.js";
import { amount, usage } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { when } from "../lib/widgets.js";
import { RowWindow } from "../lib/window.js";
import { phaseBadge, phaseOf } from "../phases.js";
import { runAddress } from "../routes.js";
import { readSort } from "./filters.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Run } from "../types.js" */

export const ROW_HEIGHT = 52;

/** @type {(first: Child, second: Child) => Child} */
export const twoLines = (first, second) => [
  h("div", { class: "clip" }, first),
  h("small", { class: "clip" }, second),
];

/** @param {Run} run */
function placeOf({ namespace, parent, forkFrom, children }) {
  const { spawned = 0, escalated = 0 } = children ?? {};
  return [
    namespace,
    parent && ` · child of ${parent}`,
    forkFrom && " · a fork",
    spawned > 0 && ` · ${amount(spawned)} ${spawned === 1 ? "child" : "children"}`,
    escalated > 0 && h("b", { class: "bad toned" }, `, ${amount(escalated)} escalated`),
  ];
}

/** @type {{id: string, title: string, order?: "ascending" | "descending", cell: (run: Run) => Child}[]} */
const COLUMNS = [
  {
    id: "name",
    title: "Run",
    order: "ascending",
    cell: (run) => twoLines(h("a", { href: runAddress(run) }, run.name), placeOf(run)),
  },
  { id: "phase", title: "Phase", order: "ascending", cell: (run) => phaseBadge(phaseOf(run)) },
  {
    id: "reason",
    title: "Reason",
    cell: (run) => twoLines(run.reason, run.pending?.[0]?.subject ?? run.message),
  },
  { id: "step", title: "Last step", cell: (run) => twoLines(h("code", {}, run.step), usage(run.usage)) },
  { id: "attempt", title: "Attempt", order: "descending", cell: (run) => run.attempt },
  { id: "changed", title: "Changed", order: "descending", cell: (run) => when(changedAt(run)) },
];

/** @type {(run: Run, index: number) => HTMLElement} */
const row = (run, index) =>
  h(
    "div",
    { class: "row", role: "row", "aria-rowindex": index + 2 },
    COLUMNS.map(({ id, cell }) => h("div", { class: `cell-${id}`, role: "cell" }, cell(run))),
  );

/** @param {(sort: string) => void} sortBy */
export function runTable(sortBy) {
  const head = h("div", { class: "row head", role: "row", "aria-rowindex": 1 });
  const body = h("div", { class: "scroller", role: "rowgroup" });
  const rows = new RowWindow(body, ROW_HEIGHT, (/** @type {Run} */ run) => run.uid, row);
  const element = h("div", { class: "table", role: "table", "aria-label": "Runs" }, head, body);

  /** @param {number} index */
  function focusRow(index) {
    rows.scrollTo(index, "nearest");
    /** @type {HTMLElement | null} */ (body.querySelector(`[aria-rowindex="${index + 2}"] a`))?.focus();
  }

  body.addEventListener("keydown", (event) => {
    const current = event.target instanceof Element && event.target.closest("[aria-rowindex]");
    const next = current ? rows.after(event.key, Number(current.ariaRowIndex) - 2) : undefined;
    if (next === undefined) return;
    event.preventDefault();
    focusRow(next);
  });

  /** @type {(runs: Run[], sort: string) => void} */
  function show(runs, sort) {
    const { column, isReversed } = readSort(sort);
    const headers = COLUMNS.map(({ id, title, order }) => {
      const isSorted = id === column;
      const isAscending = (order === "ascending") !== isReversed;
      const onclick = () => sortBy(isSorted && !isReversed ? `-${id}` : id);
      return h(
        "div",
        {
          class: `cell-${id}`,
          role: "columnheader",
          "aria-sort": isSorted && (isAscending ? "ascending" : "descending"),
        },
        order
          ? h("button", { type: "button", onclick }, title, isSorted && icon(isAscending ? "up" : "down"))
          : title,
      );
    });
    render(head, headers);
    element.ariaRowCount = `${runs.length + 1}`;
    element.hidden = !runs.length;
    rows.show(runs);
  }

  return { element, body, show, focusRow };
}
