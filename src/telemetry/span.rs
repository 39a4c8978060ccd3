//! A span that has ended, and its place in its run's trace.

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    journal::{Attempt, Usage},
    util::ambient::Id,
};

/// Names a span within its trace.
#[derive(Clone, Copy)]
pub enum Place {
    Run,
    Attempt(Attempt),
    /// A step, a wait or a call to a model, by any id that is its own.
    Work(Id),
}

pub struct Span {
    pub journal: Id,
    pub place: Place,
    pub parent: Option<Place>,
    pub name: String,
    pub start: Timestamp,
    pub end: Timestamp,
    /// Strings, lists of them, numbers and booleans. A null is left out.
    pub attributes: Vec<(String, Value)>,
    pub error: Option<String>,
    /// Whether it is a call to another service.
    pub is_client: bool,
}

impl Place {
    pub fn span_id(self, journal: Id) -> [u8; 8] {
        let id = match self {
            Self::Run => Id::digest(&[&journal.0, b"run"]),
            Self::Attempt(attempt) => Id::digest(&[&journal.0, b"attempt", &attempt.0.to_be_bytes()]),
            Self::Work(id) => Id::digest(&[&journal.0, b"work", &id.0]),
        };
        std::array::from_fn(|at| id.0[at])
    }
}

impl Span {
    /// A span with no parent and no attributes yet.
    pub fn new(journal: Id, place: Place, name: String, (start, end): (Timestamp, Timestamp)) -> Self {
        let (attributes, end) = (Vec::new(), end.max(start));
        Self { journal, place, parent: None, name, start, end, attributes, error: None, is_client: false }
    }

    pub fn within(self, parent: Place) -> Self {
        Self { parent: Some(parent), ..self }
    }

    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.attributes.push((name.into(), value.into()));
        self
    }

    pub fn with_usage(self, usage: &Usage) -> Self {
        usage
            .iter()
            .fold(self, |span, (counter, amount)| span.with(&format!("agentrun.usage.{counter}"), *amount))
    }

    pub fn failed(self, error: Option<String>) -> Self {
        Self { error, ..self }
    }
}
