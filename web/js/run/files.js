/** The workspace as it was saved at any checkpoint: its files, their contents, and what has changed. */

import * as api from "../api.js";
import { h, render } from "../lib/dom.js";
import { downloadButton } from "../lib/download.js";
import { size } from "../lib/format.js";
import { Loader } from "../lib/loader.js";
import { button, empty, note, segmented } from "../lib/widgets.js";
import { RowWindow } from "../lib/window.js";
import { checkpointsIn } from "./checkpoints.js";
import { coloured, onceRead, source } from "./reading.js";

/** @import { File } from "../types.js" */
/** @import { RunFeed } from "./feed.js" */

const ROW_HEIGHT = 30;
const VIEWS = /** @type {const} */ (["All", "Changes"]);
/** @type {Record<string, string>} */
const TONES = { added: "good", removed: "bad", changed: "warn" };

/** @param {RunFeed} feed */
export function filesView(feed) {
  /** @type {typeof VIEWS[number]} */
  let view = "All";
  /** @type {File[]} */
  let listed = [];
  /** The id of the selected file. It stays selected from one checkpoint to the next. */
  let selected = "";
  /** @type {Loader<{files: File[]}>} */
  const listing = new Loader(draw);
  /** @type {Loader<{text: string | null, truncated: boolean}>} */
  const content = new Loader(draw);

  const at = h("input", {
    type: "number",
    min: 0,
    placeholder: "latest",
    "aria-label": "At checkpoint",
    oninput: rebase,
  });
  const since = h("input", { type: "number", min: 0, "aria-label": "Since checkpoint", oninput: draw });
  const against = h("label", { class: "check muted" }, "since", since);
  const search = h("input", {
    type: "search",
    "aria-label": "Find a file",
    placeholder: "Find",
    oninput: draw,
  });
  const views = h("div", { class: "buttons" });
  const status = h("div", { class: "panel-status" });
  const box = h("div", { class: "scroller entries", role: "listbox", "aria-label": "Files", tabindex: 0 });
  const rows = new RowWindow(box, ROW_HEIGHT, (/** @type {File} */ { id }) => id, row);
  const viewer = h("section", { class: "card", "aria-label": "File" });
  const element = h(
    "div",
    { class: "journal files" },
    h(
      "section",
      { class: "card", "aria-label": "Workspace" },
      h("header", {}, h("h2", { class: "grow" }, "Workspace"), views),
      h("div", { class: "picker" }, h("label", { class: "check muted" }, "Checkpoint", at), against, search),
      status,
      box,
    ),
    viewer,
  );

  box.addEventListener("keydown", (event) => {
    const next = rows.after(
      event.key,
      listed.findIndex(({ id }) => id === selected),
    );
    if (next === undefined) return;
    event.preventDefault();
    select(listed[next]?.id ?? "");
    rows.scrollTo(next, "nearest");
  });

  /** @param {string} id */
  function select(id) {
    selected = id;
    draw();
  }

  /** Compares with the checkpoint before, or the latest save with the beginning. */
  function rebase() {
    since.value = `${checkpointsIn(feed.history?.entries ?? []).all.get(at.valueAsNumber)?.parent ?? 0}`;
    draw();
  }

  /** @type {(file: File) => HTMLElement} */
  function row({ id, path, kind, size: bytes, change }) {
    return h(
      "div",
      {
        class: "entry",
        role: "option",
        "aria-selected": `${id === selected}`,
        title: path,
        onclick: () => select(id),
      },
      h("code", { class: "clip grow" }, path, kind === "folder" && "/"),
      change && h("small", { class: `toned ${TONES[change]}` }, change),
      h("small", {}, kind === "file" ? size(bytes) : kind),
    );
  }

  /** @type {(file: File, point: string, base: string | undefined) => HTMLElement[]} */
  function fileView({ id, path, kind, target, change }, point, base) {
    const from = change === "removed" ? base : point;
    const save = () => api.bytes(feed.ref, `files/${from}/content`, { id, raw: true });
    return [
      h(
        "header",
        {},
        h("code", { class: "grow" }, path),
        kind === "file" && downloadButton("the file", path.split("/").at(-1) ?? "file", save),
      ),
      h("div", { class: "panel-body" }, body()),
    ];

    function body() {
      if (kind !== "file")
        return empty("info", kind === "link" ? "A symbolic link" : "A folder", target && `to ${target}`);
      content.want(`${id} ${point} ${base}`, (signal) =>
        api.file(feed.ref, point, { id, since: base }, signal),
      );
      return onceRead(feed, content, "file", ({ text, truncated }) => {
        if (text === null) return empty("info", "This file is not text", "Download it to see its bytes.");
        if (!text) return empty("info", base ? "No line has changed" : "This file is empty");
        return [
          truncated && note("warn", "info", "This is only the start. A download has the whole file."),
          source(base ? coloured(text) : text),
        ];
      });
    }
  }

  function draw() {
    const point = at.value || "latest";
    const base = view === "Changes" ? since.value || "0" : undefined;
    const choose = (/** @type {typeof view} */ choice) => {
      view = choice;
      rebase();
    };
    const refresh = () => {
      content.forget();
      listing.retry();
    };
    against.hidden = !base;
    render(
      views,
      button("Refresh", refresh, { icon: "retry", kind: "quiet" }),
      segmented(VIEWS, view, choose),
    );
    listing.want(`${point} ${base}`, (signal) => api.files(feed.ref, point, { since: base }, signal));
    const all = listing.value?.files ?? [];
    const sought = search.value.trim().toLowerCase();
    listed = all.filter(({ path }) => path.toLowerCase().includes(sought));
    const none = base
      ? empty("check", "Nothing changed")
      : empty("info", "No file is saved here", "Files appear if the run has a workspace.");
    const nothing = all.length ? empty("search", "No file matches") : none;
    render(
      status,
      onceRead(feed, listing, "workspace", () => !listed.length && nothing),
    );
    box.hidden = !listed.length;
    rows.show(listed);
    const file = all.find(({ id }) => id === selected);
    render(viewer, file ? fileView(file, point, base) : empty("search", "No file is selected"));
  }

  // Nothing here changes with the journal, and a long file would be laid out anew at each commit.
  draw();
  return { element, draw() {} };
}
