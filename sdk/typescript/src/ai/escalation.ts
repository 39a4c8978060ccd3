// Ends an attempt in a way that the AI SDK cannot turn into a message for the model.

import { currentScope } from "../attempt/scope.js";
import { digest } from "../base/digest.js";
import { Permanent } from "../base/errors.js";
import { info } from "../calls.js";
import * as values from "../values.js";

/** Under this prefix, each cause has the number of the attempt that reported it, or `ACCEPTED`. */
const REPORTED = "ai/1/reported/";
const ACCEPTED = "accepted";

export function halt(error: unknown): Promise<never> {
  const { attempt, operation } = currentScope();
  return attempt.abandon(operation, error);
}

/** Escalates the run, unless it has been escalated for this cause before and a person has retried it. */
export async function escalateOnce(cause: string, message: string): Promise<void> {
  const key = REPORTED + digest(cause);
  const stored = (await values.get(key))?.toString();
  if (stored === ACCEPTED) return;
  const { attempt, resume } = await info();
  // The attempt that reported the cause may have ended in another way, so that nobody was asked.
  const isAccepted = stored === String(attempt - 1) && resume?.reason === "Permanent";
  await values.write({ puts: { [key]: Buffer.from(isAccepted ? ACCEPTED : String(attempt)) } });
  if (!isAccepted) await halt(new Permanent(message));
}
