//! Targets for durations, schedules, sets of slots, counters and text.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, value::RawValue};

use crate::{
    api::{DurationText, format_duration, parse_duration},
    cli::client::counter,
    journal::SlotSet,
    schedule::Schedule,
    util::{pretty_json, text},
};

pub fn duration(bytes: &[u8]) -> Option<()> {
    let text = str::from_utf8(bytes).ok()?;
    assert!(DurationText::from(text).get() <= Duration::from_secs(100 * 365 * 86_400));
    let duration = parse_duration(text).ok()?;
    let shown = parse_duration(&format_duration(duration)).unwrap();
    assert!(shown <= duration && duration - shown < Duration::from_secs(1));
    Some(())
}

pub fn indent(bytes: &[u8]) -> Option<()> {
    let json = str::from_utf8(bytes).ok()?;
    // A stored state need not be JSON, if the journal is foreign.
    let indented = pretty_json::indent(json);
    assert!(indented.len() <= 140 * json.len());
    serde_json::from_str::<&RawValue>(json).ok()?;
    assert_eq!(pretty_json::indent(&indented), indented);
    let shown = text::printable_json(&indented);
    assert_eq!(text::printable(&shown), shown);
    serde_json::from_str::<&RawValue>(&shown).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&shown).ok(), serde_json::from_str(json).ok());
    Some(())
}

/// The input is a schedule, and on a second line its time zone.
pub fn schedule(bytes: &[u8]) -> Option<()> {
    let mut lines = str::from_utf8(bytes).ok()?.lines();
    // Two days before Europe's clocks go forward.
    let created: Timestamp = "2030-03-29T00:00:00Z".parse().unwrap();
    let schedule = Schedule::parse(lines.next()?, lines.next(), created).ok()?;
    let ticks: Vec<_> =
        std::iter::successors(Some(created), |tick| schedule.next_after(*tick)).take(6).collect();
    assert!(ticks.is_sorted_by(|earlier, later| earlier < later));
    let last = *ticks.last()?;
    assert_eq!(schedule.between(created, last).collect::<Vec<_>>(), ticks[1..]);
    assert_eq!(schedule.last_between(created, last), ticks[1..].last().copied());
    Some(())
}

pub fn slot_set(bytes: &[u8]) -> Option<()> {
    let mut set: SlotSet = str::from_utf8(bytes).ok()?.parse().ok()?;
    assert_eq!(set.to_string().parse(), Ok(set.clone()));
    let slots: Vec<_> = set.iter().collect();
    assert!(slots.len() == set.len() && slots.is_sorted_by(|earlier, later| earlier < later));
    let middle = *slots.get(slots.len() / 2)?;
    assert!(set.remove(middle) && !set.contains(middle));
    set.insert(middle);
    assert!(set.iter().eq(slots));
    Some(())
}

pub fn text(bytes: &[u8]) -> Option<()> {
    let last = text::last_lines(bytes);
    assert!(last.len() <= text::OUTPUT_BYTES && last.lines().count() <= text::OUTPUT_LINES);
    assert!(!last.contains(['\x1b', '\r']));

    let text = text::decode(bytes)?;
    let limit = 3 + usize::from(*bytes.last()?);
    let (head, tail) = (text::head(&text, limit), text::tail(&text, limit));
    assert!(head.len() <= limit && text.starts_with(head.strip_suffix("...").unwrap_or(&head)));
    assert!(tail.len() <= limit && text.ends_with(tail.strip_prefix("...").unwrap_or(&tail)));

    let marked = format!("\u{feff}{text}");
    let wide = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    for saved in [marked.as_bytes(), &wide(u16::to_le_bytes), &wide(u16::to_be_bytes)] {
        assert_eq!(text::decode(saved).as_ref(), Some(&text));
    }
    assert_eq!(text::decode(&[wide(u16::to_le_bytes), vec![b' ']].concat()), None);
    Some(())
}

pub fn usage(bytes: &[u8]) -> Option<()> {
    let (name, amount) = counter(str::from_utf8(bytes).ok()?).ok()?;
    assert!(amount.is_finite() && amount >= 0.0);
    assert_eq!(counter(&format!("{name}={amount}")), Ok((name, amount)));
    Some(())
}
