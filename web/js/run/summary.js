/** The heading and status of a run's page, which need no access to the bucket. */

import { answerButton, titleOf } from "../decide/answer.js";
import { openBudget } from "../decide/budget.js";
import { openFork } from "../decide/fork.js";
import { openRewind } from "../decide/rewind.js";
import { openCancel, openEarlySignal, openRetry, setSuspended } from "../decide/steer.js";
import { causeOf } from "../inbox/causes.js";
import { blockingRequest } from "../inbox/groups.js";
import { h } from "../lib/dom.js";
import { button, quoted, when } from "../lib/widgets.js";
import { isFinal, phaseBadge, phaseOf, toneOf } from "../phases.js";
import { listAddress, pastAddress } from "../routes.js";

/** @import { AgentRun, Overview, Pending, RunRef, Status } from "../types.js" */

/**
 * The run's decision token, unless the run has finished or the operator has not seen it yet.
 * @param {AgentRun | undefined} run
 */
export const tokenOf = (run) => (isFinal(phaseOf(run?.status)) ? undefined : run?.status?.decisionToken);

/**
 * @param {RunRef} address How the page names the run, which for a past one is not its name.
 * @param {Overview} overview
 * @param {() => void} refresh
 */
export function heading(address, { run, verbs, retryHelps, past }, refresh) {
  const { metadata: ref, spec, status = {} } = run;
  const token = tokenOf(run);
  const isEscalated = status.phase === "Escalated";
  const canRetry = (isEscalated && retryHelps) || status.reason === "Backoff";
  const toggle = () => setSuspended(ref, !spec.suspend).then(refresh);
  const all = past ? pastAddress : listAddress;
  return h(
    "div",
    { class: "run-heading" },
    h(
      "div",
      { class: "grow" },
      h(
        "nav",
        { class: "crumbs", "aria-label": "Breadcrumbs" },
        h("a", { href: all() }, past ? "Past runs" : "Runs"),
        " / ",
        h("a", { href: all({ namespace: ref.namespace }) }, ref.namespace),
      ),
      h("div", { class: "title" }, h("h1", {}, ref.name), phaseBadge(phaseOf(status))),
    ),
    // Keys keep a redraw from turning one button into another just as the user clicks it.
    h(
      "div",
      { class: "buttons" },
      Object.entries({
        budget:
          isEscalated &&
          causeOf(status.reason ?? "").raise &&
          verbs.includes("patch") &&
          button("Raise the budget", () => openBudget(ref), { icon: "up", kind: "primary" }),
        retry:
          token &&
          verbs.includes("retry") &&
          canRetry &&
          button("Retry", () => openRetry(ref, token), {
            icon: "retry",
            kind: blockingRequest(status) ? undefined : "primary",
          }),
        rewind:
          token &&
          verbs.includes("rewind") &&
          button("Rewind", () => openRewind(run, token, status.lastCheckpoint?.number ?? 0), {
            icon: "rewind",
          }),
        fork:
          status.journal &&
          verbs.includes("fork") &&
          button("Fork", () => openFork(address, status.lastCheckpoint?.number ?? 0), { icon: "fork" }),
        signal:
          token &&
          verbs.includes("signal") &&
          button("Send a signal", () => openEarlySignal(ref, token), { icon: "send" }),
        suspend:
          !isFinal(phaseOf(status)) &&
          verbs.includes("patch") &&
          button(spec.suspend ? "Resume" : "Suspend", toggle, { icon: spec.suspend ? "play" : "pause" }),
        cancel:
          token &&
          verbs.includes("cancel") &&
          button("Cancel", () => openCancel(ref, token), { icon: "cross", kind: "danger" }),
      }).map(([key, control]) => control && h("span", { key }, control)),
    ),
  );
}

/** @type {(ref: RunRef, overview: Overview) => HTMLElement} */
export function standing(ref, { run: { status = {} }, verbs }) {
  const blocking = blockingRequest(status);
  /** @param {Pending} request */
  const isNext = (request) => status.phase !== "Escalated" || request === blocking;
  const [message = "", ...output] = (status.message ?? "").split("\nLast output:\n");
  /** @param {Pending} request */
  const row = (request) =>
    h(
      "li",
      { key: request.id },
      h(
        "div",
        { class: "grow" },
        h(
          "div",
          { class: "subject" },
          request.subject ?? (request.kind === "children" ? "Its children" : request.key),
        ),
        h(
          "small",
          {},
          titleOf(request),
          request.kind !== "children" && [" · ", h("code", {}, request.key)],
          request.until && [request.kind === "sleep" ? " · ends " : " · timeout ", when(request.until)],
        ),
      ),
      answerButton({ ...ref, reveal: false }, request, verbs, isNext(request) ? "primary" : undefined),
    );
  // The message tells of a wait for children, whose key is only that of the first.
  const pending = openRequests(status)
    .filter(({ kind, until }) => kind !== "children" || until)
    .sort((a, b) => Number(b === blocking) - Number(a === blocking));
  return h(
    "section",
    { class: `card standing ${toneOf(phaseOf(status))}`, "aria-label": "Status" },
    h(
      "div",
      { class: "stack" },
      h(
        "p",
        {},
        h("b", { class: "toned" }, status.reason ?? "Not seen yet"),
        " ",
        status.phase ? message : "The operator has not looked at this run. Check that it is running.",
      ),
      output.length > 0 &&
        h("details", {}, h("summary", {}, "Last output"), quoted(output.join("\nLast output:\n"))),
    ),
    pending.length > 0 && h("ul", { class: "rows" }, pending.map(row)),
  );
}

/**
 * Only an effect in doubt outlasts its run.
 * @param {Status | undefined} status
 */
export const openRequests = (status) =>
  (status?.pending ?? []).filter(({ kind }) => kind === "unknownEffect" || !isFinal(phaseOf(status)));
