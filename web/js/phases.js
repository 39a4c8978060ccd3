/** How phases are ordered, coloured and shown. */

import { h } from "./lib/dom.js";

/** @import { Tone } from "./lib/widgets.js" */

/** @type {Record<string, Tone>} The tone of each phase, the most urgent phase first. */
const TONES = {
  Escalated: "bad",
  Waiting: "ask",
  Failed: "bad",
  Recovering: "warn",
  Running: "busy",
  Pending: "plain",
  Suspended: "plain",
  Succeeded: "good",
  Cancelled: "plain",
};

export const PHASES = Object.keys(TONES);

/** @param {{phase?: string | null} | undefined} run A run that the operator has not seen is Pending. */
export const phaseOf = (run) => run?.phase ?? "Pending";

/** @param {string} phase */
export const toneOf = (phase) => TONES[phase] ?? "plain";

/** @param {string} phase */
export const isFinal = (phase) => ["Succeeded", "Failed", "Cancelled"].includes(phase);

/** @param {string} phase */
export const phaseBadge = (phase) =>
  h("span", { class: `badge ${toneOf(phase)}`, "data-phase": phase }, phase);
