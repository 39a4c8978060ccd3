//! How long something has gone unchanged while we could have seen it change.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Contacts are made each second. A longer gap than this has a failure in it, or a pause of our own.
const LONGEST_GAP: Duration = Duration::from_secs(3);
/// A gap up to this long is one call that failed or timed out. A longer one is an outage, after which
/// every holder needs time to renew.
const LONGEST_LAPSE: Duration = Duration::from_secs(5);

/// A clock that runs while the API server is answering. While it is not, nobody can renew, so no
/// silence counts. A lapse stops the clock, and an outage also sets every stopwatch back to zero.
#[derive(Default)]
pub struct ApiConnectivity(Mutex<Contacts>);

#[derive(Clone, Copy, Default)]
struct Contacts {
    last: Option<Instant>,
    /// A call has failed since then.
    failed: bool,
    /// The clock at the last contact, and at the end of the last outage.
    reading: Duration,
    outage_ended: Duration,
}

impl Contacts {
    fn is_outage(self) -> bool {
        self.last.is_none_or(|last| last.elapsed() > LONGEST_LAPSE)
    }

    fn now(self) -> Duration {
        let gap = self.last.map(|last| last.elapsed()).filter(|gap| !self.failed && *gap <= LONGEST_GAP);
        self.reading + gap.unwrap_or_default()
    }

    /// How far the clock has run since it read `then`, or since the last outage.
    fn time_since(self, then: Duration) -> Option<Duration> {
        (!self.is_outage()).then(|| self.now().saturating_sub(then.max(self.outage_ended)))
    }
}

impl ApiConnectivity {
    pub fn contact(&self) {
        let mut contacts = self.0.lock();
        let reading = contacts.now();
        let outage_ended = if contacts.is_outage() { reading } else { contacts.outage_ended };
        *contacts = Contacts { last: Some(Instant::now()), failed: false, reading, outage_ended };
    }

    pub fn lose(&self) {
        self.0.lock().failed = true;
    }

    /// When the last outage would have ended, had there been no lapse since. `None` during one.
    pub fn since(&self) -> Option<Instant> {
        Instant::now().checked_sub(self.0.lock().time_since(Duration::ZERO)?)
    }
}

/// For each key, its state and the reading of the [`ApiConnectivity`] when that was last seen to change.
#[derive(Default)]
pub struct Stopwatches(Mutex<HashMap<String, (String, Duration)>>);

impl Stopwatches {
    /// Notes the state of `key`, and returns how long it has been the same while in sight.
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

        // Paused ourselves, we saw no error either.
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
