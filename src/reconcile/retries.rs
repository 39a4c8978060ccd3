//! Backoff for passes over a run that fail, at the API server or at the store.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::api::{AgentRun, Phase};

const FIRST: Duration = Duration::from_secs(2);
/// The longest backoff for a run that may need a takeover, has a decision to apply, or is being deleted.
const LONGEST_IF_URGENT: Duration = Duration::from_secs(5);
pub const LONGEST: Duration = Duration::from_secs(30);
/// The delay before the next pass, when one has more to do or has seen stale objects.
pub const SOON: Duration = Duration::from_millis(200);
/// After this many lost compare-and-swaps in a row, something other than a race is the cause.
const QUICK_RETRIES: u32 = 10;

/// When to try again after a pass has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The pass lost a compare-and-swap, which only means that it saw a stale object.
    Soon,
    Backoff {
        earlier_failures: u32,
    },
}

impl Retry {
    /// The delay before jitter is applied.
    pub fn delay(self, run: &AgentRun, has_decisions: bool, now: Timestamp) -> Duration {
        match self {
            Self::Soon => SOON,
            Self::Backoff { earlier_failures } => retry_delay(run, has_decisions, earlier_failures, now),
        }
    }
}

/// How many passes in a row have failed, by the run's UID.
#[derive(Default)]
pub struct FailureCounts(Mutex<HashMap<String, u32>>);

impl FailureCounts {
    /// Counts a failed pass, and returns how many failed in a row before it.
    pub fn add(&self, uid: &str) -> u32 {
        let mut counts = self.0.lock();
        let count = counts.entry(uid.to_owned()).or_default();
        std::mem::replace(count, count.saturating_add(1))
    }

    /// Counts a pass that the API server has failed with this HTTP code, and says when to retry.
    pub fn add_error(&self, uid: &str, code: Option<u16>) -> Retry {
        let quick_retries = if matches!(code, Some(404 | 409)) { QUICK_RETRIES } else { 0 };
        let beyond = self.add(uid).checked_sub(quick_retries);
        beyond.map_or(Retry::Soon, |earlier_failures| Retry::Backoff { earlier_failures })
    }

    pub fn clear(&self, uid: &str) {
        self.0.lock().remove(uid);
    }
}

/// A delay that doubles with each earlier failure, up to `longest`.
pub fn backoff(earlier_failures: u32, longest: Duration) -> Duration {
    FIRST.saturating_mul(2_u32.saturating_pow(earlier_failures)).min(longest)
}

/// How long to wait after a failed pass. The wait never goes past the run's deadline or its next attempt.
pub fn retry_delay(run: &AgentRun, has_decisions: bool, earlier_failures: u32, now: Timestamp) -> Duration {
    let status = run.status.as_ref();
    let is_urgent = has_decisions
        || run.metadata.deletion_timestamp.is_some()
        || status
            .is_some_and(|status| status.phase == Some(Phase::Running) || status.starting_since.is_some());
    let longest = match status.and_then(|status| status.phase) {
        _ if is_urgent => (run.spec.lease_duration.get() / 3).clamp(FIRST, LONGEST_IF_URGENT),
        Some(Phase::Pending | Phase::Recovering) => (run.spec.start_timeout.get() / 4).clamp(FIRST, LONGEST),
        _ => LONGEST,
    };
    let due =
        run.deadline().into_iter().chain(status.and_then(|status| Some(status.next_attempt_at.as_ref()?.0)));
    due.filter(|due| *due > now)
        .map(|due| due.duration_since(now).unsigned_abs())
        .fold(backoff(earlier_failures, longest), Duration::min)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn delays(spec: Value, phase: &str) -> Vec<u64> {
        let metadata = json!({"creationTimestamp": "1970-01-01T00:00:00Z"});
        let run = json!({"metadata": metadata, "spec": spec, "status": {"phase": phase}});
        let (run, failures) = (serde_json::from_value(run).unwrap(), FailureCounts::default());
        let now = Timestamp::from_second(100).unwrap();
        (0..6).map(|_| retry_delay(&run, false, failures.add("uid"), now).as_secs()).collect()
    }

    #[test]
    fn a_lost_race_is_tried_again_at_once_but_not_for_ever() {
        let failures = FailureCounts::default();
        assert!((0..QUICK_RETRIES).all(|_| failures.add_error("racing", Some(409)) == Retry::Soon));
        assert_eq!(failures.add_error("racing", Some(409)), Retry::Backoff { earlier_failures: 0 });
        assert_eq!(failures.add_error("failing", Some(500)), Retry::Backoff { earlier_failures: 0 });
    }

    #[test]
    fn failed_passes_back_off_but_not_past_a_takeover_or_a_deadline() {
        assert_eq!(delays(json!({}), "Pending"), [2, 4, 8, 16, 30, 30]);
        assert_eq!(delays(json!({}), "Running"), [2, 4, 5, 5, 5, 5]);
        assert_eq!(delays(json!({"startTimeout": "40s"}), "Pending"), [2, 4, 8, 10, 10, 10]);
        assert_eq!(delays(json!({"budget": {"deadline": "107s"}}), "Waiting"), [2, 4, 7, 7, 7, 7]);
        assert_eq!(delays(json!({"budget": {"deadline": "1s"}}), "Escalated"), [2, 4, 8, 16, 30, 30]);
        let run = serde_json::from_value(json!({"metadata": {}, "spec": {}})).unwrap();
        assert_eq!(retry_delay(&run, true, 9, Timestamp::UNIX_EPOCH), LONGEST_IF_URGENT);
        assert_eq!(backoff(u32::MAX, LONGEST), LONGEST);
    }
}
