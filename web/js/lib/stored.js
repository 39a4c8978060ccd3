/** A text in the browser's storage. With storage turned off, it lasts until a reload. */

/**
 * @param {"localStorage" | "sessionStorage"} area Shared by this origin's tabs, or this tab's own.
 * @param {string} name
 */
export function stored(area, name) {
  let held = "";
  return {
    get() {
      try {
        return window[area].getItem(`agentrun.${name}`) ?? "";
      } catch {
        return held;
      }
    },

    /**
     * @param {string} text
     * @returns {boolean} Whether it will outlast a reload.
     */
    set(text) {
      held = text;
      try {
        window[area].setItem(`agentrun.${name}`, text);
        return true;
      } catch {
        return false;
      }
    },
  };
}
