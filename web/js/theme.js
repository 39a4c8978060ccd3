/** The light or dark theme, which follows the system unless the user has chosen the other. */

import { stored } from "./lib/stored.js";

const chosen = stored("localStorage", "theme");
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

export const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : systemIsDark.matches);

/** @param {() => void} changed Called when the system's theme changes. */
export function startTheme(changed) {
  systemIsDark.addEventListener("change", changed);
  root.dataset.theme = chosen.get();
}

/** Toggling back to the system's theme follows the system again. */
export function toggleTheme() {
  const dark = !isDark();
  const choice = dark ? "dark" : "light";
  root.dataset.theme = dark === systemIsDark.matches ? "" : choice;
  chosen.set(root.dataset.theme);
}
