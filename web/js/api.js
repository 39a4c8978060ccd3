/** The plugin's HTTP API. */

import { token } from "./token.js";

/** @import { AgentRun, Decision, Entry, Excerpt, History, Listing, Outcome, Question, RunRef, Session } from "./types.js" */

const DEADLINE_SECONDS = 120;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const statusOf = (error) => (error instanceof ApiError ? error.status : 0);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @template Reply
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @param {string} [body] Makes it a POST.
 * @returns {Promise<Reply>}
 */
async function call(path, signal, body) {
  const deadline = AbortSignal.timeout(DEADLINE_SECONDS * 1000);
  let response;
  let text;
  try {
    response = await fetch(`/api/${path}`, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${token()}`, ...(body && { "content-type": "application/json" }) },
      body,
      cache: "no-store",
      signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
    });
    text = await response.text();
  } catch {
    const why = deadline.aborted
      ? `gave no answer in ${DEADLINE_SECONDS} s`
      : "cannot be reached. Is it still running?";
    throw new ApiError(0, `kubectl agentrun ui ${why}`);
  }
  if (response.ok) return JSON.parse(text);
  let message = text || response.statusText;
  try {
    message = JSON.parse(text).error.message;
  } catch {
    // Not one of the API's own errors, so its text is all there is.
  }
  throw new ApiError(response.status, message);
}

/** @param {RunRef} run */
const at = (run) => `runs/${encodeURIComponent(run.namespace)}/${encodeURIComponent(run.name)}`;

/** @param {boolean} reveal */
const revealing = (reveal) => (reveal ? "?reveal=true" : "");

/** @type {() => Promise<Session>} */
export const session = () => call("session");

/** @type {(after: Listing["version"] | undefined, signal: AbortSignal) => Promise<Listing>} */
export const runs = (after, signal) =>
  call(after === undefined ? "runs" : `runs?after=${encodeURIComponent(after)}`, signal);

/** @type {(run: RunRef, signal: AbortSignal) => Promise<AgentRun>} */
export const run = (run, signal) => call(at(run), signal);

/** @type {(run: RunRef, reveal: boolean, signal: AbortSignal) => Promise<History>} */
export const history = (run, reveal, signal) => call(`${at(run)}/history${revealing(reveal)}`, signal);

/** @type {(run: RunRef, number: number, reveal: boolean, signal: AbortSignal) => Promise<Excerpt>} */
export const state = (run, number, reveal, signal) =>
  call(`${at(run)}/state/${number}${revealing(reveal)}`, signal);

/** @type {(run: RunRef, from: number, to: number, reveal: boolean, signal: AbortSignal) => Promise<Excerpt>} */
export const diff = (run, from, to, reveal, signal) =>
  call(`${at(run)}/diff/${from}/${to}${revealing(reveal)}`, signal);

/** @type {(run: RunRef, reveal: boolean, signal: AbortSignal) => Promise<{requests: Question[]}>} */
export const requests = (run, reveal, signal) => call(`${at(run)}/requests${revealing(reveal)}`, signal);

/** @type {(run: RunRef, number: number, signal: AbortSignal) => Promise<{effects: Entry[]}>} */
export const crossed = (run, number, signal) => call(`${at(run)}/rewind/${number}`, signal);

/** @type {(run: RunRef, suspend: boolean) => Promise<unknown>} */
export const suspend = (run, suspend) => call(`${at(run)}/suspend`, undefined, JSON.stringify({ suspend }));

/**
 * @param {RunRef} run
 * @param {Decision} decision The decision's `value` must be valid JSON.
 * @returns {Promise<Outcome>}
 */
export function decide(run, { value, ...rest }) {
  // The value is sent as it was typed, since parsing it here would round big integers.
  const body = JSON.stringify(rest);
  return call(`${at(run)}/decisions`, undefined, value ? `${body.slice(0, -1)},"value":${value}}` : body);
}
