//! The inputs of one decision. Each other file of the plan adds the methods of one policy.

use std::time::Duration;

use jiff::Timestamp;

use super::{LeaseState, LeaseView, Observed, PodView};
use crate::{
    api::{AgentRun, AgentRunStatus, names::FINALIZER},
    handoff::Report,
};

/// The polling interval for state whose changes trigger no watch event.
pub(super) const POLL: Duration = Duration::from_secs(2);

pub(super) const SLOW_POLL: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(super) struct PlanContext<'a> {
    pub(super) run: &'a AgentRun,
    /// The run's status as it is stored, before this decision.
    pub(super) status: &'a AgentRunStatus,
    pub(super) seen: &'a Observed,
    pub(super) now: Timestamp,
}

impl<'a> PlanContext<'a> {
    /// Whether the spec is unchanged since the stored status was written.
    pub(super) fn is_unedited(self) -> bool {
        Some(self.status.observed_generation) == self.run.metadata.generation
    }

    pub(super) fn has_finalizer(self) -> bool {
        self.run.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER)
    }

    pub(super) fn lease(self) -> Option<&'a LeaseView> {
        match &self.seen.lease {
            LeaseState::Own(lease) => Some(lease),
            _ => None,
        }
    }

    pub(super) fn report_of(self, attempt: crate::journal::Attempt) -> Option<&'a Report> {
        self.lease()?.report.as_ref().filter(|report| report.attempt == attempt)
    }

    pub(super) fn pod_of(self, attempt: crate::journal::Attempt) -> Option<&'a PodView> {
        self.seen.pods.iter().find(|pod| pod.attempt == attempt)
    }

    /// The newest pod that is active and not being deleted.
    pub(super) fn running_pod(self) -> Option<&'a PodView> {
        self.seen.pods.iter().filter(|pod| pod.active && pod.deleting.is_none()).max_by_key(|pod| pod.attempt)
    }
}
