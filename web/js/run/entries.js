/** The icon, tone and wording of each kind of journal entry, and its line in a list. */

import { h } from "../lib/dom.js";
import { amount, clock, count, elapsed, usage } from "../lib/format.js";
import { icon } from "../lib/icons.js";

/** @import { IconName } from "../lib/icons.js" */
/** @import { Tone } from "../lib/widgets.js" */
/** @import { Entry } from "../types.js" */

/** @typedef {{icon: IconName, tone: Tone, title: string, text?: string | null}} Description */

/** @type {Record<string, Tone>} The tone of an attempt's end reason. Any other reason is a failure. */
const ENDINGS = {
  Completed: "good",
  Stopped: "ask",
  Rewound: "plain",
  Cancelled: "plain",
  Suspended: "plain",
  Replaced: "plain",
  RunDeleted: "plain",
  Adopted: "plain",
};

/** @type {Record<string, string>} */
const ASKED = {
  approval: "Asked for approval",
  signal: "Waited for a signal",
  message: "Waited for a message",
  children: "Waited for children",
  sleep: "Slept",
  unknownEffect: "Effect in doubt",
  divergedEffect: "Effect diverged",
};

/** @param {string} reason */
export const toneOfEnding = (reason) => ENDINGS[reason] ?? "bad";

/**
 * Whether the entry is ordinary progress, of which a run may have thousands.
 * @param {Entry} entry
 */
export const isRoutine = ({ kind }) =>
  ["step", "observation", "checkpoint", "values", "modelAnswer", "messageTaken"].includes(kind);

/** @param {{number: number, checkpoint?: number | null}} attempt */
export function origin({ number, checkpoint }) {
  if (checkpoint) return `resumed from checkpoint ${checkpoint}`;
  return number > 1 ? "resumed from the beginning" : "started";
}

/** @param {(string | false | null | undefined)[]} parts */
const joined = (...parts) => parts.filter(Boolean).join(" · ");

/**
 * @param {Entry} entry
 * @returns {Description}
 */
export function describe({ kind, attempt, key, number, reason, message, by, node }) {
  switch (kind) {
    case "attemptStarted":
      return {
        icon: "play",
        tone: "busy",
        title: `Attempt ${attempt} ${origin({ number: attempt ?? 1, checkpoint: number })}`,
        text: joined(key && `after ${key}`, node && `on ${node}`),
      };
    case "attemptEnded": {
      const tone = toneOfEnding(reason ?? "");
      const look = tone === "good" ? "check" : "pause";
      return {
        icon: tone === "bad" ? "cross" : look,
        tone,
        title: `Attempt ${attempt} ended: ${reason}`,
        text: message,
      };
    }
    case "step":
      return { icon: "dot", tone: "plain", title: "Step", text: key };
    case "observation":
      return { icon: "eye", tone: "plain", title: "Observation", text: key };
    case "checkpoint":
      return {
        icon: "flag",
        tone: reason ? "plain" : "busy",
        title: `Checkpoint ${number}`,
        text: joined(key, reason?.toLowerCase()),
      };
    case "values":
      return { icon: "dot", tone: "plain", title: `${count(number ?? 0, "value")} changed` };
    case "effectBegun":
      return { icon: "bolt", tone: "warn", title: "Effect begun", text: joined(key, reason) };
    case "effectApplied":
      return { icon: "bolt", tone: "good", title: "Effect applied", text: key };
    case "effectNotApplied":
      return { icon: "bolt", tone: "plain", title: "Effect not applied", text: joined(key, message) };
    case "stepFailed":
      return { icon: "alert", tone: "bad", title: "Step failed", text: joined(key, message) };
    case "modelAnswer":
      return { icon: "dot", tone: "plain", title: "Model answered", text: message };
    case "modelFailed":
      return { icon: "alert", tone: "bad", title: "Model call failed", text: joined(reason, message) };
    case "asked":
      return {
        icon: "clock",
        tone: "ask",
        title: ASKED[reason ?? ""] ?? "Asked",
        text: joined(reason !== "children" && key, message),
      };
    case "decision":
      return {
        icon: "person",
        tone: "ask",
        title: `${reason}${reason === "Rewind" ? ` to ${number ?? 0}` : ""} by ${by}`,
        text: joined(key, message),
      };
    case "message":
      return { icon: "send", tone: "ask", title: `Message from ${by}`, text: joined(key, message) };
    case "messageTaken":
      return { icon: "dot", tone: "plain", title: `Message ${number} taken`, text: key };
    case "spawned":
      return { icon: "tree", tone: "busy", title: "Child spawned", text: joined(key, message) };
    case "childrenEnded":
      return {
        icon: "tree",
        tone: "plain",
        title: number === 1 ? "A child ended" : `${amount(number ?? 0)} children ended`,
        text: message,
      };
    case "forked":
      return {
        icon: "fork",
        tone: "busy",
        title: `Forked at checkpoint ${number ?? 0}`,
        text: joined(`from ${key}`, message),
      };
    case "stopped":
      return { icon: "pause", tone: "plain", title: "Told to stop", text: message };
    case "completed":
      return { icon: "check", tone: "good", title: "Agent completed", text: message };
    case "failed":
      return { icon: "alert", tone: "bad", title: "Agent failed", text: joined(reason, message) };
    default:
      return { icon: "dot", tone: "plain", title: kind, text: joined(key, message) };
  }
}

/** @param {Entry} entry */
export const entryClass = (entry) =>
  ["entry", describe(entry).tone, entry.kind.startsWith("attempt") && "edge", entry.rewound && "rewound"]
    .filter(Boolean)
    .join(" ");

/** @param {Entry} entry */
export function entryLine(entry) {
  const { durationMs } = entry;
  const { icon: name, title, text } = describe(entry);
  const cost = joined(usage(entry.usage), durationMs !== undefined && elapsed(durationMs));
  return [
    h("time", { datetime: entry.time }, clock(entry.time)),
    h("span", { class: "node" }, icon(name)),
    h("span", { class: "clip grow" }, h("b", {}, title), " ", h("span", {}, text)),
    h("small", {}, entry.rewound ? "rewound" : cost),
  ];
}
