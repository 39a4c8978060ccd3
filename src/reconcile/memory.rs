//! The state that one operator process keeps between passes. Losing it costs time, but never correctness.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::{
    retries::{FailureCounts, Retry},
    suspect_nodes::SuspectNodes,
};
use crate::{
    journal::Head,
    lease::{ApiConnectivity, Stopwatches},
    util::limiter::ConcurrencyLimiter,
};

#[derive(Default)]
pub struct Memory {
    pub connectivity: Arc<ApiConnectivity>,
    /// How long each Lease and each starting pod has gone unchanged, by its UID.
    pub stopwatches: Stopwatches,
    /// The last head read of each running run's journal, by the run's UID, so that showing progress needs no
    /// request to the store.
    pub(super) heads: Mutex<HashMap<String, Head>>,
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
        self.failures.clear(uid);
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
