//! Commits that wait to be written, and how they share a slot.

use std::collections::{HashSet, VecDeque};

use tokio::sync::oneshot;

use super::{Entry, History, backlog::Place, slot::FULL_SLOT};

/// A commit that is waiting to be written.
pub trait Proposal: Send {
    /// Commits of one subject go in different slots, so that each sees the one before. One that has been
    /// acknowledged already has none, as its entries are fixed.
    fn subject(&self) -> Option<&str>;
    /// The entries to write, given everything that is committed. Called again after each lost race for a slot.
    fn entries(&mut self, history: &History) -> Vec<Entry>;
    /// Tells the caller that the entries which `entries` last returned are durable.
    fn acknowledge(self: Box<Self>);
}

/// A commit whose caller waits for it.
pub struct Call<F, T> {
    pub place: Place,
    pub plan: F,
    pub outcome: Option<T>,
    pub reply: oneshot::Sender<T>,
}

impl<F: FnMut(&History) -> (Vec<Entry>, T) + Send, T: Send> Proposal for Call<F, T> {
    fn subject(&self) -> Option<&str> {
        Some(self.place.subject())
    }

    fn entries(&mut self, history: &History) -> Vec<Entry> {
        let (entries, outcome) = (self.plan)(history);
        self.outcome = Some(outcome);
        entries
    }

    fn acknowledge(self: Box<Self>) {
        self.place.commit();
        if let Some(outcome) = self.outcome {
            // A caller that has gone away finds its commit when it calls again.
            let _ = self.reply.send(outcome);
        }
    }
}

/// A commit that its caller has been told of already.
pub struct Lagging {
    pub place: Place,
    pub entries: Vec<Entry>,
}

impl Proposal for Lagging {
    fn subject(&self) -> Option<&str> {
        None
    }

    fn entries(&mut self, _: &History) -> Vec<Entry> {
        self.entries.clone()
    }

    fn acknowledge(self: Box<Self>) {
        self.place.commit();
    }
}

/// Moves proposals into `batch`, one for each subject, and answers those with nothing to write. Lagging commits
/// keep their order, and no other is planned until those before it are in the history.
pub fn fill(
    history: &History,
    waiting: &mut VecDeque<Box<dyn Proposal>>,
    batch: &mut Vec<Box<dyn Proposal>>,
) -> Vec<Entry> {
    let (mut entries, mut subjects, mut size, mut follows_lagging) = (Vec::new(), HashSet::new(), 0, false);
    for mut proposal in std::mem::take(waiting) {
        let must_wait =
            proposal.subject().is_some_and(|subject| follows_lagging || subjects.contains(subject));
        if size >= FULL_SLOT || must_wait {
            waiting.push_back(proposal);
            continue;
        }
        let own = proposal.entries(history);
        if own.is_empty() {
            proposal.acknowledge();
            continue;
        }
        size += own.iter().map(Entry::size).sum::<usize>();
        match proposal.subject() {
            Some(subject) => drop(subjects.insert(subject.to_owned())),
            None => follows_lagging = true,
        }
        entries.extend(own);
        batch.push(proposal);
    }
    entries
}
