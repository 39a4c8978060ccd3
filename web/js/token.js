/** The API token from the address that the plugin printed. It is valid only while that process runs. */

const NAME = "agentrun.token";

let held = "";

/** Moves a token from the address bar to this origin's storage, where a reload or a new tab finds it. */
export function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given === null) return false;
  history.replaceState(null, "", location.pathname);
  // A token with anything but printable ASCII could not be sent in a header.
  held = /^[!-~]+$/.test(given) ? given : "";
  try {
    localStorage.setItem(NAME, held);
  } catch {
    // With local storage turned off, the token lasts until a reload.
  }
  return true;
}

export function token() {
  try {
    return localStorage.getItem(NAME) ?? held;
  } catch {
    return held;
  }
}
