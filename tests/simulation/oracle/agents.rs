//! What an agent may be told, given what the slots hold.

use agentrun::api::DecisionAction;
use serde_json::Value;

use super::{Effect, Oracle, Work};
use crate::{machine::Tenant, program, tally::Event, world::Invariant::*};

impl Oracle {
    pub fn started(&mut self, pod: &Tenant) {
        let first = *self.journals.entry(pod.owner.clone()).or_insert(pod.journal);
        self.world.require(first == pod.journal, HonestResult, || {
            format!("{} starts from nothing, on another journal than its run's", pod.uid)
        });
        self.acknowledged(pod, "binding");
    }

    pub fn resumed(&mut self, pod: &Tenant, checkpoint: &Value) {
        self.started(pod);
        let Some(book) = self.book_of(pod) else { return };
        let expected = book.work.iter().rev().find_map(|work| match work {
            Work::Checkpoint { number, op, pod } => {
                Some((*number, program::state(*op, pod, self.world.settings.large)))
            }
            _ => None,
        });
        let given = checkpoint["number"].as_u64().zip(checkpoint["state"].as_str());
        self.require(
            given == expected.as_ref().map(|(number, state)| (*number, &**state)),
            Durability,
            || format!("{} does not resume from checkpoint {:?}", pod.uid, expected.as_ref().map(|it| it.0)),
        );
        if given.is_some() {
            self.world.count(Event::ResumedFromCheckpoint);
        }
    }

    /// No slot of a fenced pod is entered, so this also catches what is acknowledged to one.
    pub fn acknowledged(&self, pod: &Tenant, what: &str) {
        self.require(self.written.contains_key(&(pod.uid.clone(), what.to_owned())), Durability, || {
            format!("{what} is acknowledged to {}, and is in no slot", pod.uid)
        });
    }

    pub fn step_begun(&self, pod: &Tenant, key: &str, replayed: Option<&str>) {
        let Some(book) = self.book_of(pod) else { return };
        let recorded = book.step(key).map(|by| program::result(key, by, self.world.settings.long_results));
        let invariant = if replayed.is_some() { Durability } else { NothingRepeated };
        self.require(replayed == recorded.as_deref(), invariant, || {
            let given =
                replayed.map(|result| result.trim_matches(|it: char| it.is_ascii_digit() || it == ';'));
            format!("{key} is recorded by {:?}, and {} is given {given:?}", book.step(key), pod.uid)
        });
        if replayed.is_some() {
            self.world.count(Event::StepReplayed);
        }
    }

    pub fn value_read(&self, pod: &Tenant, wanted: &str, given: Option<&str>) {
        let Some(book) = self.book_of(pod) else { return };
        let last = book.work.iter().rev().find_map(|work| match work {
            Work::Value { key, put } if key == wanted => Some(put.as_ref()),
            _ => None,
        });
        let expected = last.flatten().map(|(op, by)| program::state(*op, by, self.world.settings.large));
        self.require(given == expected.as_deref(), Durability, || {
            format!("{} does not read {wanted} as {last:?} left it", pod.uid)
        });
        if given.is_some() {
            self.world.count(Event::ValueRead);
        }
    }

    pub fn told_to_perform(&mut self, pod: &Tenant, key: &str) {
        let entry = (pod.uid.clone(), key.to_owned());
        let intents = self.written.get(&entry).copied().unwrap_or_default();
        let told = self.told.entry(entry).or_default();
        *told += 1;
        let covered = *told <= intents;
        self.require(covered, NothingRepeated, || {
            format!("{} is told to perform {key}, and its intent is in no slot", pod.uid)
        });
    }

    pub fn payment_acknowledged(&self, pod: &Tenant, key: &str) {
        let effect = self.books[&pod.journal].effects.get(key);
        self.require(effect == Some(&Effect::Applied), Durability, || {
            format!("{key} is acknowledged to {}, and the slots have it as {effect:?}", pod.uid)
        });
    }

    pub fn answered(&self, pod: &Tenant, key: &str, approved: bool) {
        let answer = self.books[&pod.journal].answers.get(key);
        self.require(
            answer.is_some_and(|it| approved == (*it != DecisionAction::Reject)),
            HonestResult,
            || format!("{} is told that {key} is approved: {approved}; the slots have {answer:?}", pod.uid),
        );
    }

    /// A runtime reads an object in the folder of the packs.
    pub fn copy_read(&mut self, pod: &Tenant, is_snapshot: bool) {
        let is_bound = self.written.contains_key(&(pod.uid.clone(), "binding".to_owned()));
        if is_snapshot && !is_bound {
            self.on_snapshots.insert(pod.uid.clone());
            self.world.count(Event::SnapshotRead);
        } else if is_bound && self.on_snapshots.remove(&pod.uid) {
            self.world.count(Event::FetchedBehindSnapshot);
        }
    }

    pub fn agent_failed(&mut self, pod: &Tenant) {
        self.failed.insert(pod.uid.clone());
    }

    pub fn agent_finished(&mut self, pod: &Tenant) {
        self.books.get_mut(&pod.journal).unwrap().finished = true;
        self.finished.insert(pod.uid.clone());
    }
}
