/** Raises the limits on a run's time and usage, which a Retry does not refill. */

import * as api from "../api.js";
import { messageOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { amount, duration, secondsIn } from "../lib/format.js";
import { button, loading, note, toast } from "../lib/widgets.js";
import { ageOf, usageOf } from "../run/gauges.js";
import { field, openDialog } from "./dialog.js";

/** @import { AgentRun, RunRef } from "../types.js" */
/** @typedef {{name: string, label: string, isTime: boolean, was: string, spent: number}} Limit */

const ABOUT_CHILDREN =
  "Usage includes that of the children that have ended. A limit on their number or depth is raised in spec.children, with kubectl.";
const NUMBER = /^(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/;
const DURATION = /^(\d+(\.\d+)?(ms|[smhdw]))+$/;

/** @type {(run: AgentRun) => Limit[]} */
function limitsOf(run) {
  const { usage = {}, activeTime, deadline } = run.spec.budget ?? {};
  const spent = run.status?.spent;
  const used = new Map(Object.entries(usageOf(run)));
  /** @type {(name: string, label: string, was: string | undefined, spent: number) => Limit[]} */
  const time = (name, label, was, spent) => (was ? [{ name, label, isTime: true, was, spent }] : []);
  return [
    ...Object.entries(usage).map(([name, was]) => ({
      name,
      label: name,
      isTime: false,
      was: `${was}`,
      spent: used.get(name) ?? 0,
    })),
    ...time("activeTime", "Active time", activeTime, secondsIn(spent?.activeTime ?? "")),
    ...time("deadline", "Deadline", deadline, ageOf(run)),
  ];
}

/** @type {(limit: Limit) => string} */
const spentOf = ({ isTime, spent }) => (isTime ? duration(spent) : amount(spent));

/** @type {(limit: Limit, typed: string) => string | false} */
function mistakeIn(limit, typed) {
  if (!(limit.isTime ? DURATION : NUMBER).test(typed))
    return `The limit on ${limit.label} must be ${limit.isTime ? "a duration such as 2h30m" : "a number"}.`;
  return (
    (limit.isTime ? secondsIn(typed) : Number(typed)) <= limit.spent &&
    `The limit on ${limit.label} must be above the ${spentOf(limit)} spent, or the run stays stopped.`
  );
}

/** @param {RunRef} ref */
export async function openBudget(ref) {
  const body = h("div", { class: "stack" }, loading("Reading the budget"));
  const result = h("div", { class: "result" });
  const buttons = h("div", { class: "buttons" });
  const footer = h("footer", {}, result, buttons);
  const dialog = openDialog("Raise the budget", `${ref.namespace} / ${ref.name}`, body, footer);
  const close = () => button("Close", () => dialog.close(), { kind: "quiet" });
  const fail = (/** @type {string} */ text) => render(result, note("bad", "alert", text));
  render(buttons, close());

  const run = await api.overview(ref).then(
    (overview) => overview.run,
    (error) => fail(messageOf(error)),
  );
  if (!run) return body.replaceChildren();
  const rows = limitsOf(run).map((limit) => ({
    limit,
    input: h("input", { type: "text", value: limit.was }),
  }));

  async function send() {
    const typed = rows.map(({ limit, input }) => ({ limit, text: input.value.trim() }));
    const mistake = typed.map(({ limit, text }) => mistakeIn(limit, text)).find(Boolean);
    if (mistake) return fail(mistake);
    const changes = typed.filter(({ limit, text }) => text !== limit.was);
    if (!changes.length) return fail("No limit has been changed.");
    const fields = (/** @type {boolean} */ isTime) =>
      changes
        .filter(({ limit }) => limit.isTime === isTime)
        .map(({ limit, text }) => `${JSON.stringify(limit.name)}:${isTime ? `"${text}"` : text}`);
    const usage = fields(false).length ? [`"usage":{${fields(false).join()}}`] : [];
    render(result, loading("Changing the budget"));
    try {
      await api.budget(ref, `{${[...fields(true), ...usage].join()}}`);
      dialog.close();
      toast("good", `${ref.name}: budget raised`);
    } catch (error) {
      fail(messageOf(error));
    }
  }

  body.replaceChildren(
    h("p", {}, "The run goes on by itself once every limit is above what it has spent."),
    ...(run.spec.children ? [note("plain", "info", ABOUT_CHILDREN)] : []),
    ...rows.map(({ limit, input }) => field(limit.label, input, `${spentOf(limit)} spent`)),
  );
  render(buttons, close(), button("Raise the budget", send, { kind: "primary" }));
}
