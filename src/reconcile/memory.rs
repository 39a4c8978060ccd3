//! The state that one operator process keeps between passes. Losing it costs time, but never correctness.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    retries::{FailureCounts, Retry},
    suspect_nodes::SuspectNodes,
};
use crate::{
    api::{AgentRun, AgentRunStatus, Phase, status_of},
    journal::{Attempt, Head},
    lease::{ApiConnectivity, Stopwatches},
    util::limiter::ConcurrencyLimiter,
};

/// The limit on writes of statuses that only show progress, over all runs. etcd keeps each for ten minutes.
const PROGRESS_WRITES_PER_SECOND: f64 = 50.0;
/// With so few runs that each could be written this often, none is put off.
const LEAST_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Memory {
    pub connectivity: Arc<ApiConnectivity>,
    /// How long each Lease and each starting pod has gone unchanged, by its UID.
    pub stopwatches: Stopwatches,
    /// The last head read of each running run's journal, by the run's UID, so that showing progress needs no
    /// request to the store.
    pub(super) heads: Mutex<HashMap<String, Head>>,
    /// When each running run's progress was last written to its status.
    progress_shown: Mutex<HashMap<String, Instant>>,
    /// For a run whose work may lag, the attempt whose agent was seen to have exited, and its count of renewals then.
    pub(super) exits: Mutex<HashMap<String, (Attempt, u64)>>,
    pub(super) failures: FailureCounts,
    pub(super) suspect_nodes: SuspectNodes,
    pub(super) forks: Forks,
}

/// Lets few forks be copied at once, as each takes tens of megabytes.
pub(super) struct Forks(pub ConcurrencyLimiter);

impl Default for Forks {
    fn default() -> Self {
        Self(ConcurrencyLimiter::new(2, Duration::from_secs(20)))
    }
}

impl Memory {
    pub fn forget_run(&self, uid: &str) {
        self.heads.lock().remove(uid);
        self.exits.lock().remove(uid);
        self.progress_shown.lock().remove(uid);
        self.failures.clear(uid);
    }

    /// Whether to leave `new` unwritten for now, since it only shows progress and many runs are running. A running
    /// run has a pass within each Lease duration, so a later one writes it.
    pub(super) fn puts_off(&self, run: &AgentRun, new: &AgentRunStatus) -> bool {
        let (old, uid) = (status_of(run), run.owner_id());
        if new.phase != Some(Phase::Running) {
            self.progress_shown.lock().remove(uid);
            return false;
        } else if old == new || !old.differs_only_in_progress(new) {
            return false;
        }
        let interval = Duration::from_secs_f64(self.heads.lock().len() as f64 / PROGRESS_WRITES_PER_SECOND);
        let mut shown = self.progress_shown.lock();
        let is_early = interval >= LEAST_INTERVAL && shown.get(uid).is_some_and(|at| at.elapsed() < interval);
        if !is_early {
            shown.insert(uid.to_owned(), Instant::now());
        }
        is_early
    }

    /// Drops the cached heads when this replica becomes the leader, since another may have written to any
    /// journal.
    pub fn forget_journals(&self) {
        self.heads.lock().clear();
    }

    /// Counts a pass that the API server has failed with this HTTP code, and says when to try again.
    pub fn after_error(&self, uid: &str, code: Option<u16>) -> Retry {
        self.failures.add_error(uid, code)
    }
}
