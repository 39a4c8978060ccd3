/** Small parts that several pages use. */

import { h } from "./dom.js";
import { amount, moment, relative } from "./format.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
/** @typedef {"good" | "bad" | "warn" | "busy" | "ask" | "plain"} Tone */

/**
 * @param {string} label
 * @param {() => unknown} act
 * @param {{icon?: IconName, kind?: "primary" | "danger" | "quiet", disabled?: boolean, bare?: boolean}} [options]
 *   `bare` shows only the icon.
 */
export function button(label, act, { icon: name, kind, disabled, bare } = {}) {
  const naming = bare ? { "aria-label": label, title: label } : {};
  // A double click's second half would land on whatever the first has put there, such as Resume for Suspend.
  const onclick = (/** @type {Event} */ event) =>
    (bare || !(event instanceof UIEvent) || event.detail < 2) && act();
  const classes = ["button", kind, bare && "bare"].filter(Boolean).join(" ");
  return h(
    "button",
    { type: "button", class: classes, disabled, onclick, ...naming },
    name && icon(name),
    !bare && label,
  );
}

/**
 * @param {string} label
 * @param {boolean} checked How it starts. After that, only the person changes it.
 * @param {(checked: boolean) => void} change
 * @param {string} [name] For a screen reader, where the label alone is not enough.
 */
export function checkbox(label, checked, change, name) {
  const onchange = (/** @type {Event} */ { target }) =>
    change(target instanceof HTMLInputElement && target.checked);
  const box = h("input", { type: "checkbox", checked, onchange, "aria-label": name });
  return h("label", { class: "check" }, box, label);
}

/**
 * The foot of a list of which `left` items do not show, if there are any.
 * @param {number} left
 * @param {number} step How many `more` adds.
 * @param {() => void} more
 */
export function showMore(left, step, more) {
  const label = `Show ${left > step ? `${step} of ` : ""}${amount(left)} more`;
  return left > 0 && h("footer", {}, button(label, more, { kind: "quiet", icon: "down" }));
}

/**
 * A group of buttons of which exactly one is selected.
 * @template {string} Choice
 * @param {readonly Choice[]} choices
 * @param {Choice} current
 * @param {(choice: Choice) => void} choose
 */
export function segmented(choices, current, choose) {
  const segment = (/** @type {Choice} */ choice) =>
    h(
      "button",
      { type: "button", "aria-pressed": `${choice === current}`, onclick: () => choose(choice) },
      choice,
    );
  return h("div", { class: "segmented", role: "group" }, choices.map(segment));
}

/**
 * @param {Tone} tone
 * @param {IconName} name
 * @param {Child} text
 * @param {Child} [action]
 */
export function note(tone, name, text, action) {
  const role = tone === "bad" ? "alert" : "status";
  return h(
    "div",
    { class: `note ${tone}`, role },
    icon(name),
    h("div", { class: "note-text" }, text),
    action,
  );
}

/**
 * @param {IconName} name
 * @param {string} title
 * @param {Child} [text]
 * @param {Child} [action]
 */
export function empty(name, title, text, action) {
  return h("div", { class: "empty" }, icon(name), h("h3", {}, title), text && h("p", {}, text), action);
}

/** @type {(text: string, reveal: () => void) => HTMLElement} */
export const revealNote = (text, reveal) =>
  note("plain", "lock", text, button("Reveal", reveal, { icon: "eye" }));

/** @param {string | null | undefined} text */
export const code = (text) => text && h("code", {}, text);

/** @param {string} what */
export function loading(what) {
  return h("div", { class: "loading", role: "status" }, h("span", { class: "spinner" }), what);
}

/** @param {string | null | undefined} time */
export function when(time) {
  return time && h("time", { datetime: time, title: moment(time) }, relative(time));
}

/**
 * Shows text from an agent or a user in full, with its whitespace kept.
 * @param {Child} text
 */
export function quoted(text) {
  return h("pre", { class: "quoted", tabindex: 0 }, text);
}

/** @param {[string, Child][]} pairs Names and values. A pair with no value is left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl",
    { class: "facts" },
    given.map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))),
  );
}

export const toasts = h("div", { class: "toasts", "aria-live": "polite" });

/**
 * @param {"good" | "bad"} tone
 * @param {string} text
 */
export function toast(tone, text) {
  const shown = toasts.appendChild(note(tone, tone === "good" ? "check" : "alert", text));
  setTimeout(() => shown.remove(), tone === "good" ? 6000 : 15_000);
}
