//! The instants at which a schedule ticks.
//!
//! The `croner` crate matches times on a wall clock, and this module places those in a time zone. When clocks go
//! forward, the ticks that are skipped come at once, as one. When they go back, a tick comes the first time round,
//! and again only if the schedule is for every hour.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{
    SignedDuration, Timestamp,
    tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase},
};

use crate::api::parse_duration;

const SECOND: SignedDuration = SignedDuration::from_secs(1);

pub struct Schedule(Kind);

enum Kind {
    Cron { cron: Box<Cron>, zone: TimeZone },
    Every { seconds: i64, from: Timestamp },
}

/// The first time from `wall` on that matches. Both are seconds since 1970 on a wall clock.
fn first_match(cron: &Cron, wall: i64) -> Option<i64> {
    let wall = chrono::DateTime::from_timestamp(wall, 0)?;
    Some(cron.find_next_occurrence(&wall, true).ok()?.timestamp())
}

/// Rewrites what the crate would read otherwise than Kubernetes does. A day of the month and a day of the week
/// are alternatives unless one of them is `*`, so it matters what counts as that.
fn as_kubernetes_reads(text: &str) -> String {
    let text = text.replace('?', "*").replace('+', "").replace("@midnight", "@daily");
    let is_any =
        |item: &str| item == "*" || item.strip_prefix("*/").is_some_and(|step| step.parse() == Ok(1_u32));
    let fields = text.split_whitespace().map(|field| if field.split(',').any(is_any) { "*" } else { field });
    fields.collect::<Vec<_>>().join(" ")
}

fn is_for_every_hour(cron: &Cron) -> bool {
    (0..24).all(|hour| cron.pattern.hour_match(hour).unwrap_or(false))
}

impl Schedule {
    /// Parses `spec.schedule` and `spec.timeZone`. `@every` counts from `created`.
    pub fn parse(text: &str, zone: Option<&str>, created: Timestamp) -> Result<Self, String> {
        let wrong = |why: &dyn std::fmt::Display| format!("spec.schedule: {text:?} {why}");
        // The zones are compiled in, so that every replica and the plugin agree on them.
        let zone = match zone.map(|name| (name, TimeZoneDatabase::bundled().get(name))) {
            None => TimeZone::UTC,
            Some((_, Ok(zone))) if !zone.is_unknown() => zone,
            Some((name, _)) => {
                return Err(format!("spec.timeZone: {name:?} is no time zone's name, such as Europe/Berlin"));
            }
        };
        if let Some(period) = text.trim().strip_prefix("@every ") {
            let seconds = parse_duration(period.trim())
                .map_err(|why| format!("spec.schedule: {why}"))?
                .as_secs() as i64;
            // A run is named after the minute of its tick.
            return if seconds < 60 {
                Err(wrong(&"ticks more than once a minute"))
            } else {
                Ok(Self(Kind::Every { seconds, from: created }))
            };
        }
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let cron = parser.build().parse(&as_kubernetes_reads(text));
        let cron = cron.map_err(|why| wrong(&format!("is no cron schedule: {why}")))?;
        let schedule = Self(Kind::Cron { cron: cron.into(), zone });
        schedule
            .next_after(created)
            .map(|_| schedule)
            .ok_or_else(|| wrong(&"has no tick, as no such day exists"))
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let (cron, zone) = match &self.0 {
            Kind::Cron { cron, zone } => (cron, zone),
            Kind::Every { seconds, from } => {
                let passed = (time.as_second() - from.as_second()).max(0) / seconds;
                return Timestamp::from_second(from.as_second() + (passed + 1) * seconds).ok();
            }
        };
        let mut from = Timestamp::from_second(time.as_second() + 1).ok()?;
        loop {
            // Until the zone's next change, the wall clock is a fixed time ahead. A change at `from` itself counts.
            let (before, change) = (zone.to_offset(from - SECOND), zone.following(from - SECOND).next());
            let wall = first_match(cron, from.as_second() + i64::from(before.seconds()))?;
            let at =
                |offset: jiff::tz::Offset| Timestamp::from_second(wall - i64::from(offset.seconds())).ok();
            let tick = at(before)?;
            match change.filter(|change| change.timestamp() <= tick) {
                // The clocks go forward over the tick.
                Some(change) if at(change.offset())? < change.timestamp() => return Some(change.timestamp()),
                Some(change) => {
                    let on_new_clock = change.timestamp().as_second() + i64::from(change.offset().seconds());
                    if first_match(cron, on_new_clock)? == on_new_clock
                        && counts(cron, zone, change.timestamp())
                    {
                        return Some(change.timestamp());
                    }
                    from = change.timestamp() + SECOND;
                }
                None if counts(cron, zone, tick) => return Some(tick),
                None => from = tick + SECOND,
            }
        }
    }

    /// The ticks after `after`, up to and including `until`.
    pub fn between(&self, after: Timestamp, until: Timestamp) -> impl Iterator<Item = Timestamp> {
        let all = std::iter::successors(self.next_after(after), |tick| self.next_after(*tick));
        all.take_while(move |tick| *tick <= until)
    }

    /// The last of [`Self::between`], found without going through them all.
    pub fn last_between(&self, after: Timestamp, until: Timestamp) -> Option<Timestamp> {
        let starts = (6..40).map_while(|power| until.checked_sub(SignedDuration::from_secs(1 << power)).ok());
        starts
            .take_while(|start| *start > after)
            .chain([after])
            .find_map(|start| self.between(start, until).last())
    }
}

/// Whether a time that matches is a tick, which it is not the second time that the clock shows it.
fn counts(cron: &Cron, zone: &TimeZone, time: Timestamp) -> bool {
    let offset = zone.to_offset(time);
    let shown = zone.to_ambiguous_timestamp(offset.to_datetime(time)).offset();
    is_for_every_hour(cron) || !matches!(shown, AmbiguousOffset::Fold { after, .. } if after == offset)
}
