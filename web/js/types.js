/** The shapes of what the plugin's API returns. A field with no value may be absent or null. */

/**
 * @typedef {object} Session
 * @property {string} user
 * @property {string | null} [context]
 * @property {string | null} [namespace] Null for all namespaces.
 */

/** @typedef {{namespace: string, name: string}} RunRef */

/**
 * @typedef {object} Pending
 * @property {string} id
 * @property {string} kind
 * @property {string} key
 * @property {string | null} [subject] The start of the subject, or nothing if it is sensitive.
 * @property {string | null} [until]
 */

/**
 * A row of the list.
 * @typedef {object} Run
 * @property {string} namespace
 * @property {string} name
 * @property {string} uid
 * @property {Record<string, string> | null} [labels]
 * @property {string} created
 * @property {string | null} [since]
 * @property {string | null} [phase]
 * @property {string | null} [reason]
 * @property {string | null} [message]
 * @property {{reason: string, message?: string | null} | null} [ending] How the last attempt ended.
 * @property {string | null} [step]
 * @property {number | null} [attempt]
 * @property {Record<string, number> | null} [usage]
 * @property {Pending[] | null} [pending]
 * @property {string | null} [decisionToken]
 */

/** @typedef {{version: string | number, error?: string | null, runs: Run[]}} Listing */

/**
 * @typedef {object} Counters
 * @property {number} [failures]
 * @property {number} [disruptions]
 * @property {number} [deferrals]
 * @property {string} [activeTime]
 * @property {string} [deadline]
 * @property {Record<string, number>} [usage]
 */

/**
 * @typedef {object} AttemptStatus
 * @property {number} number
 * @property {number} [resumedFrom]
 * @property {string} [reason]
 * @property {string} [message]
 * @property {string} [charge]
 */

/**
 * @typedef {object} Status
 * @property {string} [phase]
 * @property {string} [reason]
 * @property {string} [message]
 * @property {string} [runId]
 * @property {string} [podName]
 * @property {{id: string, slot: number}} [journal]
 * @property {{number: number, step: string}} [lastCheckpoint]
 * @property {Counters} [spent]
 * @property {Pending[]} [pending]
 * @property {string} [decisionToken]
 * @property {string} [nextAttemptAt]
 * @property {string} [finishedAt]
 * @property {unknown} [outputs]
 * @property {AttemptStatus[]} [attempts]
 */

/**
 * @typedef {object} AgentRun
 * @property {RunRef & {uid: string, creationTimestamp: string, labels?: Record<string, string>}} metadata
 * @property {{suspend?: boolean, budget?: Counters, input?: unknown, concurrency?: {key: string, limit: number}}} spec
 * @property {Status} [status]
 */

/**
 * @typedef {object} Entry
 * @property {number} slot
 * @property {string} time
 * @property {string} kind
 * @property {number | null} [attempt]
 * @property {string | null} [key]
 * @property {number | null} [number]
 * @property {string | null} [reason]
 * @property {string | null} [message]
 * @property {string | null} [by]
 * @property {string | null} [node]
 * @property {string | null} [charge]
 * @property {string | null} [output]
 * @property {Record<string, number> | null} [usage]
 * @property {boolean} [rewound]
 */

/** @typedef {{sensitive: boolean, entries: Entry[]}} History */
/** @typedef {{text: string, truncated: boolean}} Excerpt */
/** @typedef {{id: string, subject?: string | null, details?: string | null, sensitive: boolean}} Question */

/**
 * @typedef {object} Decision
 * @property {string} action
 * @property {string} request The pending id or the token that the person saw.
 * @property {string} [value] JSON text.
 * @property {string} [comment]
 * @property {string} [key]
 * @property {number} [checkpoint]
 */

/** @typedef {{phase: string, reason?: string | null, message?: string | null}} Outcome */

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {HTMLElement} element
 * @property {() => void} update Called when the page is shown, when the list changes, and as time passes.
 */

export {};
