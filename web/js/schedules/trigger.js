/** Makes a run from a schedule, outside its ticks. */

import * as api from "../api.js";
import { openDialog } from "../decide/dialog.js";
import { showFailure } from "../decide/sending.js";
import { isInDoubt, messageOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { button, checkbox, loading, toast } from "../lib/widgets.js";

/** @import { Schedule } from "../types.js" */

/** @param {Schedule} schedule */
export function openTrigger(schedule) {
  const { namespace, name, concurrencyPolicy } = schedule;
  const result = h("div", { class: "result" });
  const buttons = h("div", { class: "buttons" });
  let force = false;
  const dialog = openDialog(
    "Run now",
    `${namespace} / ${name}`,
    [
      h("p", {}, "This makes one run from the schedule's template. It uses up no tick."),
      concurrencyPolicy !== "Allow" &&
        checkbox(
          `Even while another is unfinished, despite the policy ${concurrencyPolicy}`,
          false,
          (isOn) => {
            force = isOn;
          },
        ),
    ],
    h("footer", {}, result, buttons),
  );

  /** @param {boolean} isSent */
  function draw(isSent) {
    render(
      buttons,
      button("Close", () => dialog.close(), { kind: "quiet" }),
      button("Run now", send, { kind: "primary", icon: "play", disabled: isSent }),
    );
  }

  async function send() {
    draw(true);
    render(result, loading("Creating the run"));
    try {
      const { metadata } = await api.trigger(schedule, force);
      dialog.close();
      toast("good", `${name}: created ${metadata.name}`);
    } catch (error) {
      const lead = isInDoubt(error)
        ? "It is not known whether a run was made. Look at the schedule's runs before you try again."
        : "Refused:";
      showFailure(result, name, `${lead} ${messageOf(error)}`);
      draw(isInDoubt(error));
    }
  }

  draw(false);
}
