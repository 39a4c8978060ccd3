/** Every run, with filters that are kept in the address. */

import { isBelowAnother } from "../family.js";
import { h, render } from "../lib/dom.js";
import { amount, count } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { button, empty, loading } from "../lib/widgets.js";
import { live } from "../live.js";
import { PHASES, phaseOf, toneOf } from "../phases.js";
import { listAddress } from "../routes.js";
import { labelTest, matching, readFilters, showsChildren, sorted } from "./filters.js";
import { runTable } from "./table.js";

/** @import { Page, Run } from "../types.js" */
/** @import { Filters } from "./filters.js" */

/** Where the list was scrolled to, for the way back from a run's page. */
let left = { address: "", top: 0 };

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal Aborted when the page is left.
 * @returns {Page}
 */
export function listPage(query, signal) {
  const filters = readFilters(query);
  const controls = {
    text: h("input", {
      type: "search",
      "aria-label": "Search",
      placeholder: "Search names, run ids, steps and messages",
    }),
    reason: h("select", { "aria-label": "Reason" }),
    namespace: h("select", { "aria-label": "Namespace" }),
    label: h("input", {
      type: "text",
      "aria-label": "Labels",
      placeholder: "Labels: team=a,tier!=b",
      spellcheck: "false",
    }),
  };
  const names = /** @type {(keyof typeof controls)[]} */ (Object.keys(controls));
  const chips = h("div", { class: "chips", role: "group", "aria-label": "Phase" });
  const total = h("span", { class: "muted total" });
  const nothing = h("div");
  const table = runTable((sort) => change({ sort }));
  const element = h(
    "div",
    { class: "page list" },
    h("div", { class: "title" }, h("h1", {}, "Runs"), total),
    h(
      "search",
      { class: "filters" },
      h("div", { class: "searchbox" }, icon("search"), controls.text, h("kbd", {}, "/")),
      controls.reason,
      controls.namespace,
      controls.label,
    ),
    chips,
    h("div", { class: "card" }, table.element, nothing),
  );
  let returnTo = left.address === listAddress(filters) ? left.top : 0;

  for (const name of names)
    controls[name].addEventListener("input", () => change({ [name]: controls[name].value }));
  addEventListener("keydown", shortcut, { signal });
  signal.addEventListener("abort", () => {
    left = { address: listAddress(filters), top: table.body.scrollTop };
  });

  /** @param {KeyboardEvent} event */
  function shortcut(event) {
    if (event.key === "/" && !(event.target instanceof HTMLInputElement)) controls.text.focus();
    else if (event.key === "ArrowDown" && event.target === controls.text) table.focusRow(0);
    else return;
    event.preventDefault();
  }

  /** @param {Partial<Filters>} changes */
  function change(changes) {
    Object.assign(filters, changes);
    table.body.scrollTop = 0;
    update();
    history.replaceState(null, "", listAddress(filters));
  }

  /** @type {(name: "reason" | "namespace", runs: Run[]) => void} */
  function offer(name, runs) {
    // The chosen value stays on offer when its last run has gone.
    const values = [...new Set([filters[name], ...runs.map((run) => run[name])])].filter(Boolean).sort();
    render(
      controls[name],
      h("option", { value: "" }, `Any ${name}`),
      values.map((value) => h("option", { key: value, value }, value)),
    );
  }

  /** @type {(phase: string, size: number) => HTMLElement} */
  const chip = (phase, size) =>
    h(
      "button",
      {
        key: phase,
        type: "button",
        class: `chip ${phase && toneOf(phase)}`,
        "data-phase": phase || null,
        "aria-pressed": `${phase === filters.phase}`,
        onclick: () => change({ phase: phase === filters.phase ? "" : phase }),
      },
      phase || "All",
      " ",
      h("b", {}, amount(size)),
    );

  /** @param {number} size */
  const childrenChip = (size) =>
    size > 0 &&
    !showsChildren({ ...filters, children: "" }) &&
    h(
      "button",
      {
        key: "children",
        type: "button",
        class: "chip plain children",
        "aria-pressed": `${Boolean(filters.children)}`,
        onclick: () => change({ children: filters.children ? "" : "shown" }),
      },
      icon("tree"),
      "With children ",
      h("b", {}, amount(size)),
    );

  function whyNothing() {
    if (!live.runs) return !live.problem && loading("Listing the runs");
    if (!labelTest(filters.label)) {
      return empty(
        "alert",
        "That is not a label selector",
        "Write terms such as team=a, tier!=b, nightly, !paused or team in (a,b), with commas between them.",
      );
    }
    if (!live.runs.length) return empty("flag", "No runs yet", "They appear here as they are created.");
    return empty(
      "search",
      "No run matches",
      undefined,
      button("Clear the filters", () => change(readFilters(new URLSearchParams()))),
    );
  }

  function update() {
    const all = live.runs ?? [];
    const matches = matching(all, filters);
    const tops = matches.filter((run) => !isBelowAnother(run));
    const found = showsChildren(filters) ? matches : tops;
    const byPhase = Map.groupBy(found, phaseOf);
    const shown = filters.phase ? (byPhase.get(filters.phase) ?? []) : found;
    offer("reason", all);
    offer("namespace", all);
    for (const name of names)
      if (controls[name].value !== filters[name]) controls[name].value = filters[name];
    controls.label.ariaInvalid = `${!labelTest(filters.label)}`;
    const phases = PHASES.filter((phase) => byPhase.has(phase) || phase === filters.phase);
    render(
      chips,
      chip("", found.length),
      phases.map((phase) => chip(phase, byPhase.get(phase)?.length ?? 0)),
      childrenChip(matches.length - tops.length),
    );
    render(
      total,
      live.runs && [shown.length < all.length && `${amount(shown.length)} of `, count(all.length, "run")],
    );
    render(nothing, !shown.length && whyNothing());
    table.show(sorted(shown, filters.sort), filters.sort);
    if (returnTo) table.body.scrollTop = returnTo;
    returnTo = 0;
  }

  return { title: "Runs", element, update };
}
