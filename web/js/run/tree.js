/** The runs below a run, with what each has used and what all have. */

import * as api from "../api.js";
import { descendantsOf } from "../family.js";
import { messageOf } from "../http.js";
import { h } from "../lib/dom.js";
import { Follower } from "../lib/follower.js";
import { amount, usage } from "../lib/format.js";
import { code, loading, note, showMore } from "../lib/widgets.js";
import { phaseBadge } from "../phases.js";
import { linkTo } from "./relations.js";

/** @import { AgentRun, Children, RunRef, Tree } from "../types.js" */
/** @typedef {{node: Tree, depth: number, unlisted?: boolean}} Line */

const FIRST_ROWS = 10;
const MORE_ROWS = 200;
// Each read has the API server list the whole tree.
const LEAST_GAP = 1500;

/** @type {(node: Tree) => boolean} */
const hasEscalated = (node) => node.phase === "Escalated" || node.children.some(hasEscalated);

/**
 * The branches with an escalated run come first, and the others in the order of their spawns.
 * @type {(node: Tree, depth: number) => Line[]}
 */
function linesOf(node, depth) {
  const { urgent = [], other = [] } = Object.groupBy(node.children, (child) =>
    hasEscalated(child) ? "urgent" : "other",
  );
  return [
    { node, depth },
    ...[...urgent, ...other].flatMap((child) => linesOf(child, depth + 1)),
    ...(node.unlisted ? [{ node, depth: depth + 1, unlisted: true }] : []),
  ];
}

/** @param {Children} children */
function counts({ spawned, succeeded, failed, cancelled, unfinished, escalated }) {
  const all = Object.entries({ spawned, succeeded, failed, cancelled, unfinished, escalated });
  return all.flatMap(([what, number]) => (number ? [`${amount(number)} ${what}`] : [])).join(", ");
}

/** @type {(namespace: string, line: Line) => HTMLElement} */
function row(namespace, { node, depth, unlisted }) {
  const style = `padding-left: ${16 + 20 * depth}px`;
  if (unlisted) {
    const text = `${amount(node.unlisted)} more with no AgentRun: waiting for a turn, or deleted`;
    return h("tr", { key: `below ${node.name}` }, h("td", { colspan: 4, class: "muted", style }, text));
  }
  const name = depth ? [linkTo({ namespace, name: node.name }), " ", code(node.key)] : "This run";
  return h(
    "tr",
    { key: node.name },
    h("td", { style }, name),
    h("td", {}, phaseBadge(node.phase), " ", h("small", {}, node.reason)),
    h("td", {}, usage(node.usage)),
    h("td", {}, (node.children.length > 0 || node.unlisted > 0) && usage(node.total)),
  );
}

/**
 * @param {RunRef} ref
 * @param {() => void} changed
 * @param {AbortSignal} signal Aborted when the page is left.
 * @returns {(run: AgentRun) => HTMLElement | undefined} Gives nothing for a run that has spawned no child.
 */
export function treeCard(ref, changed, signal) {
  const tree = new Follower(() => api.tree(ref, signal), changed, LEAST_GAP, signal);
  let shown = FIRST_ROWS;

  /** @param {Tree} top */
  function table(top) {
    const lines = linesOf(top, 0);
    const titles = ["Run", "Phase", "Own usage", "With its children"].map((title) => h("th", {}, title));
    const rows = lines.slice(0, shown).map((line) => row(ref.namespace, line));
    return [
      h(
        "div",
        { class: "wide" },
        h("table", { class: "grid" }, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows)),
      ),
      showMore(lines.length - shown, MORE_ROWS, () => {
        shown += MORE_ROWS;
        changed();
      }),
    ];
  }

  return ({ metadata, status }) => {
    const children = status?.children;
    if (!children?.spawned) return undefined;
    const below = descendantsOf(ref).map((run) => [run.uid, run.phase, run.reason, run.usage]);
    tree.want(JSON.stringify([metadata.uid, status?.phase, status?.spent?.usage, children, below]));
    const { value, error } = tree;
    const total = usage(value?.total);
    const escalated = (children.escalatedNames ?? []).flatMap((name, place) => [
      place > 0 && ", ",
      linkTo({ namespace: ref.namespace, name }),
    ]);
    const notes = [
      // The status names these, so they show also to a person who may not list runs.
      escalated.length > 0 &&
        note("bad", "alert", ["Escalated: ", escalated, children.escalated > escalated.length / 2 && ", …"]),
      children.blocked && note("warn", "alert", children.blocked),
      Boolean(error) &&
        note("warn", "lock", `The tree ${value ? "may be out of date" : "is missing"}: ${messageOf(error)}`),
    ].filter(Boolean);
    return h(
      "section",
      { key: "children", class: "card tree", "aria-label": "Children" },
      h(
        "header",
        {},
        h("h2", {}, "Children"),
        h("span", { class: "grow muted" }, counts(children)),
        total && h("b", {}, `In all: ${total}`),
      ),
      notes.length > 0 && h("div", { class: "stack" }, notes),
      value ? table(value) : !error && loading("Listing the children"),
    );
  };
}
