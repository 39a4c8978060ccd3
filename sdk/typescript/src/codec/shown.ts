// What the journal records of a step's input for people to read: the input, less its credentials. The input itself
// cannot change, as recorded steps are found by its digest.

import { type Json, TAG } from "./json.js";
import { inputTree } from "./stored.js";

export const HIDDEN = "[hidden]";
/** The ends of credentials' names. The Python client has the same. */
const ENDINGS =
  "(api|access|private|secret)[-_ ]?key|token|secrets?|password|passwd|passphrase|credentials?|authorization|auth|cookies?";
const CREDENTIAL = new RegExp(`(${ENDINGS})$`, "i");
const ENVIRONMENT = /^env(iron(ment)?)?$/i;
const URL_PASSWORD = /(:\/\/[^\s/:@]*:)[^\s/@]+@/g;
/** JSON that has none of these, and no secret of the environment, holds nothing to hide. */
const SIGNS = new RegExp(`(${ENDINGS}|env|environ|environment)"|://|"\\${TAG}":"digest"`, "i");
const SHORTEST_SECRET = 8;
/** Of longer JSON only the ends are sent, as a string. The runtime records no more. */
const LONGEST = 1 << 20;
const KEPT = 100_000;

/** The values of the variables that are named like credentials. The longest come first, as one may contain another. */
export function secretsIn(environment: NodeJS.ProcessEnv): string[] {
  return Object.entries(environment)
    .filter(([name]) => CREDENTIAL.test(name) || name.endsWith("_KEY"))
    .map(([, text = ""]) => text)
    .filter((text) => text.length >= SHORTEST_SECRET)
    .sort((a, b) => b.length - a.length);
}

function hide(tree: Json, secrets: string[]): Json {
  const named = (name: string, held: Json): Json => {
    if (held === null || typeof held === "boolean") return held;
    const isEnvironment = typeof held === "object" && ENVIRONMENT.test(name);
    return isEnvironment || CREDENTIAL.test(name) ? HIDDEN : hide(held, secrets);
  };
  if (typeof tree === "string") {
    const without = secrets.reduce((text, secret) => text.replaceAll(secret, HIDDEN), tree);
    return without.replace(URL_PASSWORD, `$1${HIDDEN}@`);
  }
  if (typeof tree !== "object" || tree === null) return tree;
  if (!Array.isArray(tree))
    return Object.fromEntries(
      Object.entries(tree).map(([name, held]) => [hide(name, secrets), named(name, held)]),
    );
  // Headers come as pairs too, and so do a Map's entries.
  const [name, held = null] = tree;
  if (tree.length === 2 && typeof name === "string" && name.length <= 100)
    return [hide(name, secrets), named(name, held)];
  return tree.map((item) => hide(item, secrets));
}

/** The JSON of a value without its credentials. It never throws, since no step should fail for it. */
export function forPeople(value: unknown, secrets: string[]): string {
  try {
    const text = JSON.stringify(hide(inputTree(value, "an input"), secrets));
    if (text.length <= LONGEST) return text;
    return JSON.stringify(`${text.slice(0, KEPT)} [...] ${text.slice(-KEPT)}`.toWellFormed());
  } catch (error) {
    return JSON.stringify(`[not shown: ${(error as Error).name}]`);
  }
}

/** What to show of a step's arguments, or undefined if that is `sent`, their JSON. */
export function shownArguments(given: unknown[], sent: string, secrets: string[]): string | undefined {
  if (!(SIGNS.test(sent) || secrets.some((it) => sent.includes(JSON.stringify(it).slice(1, -1)))))
    return undefined;
  const shown = forPeople(given, secrets);
  return shown === sent ? undefined : shown;
}
