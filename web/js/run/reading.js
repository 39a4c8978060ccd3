/** What the panels of a run's page show while they read, and when they cannot. */

import { isSensitive } from "../http.js";
import { h } from "../lib/dom.js";
import { button, empty, loading } from "../lib/widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Loader } from "../lib/loader.js" */
/** @import { RunFeed } from "./feed.js" */

/** @type {(feed: RunFeed, what: string) => HTMLElement} */
export const hidden = (feed, what) =>
  empty(
    "lock",
    `The ${what} is hidden`,
    "This run handles sensitive text.",
    button("Reveal", () => feed.setReveal(true), { icon: "eye" }),
  );

/**
 * @template Value
 * @param {RunFeed} feed
 * @param {Loader<Value>} loader
 * @param {string} what
 * @param {(value: Value) => Child} show
 */
export function onceRead(feed, loader, what, show) {
  const { value, error } = loader;
  if (isSensitive(error)) return hidden(feed, what);
  if (error)
    return empty(
      "alert",
      `The ${what} cannot be read`,
      error.message,
      button("Try again", () => loader.retry()),
    );
  return value ? show(value) : loading(`Reading the ${what}`);
}

/** @param {Child} text */
export const source = (text) => h("pre", { class: "source", tabindex: 0 }, text);

/**
 * Colours a diff. Consecutive lines of one kind share an element, which keeps a long diff's DOM small.
 * @param {string} diff
 */
export function coloured(diff) {
  // Lines end at \n alone. A regular expression's ^ and . would also end them at U+2028 in a JSON string.
  const lines = diff.replace(/^--- [^\n]*\n\+\+\+ [^\n]*\n/, "").split(/(?<=\n)/);
  /** @type {string[]} */
  const stretches = [];
  for (const line of lines) {
    stretches.push(stretches.at(-1)?.[0] === line[0] ? `${stretches.pop() ?? ""}${line}` : line);
  }
  return stretches.map((text) => {
    if (text.startsWith("+")) return h("ins", {}, text);
    return text.startsWith("-")
      ? h("del", {}, text)
      : h("span", { class: text.startsWith("@") && "muted" }, text);
  });
}
