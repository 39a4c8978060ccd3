//! The spec of an `AgentRun`.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::{AgentRunStatus, Children, DurationText, Gateway, Json, LocalRef, Template};

/// Why tool rules are refused for a run that nothing resumes.
pub(super) const NEEDS_RESUMING: &str = "once and approval need gateway.resume or a resumeCommand";

/// What to run, and how hard to try.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "agentrun.dev",
    version = "v1alpha1",
    kind = "AgentRun",
    namespaced,
    status = "AgentRunStatus",
    shortname = "arun",
    doc = "An agent workflow that is run to its end. After a crash or the loss of its node it resumes in a new pod from its last checkpoint.",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Step", type_ = "string", json_path = ".status.step"),
    printcolumn(name = "Attempt", type_ = "integer", json_path = ".status.attempt"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Pod", type_ = "string", json_path = ".status.podName", priority = "1"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1"),
    selectable = ".spec.runId",
    selectable = ".status.phase",
    selectable = ".status.reason"
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.runId) == has(oldSelf.runId) && (!has(self.runId) || self.runId == oldSelf.runId)",
        "fieldPath": ".runId",
        "message": "is immutable",
    },
    {
        "rule": "self.storeRef == oldSelf.storeRef",
        "fieldPath": ".storeRef",
        "message": "is immutable",
    },
    {
        "rule": "has(self.forkFrom) == has(oldSelf.forkFrom) && (!has(self.forkFrom) || self.forkFrom == oldSelf.forkFrom)",
        "fieldPath": ".forkFrom",
        "message": "is immutable",
    },
    {
        "rule": "!has(self.forkFrom) || !has(self.runId) || self.forkFrom.runId != self.runId",
        "fieldPath": ".runId",
        "message": "a fork needs another runId than its source's",
    },
    {
        "rule": "!has(self.agentContainer) || !has(self.template) || self.template.spec.containers.exists(c, c.name == self.agentContainer)",
        "fieldPath": ".agentContainer",
        "message": "must name one of template.spec.containers",
    },
    {
        "rule": "has(self.template) || has(self.templateRef)",
        "fieldPath": ".template",
        "reason": "FieldValueRequired",
        "message": "unless there is a templateRef",
    },
    {
        "rule": "!has(self.template) || !has(self.templateRef)",
        "fieldPath": ".templateRef",
        "message": "a run may not have both a template and a templateRef",
    },
    {
        "rule": "!has(self.gateway) || !has(self.gateway.tools) || (has(self.gateway.resume) && self.gateway.resume) || (has(self.resumeCommand) && size(self.resumeCommand) > 0) || !self.gateway.tools.exists(t, t.kind == 'once' || (has(t.approval) && t.approval))",
        "fieldPath": ".gateway.tools",
        "message": NEEDS_RESUMING,
    },
]))]
pub struct AgentRunSpec {
    /// The pod of each attempt, as in a Job; see `kubectl explain pod.spec`. An edit applies from
    /// the next attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<Template>,

    /// A PodTemplate to use in place of template. It is read for each attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template_ref: Option<LocalRef>,

    /// The container whose exit ends an attempt. The default is the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub agent_container: Option<String>,

    /// Any JSON, handed to the agent. An edit applies from the next attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Json>,

    /// The CheckpointStore that holds the journal. Immutable.
    #[serde(default = "default_store")]
    pub store_ref: LocalRef,

    /// The journal's name within the namespace, a DNS label. An object that is created again with
    /// the same runId resumes, or reports the result without running. Unset, it is the object's
    /// UID, so a new object starts afresh. Immutable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",
        "message": "must be a DNS label: lower-case letters, digits and inner hyphens",
    }]))]
    pub run_id: Option<String>,

    /// True escalates, instead of starting from nothing, if the runId has no journal.
    #[serde(default)]
    pub resume_only: bool,
    /// Starts the run from a checkpoint of another, whose journal is copied and stays as it is. Immutable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork_from: Option<ForkFrom>,
    /// Lets the agent spawn other runs. An edit applies from the next attempt, and to children created after it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub children: Option<Children>,
    /// How long a wait stays in the pod, so that an answer returns from the agent's call. It counts from the
    /// last answer or step. By default a wait ends the attempt at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linger: Option<DurationText>,
    /// Which of its open requests a waiting run needs answered before it gets a pod again: Any, the default,
    /// or All. The end of a sleep always resumes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_for: Option<WaitFor>,

    /// Trades durability for speed. An edit applies from the next attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub durability: Option<Durability>,

    /// The version of what the agent stores. A journal that was last written under another one
    /// escalates the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub state_version: Option<String>,

    /// Other state versions that the agent can resume from. "" stands for an unset one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 63)))]
    pub compatible_state_versions: Vec<String>,

    /// True stops the agent, within its pod's grace period, and starts none until it is false
    /// again. It costs no budget.
    #[serde(default)]
    pub suspend: bool,

    /// Limits how many runs of this namespace with the same key have an agent at once. The others
    /// are Pending, and start in the order of their priority and then of their creation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<Concurrency>,

    /// How long a pod may be silent before it counts as lost. At least 3s.
    #[serde(default = "default_lease_duration")]
    #[schemars(schema_with = "lease_duration_schema")]
    pub lease_duration: DurationText,

    /// How long an attempt may take to start its agent (quota, scheduling, pulling) before the
    /// run is escalated. Time behind a scheduling gate does not count.
    #[serde(default = "default_start_timeout")]
    #[schemars(schema_with = "positive_duration_schema")]
    pub start_timeout: DurationText,

    /// An agent that makes no call to the runtime for this long is hung, which is a failure.
    /// There is no limit by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "positive_duration_schema")]
    pub progress_timeout: Option<DurationText>,

    /// What the run may spend before it is escalated. Raising a spent budget resumes the run.
    #[serde(default)]
    pub budget: Budget,

    /// The wait before a retry.
    #[serde(default)]
    pub backoff: Backoff,

    /// What to do about the agent's exit codes. The first match decides; without one the agent is
    /// retried.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub failure_rules: Vec<FailureRule>,

    /// What the agent must give before the run counts as Succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Outputs>,

    /// A folder that is saved with each checkpoint and step, and restored before the agent starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Workspace>,

    /// Serves model providers' APIs to the agent, which is then metered, capped and resumed with no change
    /// to its code. An edit applies from the next attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway: Option<Gateway>,

    /// The agent's command once it has made progress, in place of its command and args.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 65536)))]
    pub resume_command: Vec<String>,

    /// Settings of the containers that the operator adds to the pod. An edit applies from the next attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Runtime>,

    /// How long after a final phase this object is deleted. It never is by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_after_finished: Option<DurationText>,

    /// What happens to the journal.
    #[serde(default)]
    pub retention: Retention,
}

impl AgentRunSpec {
    /// Whether `spec.input` is the same JSON value as `input`. An unset `spec.input` equals null.
    pub fn has_input(&self, input: &serde_json::Value) -> bool {
        self.input.as_ref().map_or(input.is_null(), |own| own.is_same_as(input))
    }

    /// `spec.linger`, which is zero if it is unset.
    pub fn linger(&self) -> Duration {
        self.linger.as_ref().map(DurationText::get).unwrap_or_default()
    }

    /// `spec.durability.maxLag`, which is zero if it is unset.
    pub fn max_lag(&self) -> Duration {
        self.durability.as_ref().and_then(|it| it.max_lag.as_ref()).map(DurationText::get).unwrap_or_default()
    }

    /// Parses `spec.template`. The error gives the path and cause of what is wrong with it.
    pub fn own_template(&self) -> Result<PodTemplateSpec, String> {
        self.template.as_ref().ok_or("spec.template is required, unless there is a spec.templateRef")?.parse()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Durability {
    /// Plain steps, checkpoints and values are acknowledged at once, and committed within this time. A crash may
    /// lose the latest of them, which then run again. All else still waits for its commit. Off by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_lag: Option<DurationText>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WaitFor {
    Any,
    All,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForkFrom {
    /// The source's status.runId. It must be in the same namespace and store, and needs no AgentRun any more.
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub run_id: String,
    /// The checkpoint's number, or 0 for the beginning.
    #[schemars(range(max = 1_000_000_000))]
    pub checkpoint: u64,
    /// The keys of effects since the checkpoint that are to happen again, under new idempotency keys. A * at the
    /// end stands for any text. The key of a child is child:KEY. All other effects stay happened.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 520)))]
    pub repeat: Vec<String>,
    /// True forks the source although its agent is running. Otherwise the fork waits until that has stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow_running: Option<bool>,
}

impl ForkFrom {
    /// Whether an entry of `repeat` names the effect with this key.
    pub fn names(pattern: &str, key: &str) -> bool {
        pattern.strip_suffix('*').map_or(key == pattern, |stem| key.starts_with(stem))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Runtime {
    /// The resources of the runtime and of the workspace's container, in place of the chart's runtime.resources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// As in a container's resources.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 16))]
    pub requests: BTreeMap<String, Json>,

    /// As in a container's resources. The memory has to hold the agent's state.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 16))]
    pub limits: BTreeMap<String, Json>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Concurrency {
    /// The queue's name.
    #[schemars(length(max = 63), extend("x-kubernetes-validations" = Concurrency::key_rules()))]
    pub key: String,

    /// This run starts only while fewer than this many have a place or are ahead of it. An AgentRunQueue
    /// can lower it.
    #[schemars(range(min = 1, max = Concurrency::HIGHEST_LIMIT))]
    pub limit: u32,

    /// A run with a higher priority is ahead of the others. It stops none that has a place. The default is 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = -1_000_000_000, max = 1_000_000_000))]
    pub priority: Option<i32>,
}

impl Concurrency {
    pub const HIGHEST_LIMIT: usize = 750;

    pub(super) fn key_rules() -> serde_json::Value {
        serde_json::json!([{
            "rule": "self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')",
            "message": "must be like a label's value: letters, digits, and inner hyphens, underscores and dots",
        }])
    }
}

fn default_store() -> LocalRef {
    LocalRef { name: "default".into() }
}

fn default_lease_duration() -> DurationText {
    "15s".into()
}

fn default_start_timeout() -> DurationText {
    "10m".into()
}

fn lease_duration_schema(_: &mut SchemaGenerator) -> Schema {
    DurationText::at_least(3)
}

fn positive_duration_schema(_: &mut SchemaGenerator) -> Schema {
    DurationText::at_least(1)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Budget {
    /// Retries after the agent's own failures. The next failure escalates.
    #[schemars(range(max = 1_000_000))]
    pub failures: u32,

    /// Retries after node loss, eviction, preemption and pod deletion.
    #[schemars(range(max = 1_000_000))]
    pub disruptions: u32,

    /// Restarts in a row, with no new step between them, that the agent asked for with the
    /// failure classes rateLimited, unavailable and contextOverflow.
    #[schemars(range(max = 1_000_000))]
    pub deferrals: u32,

    /// This many new steps since the last charge refill failures and disruptions. Nothing does by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub reset_after_steps: Option<u32>,

    /// The time that attempts may run for in all. Waits and outages of the store do not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_time: Option<DurationText>,

    /// The time from the object's creation after which no new step begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<DurationText>,

    /// Limits on counters that the agent reports, such as tokens or costUsd. No new step begins
    /// once one is reached.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32, "additionalProperties" = {"type": "number", "minimum": 0}))]
    pub usage: BTreeMap<String, f64>,
}

impl Budget {
    /// Describes a time or usage budget that is spent, if there is one. The runtime uses this check to stop
    /// an attempt, and the operator uses it to hold back the next one.
    pub fn spent(
        &self,
        usage: &BTreeMap<String, f64>,
        active: Duration,
        deadline: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<String> {
        let counter = self.usage.iter().find_map(|(counter, limit)| {
            let used = usage.get(counter).filter(|used| *used >= limit)?;
            Some(format!("spec.budget.usage.{counter} ({limit}) is spent, with {used} used"))
        });
        let time = self.active_time.as_ref().filter(|limit| active >= limit.get());
        counter
            .or_else(|| time.map(|limit| format!("spec.budget.activeTime ({}) is spent", limit.0)))
            .or_else(|| {
                deadline
                    .filter(|deadline| now >= *deadline)
                    .map(|deadline| format!("spec.budget.deadline passed at {deadline:.0}"))
            })
    }
}

impl AgentRun {
    /// When `spec.budget.deadline` is reached, counted from the object's creation.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.metadata
            .creation_timestamp
            .as_ref()?
            .0
            .checked_add(self.spec.budget.deadline.as_ref()?.get())
            .ok()
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            failures: 6,
            disruptions: 20,
            deferrals: 50,
            reset_after_steps: None,
            active_time: None,
            deadline: None,
            usage: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Backoff {
    /// The wait after a first failure. Jitter takes up to a fifth off each wait.
    pub initial: DurationText,

    /// The longest wait.
    pub max: DurationText,

    /// What the wait is multiplied by for each further failure with no new step before it.
    #[schemars(range(min = 1, max = 100))]
    pub factor: f64,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { initial: "10s".into(), max: "5m".into(), factor: 2.0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailureRule {
    /// The exit codes that the rule is for, from 1 to 255.
    #[schemars(length(min = 1, max = 255), inner(range(min = 1, max = 255)))]
    pub exit_codes: Vec<i32>,

    /// Retry charges a failure and tries again. Escalate waits for a person. Fail ends the run.
    pub action: RuleAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RuleAction {
    Retry,
    Escalate,
    Fail,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Retention {
    /// Retain leaves the journal in the bucket when the object is deleted. Delete removes it, but
    /// for the old versions that a bucket with versioning or soft delete keeps.
    pub on_delete: OnDelete,

    /// How many of the latest checkpoints a Rewind can go to. Large values and files that only
    /// older ones need are deleted. All are kept by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub keep_checkpoints: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnDelete {
    #[default]
    Retain,
    Delete,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Outputs {
    /// Fields that the outputs must have, with a value other than null.
    #[schemars(length(max = 64), inner(length(max = 128)))]
    pub required: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workspace {
    /// The folder, in the agent's container. What the image has there is its first content.
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^(/[^/:$]+)+/?$') && !self.matches('/[.][.]?(/|$)') && !self.matches('^/(agentrun|proc|sys|dev)(/|$)')",
        "message": "must be an absolute path without . or .., other than /, /agentrun, /proc, /sys and /dev",
    }]))]
    pub path: String,

    /// Glob patterns of what is not saved. One without a slash matches a name at any depth.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128), inner(length(min = 1, max = 256)))]
    pub exclude: Vec<String>,
}

/// The run's status, or an empty one if it has none yet.
pub(crate) fn status_of(run: &AgentRun) -> &AgentRunStatus {
    static NONE: std::sync::LazyLock<AgentRunStatus> = std::sync::LazyLock::new(Default::default);
    run.status.as_ref().unwrap_or(&NONE)
}
