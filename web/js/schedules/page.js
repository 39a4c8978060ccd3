/** The CronAgentRuns, each with its ticks and its runs. */

import * as api from "../api.js";
import { SCHEDULE_LABEL } from "../family.js";
import { messageOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { Follower } from "../lib/follower.js";
import { amount, count, usage } from "../lib/format.js";
import { button, code, empty, facts, loading, note, showMore, toast, when } from "../lib/widgets.js";
import { live } from "../live.js";
import { phaseBadge, phaseOf } from "../phases.js";
import { listAddress, runAddress } from "../routes.js";
import { openTrigger } from "./trigger.js";

/** @import { Page, Run, Schedule } from "../types.js" */

const POLL_GAP = 5000;
const LEAST_GAP = 500;
const RUNS_SHOWN = 5;
const CARDS_SHOWN = 50;

/** @param {Schedule} schedule */
const readiness = ({ status }) => status?.conditions?.find(({ type }) => type === "Ready");

/** @param {Schedule} schedule */
const isBroken = (schedule) => readiness(schedule)?.status === "False";

/** @param {Schedule} schedule */
function badge(schedule) {
  const ready = readiness(schedule);
  if (isBroken(schedule)) return h("span", { class: "badge bad" }, ready?.reason);
  if (schedule.suspend) return phaseBadge("Suspended");
  return h("span", { class: `badge ${ready ? "good" : "plain"}` }, ready?.reason ?? "Not seen yet");
}

/** @param {Run} run */
const runRow = (run) =>
  h(
    "li",
    { key: run.uid },
    h("a", { href: runAddress(run), class: "clip" }, run.name),
    h("span", { class: "grow clip muted" }, usage(run.usage)),
    phaseBadge(phaseOf(run)),
    when(run.created),
  );

/**
 * @param {AbortSignal} signal Aborted when the page is left.
 * @returns {Page}
 */
export function schedulesPage(signal) {
  const element = h("div", { class: "page schedules" });
  const listing = new Follower(() => api.schedules(signal), update, LEAST_GAP, signal);
  let edits = 0;
  let shown = CARDS_SHOWN;

  /** @param {Schedule} schedule */
  async function toggle(schedule) {
    try {
      await api.suspendSchedule(schedule, !schedule.suspend);
      toast("good", `${schedule.name}: ${schedule.suspend ? "resumed" : "suspended"}`);
    } catch (error) {
      toast("bad", `${schedule.name}: ${messageOf(error)}`);
    }
    edits++;
    update();
  }

  /** @type {(schedule: Schedule, runs: Run[]) => HTMLElement} */
  function card(schedule, runs) {
    const { namespace, name, suspend, verbs } = schedule;
    const status = schedule.status ?? {};
    const { lastMissed: missed, missedCount = 0 } = status;
    const newest = runs.toSorted((a, b) => Date.parse(b.created) - Date.parse(a.created));
    const all = listAddress({ namespace, label: `${SCHEDULE_LABEL}=${name}` });
    return h(
      "article",
      { key: `${namespace}/${name}`, class: "card", "aria-label": name },
      h(
        "header",
        {},
        h("div", { class: "title grow" }, h("h2", {}, name), h("small", {}, namespace), badge(schedule)),
        verbs.includes("trigger") && button("Run now", () => openTrigger(schedule), { icon: "play" }),
        verbs.includes("suspend") &&
          button(suspend ? "Resume" : "Suspend", () => toggle(schedule), {
            icon: suspend ? "play" : "pause",
          }),
      ),
      h(
        "div",
        { class: "stack" },
        facts([
          ["Schedule", [code(schedule.schedule), ` in ${schedule.timeZone ?? "UTC"}`]],
          ["Policy", schedule.concurrencyPolicy],
          ["Last tick", when(status.lastScheduleTime) ?? "none"],
          ["Next tick", (!suspend && when(status.nextScheduleTime)) || "none"],
          ["Last success", when(status.lastSuccessfulTime) ?? "none"],
          ["Unfinished runs", amount(status.activeCount ?? 0)],
        ]),
        isBroken(schedule) && note("bad", "alert", readiness(schedule)?.message),
        missed &&
          note("warn", "clock", [
            h("b", {}, `${count(missedCount, "tick")} missed. `),
            ["The last was due ", when(missed.time), "."],
            h("small", {}, `${missed.reason}: ${missed.message}`),
          ]),
      ),
      h("ul", { class: "rows", "aria-label": "Runs" }, newest.slice(0, RUNS_SHOWN).map(runRow)),
      runs.length > RUNS_SHOWN &&
        h("footer", {}, h("a", { class: "button quiet", href: all }, `All ${count(runs.length, "run")}`)),
    );
  }

  /** @param {Run[]} scheduled */
  function content(scheduled) {
    const { value, error } = listing;
    const lead = value ? "This may be out of date" : "The schedules cannot be listed";
    const problem = Boolean(error) && note("warn", "alert", `${lead}: ${messageOf(error)}`);
    if (!value) return problem || loading("Listing the schedules");
    const runs = Map.groupBy(scheduled, (run) => `${run.namespace}/${run.labels?.[SCHEDULE_LABEL]}`);
    const all = value.schedules.toSorted((a, b) => Number(isBroken(b)) - Number(isBroken(a)));
    return [
      problem,
      !all.length && empty("clock", "No schedules", "The CronAgentRuns that you may list appear here."),
      ...all.slice(0, shown).map((it) => card(it, runs.get(`${it.namespace}/${it.name}`) ?? [])),
      showMore(all.length - shown, CARDS_SHOWN, () => {
        shown += CARDS_SHOWN;
        update();
      }),
    ];
  }

  function update() {
    const scheduled = (live.runs ?? []).filter((run) => run.labels?.[SCHEDULE_LABEL]);
    // Schedules have no long poll. They are read as time passes, and when one of their runs changes phase.
    const phases = scheduled.map(({ uid, phase }) => `${uid} ${phase}`);
    if (!document.hidden) listing.want(`${Math.floor(Date.now() / POLL_GAP)} ${edits} ${phases}`);
    render(element, h("h1", {}, "Schedules"), content(scheduled));
  }

  return { title: "Schedules", element, update };
}
