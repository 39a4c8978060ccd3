/** The light or dark theme, which follows the system unless the user has chosen the other. */

const NAME = "agentrun.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

export const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : systemIsDark.matches);

/** @param {() => void} changed Called when the system's theme changes. */
export function startTheme(changed) {
  systemIsDark.addEventListener("change", changed);
  try {
    root.dataset.theme = localStorage.getItem(NAME) ?? "";
  } catch {
    // Local storage is turned off, so the system's theme applies.
  }
}

/** Toggling back to the system's theme follows the system again. */
export function toggleTheme() {
  const dark = !isDark();
  const choice = dark ? "dark" : "light";
  root.dataset.theme = dark === systemIsDark.matches ? "" : choice;
  try {
    localStorage.setItem(NAME, root.dataset.theme);
  } catch {
    // With local storage turned off, the choice lasts until a reload.
  }
}
