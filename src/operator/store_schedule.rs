//! When each CheckpointStore is next checked. Every write of a store's status triggers a reconcile, so
//! without a schedule a store whose error keeps changing would be probed without a pause.

use std::{collections::HashMap, time::Duration};

use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{api::CheckpointStore, reconcile::backoff};

const WHILE_READY: Duration = Duration::from_secs(30);
/// The least time between two probes that runs ask for.
const REQUESTED_PROBE_INTERVAL: Duration = Duration::from_secs(15);

struct Entry {
    generation: Option<i64>,
    due: Instant,
    failures: u32,
    /// A run has failed to use the store, so the next check is a whole probe.
    probe_requested: bool,
    last_request: Option<Instant>,
}

/// The next check of each CheckpointStore, by its UID.
#[derive(Default)]
pub struct Schedule(Mutex<HashMap<String, Entry>>);

fn uid(store: &CheckpointStore) -> String {
    store.uid().unwrap_or_default()
}

impl Schedule {
    /// The time until the next check, or `None` if a check is due. A changed spec is checked at once.
    pub fn time_left(&self, store: &CheckpointStore) -> Option<Duration> {
        let entries = self.0.lock();
        let entry = entries.get(&uid(store)).filter(|entry| entry.generation == store.metadata.generation)?;
        Some(entry.due.duration_since(Instant::now())).filter(|left| !left.is_zero())
    }

    /// Records a check that passed, and returns the time until the next.
    pub fn passed(&self, store: &CheckpointStore) -> Duration {
        self.plan(store, |failures| {
            *failures = 0;
            WHILE_READY
        })
    }

    /// Records a check that failed, and returns the time until the next, which backs off up to `longest`.
    pub fn failed(&self, store: &CheckpointStore, longest: Duration) -> Duration {
        self.plan(store, |failures| backoff(std::mem::replace(failures, failures.saturating_add(1)), longest))
    }

    fn plan(&self, store: &CheckpointStore, wait: impl FnOnce(&mut u32) -> Duration) -> Duration {
        let (mut entries, generation) = (self.0.lock(), store.metadata.generation);
        let old = entries.remove(&uid(store)).filter(|entry| entry.generation == generation);
        let (mut failures, last_request) = old.map_or((0, None), |old| (old.failures, old.last_request));
        let wait = wait(&mut failures);
        let due = Instant::now() + wait;
        entries.insert(uid(store), Entry { generation, due, failures, probe_requested: false, last_request });
        wait
    }

    /// Asks for a probe of a store that has passed its last check. True if one is now due.
    pub fn request_probe(&self, store: &CheckpointStore) -> bool {
        let (mut entries, now) = (self.0.lock(), Instant::now());
        let may_ask = |entry: &&mut Entry| {
            entry.failures == 0
                && entry.last_request.is_none_or(|last| now >= last + REQUESTED_PROBE_INTERVAL)
        };
        let Some(entry) = entries.get_mut(&uid(store)).filter(may_ask) else { return false };
        (entry.due, entry.probe_requested, entry.last_request) = (now, true, Some(now));
        true
    }

    pub fn is_probe_requested(&self, store: &CheckpointStore) -> bool {
        self.0.lock().get(&uid(store)).is_some_and(|entry| entry.probe_requested)
    }

    pub fn forget(&self, store: &CheckpointStore) {
        self.0.lock().remove(&uid(store));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn store(generation: i64) -> CheckpointStore {
        let metadata = json!({"uid": "a", "generation": generation});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"s3": {"bucket": "runs"}}})).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn checks_of_a_failing_store_back_off_until_it_passes_or_is_edited() {
        let (schedule, longest) = (Schedule::default(), Duration::from_secs(20));
        let fail = |generation| schedule.failed(&store(generation), longest).as_secs();
        assert_eq!([1; 6].map(fail), [2, 4, 8, 16, 20, 20]);
        assert_eq!(schedule.time_left(&store(1)), Some(longest));
        assert!(!schedule.request_probe(&store(1)), "a run's doubt must not undo the backoff");

        assert_eq!(schedule.time_left(&store(2)), None);
        assert_eq!([2; 2].map(fail), [2, 4]);
        schedule.passed(&store(2));
        assert_eq!(fail(2), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn runs_that_cannot_use_a_ready_store_have_it_probed_at_once_but_not_often() {
        let (schedule, store) = (Schedule::default(), store(1));
        schedule.passed(&store);
        assert!(schedule.request_probe(&store) && schedule.is_probe_requested(&store));
        assert_eq!(schedule.time_left(&store), None);

        schedule.passed(&store);
        assert!(!schedule.request_probe(&store) && !schedule.is_probe_requested(&store));
        tokio::time::advance(REQUESTED_PROBE_INTERVAL).await;
        assert!(schedule.request_probe(&store));
    }
}
