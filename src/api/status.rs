//! The status of an `AgentRun`: a bounded view of its journal.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChildrenStatus, DecisionAction, Json, Notification, PendingRequest, Reason};

/// Where the run stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentRunStatus {
    /// The generation of the spec that this status is about; -1 until the operator has seen it.
    #[serde(default)]
    pub observed_generation: i64,

    /// Pending, Running, Recovering, Waiting, Suspended, Escalated, or the final Succeeded, Failed or Cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,

    /// Why the run is in this phase, in one word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,

    /// The cause, and what moves the run on if it needs a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,

    /// The journal's name: spec.runId, or else the object's UID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,

    /// Which journal the run has, and how long it is known to be. A journal that is another one,
    /// or shorter, escalates the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal: Option<JournalStatus>,

    /// The number of the latest attempt, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,

    /// The pod of the latest attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_name: Option<String>,

    /// The last step or checkpoint that was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,

    /// The checkpoint that a new attempt would resume from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_checkpoint: Option<CheckpointStatus>,

    /// What has been charged to spec.budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<Spent>,

    /// What the run is waiting to be told. An AgentRunDecision answers one by its id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<PendingRequest>,

    /// What has become of the runs that the agent has spawned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<ChildrenStatus>,
    /// Each queue of messages that the run has been sent, or waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<MessageQueueStatus>,
    /// The request of an AgentRunDecision that answers nothing in pending. It changes with each
    /// decision that is applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision_token: Option<String>,

    /// The decision that cancelled the run, for as long as the journal has not recorded it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancelled_by: Option<CancelledBy>,

    /// When the backoff or the sleep ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_attempt_at: Option<Time>,

    /// When spec.startTimeout began to count for the attempt that is starting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starting_since: Option<Time>,

    /// How much of spec.startTimeout has been used, while an outage of the store keeps it from counting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time_used: Option<String>,

    /// When the run reached a final phase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,

    /// What the agent gave when it completed the run. Over 64 KiB is kept in the journal, for `kubectl agentrun
    /// outputs`, and this then has the one field agentrun.dev/outputsInJournal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Json>,

    /// The latest ten attempts, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<AttemptStatus>,

    /// The notifications that have not been delivered yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notifications: Vec<Notification>,

    /// Ready, Reconciling and Stalled, which GitOps tools read, and one for each resting phase.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl AgentRunStatus {
    /// The message, without the agent's last lines.
    pub fn summary(&self) -> &str {
        let message = self.message.as_deref().unwrap_or_default();
        message.split_once("\nLast output:").map_or(message, |(summary, _)| summary)
    }

    /// The parsed reason. `None` if there is none yet, or if only a later release knows it.
    pub fn known_reason(&self) -> Option<Reason> {
        Reason::parse(self.reason.as_deref()?)
    }

    pub fn has_reason(&self, reason: Reason) -> bool {
        self.reason.as_deref() == Some(reason.as_str())
    }

    /// Whether `other` is this status but for steps, checkpoints, usage and active time.
    pub fn differs_only_in_progress(&self, other: &Self) -> bool {
        let without_progress = |status: &Self| Self {
            journal: status.journal.clone().map(|journal| JournalStatus { slot: 0, ..journal }),
            step: None,
            last_checkpoint: None,
            spent: status.spent.clone().map(|spent| Spent {
                active_time: String::new(),
                usage: BTreeMap::new(),
                ..spent
            }),
            ..status.clone()
        };
        without_progress(self) == without_progress(other)
    }

    pub fn is_input_conflict(&self) -> bool {
        self.has_reason(Reason::InputConflict)
    }

    /// The time of the latest condition transition, attempt start or attempt end.
    pub fn since(&self) -> Option<Timestamp> {
        let attempts =
            self.attempts.iter().flat_map(|attempt| attempt.started_at.iter().chain(&attempt.ended_at));
        attempts
            .chain(self.conditions.iter().map(|condition| &condition.last_transition_time))
            .map(|time| time.0)
            .max()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum Phase {
    Pending,
    Running,
    Recovering,
    Waiting,
    Suspended,
    Escalated,
    Succeeded,
    Failed,
    Cancelled,
}

impl Phase {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MessageQueueStatus {
    /// The queue's key.
    pub key: String,
    /// How many messages the journal has.
    pub accepted: u64,
    /// How many of them the agent has taken.
    pub taken: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JournalStatus {
    /// The journal's random id.
    pub id: String,
    /// The highest slot that has been seen.
    pub slot: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckpointStatus {
    /// The checkpoint's number, from 1.
    pub number: u64,
    /// The name that the agent gave it.
    pub step: String,
    /// When it was written.
    pub time: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Spent {
    /// The agent's own failures.
    pub failures: u32,
    /// Lost nodes, evictions, preemptions and deleted pods.
    pub disruptions: u32,
    /// Restarts that the agent asked for since its last new step.
    pub deferrals: u32,
    /// The time that attempts have run for. The current one counts in whole minutes.
    pub active_time: String,
    /// The counters that the agent has reported.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub usage: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttemptStatus {
    /// The attempt's number, from 1.
    pub number: u32,

    /// Its pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_name: Option<String>,

    /// The node of its pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,

    /// When it began to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,

    /// When its end was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,

    /// The number of the checkpoint that it resumed from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed_from: Option<u64>,

    /// How it ended, or why it is being stopped, in one word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,

    /// How it ended, in a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,

    /// The agent's exit code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,

    /// The budget that it was charged to, if any: failure, disruption or deferral.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charge: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CancelledBy {
    /// The decision's name.
    pub name: String,
    /// The decision's UID.
    pub uid: String,
    /// Its author.
    pub by: String,
    /// Its comment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

/// Truncates a time to whole seconds, as the API server does, so that new and stored statuses compare equal.
pub fn status_time(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

/// Builds a condition. It keeps its transition time from `previous` unless its status has changed.
pub fn condition(
    previous: &[Condition],
    kind: &str,
    holds: bool,
    (reason, message): (&str, &str),
    generation: i64,
    now: Timestamp,
) -> Condition {
    let status = if holds { "True" } else { "False" };
    let since = previous.iter().find(|old| old.type_ == kind && old.status == status);
    Condition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        observed_generation: Some(generation),
        last_transition_time: since.map_or_else(|| status_time(now), |old| old.last_transition_time.clone()),
    }
}

impl AgentRunStatus {
    /// Finds the value for a decision's `spec.request`. `named` is a pending request's key or id, and may be
    /// left out if the action fits only one request.
    pub fn request_for(&self, action: DecisionAction, named: Option<&str>) -> Result<String, String> {
        use DecisionAction::*;
        let token = || self.decision_token.clone().ok_or("the run has no status yet".to_owned());
        let fitting: Vec<_> = self.pending.iter().filter(|request| request.is_answered_by(action)).collect();
        let is_meant = |request: &&&PendingRequest| named.is_none_or(|name| request.is_named(name));
        let meant: Vec<_> = fitting.iter().filter(is_meant).collect();
        let keys = fitting.iter().map(|request| format!("{:?}", request.key)).collect::<Vec<_>>().join(", ");
        let what = match action {
            Retry | Rewind | Cancel => return token(),
            Signal if meant.is_empty() && named.is_some() => return token(),
            Signal => "signal",
            Approve | Reject => "approval",
            MarkApplied | MarkNotApplied => "effect in doubt",
        };
        match (&meant[..], named) {
            ([only], _) => Ok(only.id.clone()),
            ([], _) if fitting.is_empty() => {
                let phase = self.phase.map_or("new".into(), |phase| format!("{phase:?}"));
                Err(format!("the run is {phase}, and has no pending {what}"))
            }
            ([], Some(named)) => Err(format!("the run has no pending {what} {named:?}; it has {keys}")),
            _ => Err(format!("the run has more than one pending {what}; name one of {keys}")),
        }
    }

    /// The key to send a message under: `named`, or else that of the run's only queue.
    pub fn queue_for(&self, named: Option<&str>) -> Result<String, String> {
        let keys: Vec<_> = self.messages.iter().map(|queue| queue.key.as_str()).collect();
        match (named, &keys[..]) {
            (Some(key), _) | (None, &[key]) => Ok(key.to_owned()),
            (None, []) => Err("the run has not waited for a message yet; name its queue with --key".into()),
            (None, _) => Err(format!("the run has several queues; give --key with one of {keys:?}")),
        }
    }
}
