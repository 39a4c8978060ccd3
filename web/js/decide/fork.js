/** Forks a run, once the person has seen which effects that crosses. */

import * as api from "../api.js";
import { isInDoubt, messageOf, statusOf } from "../http.js";
import { h, render } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { Loader } from "../lib/loader.js";
import { button, checkbox, loading, note, toast } from "../lib/widgets.js";
import { live } from "../live.js";
import { runAddress } from "../routes.js";
import { crossedEffects } from "./crossed.js";
import { field, openDialog } from "./dialog.js";
import { jsonProblem, showFailure } from "./sending.js";

/** @import { Entry, ForkPreview, RunRef } from "../types.js" */

const LONGEST_STEM = 32;
const WITHOUT_SPEC =
  "The store keeps no spec, so this fork has only the image's own command, and no gateway or limit on usage. kubectl agentrun fork --set can give it those.";

/**
 * The page names the fork, so that a request which is sent twice makes only one.
 * @param {string} source
 */
function freshName(source) {
  const stem = source.slice(0, LONGEST_STEM).replaceAll(".", "-").replace(/-+$/, "");
  return `${stem}-fork-${crypto.getRandomValues(new Uint32Array(1))[0]?.toString(36)}`;
}

/** @type {(pattern: string, key: string) => boolean} Reads an entry of `forkFrom.repeat` as the operator does. */
const names = (pattern, key) =>
  pattern.endsWith("*") ? key.startsWith(pattern.slice(0, -1)) : key === pattern;

/** @param {HTMLTextAreaElement} box */
const linesIn = (box) => box.value.split("\n").filter((line) => line.trim());

/** @type {(source: RunRef, checkpoint: number) => void} */
export function openFork(source, checkpoint) {
  const isLocal = live.session?.mode === "local";
  const code = { class: "code", spellcheck: "false", oninput: draw };
  const target = h("input", { type: "number", min: 0, required: true, value: checkpoint, oninput: retarget });
  const name = h("input", { ...code, type: "text", required: true, value: freshName(source.name) });
  const input = h("textarea", { ...code, rows: 2 });
  const image = h("input", { ...code, type: "text" });
  const variables = h("textarea", { ...code, rows: 2 });
  const patterns = h("textarea", { ...code, rows: 1 });
  const byKey = field("Also repeat", patterns, "a key on each line; a * at its end stands for any text");
  const [effects, outlook] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  const result = h("div", { class: "result" });
  const buttons = h("div", { class: "buttons" });
  const dialog = openDialog(
    "Fork",
    `${source.namespace} / ${source.name}`,
    [
      h("p", {}, "A new run starts from the checkpoint, with budgets of its own. This run stays as it is."),
      source.store && note("warn", "info", WITHOUT_SPEC),
      field("Checkpoint", target, "0 is the beginning"),
      effects,
      byKey,
      field("Name", name),
      field("Input", input, "JSON; empty keeps the source's"),
      !isLocal && [
        field("Image", image, source.store ? "needed, as the store keeps none" : "empty keeps the source's"),
        field("Variables", variables, "NAME=VALUE on each line, such as the one that names the model"),
      ],
    ],
    h("footer", {}, outlook, result, buttons),
  );
  /** @type {Loader<ForkPreview>} */
  const preview = new Loader(draw);
  /** @type {Set<string>} */
  const ticked = new Set();
  let allowRunning = false;
  let isSent = false;

  const repeat = () => [...new Set([...ticked, ...linesIn(patterns)])];

  function retarget() {
    // What was ticked for another checkpoint may no longer show.
    ticked.clear();
    preview.forget();
    draw();
  }

  /** @param {Entry} effect */
  function repeatBox({ key }) {
    const tick = (/** @type {boolean} */ isOn) => {
      if (isOn) ticked.add(key ?? "");
      else ticked.delete(key ?? "");
      draw();
    };
    return checkbox("Repeat", ticked.has(key ?? ""), tick, `Repeat ${key}`);
  }

  function crossing() {
    if (!target.validity.valid) {
      preview.forget();
      return note("warn", "alert", "Give the number of a checkpoint, or 0.");
    }
    const number = target.valueAsNumber;
    preview.want(`${number}`, (signal) => api.forkPreview(source, number, signal));
    if (preview.error) {
      const again = isInDoubt(preview.error) && button("Try again", () => preview.retry());
      return note("bad", "alert", preview.error.message, again);
    }
    if (!preview.value) return loading("Looking for effects");
    const { effects, warnings, running } = preview.value;
    const allow = (/** @type {boolean} */ isOn) => {
      allowRunning = isOn;
      draw();
    };
    return [
      crossedEffects(
        effects,
        "Each stays happened, and the fork gets its recorded result, unless you repeat it.",
        repeatBox,
      ),
      warnings.map((warning) => note("plain", "info", warning)),
      running && checkbox("Fork it although its agent is running", allowRunning, allow),
    ];
  }

  function draw() {
    render(effects, crossing());
    const [seen, wanted] = [preview.value, repeat()];
    const keys = [...new Set(seen?.effects.map(({ key }) => key ?? ""))];
    const again = keys.filter((key) => wanted.some((pattern) => names(pattern, key))).length;
    byKey.hidden = keys.length < 2 && !seen?.warnings.length && !patterns.value;
    render(
      outlook,
      again > 0 &&
        note("warn", "bolt", `${count(again, "effect")} will happen again, under a new idempotency key.`),
    );
    const isReady = seen && (allowRunning || !seen.running) && name.value.trim() && !isSent;
    render(
      buttons,
      button("Close", () => dialog.close(), { kind: "quiet" }),
      button("Fork", send, { kind: "primary", icon: "fork", disabled: !isReady }),
    );
  }

  async function send() {
    const json = input.value.trim();
    const pairs = linesIn(variables).map((line) => line.match(/^([^=\s]+)=(.*)$/s)?.slice(1) ?? [line]);
    const [stray] = pairs.find((pair) => pair.length < 2) ?? [];
    const problem = jsonProblem("input", json) ?? (stray && `This line is not NAME=VALUE: ${stray}`);
    if (problem) return showFailure(result, source.name, problem);
    const fork = {
      checkpoint: target.valueAsNumber,
      name: name.value.trim(),
      input: json,
      image: image.value.trim() || undefined,
      env: Object.fromEntries(pairs),
      repeat: repeat(),
      allowRunning,
    };
    isSent = true;
    draw();
    render(result, loading("Forking"));
    try {
      const { metadata } = await api.fork(source, fork);
      toast("good", `${source.name}: forked as ${metadata.name}`);
      if (dialog.open) location.hash = runAddress(metadata, { view: "source" });
      dialog.close();
    } catch (error) {
      const lead = isInDoubt(error)
        ? `It is not known whether ${fork.name} was made. Trying again with this name never makes a second.`
        : "Refused:";
      showFailure(result, source.name, `${lead} ${messageOf(error)}`);
      isSent = false;
      // The source may have started or moved on.
      if (statusOf(error) === 409) preview.forget();
      draw();
    }
  }

  draw();
}
