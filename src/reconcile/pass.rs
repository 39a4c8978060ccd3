//! One pass over one run in a cluster. `observe` and `apply` add its methods.

use std::{ops::ControlFlow, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;

use super::{
    cluster::Cluster,
    executor::{Executor, Outcome, run_until_rest},
    retries::{SOON, retry_delay},
};
use crate::{
    api::AgentRun,
    journal::{Journal, SlotNumber},
    k8s::ApiError,
    plan::{Action, JournalState, Observed},
};

/// A run, what has been observed of it, and the objects behind those observations.
pub struct Pass<C> {
    pub(super) cluster: C,
    pub(super) run: AgentRun,
    pub(super) seen: Observed,
    pub(super) lease: Option<Lease>,
    /// The run's journal. `None` until the pass has read from the API server and the store, past the caches.
    pub(super) journal: Option<Journal>,
}

impl<C: Cluster> Executor for Pass<C> {
    type Error = ApiError;

    fn state(&self) -> (&AgentRun, &Observed, Timestamp) {
        (&self.run, &self.seen, self.cluster.now())
    }

    async fn apply(&mut self, action: Action) -> Result<ControlFlow<()>, ApiError> {
        self.cluster.on_action(&action);
        self.carry_out(action).await
    }

    async fn start_children(&mut self, slots: Vec<SlotNumber>) -> Result<(), ApiError> {
        self.create_children(slots).await
    }
}

impl<C: Cluster> Pass<C> {
    /// Acts until there is nothing to do. Returns when the next pass is due, unless a change triggers one.
    pub async fn run(mut self) -> Result<Option<Duration>, ApiError> {
        let wake = match run_until_rest(&mut self).await? {
            Outcome::Rest(wake) => wake,
            Outcome::Unfinished => return Ok(Some(SOON)),
            Outcome::Gone => return Ok(None),
        };
        self.remember_head();
        let (failures, uid) = (&self.cluster.memory().failures, self.run.owner_id());
        if !matches!(self.seen.journal, JournalState::Unavailable(_)) {
            failures.clear(uid);
            return Ok(wake);
        }
        // The store is failing. Back off, instead of polling it at the fixed interval that the plan asks for.
        let (has_decisions, now) = (!self.seen.decisions.is_empty(), self.cluster.now());
        Ok(wake.map(|_| {
            retry_delay(&self.run, has_decisions, failures.add(uid), now).mul_f64(self.cluster.jitter())
        }))
    }

    /// Caches the journal's head while its attempt has a pod, so that later passes need not read the store.
    fn remember_head(&self) {
        let (mut heads, uid) = (self.cluster.memory().heads.lock(), self.run.owner_id());
        match &self.seen.journal {
            JournalState::Read(head)
                if self.seen.pods.iter().any(|pod| pod.attempt == head.ledger.attempt) =>
            {
                heads.insert(uid.to_owned(), head.clone())
            }
            _ => heads.remove(uid),
        };
    }
}
