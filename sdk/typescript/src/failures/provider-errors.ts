// Recognises the errors of fetch and of model providers' libraries by their shape, so that none is imported and a
// bundler may rename their classes.

import {
  ContextOverflow,
  type Failure,
  messageOf,
  PermissionMissing,
  propertyOf,
  RateLimited,
  Unavailable,
} from "../base/errors.js";
import type { Duration } from "../base/validation.js";
import { dataOf } from "./stored-errors.js";

/** The cap on a provider's retry delay, so that a mistaken one does not park a run for years. */
const MAX_DELAY = 86_400_000;

const anyOf = (...patterns: string[]) => new RegExp(patterns.join("|"), "i");
const TOO_LONG = anyOf(
  "context[_ ](length|window|size|limit)",
  "maximum (context|prompt length)",
  "(prompt|input) is too long",
  "request_too_large",
  "too many (input )?tokens",
  "input token count.{0,40}exceeds",
  "reduce the length of the (messages|prompt)",
  "tokens exceed the configured limit",
);
const NO_CREDIT = anyOf("insufficient_quota", "billing_hard_limit_reached", "credit balance is too low");
const BAD_KEY = anyOf("API_KEY_INVALID", "API key not valid");
/** These have no status, code or name of their own. */
const NO_CREDENTIALS = anyOf(
  "^Missing credentials\\.",
  "^Could not resolve authentication method",
  "^The \\w+_API_KEY environment variable is missing",
  "^Could not load the default credentials",
  "Unauthenticated(\\.| request to AI Gateway)",
);
const NO_CONNECTION = /^(Connection error\.|Request timed out\.|fetch failed)$/;

/** Codes and names that say more than the status. An error in the middle of a stream has no status at all. */
const CODES: [RegExp, typeof Failure][] = [
  [/^(rate_limit_(error|exceeded)|ThrottlingException|TooManyRequestsException)$/, RateLimited],
  [/^(overloaded_error|api_error|server_error|TimeoutError|EAI_AGAIN|ENOTFOUND|ETIMEDOUT)$/, Unavailable],
  [/^(ECONN(REFUSED|RESET|ABORTED)|E(HOST|NET)UNREACH|UND_ERR_(SOCKET|\w+_TIMEOUT))$/, Unavailable],
  [/^(AI_LoadAPIKeyError|GatewayAuthenticationError|CredentialsProviderError)$/, PermissionMissing],
  [/^context_length_exceeded$/, ContextOverflow],
];

function statusOf(error: unknown): number {
  const statuses = [
    dataOf(error, "status"),
    dataOf(error, "statusCode"),
    dataOf(error, "response", "status"),
  ];
  return statuses.find((it): it is number => typeof it === "number" && it >= 400 && it < 600) ?? 0;
}

export function recognise(error: unknown): typeof Failure | undefined {
  const [status, message] = [statusOf(error), messageOf(error)];
  const bodies = [[], ["error"], ["error", "error"], ["data", "error"]].map((path) => dataOf(error, ...path));
  const codes = [
    propertyOf(error, "name"),
    ...bodies.flatMap((it) => [dataOf(it, "code"), dataOf(it, "type")]),
  ].filter((it) => typeof it === "string");
  const text = [...codes, message, String(dataOf(error, "responseBody") ?? "").slice(0, 4096)].join(" ");
  if (status === 402 || NO_CREDIT.test(text) || NO_CREDENTIALS.test(message)) return PermissionMissing;
  if (status === 400 && BAD_KEY.test(text)) return PermissionMissing;
  const known = CODES.find(([pattern]) => codes.some((code) => pattern.test(code)))?.[1];
  if (known && !(known === Unavailable && status >= 400 && status < 408)) return known;
  if (status === 429) return RateLimited;
  if (status === 401 || status === 403) return PermissionMissing;
  if ([400, 413, 422].includes(status) && TOO_LONG.test(text)) return ContextOverflow;
  return status === 408 || status >= 500 || NO_CONNECTION.test(message) ? Unavailable : undefined;
}

export function retryAfterOf(error: unknown): Duration | undefined {
  const headers =
    dataOf(error, "headers") ?? dataOf(error, "responseHeaders") ?? dataOf(error, "response", "headers");
  const header = (name: string) =>
    String((headers instanceof Headers ? headers.get(name) : dataOf(headers, name)) ?? "none");
  const delay = [
    Number(header("retry-after-ms")),
    Number(header("retry-after")) * 1000,
    Math.max(0, Date.parse(header("retry-after")) - Date.now()),
  ].find((milliseconds) => milliseconds >= 0);
  return delay === undefined ? undefined : `${Math.ceil(Math.min(delay, MAX_DELAY))}ms`;
}
