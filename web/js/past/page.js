/** The runs that the stores hold, whether or not their AgentRuns still exist. */

import * as api from "../api.js";
import { h, render } from "../lib/dom.js";
import { amount, count, summed, usage } from "../lib/format.js";
import { Loader } from "../lib/loader.js";
import { button, empty, loading, note, when } from "../lib/widgets.js";
import { RowWindow } from "../lib/window.js";
import { labelTest } from "../list/filters.js";
import { ROW_HEIGHT, twoLines } from "../list/table.js";
import { phaseBadge } from "../phases.js";
import { pastAddress, runAddress } from "../routes.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Page, PastRun } from "../types.js" */

const PROBLEMS_SHOWN = 3;

/** @param {PastRun} run */
function link({ namespace, store, runId, name, pruned }) {
  const href = runAddress({ namespace, name: runId, store });
  return pruned ? name || runId : h("a", { href }, name || runId);
}

/** @type {{id: string, title: string, cell: (run: PastRun) => Child}[]} */
const COLUMNS = [
  { id: "name", title: "Run", cell: (run) => twoLines(link(run), `${run.namespace} · ${run.runId}`) },
  { id: "phase", title: "Result", cell: (run) => phaseBadge(run.result ?? "Unfinished") },
  {
    id: "reason",
    title: "Labels and usage",
    cell: (run) =>
      twoLines(
        Object.entries(run.labels)
          .map((pair) => pair.join("="))
          .join(", "),
        usage(run.usage),
      ),
  },
  {
    id: "step",
    title: "Store",
    cell: (run) => twoLines(run.store, run.pruned && "pruned, so it cannot be opened"),
  },
  { id: "changed", title: "Changed", cell: (run) => when(run.updated) },
];

/** @type {(run: PastRun) => HTMLElement} */
const row = (run) =>
  h(
    "div",
    { class: "row", role: "row" },
    COLUMNS.map(({ id, cell }) => h("div", { class: `cell-${id}`, role: "cell" }, cell(run))),
  );

/** @param {PastRun[]} runs */
const usageOf = (runs) => usage(summed(runs.map((run) => run.usage)));

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal Aborted when the page is left.
 * @returns {Page}
 */
export function pastPage(query, signal) {
  /** @type {Loader<{runs: PastRun[], problems: string[]}>} */
  const listing = new Loader(draw);
  const input = (
    /** @type {string} */ name,
    /** @type {string} */ label,
    /** @type {string} */ placeholder,
  ) =>
    h("input", { type: "search", "aria-label": label, placeholder, value: query.get(name), oninput: change });
  const text = input("text", "Search", "Search names, run ids and results");
  const namespace = input("namespace", "Namespace", "Namespace");
  const label = input("label", "Labels", "Labels: team=a,tier!=b");
  const total = h("span", { class: "muted total grow" });
  const problems = h("div", { class: "stack" });
  const nothing = h("div");
  const body = h("div", { class: "scroller", role: "rowgroup" });
  const rows = new RowWindow(body, ROW_HEIGHT, (/** @type {PastRun} */ run) => run.journal, row);
  const head = COLUMNS.map(({ id, title }) => h("div", { class: `cell-${id}`, role: "columnheader" }, title));
  const table = h(
    "div",
    { class: "table", role: "table", "aria-label": "Past runs" },
    h("div", { class: "row head", role: "row" }, head),
    body,
  );
  const element = h(
    "div",
    { class: "page list past" },
    h(
      "div",
      { class: "title" },
      h("h1", {}, "Past runs"),
      total,
      button("Refresh", () => listing.retry(), { icon: "retry" }),
    ),
    h("search", { class: "filters" }, text, namespace, label),
    problems,
    h("div", { class: "card" }, table, nothing),
  );
  signal.addEventListener("abort", () => listing.forget());

  function change() {
    history.replaceState(
      null,
      "",
      pastAddress({ text: text.value, namespace: namespace.value, label: label.value }),
    );
    body.scrollTop = 0;
    draw();
  }

  function whyNothing() {
    if (listing.error) return empty("alert", "The past runs cannot be listed", listing.error.message);
    if (!listing.value) return loading("Reading the stores");
    if (!labelTest(label.value)) return empty("alert", "That is not a label selector");
    return empty("search", listing.value.runs.length ? "No run matches" : "No run was found in the stores");
  }

  function draw() {
    listing.want("all", api.past);
    const { runs = [], problems: troubles = [] } = listing.value ?? {};
    const words = text.value.toLowerCase().split(/\s+/);
    const hasLabels = labelTest(label.value) ?? (() => false);
    const shown = runs.filter((run) => {
      const said = `${run.name} ${run.runId} ${run.namespace} ${run.result ?? "unfinished"}`.toLowerCase();
      return (
        ["", run.namespace].includes(namespace.value.trim()) &&
        hasLabels(run.labels) &&
        words.every((word) => said.includes(word))
      );
    });
    const size = `${shown.length < runs.length ? `${amount(shown.length)} of ` : ""}${count(runs.length, "run")}`;
    render(total, listing.value && [size, usageOf(shown)].filter(Boolean).join(" · "));
    problems.hidden = !troubles.length;
    render(
      problems,
      note("warn", "alert", [
        h("b", {}, `The list is incomplete, with ${count(troubles.length, "problem")}.`),
        ...troubles.slice(0, PROBLEMS_SHOWN).map((trouble) => h("small", {}, trouble)),
      ]),
    );
    render(nothing, !shown.length && whyNothing());
    table.hidden = !shown.length;
    rows.show(shown);
  }

  draw();
  return { title: "Past runs", element, update: () => rows.draw() };
}
