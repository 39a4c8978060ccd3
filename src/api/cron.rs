//! The `CronAgentRun` resource.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentRunSpec, Notification};

/// When to make runs, and from what.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "agentrun.dev",
    version = "v1alpha1",
    kind = "CronAgentRun",
    namespaced,
    status = "CronAgentRunStatus",
    shortname = "crun",
    doc = "Makes an AgentRun at each tick of a schedule, as a CronJob makes Jobs. A tick gets one run, or is reported as missed.",
    printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"),
    printcolumn(name = "Timezone", type_ = "string", json_path = ".spec.timeZone"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Active", type_ = "integer", json_path = ".status.activeCount"),
    printcolumn(name = "Missed", type_ = "integer", json_path = ".status.missedCount"),
    printcolumn(name = "Last schedule", type_ = "date", json_path = ".status.lastScheduleTime"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Next", type_ = "string", json_path = ".status.nextScheduleTime", priority = "1"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct CronAgentRunSpec {
    /// Five cron fields, such as "30 6 * * 1-5"; or @hourly, @daily, @weekly, @monthly, @yearly or "@every 90m".
    #[schemars(length(min = 1, max = 256), extend("x-kubernetes-validations" = [{
        "rule": "!self.contains('TZ=')",
        "message": "may not name a time zone; use timeZone",
    }]))]
    pub schedule: String,

    /// The time zone of the schedule, such as Europe/Berlin. The default is UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,

    /// What a tick does while an earlier run has not finished, which includes one that waits or is escalated.
    /// Allow starts another. Forbid holds the tick until the next one. Replace deletes the earlier run.
    #[serde(default)]
    pub concurrency_policy: ConcurrencyPolicy,

    /// How late a tick's run may still be made. By default it may be until the next tick.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 3_000_000_000_u64))]
    pub starting_deadline_seconds: Option<u64>,

    /// True makes no more runs, and leaves those that exist alone. The ticks meanwhile count as missed afterwards,
    /// but for the last, which then runs unless startingDeadlineSeconds forbids it.
    #[serde(default)]
    pub suspend: bool,

    /// How many runs that have succeeded are kept. The journals of older ones stay, as their retention says.
    #[serde(default = "default_successes")]
    #[schemars(range(max = 1_000_000))]
    pub successful_jobs_history_limit: u32,

    /// How many runs that have failed or been cancelled are kept.
    #[serde(default = "default_failures")]
    #[schemars(range(max = 1_000_000))]
    pub failed_jobs_history_limit: u32,

    /// The run of each tick. An edit applies to later ticks.
    pub run_template: RunTemplate,
}

impl CronAgentRun {
    /// The longest name, as for a CronJob.
    pub const LONGEST_NAME: usize = 52;
}

fn default_successes() -> u32 {
    3
}

fn default_failures() -> u32 {
    1
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrencyPolicy {
    #[default]
    Allow,
    Forbid,
    Replace,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.spec.runId) && !self.spec.resumeOnly",
    "fieldPath": ".spec",
    "message": "may have no runId or resumeOnly, since each tick has a journal of its own",
}, {
    "rule": "!has(self.spec.forkFrom)",
    "fieldPath": ".spec",
    "message": "may have no forkFrom, since the operator may not read a journal for a schedule's author",
}]))]
pub struct RunTemplate {
    /// The labels and annotations of each run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<RunMetadata>,

    /// The spec of each run; see `kubectl explain agentrun.spec`.
    pub spec: AgentRunSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunMetadata {
    /// The run's labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,

    /// The run's annotations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

/// What has become of the ticks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronAgentRunStatus {
    /// The generation of the spec that this status is about; -1 until the operator has seen it.
    #[serde(default)]
    pub observed_generation: i64,

    /// The names of the oldest 50 runs that have not finished.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub active: Vec<String>,

    /// How many runs have not finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active_count: Option<u32>,

    /// The last tick that got a run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<Time>,

    /// When a run last succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_successful_time: Option<Time>,

    /// The next tick.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_schedule_time: Option<Time>,

    /// How many ticks have got no run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missed_count: Option<u64>,

    /// The last tick that got no run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_missed: Option<MissedTick>,

    /// How far the ticks have been dealt with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled: Option<SettledTicks>,

    /// The notifications that have not been delivered yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notifications: Vec<Notification>,

    /// Ready and Stalled, which GitOps tools read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MissedTick {
    /// When it was due.
    pub time: Time,
    /// Why it was missed, in one word.
    pub reason: String,
    /// Why, in a sentence.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SettledTicks {
    /// Each tick up to this time has got a run, or has been counted as missed.
    pub until: Time,
    /// The schedule that has applied since then.
    pub schedule: String,
    /// Its time zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
}
