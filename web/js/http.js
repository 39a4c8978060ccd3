/** Sends requests with the page's credentials: the server's cookie, or the token of a view on loopback. */

import { loginFailed, loginWorked } from "./login.js";
import { token, tokenFailed, tokenWorked } from "./token.js";

const DEADLINE_SECONDS = 120;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} message
   * @param {string} [code]
   */
  constructor(status, message, code) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** @param {unknown} error */
export const statusOf = (error) => (error instanceof ApiError ? error.status : 0);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const isSensitive = (error) => error instanceof ApiError && error.code === "sensitive";

/**
 * Whether a change may have been made although its request failed.
 * @param {unknown} error
 */
export const isInDoubt = (error) => statusOf(error) === 0 || statusOf(error) >= 500;

/** @type {boolean | undefined} */
let served;

/** Whether the page is the server's. That is known once any call has been answered. */
export const isServer = () => served === true;

/** Only the server has this route. */
async function askWhoServes() {
  const { status } = await fetch("/healthz", { signal: AbortSignal.timeout(DEADLINE_SECONDS * 1000) });
  if (status >= 500) throw new ApiError(status, "The server is not available.");
  served = status === 200;
}

/** @param {Response} response */
async function refusal(response) {
  const text = await response.text();
  try {
    const { message, code } = JSON.parse(text).error;
    return new ApiError(response.status, message, code);
  } catch {
    // Not one of the API's own errors, so its text is all there is.
    return new ApiError(response.status, text.slice(0, 300) || `status ${response.status}`);
  }
}

/**
 * @param {string} address
 * @param {RequestInit} init
 * @returns {Promise<Response>}
 */
async function authorized(address, init) {
  if (served === undefined) await askWhoServes();
  const used = served ? "" : token();
  const headers = { ...init.headers, ...(used && { authorization: `Bearer ${used}` }) };
  // Under the page's own policy, a browser may send a change with the Origin "null".
  const response = await fetch(address, {
    ...init,
    headers,
    cache: "no-store",
    referrerPolicy: "same-origin",
  });
  if (response.ok) {
    if (served) loginWorked();
    else tokenWorked(used);
    return response;
  }
  if (response.status === 401) {
    if (served) loginFailed();
    else if (tokenFailed(used)) return authorized(address, init);
  }
  throw await refusal(response);
}

/**
 * @template Reply
 * @param {string} address
 * @param {{signal?: AbortSignal, body?: string, headers?: Record<string, string>}} options A `body` makes it a POST.
 * @param {(response: Response, alive: () => void) => Promise<Reply>} read `alive` starts the deadline anew.
 * @returns {Promise<Reply>}
 */
export async function request(address, { signal, body, headers }, read) {
  const deadline = new AbortController();
  let timer = 0;
  const alive = () => {
    clearTimeout(timer);
    timer = setTimeout(() => deadline.abort(), DEADLINE_SECONDS * 1000);
  };
  alive();
  try {
    const response = await authorized(address, {
      method: body ? "POST" : "GET",
      headers: { ...headers, ...(body && { "content-type": "application/json" }) },
      body,
      signal: signal ? AbortSignal.any([signal, deadline.signal]) : deadline.signal,
    });
    return await read(response, alive);
  } catch (error) {
    if (error instanceof ApiError) throw error;
    if (deadline.signal.aborted) throw new ApiError(0, `There was no answer in ${DEADLINE_SECONDS} s.`);
    const loopback = "The command that serves this page cannot be reached. Is it still running?";
    throw new ApiError(0, served === false ? loopback : "The server cannot be reached.");
  } finally {
    clearTimeout(timer);
  }
}
