/** What the journal has about a step, an effect or a request: its facts, and its texts. */

import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { code, note, quoted } from "../lib/widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Details, Part } from "../types.js" */

const LABELS = new Map([
  ["input", "Input"],
  ["result", "Result"],
  ["error", "Error"],
  ["errorData", "Error data"],
  ["state", "State"],
  ["answer", "Answer"],
  ["subject", "Subject"],
  ["details", "Details"],
  ["value", "Value"],
  ["reply", "Reply"],
  ["outputs", "Outputs"],
  ["recordedInput", "Recorded input"],
  ["newInput", "New input"],
  ["recordedResult", "Recorded result"],
]);

/** @type {(details: Details | undefined) => [string, Child][]} */
export const factsOf = (details) => [
  ["Idempotency key", code(details?.idempotencyKey)],
  ["Begun", details?.begunAt && moment(details.begunAt)],
  ["Pod", code(details?.pod)],
];

/** @param {string} name */
export const labelOf = (name) => LABELS.get(name) ?? name;

/**
 * @param {Part} part
 * @param {string} label
 * @param {Child} [action]
 */
export function partView({ text, note: why, hidden, truncated }, label, action) {
  return h(
    "div",
    { class: "field part", key: label, role: "group", "aria-label": label },
    h("span", {}, h("span", { class: "grow" }, label), action),
    truncated && note("warn", "info", "This is only the start."),
    (why || hidden) && h("small", {}, why ?? "hidden, since it is sensitive"),
    text != null && quoted(text),
  );
}
