//! What is known of a step between its `begin` and its end only for people: its input, its start and its span.
//! It is in memory alone, so a step that outlasts a restart of the runtime has none of it.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{begin::Purpose, limits::CallContext, token::Token};
use crate::{
    journal::{Annotation, Entry, History, InputEncoder, InputText, Record, RequestKind, Usage},
    protocol::RawJson,
    telemetry::{self, Place, Span},
    util::ambient::Id,
};

/// The limit on the inputs of the steps under way. A step that begins beyond it has its input left out.
const MAX_HELD: usize = 64 << 20;
/// What a step counts towards that limit besides its input, so that steps which never end are bounded too.
const OVERHEAD: usize = 256;

/// A handle, which plans take along.
#[derive(Clone, Default)]
pub struct StepDetails(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// By the id of the step's `begin`.
    under_way: HashMap<Id, Begun>,
    held: usize,
    encoder: InputEncoder,
}

struct Begun {
    at: Timestamp,
    input: Option<InputText>,
    this_try: Id,
}

impl Begun {
    fn size(&self) -> usize {
        OVERHEAD + self.input.as_ref().map_or(0, InputText::size)
    }
}

/// Puts an annotation with the input after the record that begins an effect, or that asks about another input.
pub fn annotate_effect(entries: &mut Vec<Entry>, annotation: impl FnOnce() -> Annotation) {
    let has_input = |entry: &Entry| match &entry.record {
        Record::Asked { request, .. } => {
            request.kind == RequestKind::DivergedEffect && request.failure.is_none()
        }
        record => matches!(record, Record::Intent(_)),
    };
    if let Some(position) = entries.iter().position(has_input) {
        entries.insert(position + 1, annotation().into());
    }
}

impl StepDetails {
    /// The annotation with an effect's input, for the next slot of `history`.
    pub fn of_input(&self, history: &History, input: &RawJson) -> Annotation {
        let input = self.0.lock().encoder.encode(history, &InputText::new(input.text()));
        Annotation { input: Some(input), ..Annotation::default() }
    }

    /// Notes that a step has begun. `input` is absent if it is sensitive. An effect's is with its intent.
    pub fn note_begun(&self, token: &Token, input: Option<&RawJson>, at: Timestamp) {
        let input = input.filter(|_| matches!(token.purpose, Purpose::Plain { .. }));
        let mut begun =
            Begun { at, input: input.map(|it| InputText::new(it.text())), this_try: token.this_try.id };
        let mut state = self.0.lock();
        if state.held + begun.size() > MAX_HELD {
            begun.input = None;
        }
        if state.held < 2 * MAX_HELD && !state.under_way.contains_key(&token.run) {
            state.held += begun.size();
            state.under_way.insert(token.run, begun);
        }
    }

    /// The annotation for the record of a step's result or failure.
    pub fn of_end(&self, history: &History, run: Id, context: &CallContext) -> Option<Entry> {
        let State { under_way, encoder, .. } = &mut *self.0.lock();
        let begun = under_way.get(&run)?;
        let input = begun.input.as_ref().map(|input| encoder.encode(history, input));
        let ms = Some(context.since(begun.at).as_millis() as u64);
        Some(Annotation { ms, input, ..Annotation::default() }.into())
    }

    /// Forgets a step whose end has been committed, and sends its span.
    pub fn note_ended(&self, end: StepEnd, context: &CallContext) {
        let mut state = self.0.lock();
        let Some(begun) = state.under_way.remove(&end.run) else { return };
        state.held -= begun.size();
        let (journal, attempt) = (context.assignment.journal.id, context.assignment.attempt);
        telemetry::record(|| {
            let outer = state.under_way.iter().find(|(_, outer)| Some(outer.this_try) == end.within);
            let name = format!("{} {}", end.kind, end.key);
            Span::new(journal, Place::Work(end.run), name, (begun.at, context.now))
                .within(outer.map_or(Place::Attempt(attempt), |(run, _)| Place::Work(*run)))
                .with("agentrun.key", end.key)
                .with("agentrun.attempt", attempt.0)
                .with_usage(&end.usage)
                .failed(end.error)
        });
    }
}

/// How a step has ended.
pub struct StepEnd {
    run: Id,
    kind: &'static str,
    key: String,
    within: Option<Id>,
    usage: Usage,
    pub error: Option<String>,
}

impl StepEnd {
    pub fn new(token: &Token, usage: &Usage) -> Self {
        let kind = match token.purpose {
            Purpose::Plain { .. } => "step",
            Purpose::Effect => "effect",
            Purpose::Probe(_) => "reconcile",
        };
        let (key, within) = (token.key.clone(), token.this_try.caller.step);
        Self { run: token.run, kind, key, within, usage: usage.clone(), error: None }
    }
}
