//! Limits the concurrency of passes that are not urgent. Thousands may be due at once after an election or a
//! bulk submission, and must neither fill the memory nor delay a takeover's requests to the API server.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::caches::CachedRun;
use crate::{
    api::{AgentRun, Phase},
    plan::Observed,
    util::limiter::ConcurrencyLimiter,
};

/// The settings of each store's limiter. A pass waits there before `ALL_STORES`, so that one store's backlog
/// or outage does not delay runs on another.
const EACH_STORE: (usize, Duration) = (16, Duration::from_secs(5));
static ALL_STORES: ConcurrencyLimiter = ConcurrencyLimiter::new(64, Duration::from_secs(1));

/// A namespace and a name.
type Name = (String, String);

#[derive(Default)]
pub struct Pacing {
    /// The limiter of each store that has passes waiting or under way.
    limiters: Mutex<HashMap<Name, Weak<ConcurrencyLimiter>>>,
    /// The runs that have a `Ticket`.
    waiting: Mutex<HashMap<Name, Arc<Notify>>>,
}

/// A run's registration for a paced pass, through which [`Pacing::hurry`] ends the wait. The controller runs
/// one pass at a time for each run, so an event that makes a run urgent must reach the pass that is waiting.
pub struct Ticket<'a> {
    pacing: &'a Pacing,
    run: &'a CachedRun,
    hurried: Arc<Notify>,
}

fn name_of(run: &CachedRun) -> Name {
    (run.namespace().unwrap_or_default(), run.name_any())
}

impl Ticket<'_> {
    /// Runs `pass` once the limiters admit it. Returns `None` if the run is hurried before that.
    pub async fn in_turn<F: Future>(self, pass: impl FnOnce() -> F) -> Option<F::Output> {
        let (limiter, begun) = (self.pacing.limiter_of(self.run), AtomicBool::new(false));
        let begin = || {
            begun.store(true, Relaxed);
            pass()
        };
        let mut turn = pin!(limiter.take(|| ALL_STORES.take(begin)));
        tokio::select! {
            output = &mut turn => Some(output),
            () = self.hurried.notified() => if begun.load(Relaxed) { Some(turn.await) } else { None },
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.pacing.waiting.lock().remove(&name_of(self.run));
    }
}

impl Pacing {
    /// Take the ticket before deciding that the run can wait, so that no `hurry` is missed between the two.
    pub fn ticket<'a>(&'a self, run: &'a CachedRun) -> Ticket<'a> {
        Ticket { pacing: self, run, hurried: self.waiting.lock().entry(name_of(run)).or_default().clone() }
    }

    /// Ends the wait of the run's paced pass, if it has one, because the run has become urgent.
    pub fn hurry(&self, namespace: &str, name: &str) {
        if let Some(hurried) = self.waiting.lock().get(&(namespace.to_owned(), name.to_owned())) {
            hurried.notify_one();
        }
    }

    fn limiter_of(&self, run: &CachedRun) -> Arc<ConcurrencyLimiter> {
        let (mut limiters, store) =
            (self.limiters.lock(), (run.namespace().unwrap_or_default(), run.summary.store.to_string()));
        limiters.get(&store).and_then(Weak::upgrade).unwrap_or_else(|| {
            let limiter = Arc::new(ConcurrencyLimiter::new(EACH_STORE.0, EACH_STORE.1));
            limiters.retain(|_, limiter| limiter.strong_count() > 0);
            limiters.insert(store, Arc::downgrade(&limiter));
            limiter
        })
    }
}

/// Whether an attempt is under way, or a person waits for an answer.
pub fn is_urgent(run: &AgentRun, seen: &Observed) -> bool {
    let shown = run.status.as_ref();
    shown.is_some_and(|status| status.phase == Some(Phase::Running) || status.starting_since.is_some())
        || seen.pods.iter().any(|pod| pod.active)
        || !seen.decisions.is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::Instant;

    use super::*;

    fn run_in(namespace: &str, name: &str) -> CachedRun {
        let run = json!({"metadata": {"namespace": namespace, "name": name}, "spec": {}});
        crate::operator::caches::pack_run(&crate::api::Guarded::Readable(
            serde_json::from_value(run).unwrap(),
        ))
    }

    #[tokio::test(start_paused = true)]
    async fn a_backlog_on_a_store_that_hangs_begins_in_turns_and_delays_no_other_store() {
        let (pacing, began, starts) = (Pacing::default(), Instant::now(), Mutex::new(Vec::new()));
        let (stuck, healthy) = (run_in("stuck", "a"), run_in("healthy", "a"));
        let hang = || async {
            starts.lock().push(began.elapsed().as_secs());
            tokio::time::sleep(Duration::from_secs(60)).await;
        };
        let backlog = futures::future::join_all((0..160).map(|_| pacing.ticket(&stuck).in_turn(hang)));
        let other = async {
            tokio::time::sleep(Duration::from_secs(7)).await;
            pacing.ticket(&healthy).in_turn(|| async { began.elapsed().as_secs() }).await
        };
        assert_eq!(tokio::join!(backlog, other).1, Some(7));
        assert_eq!(*starts.lock(), (0..160).map(|number| number / 16 * 5).collect::<Vec<_>>());
    }

    #[tokio::test(start_paused = true)]
    async fn a_hurried_run_leaves_the_line_and_a_pass_that_has_begun_is_not_cut_short() {
        let (pacing, began) = (Pacing::default(), Instant::now());
        let runs: Vec<_> = (0..20).map(|number| run_in("stuck", &number.to_string())).collect();
        let passes = runs.iter().map(async |run| {
            let passed = pacing.ticket(run).in_turn(|| tokio::time::sleep(Duration::from_secs(60))).await;
            (passed.is_some(), began.elapsed().as_secs())
        });
        let decisions = async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            pacing.hurry("stuck", "0");
            pacing.hurry("stuck", "19");
        };
        let (passes, ()) = tokio::join!(futures::future::join_all(passes), decisions);
        assert_eq!([passes[0], passes[18], passes[19]], [(true, 60), (true, 65), (false, 1)]);
        assert!(pacing.waiting.lock().is_empty());
    }
}
