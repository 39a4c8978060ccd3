/** Rewinds a run, once the person has seen which effects that crosses. */

import * as api from "../api.js";
import { statusOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { Loader } from "../lib/loader.js";
import { checkbox, loading, note } from "../lib/widgets.js";
import { crossedEffects } from "./crossed.js";
import { field, openDecision } from "./dialog.js";

/** @import { AgentRun, Crossed } from "../types.js" */

const CONSEQUENCE =
  "A rewind undoes none. The agent gets the recorded result if it asks with the same input, and the run escalates if it asks with another.";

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
      const goBlind = (/** @type {boolean} */ isOn) => {
        goesBlind = isOn;
        changed();
      };
      return [
        note("warn", "lock", `The effects that this crosses cannot be listed: ${crossed.error?.message}`),
        checkbox("Rewind without seeing them", goesBlind, goBlind),
      ];
    }
    if (crossed.error) return note("bad", "alert", crossed.error.message);
    return crossed.value
      ? crossedEffects(crossed.value.effects, CONSEQUENCE)
      : loading("Looking for effects");
  }

  function draw() {
    render(effects, content());
    changed();
  }

  draw();
}
