/** A title and a line of advice for each escalation reason. */

/** @typedef {{title: string, advice: string, retry?: boolean, byEnding?: boolean, requests?: string[], raise?: boolean}} Cause */

/**
 * `retry` is set where a Retry is the usual way out. `byEnding` is set where the last attempt's end is the cause.
 * `requests` has the kinds of request whose answer is the way out, and `raise` is set where a larger budget is.
 * @type {Record<string, Cause>}
 */
const CAUSES = {
  FailureBudgetExhausted: {
    title: "Failed too often",
    advice: "Fix the cause, then retry.",
    retry: true,
    byEnding: true,
  },
  DisruptionBudgetExhausted: {
    title: "Lost too many pods",
    advice: "Retry once the nodes are steady.",
    retry: true,
    byEnding: true,
  },
  DeferralBudgetExhausted: {
    title: "Restarted too often without progress",
    advice: "Retry once the provider is back.",
    retry: true,
    byEnding: true,
  },
  ResourceBudgetExhausted: {
    title: "Out of time or usage",
    advice: "Raise the budget. A retry does not help.",
    raise: true,
  },
  PermanentFailure: {
    title: "Hit a permanent failure",
    advice: "Remove the cause, then retry or edit the spec.",
    retry: true,
    byEnding: true,
  },
  PermissionMissing: {
    title: "Missing a permission",
    advice: "Grant it, then retry.",
    retry: true,
    byEnding: true,
  },
  StartFailed: {
    title: "Could not start",
    advice: "Remove the cause, then retry or edit the template.",
    retry: true,
    byEnding: true,
  },
  OutputsMissing: {
    title: "Finished without a required output",
    advice: "Edit the template, input or outputs, or retry.",
    retry: true,
    byEnding: true,
  },
  ApprovalTimedOut: {
    title: "Not answered in time",
    advice: "A late answer still counts. A retry waits as long again.",
    requests: ["approval", "signal", "message"],
    retry: true,
  },
  EffectOutcomeUnknown: {
    title: "An effect may or may not have happened",
    advice: "Ask the provider, then resolve each one.",
    requests: ["unknownEffect"],
  },
  ReplayDiverged: {
    title: "An effect was asked for again with another input",
    advice: "Keep the recorded result, or let it happen a second time.",
    requests: ["divergedEffect"],
  },
  CheckpointMissing: {
    title: "The journal is missing",
    advice: "Restore its objects, then retry.",
    retry: true,
  },
  CheckpointCorrupt: {
    title: "The journal is damaged",
    advice: "Restore the object and retry, or rewind to before a damaged blob.",
    retry: true,
  },
  CheckpointIncompatible: {
    title: "The journal does not fit",
    advice: "Each run's message names the release, key or state version that it needs.",
    retry: true,
  },
  InputConflict: {
    title: "The run id belongs to another input",
    advice: "Give this input a run id of its own, or put the earlier input back.",
  },
  ForkRefused: {
    title: "Could not be forked",
    advice: "Each run's message says why. Delete these objects, and fork again.",
  },
  Superseded: {
    title: "Adopted by another cluster",
    advice: "Delete these objects. A retry, on a run's own page, takes its journal back.",
  },
};

/** @type {Record<string, string>} */
const ENDINGS = {
  Unavailable: "A provider was unavailable",
  RateLimited: "A provider limited the rate",
  ContextOverflow: "The context kept overflowing",
  Transient: "The agent reported errors",
  Error: "The agent crashed",
  OOMKilled: "The agent ran out of memory",
  Hung: "The agent hung",
  Evicted: "Pods were evicted",
  NodeLost: "Nodes were lost",
  PodDeleted: "Pods were deleted",
  RuntimeStopped: "The runtime stopped",
};

/**
 * @param {string} reason
 * @returns {Cause}
 */
export const causeOf = (reason) =>
  CAUSES[reason] ?? { title: reason, advice: "Each run's message says what to do." };

/**
 * @param {string} reason
 * @param {string} ending
 */
export const titleOf = (reason, ending) => ENDINGS[ending] ?? causeOf(reason).title;
