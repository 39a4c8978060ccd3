/** A virtual list: its rows have one height, and only those in or near the viewport are in the document. */

import { h, render } from "./dom.js";

const SPARE_ROWS = 10;

/** @template Item */
export class RowWindow {
  /** @type {Item[]} */
  #items = [];
  #sheet = h("div", { class: "sheet", role: "presentation" });
  #height;
  #keyOf;
  #row;

  /**
   * @param {HTMLElement} element The box that scrolls.
   * @param {number} height The height of a row, in pixels.
   * @param {(item: Item) => string} keyOf
   * @param {(item: Item, index: number) => HTMLElement} row
   */
  constructor(element, height, keyOf, row) {
    this.element = element;
    this.#height = height;
    this.#keyOf = keyOf;
    this.#row = row;
    element.append(this.#sheet);
    element.addEventListener("scroll", () => this.draw(), { passive: true });
    new ResizeObserver(() => this.draw()).observe(element);
  }

  /**
   * Replaces the items. What the person has scrolled to stays where it is.
   * @param {Item[]} items
   */
  show(items) {
    const top = this.element.scrollTop;
    const shift = top > 0 ? this.#shiftIn(items) : 0;
    this.#items = items;
    this.#sheet.style.height = `${items.length * this.#height}px`;
    if (shift) this.element.scrollTop = top + shift * this.#height;
    this.draw();
  }

  /**
   * @param {number} index
   * @param {"nearest" | "center"} where
   */
  scrollTo(index, where) {
    const { scrollTop, clientHeight } = this.element;
    const top = index * this.#height;
    const atTheBottom = top + this.#height - clientHeight;
    this.element.scrollTop =
      where === "center" ? (top + atTheBottom) / 2 : Math.min(top, Math.max(scrollTop, atTheBottom));
    this.draw();
  }

  /**
   * The row to which a keyboard key moves from `index`, or undefined if it is no navigation key.
   * @param {string} key
   * @param {number} index
   */
  after(key, index) {
    const page = Math.floor(this.element.clientHeight / this.#height);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity }[
      key
    ];
    return step === undefined ? undefined : Math.max(0, Math.min(this.#items.length - 1, index + step));
  }

  draw() {
    const [first, end] = this.#range(SPARE_ROWS);
    const rows = this.#items.slice(first, end).map((item, offset) => {
      const row = this.#row(item, first + offset);
      row.dataset.key = this.#keyOf(item);
      row.style.top = `${(first + offset) * this.#height}px`;
      row.style.height = `${this.#height}px`;
      return row;
    });
    render(this.#sheet, rows);
  }

  /**
   * @param {number} spare
   * @returns {[number, number]}
   */
  #range(spare) {
    const { scrollTop, clientHeight } = this.element;
    return [
      Math.max(0, Math.floor(scrollTop / this.#height) - spare),
      Math.ceil((scrollTop + clientHeight) / this.#height) + spare,
    ];
  }

  /**
   * How far the visible rows have moved in `items`. This is the median, so that a row which has left for
   * another part of the list does not take the view with it.
   * @param {Item[]} items
   */
  #shiftIn(items) {
    const [first, end] = this.#range(0);
    const was = new Map(
      this.#items.slice(first, end).map((item, offset) => [this.#keyOf(item), first + offset]),
    );
    const shifts = items.flatMap((item, index) => {
      const old = was.get(this.#keyOf(item));
      return old === undefined ? [] : [index - old];
    });
    return shifts.sort((a, b) => a - b)[shifts.length >> 1] ?? 0;
  }
}
