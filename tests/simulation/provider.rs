//! A payment provider. Its ledger owes nothing to the journal.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use agentrun::{journal::EffectKind, util::ambient::Id};
use tokio::time::Instant;

use crate::{
    machine::Tenant,
    tally::Event,
    world::{Invariant, World, say},
};

pub struct Payment {
    pub pod: Arc<Tenant>,
    pub key: String,
    pub kind: EffectKind,
    /// Heeded only for an idempotent effect.
    pub idempotency_key: String,
    /// What makes an effect keep to its timeout.
    pub expires: Option<Instant>,
}

/// A run that starts afresh, with a new journal, is a new customer.
#[derive(Default)]
pub struct Provider {
    paid: BTreeSet<(Id, String)>,
    idempotency_keys: BTreeSet<String>,
    /// For each payment, the last attempt that a person has barred from making it.
    barred: BTreeMap<(Id, String), u32>,
    /// Somebody has deleted slots, after which nothing is promised.
    pub excused: bool,
}

impl Provider {
    /// Returns whether the payment has been made.
    pub fn pay(&mut self, world: &World, payment: &Payment) -> bool {
        let Payment { pod, key, kind, .. } = payment;
        let entry = (pod.journal, key.clone());
        if *kind == EffectKind::Idempotent && self.idempotency_keys.contains(&payment.idempotency_key) {
            world.count(Event::PaymentDeduplicated);
            return true;
        }
        if payment.expires.is_some_and(|expires| expires <= Instant::now())
            || self.barred.get(&entry).is_some_and(|barred| pod.attempt <= *barred)
        {
            say!(world, "provider", "declines {key} from {}", pod.uid);
            return false;
        }
        say!(world, "provider", "pays {key} for {}", pod.uid);
        self.idempotency_keys.insert(payment.idempotency_key.clone());
        world.count(match kind {
            EffectKind::Idempotent => Event::IdempotentPaid,
            EffectKind::Reconcile => Event::ReconcilePaid,
            EffectKind::Once => Event::OncePaid,
        });
        let first = self.paid.insert(entry);
        world.require(first || self.excused, Invariant::NothingRepeated, || format!("{key} is paid twice"));
        true
    }

    /// A fork has paid what its source has.
    pub fn inherit(&mut self, journal: Id, key: &str) {
        self.paid.insert((journal, key.to_owned()));
    }

    pub fn has_paid(&self, journal: Id, key: &str) -> bool {
        self.paid.contains(&(journal, key.to_owned()))
    }

    pub fn require_paid(&self, world: &World, journal: Id, key: &str) {
        world.require(self.has_paid(journal, key), Invariant::HonestResult, || {
            format!("{key} counts as done, and was never paid")
        });
    }

    /// What a careful person does before saying that a payment was not made: an old agent, or a
    /// request that is still on its way, could otherwise make it yet.
    pub fn bar(&mut self, journal: Id, key: &str, up_to_attempt: u32) {
        let barred = self.barred.entry((journal, key.to_owned())).or_default();
        *barred = up_to_attempt.max(*barred);
    }
}
