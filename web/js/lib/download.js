/** Saves bytes from the API as a file. A plain link could not send the token. */

import { messageOf } from "../http.js";
import { h } from "./dom.js";
import { button, toast } from "./widgets.js";

const KEPT_FOR = 60_000;

/**
 * @param {string} what Completes the button's name.
 * @param {string} name The file's name.
 * @param {() => Promise<Blob>} read
 */
export function downloadButton(what, name, read) {
  async function save() {
    try {
      const href = URL.createObjectURL(await read());
      h("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), KEPT_FOR);
    } catch (error) {
      toast("bad", `Not downloaded: ${messageOf(error)}`);
    }
  }
  return button(`Download ${what}`, save, { icon: "download", kind: "quiet", bare: true });
}
