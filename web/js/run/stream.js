/** A list that grows at its end, of which only the latest items are in the document until more are asked for. */

import { h, render } from "../lib/dom.js";
import { amount } from "../lib/format.js";
import { button } from "../lib/widgets.js";

const NEAR_THE_END = 40;

/**
 * @template Item
 * @param {number} page How many items are shown at first, and added at a time.
 * @param {(item: Item) => HTMLElement} row Called once for each object, so a changed item must be a new one.
 */
export function stream(page, row) {
  const earlier = h("div", { class: "earlier" });
  const list = h("ol");
  const element = h("div", { class: "stream", tabindex: 0 }, earlier, list);
  /** @type {Map<Item, HTMLElement>} */
  let rows = new Map();
  let first = 0;

  /** @param {Item[]} items */
  function draw(items) {
    const more = () => {
      first = Math.max(0, first - page);
      draw(items);
    };
    render(
      earlier,
      first > 0 &&
        button(`Show ${amount(Math.min(page, first))} earlier`, more, { icon: "up", kind: "quiet" }),
    );
    const old = rows;
    rows = new Map(items.slice(first).map((item) => [item, old.get(item) ?? row(item)]));
    for (const [item, node] of old) if (!rows.has(item)) node.remove();
    let next = list.firstChild;
    for (const node of rows.values()) {
      if (node === next) next = node.nextSibling;
      else list.insertBefore(node, next);
    }
  }

  return {
    element,

    /**
     * Follows the end, unless the person has scrolled away from it.
     * @param {Item[]} items
     */
    show(items) {
      const isAtEnd = element.scrollTop + element.clientHeight >= element.scrollHeight - NEAR_THE_END;
      if (isAtEnd) first = Math.max(0, items.length - Math.max(page, first ? rows.size : 0));
      draw(items);
      if (isAtEnd) element.scrollTo(0, element.scrollHeight);
    },
  };
}
