/** The addresses of the pages. They are URL fragments, so one document serves them all. */

/** @import { RunRef } from "./types.js" */
/** @typedef {Record<string, string | null | undefined>} Options */

export const INBOX = "#/";
export const SCHEDULES = "#/schedules";

/** @type {(path: string, options: Options) => string} */
function address(path, options) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(options)) if (value) query.set(name, value);
  return query.size ? `#/${path}?${query}` : `#/${path}`;
}

/** @param {Options} [filters] */
export const listAddress = (filters = {}) => address("runs", filters);

/** @param {Options} [filters] */
export const pastAddress = (filters = {}) => address("past", filters);

/**
 * @param {RunRef} run Kubernetes names need no escaping.
 * @param {Options} [options]
 */
export const runAddress = ({ namespace, name, store }, options = {}) =>
  address(`runs/${namespace}/${name}`, { store, ...options });

/** @returns {{query: URLSearchParams} & ({page: "inbox" | "list" | "past" | "schedules"} | {page: "run", run: RunRef})} */
export function currentRoute() {
  const [, path = "", search] = location.hash.match(/^#\/([^?]*)(\?.*)?$/) ?? [];
  const query = new URLSearchParams(search);
  const [, namespace, name] = path.match(/^runs\/([a-z0-9-]+)\/([a-z0-9][a-z0-9.-]*)$/) ?? [];
  if (namespace && name)
    return { page: "run", query, run: { namespace, name, store: query.get("store") || undefined } };
  if (path === "past" || path === "schedules") return { page: path, query };
  return { page: path === "runs" ? "list" : "inbox", query };
}
