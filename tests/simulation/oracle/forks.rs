//! A fork's book begins as a copy of its source's, so that the other checks hold across the fork.

use std::collections::BTreeSet;

use agentrun::{
    api::{AgentRunStatus, Reason},
    journal::{EffectKind, Fork, Record},
    util::ambient::Id,
};

use super::{Book, Effect, Oracle, Work};
use crate::{
    tally::Event,
    world::{Invariant::Forks, Origin, Site},
};

#[derive(Clone, Default)]
pub(super) struct Heritage {
    /// The source's payments that the fork must not make again.
    pub paid: BTreeSet<String>,
    repeat: BTreeSet<String>,
}

impl Book {
    fn position_of(&self, checkpoint: u64) -> Option<usize> {
        self.work
            .iter()
            .position(|work| matches!(work, Work::Checkpoint { number, .. } if *number == checkpoint))
    }

    fn effects_since(&self, checkpoint: u64) -> impl Iterator<Item = &String> {
        self.begun_after.iter().filter(move |(_, after)| **after >= checkpoint).map(|(key, _)| key)
    }
}

impl Oracle {
    /// A checkpoint, and the effects that have been begun since.
    pub fn pick_fork_point(&self) -> Option<(u64, Vec<String>)> {
        let book = self.books.values().next()?;
        let saved =
            (0..=book.last_checkpoint).filter(|number| *number == 0 || book.position_of(*number).is_some());
        let checkpoint = self.world.dice.pick(&saved.collect::<Vec<_>>());
        Some((checkpoint, book.effects_since(checkpoint).cloned().collect()))
    }

    /// The book of the journal `id`, after its first slot of its own.
    pub(super) fn enter_fork(&self, id: Id, claim: &Record, fork: &Fork) -> Book {
        let (site, wanted) = (self.world.site(&self.name).unwrap(), self.fork_from.as_ref().unwrap());
        let (Origin::ForkOf(source), Record::Claim { owner, ending }) = (&site.origin, claim) else {
            unreachable!()
        };
        let (pages, checkpoint) = (&source.oracle.lock().pages, wanted.checkpoint);
        let (source_id, last) = &pages[&(fork.origin.first.0 - 1)];
        let (_, then) = pages.values().find(|(_, book)| book.last_checkpoint >= checkpoint).unwrap();
        let kept = last.position_of(checkpoint).map_or(0, |position| position + 1);
        let is_first = self.pages.is_empty();
        self.require(is_first && id != *source_id && (kept > 0 || checkpoint == 0), Forks, || {
            format!(
                "the fork is made twice, under its source's id, or from a checkpoint that is gone: {fork:?}"
            )
        });

        let mut effects = last.effects.clone();
        effects.extend(last.brood.open().map(|key| (key, Effect::Unknown(EffectKind::Once, id))));
        let in_doubt = effects.iter().filter(|(_, it)| matches!(it, Effect::Unknown(..))).map(|(key, _)| key);
        let is_named = |key: &&String| {
            wanted
                .repeat
                .iter()
                .any(|it| it.strip_suffix('*').map_or(it == *key, |start| key.starts_with(start)))
        };
        let repeat: BTreeSet<_> =
            last.effects_since(checkpoint).chain(in_doubt).filter(is_named).cloned().collect();
        self.require(fork.repeat == repeat, Forks, || {
            format!("the fork repeats {:?}, and was told to repeat {repeat:?}", fork.repeat)
        });
        effects.retain(|key, _| !repeat.contains(key));

        let mut paid = BTreeSet::new();
        for (key, effect) in effects.iter_mut().filter(|(_, effect)| **effect != Effect::NotApplied) {
            let is_paid = source.provider.lock().has_paid(*source_id, key);
            if is_paid {
                site.provider.lock().inherit(id, key);
                paid.insert(key.clone());
            }
            if *effect != Effect::Applied {
                // The source's idempotency key is not the fork's, so no kind is safe to try again.
                *effect = Effect::Unknown(EffectKind::Once, id);
                self.world.count(Event::ForkInheritedDoubt);
            } else if last.begun_after[key] >= checkpoint {
                self.world.count(if is_paid { Event::ForkKeptPayment } else { Event::ForkKeptChild });
            }
        }
        self.world.count(Event::Forked);
        Book {
            owner: owner.clone(),
            ended: last.ended + u32::from(ending.is_some()),
            work: last.work[..kept].to_vec(),
            last_checkpoint: last.last_checkpoint,
            effects,
            answers: then.answers.clone(),
            brood: last.brood.for_a_fork(&repeat),
            inbox: then.inbox.for_a_fork(),
            heritage: Some(Heritage { paid, repeat }),
            ..Book::default()
        }
    }

    pub(super) fn enter_for_forks(&self, book: &mut Book, id: Id, record: &Record) {
        match record {
            Record::Intent(intent) => {
                let key = &intent.key;
                book.begun_after.insert(key.clone(), book.last_checkpoint);
                let Some(heritage) = &book.heritage else { return };
                self.require(!heritage.paid.contains(key), Forks, || {
                    format!("the fork begins {key} again, untold")
                });
                let of_source = self.world.sites()[0].oracle.lock().has_used(intent.idempotency_key);
                self.require(!of_source, Forks, || {
                    format!("the fork {id} has its source's idempotency key for {key}")
                });
                if heritage.repeat.contains(key) {
                    self.world.count(Event::ForkRepeatedEffect);
                }
            }
            Record::Bind(_) if book.heritage.is_some() && self.world.sites()[0].oracle.lock().is_purged() => {
                self.world.count(Event::ForkOutlivedSource);
            }
            _ => {}
        }
    }

    fn is_purged(&self) -> bool {
        self.books.values().all(|book| book.deleted)
    }

    fn has_used(&self, idempotency_key: Id) -> bool {
        let mut effects = self.pages.values().flat_map(|(_, book)| book.effects.values());
        effects.any(|effect| matches!(effect, Effect::Unknown(_, used) if *used == idempotency_key))
    }

    pub(super) fn show_for_forks(&self, site: &Site, status: &AgentRunStatus) {
        let (Origin::ForkOf(source), Some(wanted)) = (&site.origin, &self.fork_from) else { return };
        if status.has_reason(Reason::SourceRunning) {
            self.world.count(Event::ForkWaitedForSource);
        } else if status.has_reason(Reason::ForkRefused) {
            let may_prune = !self.world.settings.spec["retention"]["keepCheckpoints"].is_null();
            let source = source.oracle.lock();
            let book = source.books.values().next().unwrap();
            let is_gone =
                wanted.checkpoint > 0 && (may_prune || book.position_of(wanted.checkpoint).is_none());
            self.require(is_gone || book.deleted, Forks, || format!("for no reason: {}", status.summary()));
        }
    }
}
