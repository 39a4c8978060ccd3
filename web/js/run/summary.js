/** The heading, status and details of a run's page, which need no access to the bucket. */

import { answerButton, titleOf } from "../decide/answer.js";
import { openRewind } from "../decide/rewind.js";
import { openCancel, openEarlySignal, openRetry, setSuspended } from "../decide/steer.js";
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { button, facts, quoted, when } from "../lib/widgets.js";
import { isFinal, phaseBadge, phaseOf, toneOf } from "../phases.js";
import { listAddress } from "../routes.js";

/** @import { AgentRun, Pending } from "../types.js" */

/**
 * The run's decision token, unless the run has finished or the operator has not seen it yet.
 * @param {AgentRun | undefined} run
 */
export const tokenOf = (run) => (isFinal(phaseOf(run?.status)) ? undefined : run?.status?.decisionToken);

/**
 * @param {AgentRun} run
 * @param {() => void} refresh
 */
export function heading(run, refresh) {
  const { metadata: ref, spec, status = {} } = run;
  const token = tokenOf(run);
  const canRetry = status.phase === "Escalated" || status.reason === "Backoff";
  const toggle = () => setSuspended(ref, !spec.suspend).then(refresh);
  return h(
    "div",
    { class: "run-heading" },
    h(
      "div",
      { class: "grow" },
      h(
        "nav",
        { class: "crumbs", "aria-label": "Breadcrumbs" },
        h("a", { href: listAddress() }, "Runs"),
        " / ",
        h("a", { href: listAddress({ namespace: ref.namespace }) }, ref.namespace),
      ),
      h("div", { class: "title" }, h("h1", {}, ref.name), phaseBadge(phaseOf(status))),
    ),
    // Keys keep a redraw from turning one button into another just as the user clicks it.
    h(
      "div",
      { class: "buttons" },
      Object.entries({
        retry:
          token &&
          canRetry &&
          button("Retry", () => openRetry(ref, token), {
            icon: "retry",
            kind: status.pending?.length ? undefined : "primary",
          }),
        rewind:
          token &&
          button("Rewind", () => openRewind(ref, token, status.lastCheckpoint?.number ?? 0), {
            icon: "rewind",
          }),
        signal: token && button("Send a signal", () => openEarlySignal(ref, token), { icon: "send" }),
        suspend:
          !isFinal(phaseOf(status)) &&
          button(spec.suspend ? "Resume" : "Suspend", toggle, { icon: spec.suspend ? "play" : "pause" }),
        cancel: token && button("Cancel", () => openCancel(ref, token), { icon: "cross", kind: "danger" }),
      }).map(([key, control]) => control && h("span", { key }, control)),
    ),
  );
}

/** @param {AgentRun} run */
export function standing({ metadata, status = {} }) {
  const [message = "", ...output] = (status.message ?? "").split("\nLast output:\n");
  /** @param {Pending} request */
  const row = (request) =>
    h(
      "li",
      { key: request.id },
      h(
        "div",
        { class: "grow" },
        h("div", { class: "subject" }, request.subject ?? request.key),
        h(
          "small",
          {},
          titleOf(request),
          " · ",
          h("code", {}, request.key),
          request.until && [request.kind === "sleep" ? " · ends " : " · timeout ", when(request.until)],
        ),
      ),
      answerButton(metadata, request, "primary"),
    );
  const pending = isFinal(phaseOf(status)) ? [] : (status.pending ?? []);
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
        status.phase
          ? sentence(message)
          : "The operator has not looked at this run. Check that it is running.",
      ),
      output.length > 0 &&
        h("details", {}, h("summary", {}, "Last output"), quoted(output.join("\nLast output:\n"))),
    ),
    pending.length > 0 && h("ul", { class: "rows" }, pending.map(row)),
  );
}

/** @param {AgentRun} run */
export function particulars({ metadata, spec, status = {} }) {
  const labels = Object.entries(metadata.labels ?? {}).map(([name, value]) => `${name}=${value}`);
  /** @type {(title: string, value: unknown) => HTMLElement | false} */
  const json = (title, value) =>
    value !== undefined &&
    h("details", { key: title }, h("summary", {}, title), quoted(JSON.stringify(value, null, 2)));
  return h(
    "section",
    { class: "card particulars stack", "aria-label": "Details" },
    facts([
      ["Created", when(metadata.creationTimestamp)],
      ["Finished", when(status.finishedAt)],
      ["Next attempt", when(status.nextAttemptAt)],
      ["Queue", spec.concurrency && `${spec.concurrency.key}, ${spec.concurrency.limit} at a time`],
      ["Latest pod", status.podName && h("code", {}, status.podName)],
      ["Run id", status.runId && h("code", {}, status.runId)],
      [
        "Labels",
        labels.length > 0 &&
          labels.map((label) => h("a", { class: "tag", href: listAddress({ label }) }, label)),
      ],
    ]),
    json("Input", spec.input),
    json("Outputs", status.outputs),
  );
}
