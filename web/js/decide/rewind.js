/** Rewinds a run, once the person has seen which effects that crosses. */

import * as api from "../api.js";
import { statusOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { Loader } from "../lib/loader.js";
import { loading, note, when } from "../lib/widgets.js";
import { describe } from "../run/entries.js";
import { field, openDecision } from "./dialog.js";

/** @import { AgentRun, Crossed, Entry } from "../types.js" */

/** @type {(run: AgentRun, token: string, checkpoint: number) => void} */
export function openRewind({ metadata: run, status }, token, checkpoint) {
  const target = h("input", { type: "number", min: 0, required: true, value: checkpoint, oninput: draw });
  const effects = h("div", { class: "stack" });
  /** @type {Loader<Crossed>} */
  const crossed = new Loader(draw);
  let goesBlind = false;
  const isEscalated = status?.phase === "Escalated";

  const isUnreadable = () => crossed.error !== undefined && ![400, 404].includes(statusOf(crossed.error));
  const isReady = () =>
    target.validity.valid && (crossed.value !== undefined || (isUnreadable() && goesBlind));

  const changed = openDecision({
    run,
    request: token,
    title: "Rewind",
    body: [
      h(
        "p",
        {},
        "The state, plain steps and the workspace go back, and open waits are dropped. Effects, answers and what was spent stay.",
      ),
      isEscalated &&
        note(
          "plain",
          "info",
          "A rewind refills no budget and settles no effect, so the run may stay escalated. Its status then says what to do next.",
        ),
      status?.phase === "Running" &&
        note(
          "plain",
          "info",
          "The agent is running. If it begins another effect before you confirm, the rewind is refused. Suspend it to hold it still.",
        ),
      field("Checkpoint", target, "0 is the beginning"),
      effects,
    ],
    choices: [{ action: "Rewind", label: "Rewind", done: "rewound", kind: "danger" }],
    extra: () =>
      isReady() ? { checkpoint: target.valueAsNumber, effectsSeen: crossed.value?.effectsSeen } : undefined,
    refused({ reason }) {
      if (reason !== "EffectsChanged") return undefined;
      crossed.retry();
      return "The run has begun more effects since they were listed, so nothing was rewound. The list is now up to date.";
    },
  });

  function content() {
    if (!target.validity.valid) return note("warn", "alert", "Give the number of a checkpoint, or 0.");
    const number = target.valueAsNumber;
    crossed.want(`${number}`, (signal) => api.crossed(run, number, signal));
    if (isUnreadable()) {
      const onchange = (/** @type {Event} */ event) => {
        goesBlind = event.target instanceof HTMLInputElement && event.target.checked;
        changed();
      };
      return [
        note("warn", "lock", `The effects that this crosses cannot be listed: ${crossed.error?.message}`),
        h(
          "label",
          { class: "check" },
          h("input", { type: "checkbox", checked: goesBlind, onchange }),
          "Rewind without seeing them",
        ),
      ];
    }
    if (crossed.error) return note("bad", "alert", crossed.error.message);
    return crossed.value ? listOf(crossed.value.effects) : loading("Looking for effects");
  }

  function draw() {
    render(effects, content());
    changed();
  }

  draw();
}

/** @param {Entry[]} effects The latest journal entry of each effect. */
function listOf(effects) {
  if (!effects.length) return note("good", "check", "This crosses no effect.");
  return [
    note("warn", "bolt", [
      h("b", {}, `This crosses ${count(effects.length, "effect")}. `),
      "A rewind undoes none. The agent gets the recorded result if it asks with the same input, and the run escalates if it asks with another.",
    ]),
    h(
      "ul",
      { class: "rows boxed", tabindex: 0, "aria-label": "Effects crossed" },
      effects.map((effect) =>
        h(
          "li",
          {},
          h("code", { class: "grow" }, effect.key),
          h("span", { class: "muted" }, describe(effect).title),
          when(effect.time),
        ),
      ),
    ),
  ];
}
