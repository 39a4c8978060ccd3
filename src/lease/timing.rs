//! Measures how long something has gone unchanged, counting only time when the API server was reachable.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// The API server is contacted each second. A longer gap means a failed call, or that
/// this process was paused.
const MAX_CONTACT_GAP: Duration = Duration::from_secs(3);
/// A gap up to this long is one call that failed or timed out. A longer one is an outage, after which
/// every holder needs time to renew.
const MAX_LAPSE: Duration = Duration::from_secs(5);

/// A clock that runs only while the API server answers: nobody can renew otherwise, so that time must not
/// count against a Lease. A short lapse stops the clock, and an outage also resets every stopwatch.
#[derive(Default)]
pub struct ApiConnectivity(Mutex<Contacts>);

#[derive(Clone, Copy, Default)]
struct Contacts {
    last: Option<Instant>,
    /// A call has failed since the last contact.
    failed: bool,
    /// The clock's reading at the last contact.
    reading: Duration,
    /// The clock's reading at the end of the last outage.
    outage_ended: Duration,
}

impl Contacts {
    fn is_outage(self) -> bool {
        self.last.is_none_or(|last| last.elapsed() > MAX_LAPSE)
    }

    fn now(self) -> Duration {
        let gap = self.last.map(|last| last.elapsed()).filter(|gap| !self.failed && *gap <= MAX_CONTACT_GAP);
        self.reading + gap.unwrap_or_default()
    }

    /// How far the clock has run since it read `then`, or since the last outage if
    /// later. `None` in an outage.
    fn time_since(self, then: Duration) -> Option<Duration> {
        (!self.is_outage()).then(|| self.now().saturating_sub(then.max(self.outage_ended)))
    }
}

impl ApiConnectivity {
    /// Records that the API server has answered.
    pub fn contact(&self) {
        let mut contacts = self.0.lock();
        let reading = contacts.now();
        let outage_ended = if contacts.is_outage() { reading } else { contacts.outage_ended };
        *contacts = Contacts { last: Some(Instant::now()), failed: false, reading, outage_ended };
    }

    /// Records a failed call, which stops the clock until the next contact.
    pub fn lose(&self) {
        self.0.lock().failed = true;
    }

    /// When the last outage ended, moved later by the length of any lapses since. `None` during an outage.
    pub fn since(&self) -> Option<Instant> {
        Instant::now().checked_sub(self.0.lock().time_since(Duration::ZERO)?)
    }
}

/// For each key, its state and the reading of the [`ApiConnectivity`] clock when the state last changed.
#[derive(Default)]
pub struct Stopwatches(Mutex<HashMap<String, (String, Duration)>>);

impl Stopwatches {
    /// Records the state of `key`, and returns how long it has been the same while
    /// the API server was reachable.
    pub fn unchanged_for(&self, key: &str, state: String, connectivity: &ApiConnectivity) -> Duration {
        let (mut watches, contacts) = (self.0.lock(), *connectivity.0.lock());
        let changed = match watches.get(key) {
            Some((known, changed)) if *known == state => *changed,
            _ => {
                let now = contacts.now();
                watches.insert(key.to_owned(), (state, now));
                now
            }
        };
        contacts.time_since(changed).unwrap_or_default()
    }

    pub fn forget(&self, key: &str) {
        self.0.lock().remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn pass(seconds: u64, connectivity: Option<&ApiConnectivity>) {
        for _ in 0..seconds {
            tokio::time::advance(Duration::from_secs(1)).await;
            connectivity.inspect(|connectivity| connectivity.contact());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn silence_counts_from_the_last_change_and_from_zero_after_an_outage() {
        let (connectivity, watches) = (ApiConnectivity::default(), Stopwatches::default());
        let silence = |state: &str| watches.unchanged_for("lease", state.into(), &connectivity).as_secs();
        connectivity.contact();
        silence("a");
        pass(4, Some(&connectivity)).await;
        assert_eq!((silence("a"), silence("b")), (4, 0));

        connectivity.lose();
        pass(2, Some(&connectivity)).await;
        assert_eq!(silence("b"), 1);

        // This process was paused, so it saw neither a contact nor an error.
        pass(60, None).await;
        assert_eq!(silence("b"), 0);
        pass(3, Some(&connectivity)).await;
        assert_eq!(silence("b"), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_call_now_and_then_stops_the_clock_and_does_not_set_it_back() {
        let (connectivity, watches) = (ApiConnectivity::default(), Stopwatches::default());
        let silence = || watches.unchanged_for("lease", "same".into(), &connectivity).as_secs();
        connectivity.contact();
        silence();
        // A call is refused at once, or times out.
        for (counted, call_takes) in [(4, 0), (8, 2), (12, 0)] {
            pass(4, Some(&connectivity)).await;
            pass(1 + call_takes, None).await;
            connectivity.lose();
            assert_eq!(silence(), counted);
            pass(1, Some(&connectivity)).await;
            assert_eq!((silence(), connectivity.since().unwrap().elapsed().as_secs()), (counted, counted));
        }

        connectivity.lose();
        pass(6, None).await;
        pass(2, Some(&connectivity)).await;
        assert_eq!(silence(), 1, "an outage sets it back");
    }
}
