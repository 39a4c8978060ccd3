/** What a run has spent of each budget. */

import { h } from "../lib/dom.js";
import { amount, duration, secondsIn, summed } from "../lib/format.js";

/** @import { AgentRun } from "../types.js" */

const NEARLY_SPENT = 0.75;

/**
 * The seconds from a run's creation to its end, or until now.
 * @param {AgentRun} run
 */
export const ageOf = ({ metadata, status }) =>
  ((status?.finishedAt ? Date.parse(status.finishedAt) : Date.now()) -
    Date.parse(metadata.creationTimestamp)) /
  1000;

/**
 * What counts against `spec.budget.usage` for good: the run's own usage, and that of its children that have ended.
 * @param {AgentRun} run
 */
export const usageOf = ({ status }) => summed([status?.spent?.usage, status?.children?.usage]);

/**
 * @param {AgentRun} run
 * @param {boolean} hasBudget A past run's is not recorded.
 */
export function gauges(run, hasBudget) {
  const { budget = {} } = hasBudget ? run.spec : {};
  const { spent = {} } = run.status ?? {};
  const all = [usageOf(run), budget.usage, run.status?.children?.reserved];
  const counters = [...new Set(all.flatMap((usage) => Object.keys(usage ?? {})))].sort();
  const [used, allowed, reserved] = all.map((usage) => new Map(Object.entries(usage ?? {})));
  /** @type {(name: string, spent: number, limit: number | undefined, format: (value: number) => string) => HTMLElement} */
  const gauge = (name, spent, limit, format) => dial(name, spent, limit, format, hasBudget ? "no limit" : "");
  return [
    gauge("Failures", spent.failures ?? 0, budget.failures, amount),
    gauge("Disruptions", spent.disruptions ?? 0, budget.disruptions, amount),
    gauge("Deferrals", spent.deferrals ?? 0, budget.deferrals, amount),
    gauge(
      "Active time",
      secondsIn(spent.activeTime ?? ""),
      budget.activeTime ? secondsIn(budget.activeTime) : undefined,
      duration,
    ),
    budget.deadline && gauge("Deadline", ageOf(run), secondsIn(budget.deadline), duration),
    ...counters.map((name) => {
      const element = gauge(name, used?.get(name) ?? 0, allowed?.get(name), amount);
      const held = reserved?.get(name);
      if (held) element.append(h("small", {}, `${amount(held)} more held for children`));
      return element;
    }),
  ];
}

/**
 * @param {string} name
 * @param {number} spent
 * @param {number | undefined} limit
 * @param {(value: number) => string} format
 * @param {string} unlimited What stands in place of a limit.
 */
function dial(name, spent, limit, format, unlimited) {
  const share = limit === undefined || spent === 0 ? 0 : Math.min(1, spent / limit);
  const tone = share >= NEARLY_SPENT ? "warn" : "busy";
  const of = limit === undefined ? unlimited : `of ${format(limit)}`;
  const meter =
    limit === undefined
      ? {}
      : {
          role: "meter",
          "aria-label": name,
          "aria-valuemin": 0,
          "aria-valuemax": limit,
          "aria-valuenow": Math.min(spent, limit),
          "aria-valuetext": `${format(spent)} ${of}`,
        };
  return h(
    "div",
    { class: `gauge ${share === 1 ? "bad" : tone}` },
    h("span", { class: "clip muted" }, name),
    h("span", { class: "reading" }, h("b", {}, format(spent)), " ", h("small", {}, of)),
    h(
      "div",
      { class: limit === undefined ? "track open" : "track", ...meter },
      h("span", { style: `width: ${100 * share}%` }),
    ),
  );
}
