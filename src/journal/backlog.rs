//! The commits of a writer that are not in the journal yet. Those that have been acknowledged all the same, under
//! `spec.durability.maxLag`, are *lagging*.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::slot::FULL_SLOT;

/// The most bytes that may lag: the slot that is being written, and the next.
const MAX_LAGGING: usize = 2 * FULL_SLOT;

#[derive(Clone, Default)]
pub struct Backlog(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// How many commits each subject has waiting.
    subjects: HashMap<String, usize>,
    /// When each lagging commit was acknowledged, and its size, oldest first.
    lagging: VecDeque<(Instant, usize)>,
    lagging_size: usize,
    /// How many commits have lagged and are in the journal now.
    committed: u64,
}

/// One commit's place in the backlog. If it is dropped and not committed, the writer has halted, and the commit
/// stays in the backlog for good.
pub struct Place {
    backlog: Backlog,
    subject: String,
    lags: bool,
}

impl Backlog {
    /// Adds a commit whose caller waits for it.
    pub fn add(&self, subject: String) -> Place {
        *self.0.lock().subjects.entry(subject.clone()).or_default() += 1;
        Place { backlog: self.clone(), subject, lags: false }
    }

    /// Adds a lagging commit, unless another has its subject, or the backlog is too old or too large. `enqueue`
    /// is called under the lock, so that commits are written in the order of the backlog.
    pub fn try_add_lagging(
        &self,
        subject: &str,
        size: usize,
        max_lag: Duration,
        enqueue: impl FnOnce(Place),
    ) -> bool {
        let mut state = self.0.lock();
        let is_overdue = state.lagging.front().is_some_and(|(since, _)| since.elapsed() >= max_lag);
        if is_overdue || state.lagging_size + size > MAX_LAGGING || state.subjects.contains_key(subject) {
            return false;
        }
        state.subjects.insert(subject.to_owned(), 1);
        state.lagging.push_back((Instant::now(), size));
        state.lagging_size += size;
        enqueue(Place { backlog: self.clone(), subject: subject.to_owned(), lags: true });
        true
    }

    pub fn has_subject(&self, subject: &str) -> bool {
        self.0.lock().subjects.contains_key(subject)
    }

    /// How many commits have lagged so far, and how many of those are in the journal.
    pub fn counts(&self) -> (u64, u64) {
        let state = self.0.lock();
        (state.committed + state.lagging.len() as u64, state.committed)
    }
}

impl Place {
    pub fn subject(&self) -> &str {
        &self.subject
    }

    pub fn commit(self) {
        let mut state = self.backlog.0.lock();
        match state.subjects.get_mut(&self.subject) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(state.subjects.remove(&self.subject)),
        }
        if self.lags
            && let Some((_, size)) = state.lagging.pop_front()
        {
            state.lagging_size -= size;
            state.committed += 1;
        }
    }
}
