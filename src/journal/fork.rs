//! Begins a journal as a copy of another run's, rewound to a checkpoint.
//!
//! The source's slots keep their numbers, since records refer to each other by those. They are copied in a few
//! large packs, and so are its blobs, one by one. Only then is the fork's first slot of its own created, so a
//! fork exists whole or not at all. Everything before that is the same on each try, and safe to repeat.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Annotation, Cause, ChildEnd, Damage, Decision, EndReason, Ending, Entry, Error, Fork, Head, Journal,
    Known, Ledger, Next, OUTPUTS_KEY, Origin, Record, Request, RequestKind, Result, SlotNumber,
    fork_survey::Survey,
    format::{self, Header, Kind},
    load::{Batch, packs_named},
    slot::Slot,
};
use crate::{
    api::{AgentRun, DecisionAction, ForkFrom},
    util::{ambient::Id, blocking::off_thread},
};

/// A pack of inherited slots is closed once it holds this many bytes.
const FULL_PACK: usize = 1 << 20;
const PARALLEL_BLOBS: usize = 8;
/// More than can follow the slot with a run's outputs: the ends of its attempt and of its children, and decisions.
const SLOTS_AFTER_OUTPUTS: usize = 256;

/// What has come of a try at a fork.
#[derive(Clone, Debug)]
pub enum Forking {
    /// The journal exists now, whoever has made it.
    Done,
    SourceIsRunning,
    /// The fork cannot be made, for this reason.
    Refused(String),
}

/// The id of the journal that this object forks. It is not random, so that each try goes on from the last.
fn journal_id(run: &AgentRun) -> Id {
    Id::digest(&[b"fork", run.owner_id().as_bytes()])
}

impl Journal {
    /// Makes this journal the fork that `from` describes. `after` is the last slot of a deleted journal here, or 0.
    pub async fn fork(&self, run: &AgentRun, from: &ForkFrom, after: SlotNumber) -> Result<Forking> {
        match self.try_fork(run, from, after).await {
            Err(Error::Damaged(damage)) => {
                Ok(Forking::Refused(format!("its source cannot be read: {damage}")))
            }
            other => other,
        }
    }

    /// Deletes what unfinished tries at a fork have copied.
    pub async fn discard_fork(&self, run: &AgentRun) -> Result<()> {
        self.delete_with_own_folder(journal_id(run), Vec::new()).await
    }

    async fn try_fork(&self, run: &AgentRun, from: &ForkFrom, after: SlotNumber) -> Result<Forking> {
        let (id, source, number) = (journal_id(run), self.sibling(&from.run_id), from.checkpoint);
        let pinned = self.read_fork_point(id).await?;
        let head = match pinned {
            Some(known) => Some(source.head_as_of(known).await?),
            None => source.head(None).await?,
        };
        let Some(head) = head.filter(|head| !head.ledger.deleted) else {
            return Ok(Forking::Refused(format!(
                "the store has no run with the id {} in this namespace",
                from.run_id
            )));
        };
        let gone = || {
            Forking::Refused(format!(
                "checkpoint {number} was never written, or has been pruned or rewound over"
            ))
        };
        if head.has_agent() && from.allow_running != Some(true) {
            return Ok(Forking::SourceIsRunning);
        } else if !head.ledger.can_rewind_to(number, &head.progress) {
            return Ok(gone());
        }
        let survey = source.survey(&head, number).await?;
        let repeat = match survey.repeated(&from.repeat, &head) {
            Ok(repeat) => repeat,
            Err(why) => return Ok(Forking::Refused(why)),
        };
        if pinned.is_none() && self.pin_fork_point(id, head.known()).await? != head.known() {
            return Box::pin(self.try_fork(run, from, after)).await;
        }

        let mut base = self.inherit_slots(id, (&source, &head), after).await?;
        if !self.inherit_blobs(id, (&source, &head), &survey, number).await? {
            return Ok(gone());
        }
        let (signalled, mut messages) =
            (survey.ledger_then.signalled.clone(), survey.ledger_then.messages.clone());
        messages.values_mut().for_each(|counts| counts.accepted = counts.taken);
        base.ledger = Arc::new(Ledger { signalled, messages, ..Ledger::clone(&base.ledger) });
        let (first, now) = (base.slot.next(), self.ambient.now());
        let in_doubt = head.progress.unresolved.iter().filter(|(key, _)| !repeat.contains(*key));
        let ask = |(key, input): (&String, &Id)| {
            Request::new(id, first, (RequestKind::UnknownEffect, key, *input), head.ledger.attempt, now)
        };
        let fork = Fork {
            origin: Origin { run_id: from.run_id.clone(), checkpoint: number, first },
            unfinished: survey.unfinished_spawns().filter(|key| !repeat.contains(*key)).cloned().collect(),
            asks: in_doubt.map(ask).collect(),
            repeat,
        };
        self.write_input(&Head::empty(id, after), run).await?;
        let mut entries = first_entries(run, &head, fork, survey.step);
        for end in survey.uncopied.values() {
            entries.extend(self.inherit_outputs(id, end).await?.map(Entry::from));
        }
        self.write_slot(base.draft(entries, self.ambient.random_id(), now)?).await.map(|_| Forking::Done)
    }

    async fn read_fork_point(&self, id: Id) -> Result<Option<Known>> {
        let key = self.keys.fork_point(id);
        let known = self.read_object(key.clone(), None).await?.map(|json| serde_json::from_slice(&json));
        Ok(known.transpose().map_err(|_| Damage::corrupt(&key, "names no slot"))?)
    }

    /// Settles how much of the source is copied, and returns that. Two operators that copied different amounts
    /// would each create a first slot, under different numbers.
    async fn pin_fork_point(&self, id: Id, wanted: Known) -> Result<Known> {
        let (key, json) =
            (self.keys.fork_point(id), serde_json::to_vec(&wanted).map_err(std::io::Error::other)?);
        let header = Header::new(Kind::Blob, id, 0, Id::default());
        self.store.create(&key, format::encode(&header, &json, self.keyring.as_deref())?).await?;
        Ok(self.read_fork_point(id).await?.ok_or_else(|| Damage::corrupt(&key, "is gone"))?)
    }

    /// Every slot up to `head`, in order.
    async fn batches(&self, head: &Head) -> Result<stream::BoxStream<'_, Result<Batch>>> {
        self.all_slots(head, &packs_named(&self.store.list(&self.keys.packs(head.id)).await?)).await
    }

    async fn survey(&self, head: &Head, checkpoint: u64) -> Result<Survey> {
        let (mut survey, mut batches) = (Survey::new(checkpoint), self.batches(head).await?);
        let mut so_far = Head::empty(head.id, SlotNumber(head.ledger.first.0.saturating_sub(1)));
        while let Some(Batch { key, slots, .. }) = batches.try_next().await? {
            for slot in &slots {
                so_far = so_far.follow(&key, slot)?;
                survey.add(slot, &so_far);
            }
        }
        Ok(survey)
    }

    /// Copies the source's slots under the fork's id, and returns the head that the fork goes on from. Empty slots
    /// fill up to `after`, whose key is taken.
    async fn inherit_slots(
        &self,
        id: Id,
        (source, head): (&Journal, &Head),
        after: SlotNumber,
    ) -> Result<Head> {
        let mut pack = OpenPack { journal: self, id, first: head.ledger.first, slots: Vec::new(), len: 0 };
        let mut batches = source.batches(head).await?;
        while let Some(batch) = batches.try_next().await? {
            for slot in batch.slots {
                pack.add(Slot { header: Header { journal: id, ..slot.header }, ..slot }).await?;
            }
        }
        let mut end = Head { id, ledger_slot: SlotNumber(0), ..head.clone() };
        while end.slot < after {
            let filler = end.draft(Vec::new(), Id::digest(&[&end.write.0]), end.at)?;
            end = end.follow("a filler", &filler)?;
            pack.add(filler).await?;
        }
        pack.close().await.map(|()| end)
    }

    /// Copies blobs of another journal to the journal `id`. Returns the key of the first that is missing.
    async fn copy_blobs(
        &self,
        id: Id,
        (other, its_id): (&Journal, Id),
        blobs: BTreeSet<Id>,
    ) -> Result<Option<String>> {
        let copies = stream::iter(blobs).map(|blob| async move {
            let key = other.keys.blob(its_id, blob);
            match other.read_object(key.clone(), Some((its_id, blob))).await? {
                Some(content) => self.write_blob(id, blob, content).await.map(|()| None),
                None => Ok(Some(key)),
            }
        });
        let missing: Vec<_> = copies.buffered(PARALLEL_BLOBS).try_collect().await?;
        Ok(missing.into_iter().flatten().next())
    }

    /// Copies the large outputs of one of the source's children, which is deleted with the source. They are in
    /// blobs, and in one of its last slots. If they are lost already, an agent that asks for them escalates.
    async fn inherit_outputs(&self, id: Id, end: &ChildEnd) -> Result<Option<Record>> {
        let (child, (its_id, last)) = (self.sibling(&end.run_id), end.journal.unwrap_or_default());
        for number in (1..=last.0).rev().take(SLOTS_AFTER_OUTPUTS) {
            let slot = match child.read_slot(SlotNumber(number)).await {
                Ok(slot) if slot.header.journal == its_id => slot,
                Ok(_) | Err(Error::Damaged(_)) => break,
                Err(error) => return Err(error),
            };
            let outputs = slot.body.records.into_iter().find_map(|record| match record {
                Record::Put { key, value } if key == OUTPUTS_KEY => Some(value),
                _ => None,
            });
            if let Some(outputs) = outputs {
                let missing =
                    self.copy_blobs(id, (&child, its_id), outputs.blobs.iter().copied().collect()).await?;
                return Ok(missing.is_none().then_some(Record::ChildOutputs { child: end.child, outputs }));
            }
        }
        Ok(None)
    }

    /// Copies the source's blobs. Returns false if it has pruned the checkpoint meanwhile.
    async fn inherit_blobs(
        &self,
        id: Id,
        (source, head): (&Journal, &Head),
        survey: &Survey,
        checkpoint: u64,
    ) -> Result<bool> {
        let Some(key) = self.copy_blobs(id, (source, head.id), survey.blobs.clone()).await? else {
            return Ok(true);
        };
        // A blob may be missing only if nothing from the checkpoint on needs it.
        match source
            .head(Some(head.known()))
            .await?
            .filter(|now| now.progress.kept_from > 0 && !now.ledger.deleted)
        {
            Some(now) => Ok(checkpoint == 0 || now.progress.kept_from <= checkpoint),
            None => Err(Damage::corrupt(&key, "is missing, though the journal refers to it").into()),
        }
    }
}

/// Inherited slots that have not been written yet.
struct OpenPack<'a> {
    journal: &'a Journal,
    id: Id,
    first: SlotNumber,
    slots: Vec<Slot>,
    len: usize,
}

impl OpenPack<'_> {
    async fn add(&mut self, slot: Slot) -> Result<()> {
        if self.len + slot.content.len() > FULL_PACK {
            self.close().await?;
        }
        self.len += slot.content.len();
        self.slots.push(slot);
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        let Some(last) = self.slots.last().map(Slot::number) else { return Ok(()) };
        let version = self.slots.iter().map(|slot| slot.header.version).fold(format::FIRST_VERSION, u16::max);
        let header = Header { version, ..Header::new(Kind::Pack, self.id, self.first.0, Id::default()) };
        let (mut frames, keyring) = (Vec::new(), self.journal.keyring.clone());
        self.slots.drain(..).for_each(|slot| slot.put_frame(&mut frames));
        let object =
            off_thread(frames.len(), move || format::encode(&header, &frames, keyring.as_deref())).await??;
        let key = self.journal.keys.inherited_pack(self.id, &(self.first.0..=last.0));
        (self.first, self.len) = (last.next(), 0);
        Ok(self.journal.store.put(&key, object).await?)
    }
}

/// What the fork's first slot holds: the end of the source's attempt, the rewind, and the fork itself.
fn first_entries(run: &AgentRun, source: &Head, fork: Fork, step: Option<String>) -> Vec<Entry> {
    let ending = source.ledger.bound.as_ref().map(|_| {
        Box::new(Ending::uncharged(
            source.ledger.attempt,
            Cause::new(EndReason::Rewound, "the run was forked"),
            Next::Hold,
        ))
    });
    let rewind = Decision {
        checkpoint: Some(fork.origin.checkpoint),
        ..Decision::own(DecisionAction::Rewind, "the fork")
    };
    let mut entries: Vec<Entry> = vec![Record::Claim { owner: run.owner_id().to_owned(), ending }.into()];
    entries.push(Record::Decided(Box::new(rewind)).into());
    entries.extend(step.map(|step| Annotation { step: Some(step), ..Annotation::default() }.into()));
    entries.push(Record::Forked(Box::new(fork)).into());
    entries
}
