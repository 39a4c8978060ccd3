/** Links from a run to its parent, its source, its forks and its schedule. */

import { forksOf, rowWithId, SCHEDULE_LABEL } from "../family.js";
import { h } from "../lib/dom.js";
import { amount } from "../lib/format.js";
import { code, facts } from "../lib/widgets.js";
import { live } from "../live.js";
import { listAddress, runAddress, SCHEDULES } from "../routes.js";

/** @import { AgentRun, Overview, RunRef } from "../types.js" */

const FORKS_SHOWN = 5;

/**
 * A fork's source as a past run, which needs no AgentRun.
 * @type {(fork: AgentRun) => RunRef}
 */
export const storedSourceOf = ({ metadata, spec }) => ({
  namespace: metadata.namespace,
  name: spec.forkFrom?.runId ?? "",
  store: spec.storeRef?.name ?? "default",
});

/** @type {(fork: AgentRun) => RunRef} */
export function sourceOf(fork) {
  const stored = storedSourceOf(fork);
  const listed = rowWithId(stored.namespace, stored.name);
  if (listed) return { namespace: listed.namespace, name: listed.name };
  return live.session?.mode === "local" ? { ...stored, store: undefined } : stored;
}

/** @type {(run: RunRef, view?: string) => HTMLElement} */
export const linkTo = (run, view) => h("a", { href: runAddress(run, { view }) }, run.name);

/** @param {Overview} overview */
export function relations({ run, parent }) {
  const { namespace, labels } = run.metadata;
  const { forkFrom } = run.spec;
  const runId = run.status?.runId;
  const forks = runId ? forksOf(namespace, runId) : [];
  const schedule = labels?.[SCHEDULE_LABEL];
  if (!parent && !forkFrom && !forks.length && !schedule) return undefined;
  const allForks = listAddress({ namespace, text: runId });
  return h(
    "section",
    { class: "relations", "aria-label": "Related runs" },
    facts([
      ["Parent", parent && [linkTo({ namespace, name: parent.name }), ", as ", code(parent.key)]],
      ["Forked from", forkFrom && [linkTo(sourceOf(run)), `, at checkpoint ${forkFrom.checkpoint}`]],
      [
        "Forks",
        forks.length > 0 && [
          forks.slice(0, FORKS_SHOWN).flatMap((fork, place) => [place > 0 && ", ", linkTo(fork, "source")]),
          forks.length > FORKS_SHOWN && [
            ", ",
            h("a", { href: allForks }, `and ${amount(forks.length - FORKS_SHOWN)} more`),
          ],
        ],
      ],
      ["Schedule", schedule && h("a", { href: SCHEDULES }, schedule)],
    ]),
  );
}
