/** The addresses of the pages. They are URL fragments, so the plugin serves one document. */

/** @import { RunRef } from "./types.js" */

export const INBOX = "#/";

/** @param {Record<string, string | null | undefined>} [filters] */
export function listAddress(filters = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(filters)) if (value) query.set(name, value);
  return query.size ? `#/runs?${query}` : "#/runs";
}

/** @param {RunRef} run Kubernetes names need no escaping. */
export const runAddress = (run) => `#/runs/${run.namespace}/${run.name}`;

/** @returns {{page: "inbox"} | {page: "list", query: URLSearchParams} | {page: "run", run: RunRef}} */
export function currentRoute() {
  const [, namespace, name] = location.hash.match(/^#\/runs\/([a-z0-9-]+)\/([a-z0-9][a-z0-9.-]*)$/) ?? [];
  if (namespace && name) return { page: "run", run: { namespace, name } };
  const list = location.hash.match(/^#\/runs(\?.*)?$/);
  return list ? { page: "list", query: new URLSearchParams(list[1]) } : { page: "inbox" };
}
