/**
 * The routes of the HTTP API. The JSON of agents and people travels as text, since parsing it here would
 * round its numbers.
 */

import { ApiError, isInDoubt, messageOf, request, statusOf } from "./http.js";
import { pause } from "./lib/pause.js";

/** @import * as T from "./types.js" */
/** @typedef {Record<string, string | number | boolean | undefined>} Query */

const RESEND_GAPS = [300, 1000, 2000];

/** @type {(path: string, query: Query) => string} */
function address(path, query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== false);
  const search = new URLSearchParams(given.map(([name, value]) => [name, `${value}`]));
  return `/api/${path}${search.size ? `?${search}` : ""}`;
}

/** @type {(run: T.RunRef, path: string, query?: Query) => string} */
const at = ({ namespace, name, store, reveal }, path, query) =>
  address(`runs/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}/${path}`, {
    store,
    reveal,
    ...query,
  });

/** @type {<Reply>(address: string, signal?: AbortSignal) => Promise<Reply>} */
const get = (address, signal) => request(address, { signal }, (response) => response.json());

/**
 * Sends a change that is safe to repeat, and repeats it if its reply is lost.
 * @template Reply
 * @param {string} address
 * @param {string} body
 * @param {boolean} [isRepeat]
 * @returns {Promise<Reply>}
 */
async function post(address, body, isRepeat = false) {
  for (let sent = 0; ; sent++) {
    try {
      return await request(address, { body }, (response) => response.json());
    } catch (error) {
      const gap = RESEND_GAPS[sent];
      if (gap && isInDoubt(error)) await pause(gap);
      // Unless the body is at fault, a refusal of a repeat says nothing of the first.
      else
        throw (isRepeat || sent > 0) && statusOf(error) !== 400 ? new ApiError(0, messageOf(error)) : error;
    }
  }
}

/** @type {() => Promise<T.Session>} */
export const session = () => get("/api/session");

export const logOut = () => request("/auth/logout", { body: "{}" }, async () => {});

/** @type {(cursor: string | undefined, signal: AbortSignal) => Promise<T.Listing>} */
export const runs = (cursor, signal) => get(address("runs", { cursor }), signal);

/** @type {(signal: AbortSignal) => Promise<{runs: T.PastRun[], problems: string[]}>} */
export const past = (signal) => get("/api/past", signal);

/** @type {(run: T.RunRef, signal?: AbortSignal) => Promise<T.Overview>} */
export const overview = (run, signal) => get(at(run, "overview"), signal);

/** @type {(run: T.RunRef, which: "input" | "outputs", signal: AbortSignal) => Promise<T.Excerpt>} */
export const json = (run, which, signal) => get(at(run, which), signal);

/** @type {(run: T.RunRef, range: Query, signal: AbortSignal) => Promise<T.History>} */
export const history = (run, range, signal) => get(at(run, "history", range), signal);

/** @type {(run: T.RunRef, index: number, signal: AbortSignal) => Promise<{details: T.Details}>} */
export const entry = (run, index, signal) => get(at(run, `history/${index}`), signal);

/** @type {(run: T.RunRef, number: number, signal: AbortSignal) => Promise<T.Excerpt>} */
export const state = (run, number, signal) => get(at(run, `state/${number}`), signal);

/** @type {(run: T.RunRef, from: number, to: number, signal: AbortSignal) => Promise<T.Excerpt>} */
export const diff = (run, from, to, signal) => get(at(run, `diff/${from}/${to}`), signal);

/** @type {(run: T.RunRef, signal: AbortSignal) => Promise<{requests: T.Question[]}>} */
export const requests = (run, signal) => get(at(run, "requests"), signal);

/** @type {(run: T.RunRef, from: number, signal: AbortSignal) => Promise<T.Transcript>} */
export const transcript = (run, from, signal) => get(at(run, "transcript", { from }), signal);

/** @type {(run: T.RunRef, attempt: number, signal: AbortSignal) => Promise<{text: string, cut: boolean}>} */
export const log = (run, attempt, signal) => get(at(run, `logs/${attempt}`), signal);

/** @type {(run: T.RunRef, point: string, query: Query, signal: AbortSignal) => Promise<{files: T.File[]}>} */
export const files = (run, point, query, signal) => get(at(run, `files/${point}`, query), signal);

/** @type {(run: T.RunRef, point: string, query: Query, signal: AbortSignal) => Promise<{text: string | null, truncated: boolean}>} */
export const file = (run, point, query, signal) => get(at(run, `files/${point}/content`, query), signal);

/** @type {(run: T.RunRef, path: string, query: Query) => Promise<Blob>} */
export const bytes = (run, path, query) => request(at(run, path, query), {}, (response) => response.blob());

/**
 * Reads the run's events after the one with the id `last`, until the stream ends. An EventSource could not
 * send the token.
 * @param {T.RunRef} run
 * @param {string} last
 * @param {(frames: T.Frame[]) => void} take Gets only whole frames.
 * @param {AbortSignal} signal
 */
export function events(run, last, take, signal) {
  const headers = last ? { "last-event-id": last } : undefined;
  return request(at(run, "events"), { signal, headers }, async ({ body }, alive) => {
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
      alive();
      const blocks = (rest + read.value).split("\n\n");
      rest = blocks.pop() ?? "";
      take(blocks.map(frameOf).filter(({ id }) => id));
    }
  });
}

/** @type {(block: string) => T.Frame} */
function frameOf(block) {
  const lines = block.split("\n");
  const field = (/** @type {string} */ name) =>
    lines.find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2) ?? "";
  return { id: field("id"), name: field("event"), json: field("data") };
}

/** @type {(run: T.RunRef, number: number, signal: AbortSignal) => Promise<T.Crossed>} */
export const crossed = (run, number, signal) => get(at(run, `rewind/${number}`), signal);

/** @type {(run: T.RunRef, suspend: boolean) => Promise<unknown>} */
export const suspend = (run, suspend) => post(at(run, "suspend"), JSON.stringify({ suspend }));

/** @type {(run: T.RunRef, json: string) => Promise<unknown>} */
export const budget = (run, json) => post(at(run, "budget"), json);

/** @type {(run: T.RunRef, signal: AbortSignal) => Promise<T.Tree>} */
export const tree = (run, signal) => get(at(run, "tree"), signal);

/** @type {(run: T.RunRef, key: string, signal: AbortSignal) => Promise<{messages: T.Said[]}>} */
export const messages = (run, key, signal) => get(at(run, "messages", { key }), signal);

/** @type {(run: T.RunRef, number: number, signal: AbortSignal) => Promise<T.ForkPreview>} */
export const forkPreview = (run, number, signal) => get(at(run, `fork/${number}`), signal);

/** @type {(run: T.RunRef, fork: T.Fork) => Promise<T.AgentRun>} */
export const fork = (run, { input, ...rest }) => post(at(run, "fork"), withJson(rest, "input", input));

/** @type {(signal: AbortSignal) => Promise<{schedules: T.Schedule[]}>} */
export const schedules = (signal) => get("/api/schedules", signal);

/** @type {(schedule: T.Schedule, path: string) => string} */
const atSchedule = ({ namespace, name }, path) =>
  `/api/schedules/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}/${path}`;

/** @type {(schedule: T.Schedule, suspend: boolean) => Promise<unknown>} */
export const suspendSchedule = (schedule, suspend) =>
  post(atSchedule(schedule, "suspend"), JSON.stringify({ suspend }));

/**
 * Each call makes a run, so it is not repeated.
 * @type {(schedule: T.Schedule, force: boolean) => Promise<T.AgentRun>}
 */
export const trigger = (schedule, force) =>
  request(atSchedule(schedule, "trigger"), { body: JSON.stringify({ force }) }, (response) =>
    response.json(),
  );

/**
 * The JSON of `fields`, and of one more whose value is JSON text already, unless that is empty.
 * @type {(fields: object, name: string, json: string | undefined) => string}
 */
function withJson(fields, name, json) {
  const body = JSON.stringify(fields);
  return json ? `${body.slice(0, -1)},"${name}":${json}}` : body;
}

/** An id with which a decision can be sent again and get the first one's outcome. */
export const decisionId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * @param {T.RunRef} run
 * @param {T.Decision} decision The decision's `value` must be valid JSON.
 * @param {boolean} [isRepeat] Whether it has been sent before.
 * @returns {Promise<T.Outcome>}
 */
export function decide(run, { value, ...rest }, isRepeat) {
  return post(at(run, "decisions"), withJson(rest, "value", value), isRepeat);
}
