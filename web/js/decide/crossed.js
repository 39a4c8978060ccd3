/** The effects that a rewind or a fork crosses. */

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { note, when } from "../lib/widgets.js";
import { describe } from "../run/entries.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Entry } from "../types.js" */

/**
 * @param {Entry[]} effects The latest journal entry of each effect.
 * @param {string} consequence
 * @param {(effect: Entry) => Child} [control]
 */
export function crossedEffects(effects, consequence, control) {
  if (!effects.length) return [note("good", "check", "This crosses no effect.")];
  return [
    note("warn", "bolt", [h("b", {}, `This crosses ${count(effects.length, "effect")}. `), consequence]),
    h(
      "ul",
      { class: "rows boxed", tabindex: 0, "aria-label": "Effects crossed" },
      effects.map((effect) =>
        h(
          "li",
          { key: effect.index },
          h("code", { class: "grow" }, effect.key),
          h("span", { class: "muted" }, describe(effect).title),
          when(effect.time),
          control?.(effect),
        ),
      ),
    ),
  ];
}
