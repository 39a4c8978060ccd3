/** The shapes of what the API returns. A field with no value may be absent or null. */

/**
 * @typedef {object} Session
 * @property {"plugin" | "local" | "server"} mode
 * @property {string} user
 * @property {string | null} [selector]
 * @property {string | null} [context]
 * @property {string | null} [namespace] Null for all namespaces.
 */

/**
 * @typedef {object} RunRef
 * @property {string} namespace
 * @property {string} name
 * @property {string} [store] For a past run, whose `name` is then its run id.
 * @property {boolean} [reveal] Whether sensitive text is asked for.
 */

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
 * @property {string} runId
 * @property {boolean} retryHelps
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
 * @property {string | null} [parent] The name of the run that has spawned it.
 * @property {ForkFrom | null} [forkFrom]
 * @property {Children | null} [children]
 */

/** @typedef {{runId: string, checkpoint: number, repeat?: string[]}} ForkFrom */

/**
 * @typedef {object} Children
 * @property {number} spawned
 * @property {number} unfinished
 * @property {number} succeeded
 * @property {number} failed
 * @property {number} cancelled
 * @property {number} escalated At any depth.
 * @property {string[]} [escalatedNames] A few of those.
 * @property {Record<string, number>} [usage] Of those that have ended.
 * @property {Record<string, number>} [reserved] For the others.
 * @property {string} [blocked] Why a child cannot be created.
 */

/** @typedef {{cursor: string, full: boolean, error?: string | null, runs: Run[], removed: RunRef[]}} Listing */

/**
 * @typedef {object} PastRun
 * @property {string} namespace
 * @property {string} store
 * @property {string} runId
 * @property {string} journal
 * @property {string} name Empty if it is not known.
 * @property {Record<string, string>} labels
 * @property {string | null} [result]
 * @property {string} updated
 * @property {Record<string, number>} usage
 * @property {boolean} pruned
 */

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
 * @property {AttemptStatus[]} [attempts]
 * @property {Children} [children]
 * @property {{key: string, accepted: number, taken: number}[]} [messages]
 */

/**
 * @typedef {object} Spec
 * @property {boolean} [suspend]
 * @property {Counters} [budget]
 * @property {{key: string, limit: number}} [concurrency]
 * @property {object} [children]
 * @property {ForkFrom} [forkFrom]
 * @property {{name: string}} [storeRef]
 * @property {{name: string}} [templateRef]
 * @property {{spec?: {containers?: {name: string, image?: string}[]}}} [template]
 * @property {string} [agentContainer]
 */

/**
 * @typedef {object} AgentRun
 * @property {RunRef & {uid: string, creationTimestamp: string, labels?: Record<string, string>}} metadata
 * @property {Spec} spec
 * @property {Status} [status]
 */

/**
 * @typedef {object} Overview
 * @property {AgentRun} run
 * @property {string[]} verbs What the person may do to it.
 * @property {boolean} hasInput
 * @property {boolean} hasOutputs
 * @property {boolean} retryHelps
 * @property {boolean} past
 * @property {{name: string, key: string} | null} [parent]
 */

/**
 * @typedef {object} Entry
 * @property {number} index
 * @property {number} [durationMs]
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

/**
 * @typedef {object} History
 * @property {string} journal
 * @property {boolean} sensitive
 * @property {number} from The index of the first of `entries`.
 * @property {number} total
 * @property {number} keptFrom The first checkpoint that has not been pruned.
 * @property {Entry[]} entries
 */

/** @typedef {{text: string, truncated: boolean}} Excerpt */
/** @typedef {{name: string, text?: string, note?: string, hidden?: boolean, truncated?: boolean}} Part */
/** @typedef {{idempotencyKey?: string, begunAt?: string, pod?: string, node?: string, parts: Part[]}} Details */
/** @typedef {{id: string, subject?: string | null, details?: string | null, sensitive: boolean, effect?: Details}} Question */
/** @typedef {{effects: Entry[], effectsSeen: number}} Crossed */
/** @typedef {{id: string, path: string, kind: string, size: number, target?: string | null, change?: string}} File */
/** @typedef {{id: string, name: string, json: string}} Frame One server-sent event. */

/**
 * @typedef {object} Call
 * @property {number} number
 * @property {number | null} [after]
 * @property {string} time
 * @property {number} attempt
 * @property {string} provider
 * @property {string} model
 * @property {Record<string, number>} usage
 * @property {boolean} estimated
 * @property {boolean} withheld
 * @property {boolean} open
 * @property {{label: string, text: string}[]} lines
 */

/** @typedef {{calls: Call[], total: number, usage: Record<string, number>}} Transcript */

/**
 * @typedef {object} Decision
 * @property {string} id
 * @property {string} action
 * @property {number} [effectsSeen]
 * @property {string} request The pending id or the token that the person saw.
 * @property {string} [value] JSON text.
 * @property {string} [comment]
 * @property {string} [key]
 * @property {number} [checkpoint]
 */

/** @typedef {{phase: string, reason?: string | null, message?: string | null}} Outcome */

/**
 * @typedef {object} Tree
 * @property {string} name
 * @property {string | null} [key]
 * @property {string} phase
 * @property {string | null} [reason]
 * @property {Record<string, number>} usage
 * @property {Record<string, number>} total With all the runs below it.
 * @property {number} unlisted How many of its children have no AgentRun.
 * @property {Tree[]} children
 */

/**
 * @typedef {object} Said
 * @property {string} key
 * @property {"message" | "reply"} kind
 * @property {number} number
 * @property {string} time
 * @property {string} [by]
 * @property {string} json
 * @property {boolean} [unread]
 */

/** @typedef {{effects: Entry[], warnings: string[], running: boolean}} ForkPreview */

/**
 * @typedef {object} Fork
 * @property {number} checkpoint
 * @property {string} name
 * @property {string} input JSON text, or empty.
 * @property {string} [image]
 * @property {Record<string, string>} env
 * @property {string[]} repeat
 * @property {boolean} allowRunning
 */

/**
 * @typedef {object} ScheduleStatus
 * @property {number} [activeCount]
 * @property {string} [lastScheduleTime]
 * @property {string} [lastSuccessfulTime]
 * @property {string} [nextScheduleTime]
 * @property {number} [missedCount]
 * @property {{time: string, reason: string, message: string}} [lastMissed]
 * @property {{type: string, status: string, reason: string, message: string}[]} [conditions]
 */

/**
 * @typedef {object} Schedule
 * @property {string} namespace
 * @property {string} name
 * @property {string} schedule
 * @property {string | null} [timeZone]
 * @property {string} concurrencyPolicy
 * @property {boolean} suspend
 * @property {ScheduleStatus | null} [status]
 * @property {string[]} verbs What the person may do to it.
 */

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {HTMLElement} element
 * @property {() => void} update Called when the page is shown, when the list changes, and as time passes.
 */

export {};
