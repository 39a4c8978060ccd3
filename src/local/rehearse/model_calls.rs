//! Watches a rehearsed run's gateway, and answers for the provider with what it has said in earlier runs.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;

use super::trace::{EffectState, Trace};
use crate::{gateway::Observer, util::ambient::Id};

/// The provider's answers in all runs so far, by request and occurrence.
#[derive(Default)]
pub struct Tape {
    answers: Mutex<HashMap<(Id, usize), Bytes>>,
    of_first_run: Mutex<usize>,
}

impl Tape {
    pub fn end_first_run(&self) {
        *self.of_first_run.lock() = self.answers.lock().len();
    }

    /// How many answers the provider has given after the first run.
    pub fn later_answers(&self) -> usize {
        self.answers.lock().len() - *self.of_first_run.lock()
    }
}

pub struct GatewayRecorder {
    pub trace: Arc<Mutex<Trace>>,
    pub tape: Arc<Tape>,
}

impl GatewayRecorder {
    fn set_state(&self, key: &str, state: EffectState) {
        self.trace.lock().unresolved.entry(key.to_owned()).and_modify(|known| *known = state);
    }
}

impl Observer for GatewayRecorder {
    fn earlier_answer(&self, request: (Id, usize)) -> Option<Bytes> {
        self.tape.answers.lock().get(&request).cloned()
    }

    fn answered(&self, request: (Id, usize), answer: &Bytes) {
        self.tape.answers.lock().entry(request).or_insert_with(|| answer.clone());
    }

    fn released(&self, key: &str) {
        self.set_state(key, EffectState::UnderWay);
    }

    fn finished(&self, key: &str, result: &str) {
        self.set_state(key, EffectState::Performed(result.to_owned()));
    }
}
