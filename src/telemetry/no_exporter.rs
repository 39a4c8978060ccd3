//! Takes the place of `exporter` in a build without the feature `cluster`, which sends no spans.

use super::{settings, span::Span};
use crate::{journal::Attempt, util::ambient::Id};

pub fn start() -> Result<(), String> {
    let absent = "no traces are sent, as this agentrun was built for local mode alone";
    if settings::is_wanted() { Err(absent.into()) } else { Ok(()) }
}

pub fn record(_: impl FnOnce() -> Span) {}

pub fn traceparent(_: Id, _: Attempt) -> Option<String> {
    None
}

pub fn flush() {}
