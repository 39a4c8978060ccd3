//! Every reason that a status, a condition, an Event or a metric can have.
//!
//! A resource holds its reason as text, since a later release may write one that this one does not know.
//! `tests/core/reasons.rs` checks the manual, the web view, the chart and the Python client against this list.

use serde::{Deserialize, Serialize};

/// The one-word, machine-readable cause of a status, a condition or an Event.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[non_exhaustive]
pub enum Reason {
    // Ordinary.
    /// The pod is being created or started, or the store is being probed.
    Starting,
    /// The agent is at work.
    AgentRunning,
    /// The run waits for a place under its concurrency key.
    Queued,
    /// The pod has a scheduling gate, as Kueue gives it until there is room.
    SchedulingGated,
    /// The run waits before its next attempt.
    Backoff,
    /// The agent is in its grace period, because its pod is being deleted.
    Terminating,
    /// The agent is in its grace period, because of `spec.suspend`.
    Suspending,
    /// `spec.suspend` is true.
    Suspended,
    /// The agent has asked for an approval.
    AwaitingApproval,
    /// The agent waits for a signal.
    AwaitingSignal,
    /// The agent waits for the next message of a queue.
    AwaitingMessage,
    /// The run waits for its children.
    AwaitingChildren,
    /// The agent sleeps, with no pod.
    Sleeping,
    /// The agent has finished its work.
    Completed,
    /// A person has cancelled the run.
    Cancelled,

    // Failures.
    /// The agent reported a failure of the class `final`.
    AgentFailed,
    /// The agent's exit code matched a rule with the action `Fail`.
    FailureRule,

    // Obstacles.
    /// The CheckpointStore does not exist.
    StoreNotFound,
    /// A Secret that the store or a provider names does not exist.
    SecretNotFound,
    /// A Secret that the store or a provider names lacks a usable entry.
    SecretInvalid,
    /// The CA bundle of the store or of a provider does not exist.
    CaBundleNotFound,
    /// The store has no credentials, and may not use the operator's identity.
    IdentityNotAllowed,
    /// The bucket does not exist.
    BucketNotFound,
    /// The bucket refuses the credentials.
    AccessDenied,
    /// The bucket does not answer.
    StoreUnavailable,
    /// The bucket does not honour `If-None-Match: *`.
    ConditionalWritesBroken,
    /// A request to the API server has failed.
    ApiUnavailable,
    /// The API server forbids reading the store's Secret or ConfigMap.
    Forbidden,
    /// Another AgentRun has the same `runId`.
    RunIdInUse,
    /// The PodTemplate does not exist.
    TemplateNotFound,
    /// A ModelProvider of `spec.gateway` does not exist.
    ProviderNotFound,
    /// The runtime cannot reach the API server.
    ApiUnreachable,
    /// Someone else's Lease has the name of the run's.
    LeaseConflict,
    /// Someone else's object has a name that the run needs.
    NameTaken,
    /// A ResourceQuota has no room for the pod.
    QuotaExceeded,
    /// Admission has refused the pod.
    PodRefused,
    /// The object cannot be read, or no pod can be made from it.
    InvalidSpec,
    /// No node can take the pod.
    Unschedulable,
    /// An image cannot be pulled.
    ImagePullFailed,
    /// A container cannot be started as it is configured.
    ContainerConfigError,
    /// One of the operator's own containers keeps crashing.
    RuntimeCrashing,
    /// A child that the run waits for, or a run below that, is escalated.
    ChildEscalated,
    /// A child's AgentRun cannot be created.
    ChildRefused,
    /// The run to fork from has a running agent.
    SourceRunning,

    // Escalations.
    /// `budget.failures` is spent.
    FailureBudgetExhausted,
    /// `budget.disruptions` is spent.
    DisruptionBudgetExhausted,
    /// `budget.deferrals` is spent.
    DeferralBudgetExhausted,
    /// A budget of time or usage is spent.
    ResourceBudgetExhausted,
    /// The agent has failed in a way that a retry would not cure.
    PermanentFailure,
    /// The agent lacks a permission.
    PermissionMissing,
    /// No agent started within `startTimeout`.
    StartFailed,
    /// The agent finished without a required output.
    OutputsMissing,
    /// An approval or a signal did not come in time.
    ApprovalTimedOut,
    /// An effect may or may not have happened.
    EffectOutcomeUnknown,
    /// The resumed agent does not do what the journal recorded.
    ReplayDiverged,
    /// The journal, or its end, is gone.
    CheckpointMissing,
    /// An object of the journal is damaged.
    CheckpointCorrupt,
    /// The journal needs another release, key or state version.
    CheckpointIncompatible,
    /// The journal holds the work of another input.
    InputConflict,
    /// Another AgentRun has adopted the journal.
    Superseded,
    /// `spec.forkFrom` names what cannot be forked.
    ForkRefused,

    // Decisions.
    /// The operator has not processed the decision yet.
    AwaitingRun,
    /// The decision is recorded in the journal.
    Applied,
    /// The run takes no more decisions.
    RunFinished,
    /// The decision's request is not pending.
    UnknownRequest,
    /// The decision's action does not answer its request.
    WrongAction,
    /// A signal with the same key has been sent before.
    AlreadySignalled,
    /// The checkpoint cannot be rewound to.
    NoSuchCheckpoint,
    /// An effect has begun since the rewind's author saw the list of those that it crosses.
    EffectsChanged,
    /// The run needs no Retry.
    NotEscalated,
    /// The decision's value is over the size limit.
    TooLarge,
    /// There is no readable journal to record the decision in.
    JournalUnreadable,

    // Events.
    /// The store has passed its probe, or the provider its check.
    Probed,
    /// A decision was applied.
    DecisionApplied,
    /// A decision was refused.
    DecisionRefused,
    /// A deleted run's journal could not be removed.
    JournalLeftBehind,
    /// The bucket keeps, or may keep, what is deleted from it.
    VersionsKept,
    /// A counter has a budget, and the agent does not report it.
    UsageUnreported,
    /// A volume is mounted inside or above the workspace.
    WorkspaceOverlap,
    /// An endpoint has not accepted a notification.
    NotificationFailed,
    /// A notification has been given up on.
    NotificationDropped,

    // Of a CronAgentRun, beside `Suspended`, `QuotaExceeded`, `NameTaken` and `InvalidSpec`.
    /// It waits for its next tick, or has made a run.
    Scheduled,
    /// Its schedule or time zone cannot be read, or the schedule has no tick.
    InvalidSchedule,
    /// `Forbid` holds a tick back for an earlier run, or `Replace` has deleted one.
    EarlierRunActive,
    /// Admission has refused a tick's run.
    RunRefused,
    /// No operator made a tick's run in time.
    TooLate,
    /// A tick has got no run.
    TickMissed,

    // How an attempt ended, if none of the reasons above applies.
    /// The agent exited with an error.
    Error,
    /// The agent ran out of memory.
    OOMKilled,
    /// The agent reported a failure of the class `transient`.
    Transient,
    /// The agent reported a failure of the class `rateLimited`.
    RateLimited,
    /// The agent reported a failure of the class `unavailable`.
    Unavailable,
    /// The agent reported a failure of the class `contextOverflow`.
    ContextOverflow,
    /// The agent reported a failure of the class `permission`.
    Permission,
    /// The agent reported a failure of the class `permanent`.
    Permanent,
    /// The agent reported a failure of the class `final`.
    Final,
    /// The Lease went unrenewed, or the node restarted.
    NodeLost,
    /// The pod was deleted.
    PodDeleted,
    /// The pod was evicted or preempted.
    Evicted,
    /// The runtime crashed, or had the agent stopped.
    RuntimeStopped,
    /// No kubelet took the pod.
    NotPickedUp,
    /// The pod was replaced before its agent started.
    Replaced,
    /// The runtime found damage in the journal.
    JournalDamaged,
    /// The AgentRun was deleted.
    RunDeleted,
    /// Another AgentRun took over the journal.
    Adopted,
    /// The agent was told to stop, for a wait or a budget.
    Stopped,
    /// The agent made no call for `progressTimeout`.
    Hung,
    /// A person rewound the run.
    Rewound,

    // Never stored in a cluster.
    /// Shown for a run that has no status yet.
    New,
    /// In local mode, no `agentrun local` is driving the run.
    NotRunning,
}

impl Reason {
    /// The reasons of a run that needs no attention. Their Events are Normal, and all others are Warnings.
    pub const ORDINARY: [Self; 15] = [
        Self::Starting,
        Self::AgentRunning,
        Self::Queued,
        Self::SchedulingGated,
        Self::Backoff,
        Self::Terminating,
        Self::Suspending,
        Self::Suspended,
        Self::AwaitingApproval,
        Self::AwaitingSignal,
        Self::AwaitingMessage,
        Self::AwaitingChildren,
        Self::Sleeping,
        Self::Completed,
        Self::Cancelled,
    ];

    /// Why a run is `Failed`.
    pub const FAILURES: [Self; 2] = [Self::AgentFailed, Self::FailureRule];

    /// The reasons that block an attempt. The run continues by itself once the cause is removed.
    pub const OBSTACLES: [Self; 27] = [
        Self::StoreNotFound,
        Self::SecretNotFound,
        Self::SecretInvalid,
        Self::CaBundleNotFound,
        Self::IdentityNotAllowed,
        Self::BucketNotFound,
        Self::AccessDenied,
        Self::StoreUnavailable,
        Self::ConditionalWritesBroken,
        Self::ApiUnavailable,
        Self::Forbidden,
        Self::RunIdInUse,
        Self::TemplateNotFound,
        Self::ProviderNotFound,
        Self::ApiUnreachable,
        Self::LeaseConflict,
        Self::NameTaken,
        Self::QuotaExceeded,
        Self::PodRefused,
        Self::InvalidSpec,
        Self::Unschedulable,
        Self::ImagePullFailed,
        Self::ContainerConfigError,
        Self::RuntimeCrashing,
        Self::ChildEscalated,
        Self::ChildRefused,
        Self::SourceRunning,
    ];

    /// Why a run is `Escalated`, and needs a person.
    pub const ESCALATIONS: [Self; 17] = [
        Self::FailureBudgetExhausted,
        Self::DisruptionBudgetExhausted,
        Self::DeferralBudgetExhausted,
        Self::ResourceBudgetExhausted,
        Self::PermanentFailure,
        Self::PermissionMissing,
        Self::StartFailed,
        Self::OutputsMissing,
        Self::ApprovalTimedOut,
        Self::EffectOutcomeUnknown,
        Self::ReplayDiverged,
        Self::CheckpointMissing,
        Self::CheckpointCorrupt,
        Self::CheckpointIncompatible,
        Self::InputConflict,
        Self::Superseded,
        Self::ForkRefused,
    ];

    /// The reasons in an AgentRunDecision's status.
    pub const DECISIONS: [Self; 11] = [
        Self::AwaitingRun,
        Self::Applied,
        Self::RunFinished,
        Self::UnknownRequest,
        Self::WrongAction,
        Self::AlreadySignalled,
        Self::NoSuchCheckpoint,
        Self::EffectsChanged,
        Self::NotEscalated,
        Self::TooLarge,
        Self::JournalUnreadable,
    ];

    /// The reasons of Events and conditions that are never a run's `status.reason`.
    pub const EVENTS: [Self; 15] = [
        Self::Probed,
        Self::DecisionApplied,
        Self::DecisionRefused,
        Self::JournalLeftBehind,
        Self::VersionsKept,
        Self::UsageUnreported,
        Self::WorkspaceOverlap,
        Self::NotificationFailed,
        Self::NotificationDropped,
        Self::Scheduled,
        Self::InvalidSchedule,
        Self::EarlierRunActive,
        Self::RunRefused,
        Self::TooLate,
        Self::TickMissed,
    ];

    /// Parses a reason. Returns `None` for one that this release does not know.
    pub fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// This reason, with a sentence that names the cause.
    pub fn notice(self, message: impl Into<String>) -> Notice {
        Notice { reason: self.to_string(), message: message.into() }
    }
}

/// Something that a person should see in a status: a reason, and a sentence that names the cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    /// A [`Reason`], of this release or of another.
    pub reason: String,
    pub message: String,
}

impl Notice {
    pub fn known_reason(&self) -> Option<Reason> {
        Reason::parse(&self.reason)
    }
}
