/** The inbox's summary of all runs: a headline, and a bar of the phases of those that are not children. */

import { isBelowAnother } from "../family.js";
import { h } from "../lib/dom.js";
import { amount, count } from "../lib/format.js";
import { PHASES, phaseOf, toneOf } from "../phases.js";
import { listAddress } from "../routes.js";
import { isStuck, needsAPerson } from "./groups.js";

/** @import { Run } from "../types.js" */

/** @param {Run[]} runs */
export function overview(runs) {
  const tops = runs.filter((run) => !isBelowAnother(run));
  const byPhase = Map.groupBy(tops, phaseOf);
  const present = PHASES.map((phase) => ({ phase, size: byPhase.get(phase)?.length ?? 0 })).filter(
    ({ size }) => size,
  );
  const escalated = runs.filter(({ phase }) => phase === "Escalated").length;
  const stuck = runs.filter(isStuck).length;
  const asking = runs.filter(needsAPerson).length - escalated - stuck;
  const headline = [
    escalated && `${count(escalated, "run")} escalated`,
    stuck && `${escalated ? amount(stuck) : count(stuck, "run")} stuck`,
    asking && `${escalated || stuck ? amount(asking) : count(asking, "run")} waiting for approval`,
  ];
  return h(
    "section",
    { class: "overview" },
    h("h1", {}, headline.filter(Boolean).join(", ") || "Nothing needs you"),
    h(
      "div",
      { class: "spread", "aria-hidden": "true" },
      present.map(({ phase, size }) =>
        h("span", { key: phase, class: toneOf(phase), "data-phase": phase, style: `flex-grow: ${size}` }),
      ),
    ),
    h(
      "div",
      { class: "tiles" },
      present.map(({ phase, size }) =>
        h(
          "a",
          { key: phase, class: `tile ${toneOf(phase)}`, "data-phase": phase, href: listAddress({ phase }) },
          h("b", {}, amount(size)),
          " ",
          h("span", {}, phase),
        ),
      ),
    ),
  );
}
