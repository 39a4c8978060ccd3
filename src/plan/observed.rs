//! The observed state that the decision function takes as input.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::family::Family;
use crate::{
    api::{AgentRun, Notice, Reason},
    handoff::Report,
    journal::{self, Attempt, Cause, Damage, DamageKind, EndReason, Forking, Head, Known},
    util::ambient::Id,
};

/// How long past its grace period a deleted pod may still be running. After that its node counts as gone.
const DELETION_SLACK: Duration = Duration::from_secs(5);

/// Everything that one pass has observed about a run, apart from the AgentRun itself.
#[derive(Clone, Debug)]
pub struct Observed {
    /// True if the state was read directly, and false if it comes from caches.
    pub live: bool,
    pub audience: Audience,
    /// How long the operator has been connected to the API server without an outage.
    pub in_sight_for: Duration,
    /// Whether the CheckpointStore is Ready.
    pub store: Result<(), Notice>,
    pub journal: JournalState,
    /// The journal's latest attempt had a different input from the spec's, and `input_matters` is true.
    pub input_differs: bool,
    pub lease: LeaseState,
    pub pods: Vec<PodView>,
    /// Pods of other objects with the same run id.
    pub strangers: Vec<PodView>,
    /// The decisions for this run that are still Pending, oldest first.
    pub decisions: Vec<crate::api::AgentRunDecision>,
    pub place: QueuePosition,
    pub family: Family,

    // The results of actions in this pass that leave no other trace.
    /// Why the pod or a Lease could not be created.
    pub refusal: Option<Notice>,
    /// The name that the pod was to have, if a pod that is not this run's has it.
    pub taken_pod_name: Option<String>,
    /// What has come of a `Begin` for a fork.
    pub forking: Option<Forking>,
    /// What `ReadOutput` found; empty if nothing.
    pub output: Option<String>,
    pub identity_dropped: bool,
    pub purged: bool,
    /// How many times in this pass a decision or a child's end has lost the race for a slot to another writer.
    pub decisions_outrun: u32,
}

impl Observed {
    pub fn new(live: bool, store: Result<(), Notice>, journal: JournalState, lease: LeaseState) -> Self {
        Self {
            live,
            audience: Audience::Cluster,
            in_sight_for: Duration::MAX,
            store,
            journal,
            input_differs: false,
            lease,
            pods: Vec::new(),
            strangers: Vec::new(),
            decisions: Vec::new(),
            place: QueuePosition::default(),
            family: Family::default(),
            forking: None,
            refusal: None,
            taken_pod_name: None,
            output: None,
            identity_dropped: false,
            purged: false,
            decisions_outrun: 0,
        }
    }

    /// The journal's id and highest slot according to the status and the Lease. The
    /// stored journal must agree.
    pub fn known(&self, run: &AgentRun) -> Option<Known> {
        let shown = Known::from(run.status.as_ref()?.journal.as_ref()?);
        let reported = match &self.lease {
            LeaseState::Own(lease) => lease.report.as_ref().map(|report| report.slot),
            _ => None,
        };
        Some(Known { slot: shown.slot.max(reported.unwrap_or_default()), ..shown })
    }
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one at a time, and mostly of the larger kind")]
pub enum JournalState {
    Unread,
    Unavailable(Notice),
    Damaged(Damage),
    /// There is no journal, and the status does not name one.
    Absent,
    Read(Head),
}

impl From<journal::Result<Option<Head>>> for JournalState {
    fn from(read: journal::Result<Option<Head>>) -> Self {
        match read {
            Ok(head) => head.map_or(Self::Absent, Self::Read),
            Err(journal::Error::Damaged(damage)) => Self::Damaged(damage),
            Err(journal::Error::Store(error)) => Self::Unavailable(error.into()),
            Err(other) => Self::Unavailable(Reason::StoreUnavailable.notice(other.to_string())),
        }
    }
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly every Lease is of the larger kind")]
pub enum LeaseState {
    /// There is no Lease, or the AgentRun that it belonged to is gone.
    Free,
    Own(LeaseView),
    /// Another AgentRun with the same run id has the Lease.
    Taken {
        by: String,
    },
    /// A Lease that the operator did not create has the same name.
    Foreign,
}

/// Where a run stands with spec.concurrency.
#[derive(Clone, Copy, Debug, Default)]
pub struct QueuePosition {
    /// The run holds a place under its current concurrency key.
    pub held: bool,
    /// The run still holds a place under a key that it had before an edit.
    pub held_elsewhere: bool,
    /// A place is free, and it is this run's turn.
    pub free: bool,
    /// The run's turn may come with no watch event to announce it, so the run must poll.
    pub may_change_unseen: bool,
    /// The limit of the key's AgentRunQueue, if it has one.
    pub cap: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct LeaseView {
    pub holder: Option<String>,
    /// How long the Lease has been observed to go without a renewal.
    pub silent_for: Duration,
    /// The last renewal, by the clock of the holder's node.
    pub renewed_at: Option<Timestamp>,
    pub report: Option<Report>,
    pub takeover: Option<Finding>,
}

/// Why an attempt is over. It is kept in the Lease until the journal has it, since the takeover itself kills
/// the agent, and a later pass would mistake that exit for a failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub attempt: Attempt,
    pub cause: Cause,
    /// What the runtime found wrong with the journal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub damage: Option<DamageKind>,
    /// The hash of the spec that the pod was created from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<Id>,
    /// How long the attempt ran for.
    #[serde(default)]
    pub active_ms: u64,
}

impl Finding {
    pub fn new(attempt: Attempt, cause: Cause) -> Self {
        Self { attempt, cause, damage: None, recipe: None, active_ms: 0 }
    }
}

/// What the plan needs to know about one pod.
#[derive(Clone, Debug, Default)]
pub struct PodView {
    pub name: String,
    pub uid: String,
    pub attempt: Attempt,
    /// The hash of the spec that the pod was created from.
    pub recipe: Option<Id>,
    /// The Lease duration that the pod's runtime uses, whatever the spec says now.
    pub lease_duration: Duration,
    pub node: Option<String>,
    /// Whether any of the template's containers runs or may yet run.
    pub active: bool,
    pub agent: AgentState,
    pub exited_at: Option<Timestamp>,
    /// The container whose output explains a failure: the agent's, or an init container's.
    pub telling_container: String,
    /// When the pod's grace period ends, if it is being deleted.
    pub deleting: Option<Timestamp>,
    /// What has ended or is ending the pod, other than its agent.
    pub interruption: Option<Cause>,
    /// Why the agent has not started, if something is in the way.
    pub obstacle: Option<Notice>,
    /// How long the pod has been bound to a node whose kubelet has not picked it up.
    pub ignored_for: Option<Duration>,
    /// The runtime has a postStart hook, and has ended at least once.
    pub hook_failed: bool,
    /// Why the runtime is not running, if it has crashed.
    pub runtime_down: Option<String>,
    /// The pod's node has restarted or stopped reporting. The Node is looked up only
    /// while there is no Lease renewal to judge by.
    pub node_lost: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum AgentState {
    #[default]
    NotStarted,
    Running {
        since: Option<Timestamp>,
    },
    Exited(Cause),
}

/// The cause for an agent that exited with code 0 only because the kubelet told it to stop.
pub fn stopped_by_kubelet() -> Cause {
    let message = "the kubelet stopped the agent, as it does when a liveness or startup probe fails; it exited \
                   with exit code 0 and had not called complete";
    Cause { exit_code: Some(0), ..Cause::new(EndReason::Error, message) }
}

impl AgentState {
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running { .. })
    }
}

impl PodView {
    pub(super) fn may_be_running(&self, now: Timestamp) -> bool {
        self.active && self.deleting.is_none_or(|deadline| elapsed(deadline, now) < DELETION_SLACK)
    }
}

/// Where the status is read, which decides the commands that its messages suggest.
#[derive(Clone, Debug)]
pub enum Audience {
    Cluster,
    /// Local mode, with the flags that select this run in an `agentrun local` command.
    Local(String),
}

/// The time from `from` to `to`, or zero if `to` is earlier.
pub(super) fn elapsed(from: Timestamp, to: Timestamp) -> Duration {
    Duration::try_from(to.duration_since(from)).unwrap_or_default()
}
