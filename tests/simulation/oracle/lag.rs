//! Under `maxLag`, an agent is only so far ahead of the store, and what it loses is a suffix of its plain work.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::Oracle;
use crate::{machine::Tenant, tally::Event, world::Invariant::Lag};

/// One agent's lead over the store.
#[derive(Default)]
pub(super) struct Lead {
    /// The plain writes that it has been told are done, in order.
    acknowledged: Vec<(String, Instant)>,
    /// For each write, how many had been acknowledged when it was sent.
    follows: BTreeMap<String, usize>,
    /// How many must be in slots, since one that follows them is.
    due: usize,
    has_exited_ahead: bool,
}

impl Oracle {
    fn lead_of(&mut self, pod: &Tenant) -> Option<&mut Lead> {
        self.world.settings.max_lag?;
        Some(self.leads.entry(pod.uid.clone()).or_default())
    }

    /// The oldest of a pod's first `count` acknowledged writes that is in no slot.
    fn first_missing(&self, pod: &str, count: usize) -> Option<&(String, Instant)> {
        let mut first = self.leads.get(pod)?.acknowledged.iter().take(count);
        first.find(|(what, _)| !self.written.contains_key(&(pod.to_owned(), what.clone())))
    }

    /// Returns the time.
    pub fn sends(&mut self, pod: &Tenant, what: &str) -> Instant {
        if let Some(lead) = self.lead_of(pod) {
            lead.follows.insert(what.to_owned(), lead.acknowledged.len());
        }
        Instant::now()
    }

    pub fn acknowledged_plain(&mut self, pod: &Tenant, what: &str, sent: Instant) {
        let Some(max_lag) = self.world.settings.max_lag else { return self.acknowledged(pod, what) };
        // The runtime took this write after it was sent, and the oldest before that was acknowledged.
        if let Some((oldest, since)) = self.first_missing(&pod.uid, usize::MAX) {
            let lead = sent.saturating_duration_since(*since);
            self.require(lead <= max_lag, Lag, || {
                format!("with {what}, {} is {lead:?} ahead of the store, which lacks {oldest}", pod.uid)
            });
        }
        if !self.written.contains_key(&(pod.uid.clone(), what.to_owned())) {
            self.world.count(Event::AcknowledgedAhead);
        }
        let lead = self.lead_of(pod).unwrap();
        let was_held = sent.elapsed() > max_lag && !lead.acknowledged.is_empty();
        lead.acknowledged.push((what.to_owned(), Instant::now()));
        if was_held {
            self.world.count(Event::HeldToMaxLag);
        }
    }

    /// Returns how many writes the call must flush.
    pub fn flush_begins(&self, pod: &Tenant) -> usize {
        if self.first_missing(&pod.uid, usize::MAX).is_some() {
            self.world.count(Event::FlushedFirst);
        }
        self.leads.get(&pod.uid).map_or(0, |lead| lead.acknowledged.len())
    }

    pub fn flush_ends(&self, pod: &Tenant, count: usize, call: &str) {
        if let Some((missing, _)) = self.first_missing(&pod.uid, count) {
            self.require(false, Lag, || {
                format!("{call} is answered to {}, and has not flushed {missing}", pod.uid)
            });
        }
    }

    pub fn agent_exits(&mut self, pod: &Tenant) {
        if self.first_missing(&pod.uid, usize::MAX).is_some() {
            self.lead_of(pod).unwrap().has_exited_ahead = true;
        }
    }

    pub(super) fn enter_for_lag(&mut self, pod: &Tenant, what: &str) {
        if let Some(lead) = self.lead_of(pod) {
            lead.due = lead.due.max(lead.follows.get(what).copied().unwrap_or_default());
        }
    }

    /// A slot of this pod has been entered.
    pub(super) fn check_for_holes(&self, pod: &Tenant) {
        let due = self.leads.get(&pod.uid).map_or(0, |lead| lead.due);
        if let Some((missing, _)) = self.first_missing(&pod.uid, due) {
            self.require(false, Lag, || {
                format!("the slots of {} have a hole, where {missing} belongs", pod.uid)
            });
        }
    }

    /// The pod's attempt has ended.
    pub(super) fn check_what_is_lost(&self, pod: &str, succeeds: bool) {
        if let Some((missing, _)) = self.first_missing(pod, usize::MAX) {
            self.world.count(Event::SuffixLost);
            self.require(!succeeds, Lag, || format!("the attempt of {pod} succeeds, and has lost {missing}"));
        } else if succeeds && self.leads.get(pod).is_some_and(|lead| lead.has_exited_ahead) {
            self.world.count(Event::FlushedAfterExit);
        }
    }
}
