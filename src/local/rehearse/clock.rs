//! The time of a rehearsed run.

use std::time::Duration;

use jiff::{Timestamp, tz::TimeZone};
use parking_lot::Mutex;

use crate::util::ambient::{Ambient, Id, System};

/// The wall clock, plus all the waiting that has been skipped. The journal and the plan use this clock, so
/// observations age and deadlines pass as they would have. The agent's own clock stays real.
#[derive(Default)]
pub struct SkippingClock(Mutex<Duration>);

impl SkippingClock {
    pub fn skip(&self, time: Duration) {
        let mut skipped = self.0.lock();
        *skipped = skipped.saturating_add(time);
    }
}

impl Ambient for SkippingClock {
    fn now(&self) -> Timestamp {
        System.now().checked_add(*self.0.lock()).unwrap_or(Timestamp::MAX)
    }

    fn random_id(&self) -> Id {
        System.random_id()
    }
}

/// Returns once the real clock shows another second, so that an agent which reads it gets another value.
pub async fn next_second() {
    // `time(2)` is coarse, and may lag by a tick of the kernel.
    const MARGIN: Duration = Duration::from_millis(20);
    let past = Duration::from_nanos(System.now().subsec_nanosecond().unsigned_abs().into());
    tokio::time::sleep(Duration::from_secs(1).saturating_sub(past) + MARGIN).await;
}

/// Whether `text` contains today's date, in the local time zone or in UTC. No trial lasts long enough for the
/// date to change, so comparing runs cannot find a dependence on it.
pub fn mentions_today(text: &str) -> bool {
    let mut days = [TimeZone::system(), TimeZone::UTC].into_iter().map(|zone| System.now().to_zoned(zone));
    days.any(|day| {
        ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d"].iter().any(|form| text.contains(&day.strftime(form).to_string()))
    })
}
