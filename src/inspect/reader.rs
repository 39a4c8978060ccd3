//! One run's journal, loaded and indexed. The other files of this module add what can be read from it.

use std::{collections::HashMap, ops::Range};

use super::{
    bucket::Bucket,
    errors::{NotFound, Sensitive},
    timeline::{Entry, Kind, Timeline},
};
use crate::{
    api::AgentRun,
    gateway::Transcript,
    journal::{Head, History, Journal, NewSlots},
    user_input::fork::ForkArgs,
    util::blocking::heavy,
};

/// About how many bytes of JSON a slot has.
const USUAL_SLOT: usize = 1 << 10;

pub struct Reader {
    pub journal: Journal,
    pub history: History,
    pub(super) timeline: Timeline,
    _bucket: Bucket,
}

impl Reader {
    pub async fn open(bucket: Bucket, run: &AgentRun) -> anyhow::Result<Self> {
        let (journal, known) = bucket.journal_of(run)?;
        let history =
            journal.load(known, &std::env::temp_dir()).await.map_err(|error| bucket.explain(error))?;
        let mut timeline = Timeline::new(&history);
        heavy(history.head.slot.0 as usize * USUAL_SLOT, || timeline.catch_up(&history))?;
        Ok(Self { journal, history, timeline, _bucket: bucket })
    }

    /// Adds slots that [`Journal::poll`] has found after the reader's head.
    pub fn extend(&mut self, slots: NewSlots) -> anyhow::Result<()> {
        self.journal.extend(&mut self.history, slots)?;
        anyhow::ensure!(
            !self.history.head.ledger.deleted,
            NotFound("the run's journal has been deleted".into())
        );
        Ok(self.timeline.catch_up(&self.history)?)
    }

    pub fn is_sensitive(&self) -> bool {
        self.history.head.progress.sensitive
    }

    /// Fails if the run is sensitive and `reveal` is not set. `what` names what was asked for.
    pub(super) fn ensure_shown(&self, what: &'static str, reveal: bool) -> Result<(), Sensitive> {
        if self.is_sensitive() && !reveal { Err(Sensitive(what)) } else { Ok(()) }
    }

    /// How many entries the timeline has.
    pub fn entry_count(&self) -> usize {
        self.timeline.entries.len()
    }

    /// The first entry that is new or has changed since the timeline had `count` of them.
    pub fn changed_since(&self, count: usize) -> usize {
        self.timeline.changed_since(count)
    }

    /// As many of these entries as there are.
    pub fn entries(&self, range: Range<usize>, reveal: bool) -> Vec<Entry> {
        let entries = self.timeline.entries.iter().take(range.end).skip(range.start);
        entries.map(|entry| self.shown(entry, reveal)).collect()
    }

    pub(super) fn shown(&self, entry: &Entry, reveal: bool) -> Entry {
        let mut entry = entry.clone();
        if self.is_sensitive()
            && !reveal
            && matches!(entry.kind, Kind::StepFailed | Kind::ModelFailed | Kind::Failed)
        {
            entry.message = Some("(sensitive)".into());
        }
        if entry.kind == Kind::Checkpoint && entry.number < Some(self.history.head.progress.kept_from) {
            entry.reason = Some("Pruned".into());
        }
        entry
    }

    /// The effects that have happened, or may have, since checkpoint `number`. Fails unless a rewind can go
    /// to that checkpoint.
    pub fn effects_since(&self, number: u64) -> anyhow::Result<Vec<Entry>> {
        let head = &self.history.head;
        if !head.ledger.can_rewind_to(number, &head.progress) {
            anyhow::bail!("checkpoint {number} was never written, or has been pruned or rewound over");
        }
        let (mut effects, mut open) = (Vec::new(), HashMap::new());
        let mut is_later = number == 0;
        for entry in &self.timeline.entries {
            is_later |= entry.kind == Kind::Checkpoint && entry.number == Some(number);
            // An outcome settles only the try that is open. It does not undo an earlier, applied try.
            match entry.settles() {
                Some(applied) => {
                    let was_open = open.remove(&entry.key).is_some();
                    let counts = was_open || entry.kind == Kind::EffectApplied;
                    effects.extend((applied && counts && is_later).then_some(entry));
                }
                None if entry.kind == Kind::EffectBegun => {
                    open.insert(&entry.key, is_later.then_some(entry));
                }
                None => {}
            }
        }
        effects.extend(open.into_values().flatten());
        effects.sort_by_key(|entry| entry.index);
        Ok(effects.into_iter().cloned().collect())
    }

    /// Fails for a fork that would wait or be refused, so that no run is created for it.
    pub fn check_fork(&self, fork: &ForkArgs) -> anyhow::Result<()> {
        let head = &self.history.head;
        anyhow::ensure!(
            fork.allow_running || !head.has_agent(),
            "its agent is running, and the fork would not know of its later effects. Stop it first, or allow a running source"
        );
        self.history.check_repeats(fork.checkpoint, &fork.repeat)?.map_err(anyhow::Error::msg)
    }

    /// What a person should know before a fork, beside the effects that it crosses.
    pub fn fork_warnings(&self) -> Vec<String> {
        let Head { ledger, progress, .. } = &self.history.head;
        let (children, in_doubt) = (ledger.children.unfinished(), progress.unresolved.len());
        let warnings = [
            (
                !ledger.is_finished(),
                "The source has not finished. An effect that neither run has made yet may be made by both."
                    .into(),
            ),
            (
                in_doubt > 0,
                format!(
                    "The outcome of {in_doubt} of its effects is unknown, so the fork escalates until you resolve each."
                ),
            ),
            (
                children > 0,
                format!(
                    "{children} of its children have not ended. The fork does not run them again unless it is told to, and escalates for each."
                ),
            ),
        ];
        warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect()
    }

    pub async fn transcript(&self, reveal: bool) -> anyhow::Result<Transcript> {
        self.ensure_shown("transcript", reveal)?;
        Transcript::read(&self.journal, &self.history).await
    }
}
