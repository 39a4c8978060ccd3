//! Everything that a journal holds, indexed for the runtime.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    ops::Range,
    path::Path,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Annotation, ChildIndex, Damage, Effects, Failures, Head, Messages, Outcome, Record, Result, SlotNumber,
    Turns, ValueId, Versioned,
    archive::Archive,
    format::MAX_CONTENT,
    slot::{FRAME_PREFIX_LEN, Slot},
    spool::Spool,
    step_input::RECENT_INPUTS,
    unsaved::UnsavedFailures,
    value::Values,
};
use crate::util::ambient::Id;

/// How many slots go into one write to the spool.
const SPOOLED_AT_ONCE: usize = 32;
/// How many of the latest large results are remembered, for a new one to build on.
const RECENT_RESULTS: usize = 8;
/// A shorter result is stored whole, and no other builds on it.
pub const SHORTEST_SHARED_RESULT: usize = 4 << 10;

/// The recorded result of a step that is not an effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedStep {
    pub input: Id,
    pub sent: Option<Id>,
    pub run: Id,
    pub result: ValueId,
    pub at: Timestamp,
    /// How long the result stays valid. Set only for an observation.
    pub max_age_ms: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedCheckpoint {
    pub number: u64,
    pub step: String,
    /// The checkpoint's state. A checkpoint is the last record of its commit, so a
    /// rewind goes to this position.
    pub state: ValueId,
}

/// One save of the workspace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedFiles {
    pub changes: ValueId,
    released: Vec<Id>,
    /// The changes list every file, so that earlier saves need not be read.
    is_whole: bool,
}

/// The last call at which the workspace is known to have matched its latest save.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum SavedWith {
    Step(String),
    Wait(String),
}

/// The in-memory index of a whole journal. The bytes of its values stay in the spool and in blobs.
#[derive(Serialize, Deserialize)]
pub struct History {
    pub head: Head,
    /// The checkpoints that a rewind can go to, oldest first.
    pub checkpoints: Vec<RecordedCheckpoint>,
    pub steps: Versioned<RecordedStep>,
    pub effects: Effects,
    pub failures: Failures,
    pub turns: Turns,
    pub children: ChildIndex,
    pub messages: Messages,
    pub unsaved_failures: UnsavedFailures,
    /// The clients' notes, by the result that each came with.
    pub notes: HashMap<ValueId, String>,
    /// The observations whose age made the runtime refuse an effect, and that have not run again since.
    pub stale: HashSet<String>,
    /// What `/v1/values` holds.
    pub keyed: Versioned<ValueId>,
    pub files: Vec<RecordedFiles>,
    pub saved_with: Option<SavedWith>,
    pub bundles: HashMap<Id, ValueId>,
    /// The workspace changes that the current attempt ended with. They count only if the run succeeds.
    final_files: Option<ValueId>,
    /// Where the latest baseline of the workspace ends.
    baseline: Option<ValueId>,
    /// The current attempt's calls that may be sent again, with the number that each was answered with.
    pub calls: HashMap<Id, u64>,
    /// When an agent last wrote before the current attempt began.
    pub paused_since: Option<Timestamp>,
    /// The size of all progress events.
    pub events_size: usize,
    /// The id, the slot and the depth of the latest inputs that others can build on, oldest first.
    pub(super) recent_inputs: VecDeque<(u64, SlotNumber, u32)>,
    /// The latest large results of steps and effects, with their keys, oldest first.
    recent_results: VecDeque<(String, ValueId)>,
    last_agent_write: Option<Timestamp>,
    pub(super) values: Values,
    #[serde(skip)]
    pub(super) spool: Spool,
    #[serde(skip)]
    pub(super) archive: Archive,
    first: SlotNumber,
    /// Where in the spool each slot begins, and where the last one ends.
    offsets: Vec<u64>,
}

impl History {
    pub(super) fn new(id: Id, first: SlotNumber, scratch: &Path) -> std::io::Result<Self> {
        Ok(Self {
            head: Head::empty(id, SlotNumber(first.0.saturating_sub(1))),
            checkpoints: Vec::new(),
            steps: Versioned::default(),
            effects: Effects::default(),
            failures: Failures::default(),
            turns: Turns::default(),
            children: ChildIndex::default(),
            messages: Messages::default(),
            unsaved_failures: UnsavedFailures::default(),
            notes: HashMap::new(),
            stale: HashSet::new(),
            keyed: Versioned::default(),
            files: Vec::new(),
            saved_with: None,
            bundles: HashMap::new(),
            final_files: None,
            baseline: None,
            calls: HashMap::new(),
            paused_since: None,
            events_size: 0,
            recent_inputs: VecDeque::new(),
            recent_results: VecDeque::new(),
            last_agent_write: None,
            archive: Archive::default(),
            values: Values::default(),
            spool: Spool::new(scratch)?,
            first,
            offsets: vec![0],
        })
    }

    pub(super) fn first(&self) -> SlotNumber {
        self.first
    }

    /// Whether an agent has saved any work. Until one has, a new attempt may start
    /// from different initial files.
    pub fn has_files_to_restore(&self) -> bool {
        self.files.iter().any(|files| Some(files.changes) > self.baseline)
            || (self.baseline.is_some() && self.head.progress.steps > 0)
    }

    /// The saves that make up the workspace: the last one that lists every file, and those after it.
    pub fn saves_to_apply(&self) -> &[RecordedFiles] {
        &self.files[self.files.iter().rposition(|save| save.is_whole).unwrap_or(0)..]
    }

    /// The latest large results that can still be replayed, newest first. Their blobs have not been pruned.
    pub fn recent_results(&self) -> impl Iterator<Item = ValueId> {
        let is_current = |(key, result): &&(String, ValueId)| {
            self.steps.get(key).is_some_and(|step| step.result == *result)
                || self.effects.get(key).is_some_and(|effect| effect.outcome == Outcome::Applied(*result))
        };
        self.recent_results.iter().rev().filter(is_current).map(|(_, result)| *result)
    }

    /// Whether some of the value's bytes, or of those that it builds on, are in blobs.
    pub fn is_in_blobs(&self, value: ValueId) -> bool {
        self.values.chain(value).has_blobs
    }

    /// Whether the positions in an index that was read from a snapshot fit together.
    pub(super) fn is_consistent(&self) -> bool {
        let longest = (FRAME_PREFIX_LEN + MAX_CONTENT) as u64;
        let is_in_its_slot = |(id, inline): (ValueId, Range<u64>)| {
            self.spooled(id.0.0, id.0.0)
                .is_some_and(|slot| slot.start <= inline.start && inline.end <= slot.end)
        };
        self.first.0.checked_add(self.offsets.len() as u64) == self.head.slot.0.checked_add(2)
            && self.offsets.first() == Some(&0)
            && self
                .offsets
                .windows(2)
                .all(|pair| pair[1].checked_sub(pair[0]).is_some_and(|len| len <= longest))
            && self.values.inline_ranges().all(is_in_its_slot)
    }

    pub fn len_of(&self, value: ValueId) -> usize {
        self.values.len_of(value)
    }

    /// The part of the spool that holds the slots from `first` to `last`.
    pub(super) fn spooled(&self, first: u64, last: u64) -> Option<Range<u64>> {
        let offset =
            |slot: u64| self.offsets.get(usize::try_from(slot.checked_sub(self.first.0)?).ok()?).copied();
        Some(offset(first)?..offset(last.checked_add(1)?)?)
    }

    pub(super) fn apply(&mut self, key: &str, slot: &Slot) -> Result<()> {
        self.apply_all(key, std::slice::from_ref(slot))
    }

    pub(super) fn apply_all(&mut self, key: &str, slots: &[Slot]) -> Result<()> {
        let mut frames = Vec::new();
        for slots in slots.chunks(SPOOLED_AT_ONCE) {
            frames.clear();
            slots.iter().for_each(|slot| slot.put_frame(&mut frames));
            self.spool.write(self.spooled_len(), &frames)?;
            slots.iter().try_for_each(|slot| self.index_slot(key, slot))?;
        }
        Ok(())
    }

    pub(super) fn spooled_len(&self) -> u64 {
        self.offsets.last().copied().unwrap_or_default()
    }

    /// Indexes the records of `slot`, which must be the next unindexed slot in the spool.
    fn index_slot(&mut self, key: &str, slot: &Slot) -> Result<()> {
        let head = self.head.follow(key, slot)?;
        let start = self.spooled_len();
        let end = start + (FRAME_PREFIX_LEN + slot.content.len()) as u64;
        let mut inline = start + (FRAME_PREFIX_LEN + slot.inline_at) as u64;
        for (position, record) in (0..).zip(&slot.body.records) {
            let id = ValueId(slot.number(), position);
            if let Record::Unknown(skipped) = record {
                let after = inline.checked_add(skipped.inline as u64).filter(|after| *after <= end);
                inline =
                    after.ok_or_else(|| Damage::corrupt(key, "has fewer bytes than its records claim"))?;
                continue;
            }
            if let Some(stored) = record.value() {
                let len = self.values.add(id, stored, inline).filter(|len| inline + *len as u64 <= end);
                inline += len.ok_or_else(|| {
                    Damage::corrupt(
                        key,
                        "holds a value that cannot be put together within the limit of 1 GiB",
                    )
                })? as u64;
            }
            self.failures.apply(record, id, self.head.ledger.attempt, &self.effects);
            self.unsaved_failures.apply(record, &self.effects);
            self.effects.apply(record, id, slot.body.at);
            self.turns.apply(record, id, self.head.ledger.attempt);
            self.children.apply(record, id);
            self.messages.apply(record, id);
            self.index(record, id, slot.body.at);
        }
        slot.body.annotations.iter().for_each(|annotation| self.index_annotation(annotation, slot.number()));
        let pruned =
            self.checkpoints.partition_point(|checkpoint| checkpoint.number < head.progress.kept_from);
        self.checkpoints.drain(..pruned);
        self.offsets.push(end);
        self.head = head;
        Ok(())
    }

    fn index_annotation(&mut self, annotation: &Annotation, slot: SlotNumber) {
        let about = annotation.of.map(|position| ValueId(slot, position));
        if annotation.whole
            && let Some(save) = self.files.iter_mut().rfind(|save| Some(save.changes) == about)
        {
            save.is_whole = true;
        }
        self.events_size += annotation.events_size();
        self.calls.extend(annotation.call.map(|call| (call, 0)));
        self.recent_inputs.extend(annotation.input.as_ref().and_then(|it| Some((it.id?, slot, it.depth))));
        self.recent_inputs.drain(..self.recent_inputs.len().saturating_sub(2 * RECENT_INPUTS));
    }

    fn index(&mut self, record: &Record, value: ValueId, at: Timestamp) {
        if let Record::Step { note: Some(note), .. } | Record::Applied { note: Some(note), .. } = record {
            self.notes.insert(value, note.clone());
        }
        if let Record::Step { key, result, .. } | Record::Applied { key, result, .. } = record
            && result.len >= SHORTEST_SHARED_RESULT
        {
            self.recent_results.push_back((key.clone(), value));
            self.recent_results.drain(..self.recent_results.len().saturating_sub(RECENT_RESULTS));
        }
        match (record, self.files.last()) {
            (Record::Files { .. }, _) => self.saved_with = None,
            (Record::Step { key, .. } | Record::Applied { key, .. }, Some(_)) => {
                self.saved_with = Some(SavedWith::Step(key.clone()));
            }
            // Not every wait saves the files.
            (Record::Asked { request, .. }, Some(files)) if files.changes.0 == value.0 => {
                self.saved_with = Some(SavedWith::Wait(request.key.clone()));
            }
            _ => {}
        }
        match record {
            Record::Claim { ending: Some(ending), .. } => {
                let succeeds = matches!(ending.next, super::Next::Succeed { .. });
                let changes = self.final_files.take().filter(|_| succeeds);
                return self.files.extend(changes.map(|changes| RecordedFiles {
                    changes,
                    released: Vec::new(),
                    is_whole: false,
                }));
            }
            Record::Claim { .. } | Record::Tombstone | Record::Message(_) | Record::ChildrenEnded(_) => {
                return;
            }
            Record::Forked(fork) => {
                let point = self.last_checkpoint_position();
                self.effects.fork(fork, point, at);
                return self.messages.forget_after(point);
            }
            Record::Decided(decision) => {
                return decision.checkpoint.into_iter().for_each(|number| self.rewind(number));
            }
            Record::Bind(_) => {
                self.calls.clear();
                self.paused_since = self.last_agent_write;
            }
            Record::Checkpoint { number, step, call, .. } => {
                self.checkpoints.push(RecordedCheckpoint {
                    number: *number,
                    step: step.clone(),
                    state: value,
                });
                self.calls.extend(call.map(|call| (call, *number)));
            }
            Record::Step { key, input, sent, run, max_age_ms, .. } => {
                let step = RecordedStep {
                    input: *input,
                    sent: *sent,
                    run: *run,
                    result: value,
                    at,
                    max_age_ms: *max_age_ms,
                };
                self.steps.set(key, value, Some(step));
                self.stale.remove(key);
                self.calls.insert(*run, 1);
            }
            Record::Applied { run, .. } => drop(self.calls.insert(*run, 1)),
            Record::Stale(keys) => self.stale.extend(keys.iter().cloned()),
            Record::Baseline => self.baseline = Some(value),
            Record::Call(call) => drop(self.calls.insert(*call, 0)),
            Record::Put { key, .. } => self.keyed.set(key, value, Some(value)),
            Record::Delete { key } => self.keyed.set(key, value, None),
            Record::Bundle { id, final_files, .. } => {
                self.bundles.insert(*id, value);
                self.final_files = final_files.then_some(value);
            }
            Record::Files { released, .. } => {
                self.files.push(RecordedFiles { changes: value, released: released.clone(), is_whole: false })
            }
            _ => {}
        }
        // A write in a later slot shows that the agent had not ended, so its final files are not final.
        self.final_files.take_if(|files| files.0 != value.0);
        self.last_agent_write = Some(at);
    }

    fn last_checkpoint_position(&self) -> ValueId {
        self.checkpoints.last().map_or(ValueId(SlotNumber(0), 0), |checkpoint| checkpoint.state)
    }

    fn rewind(&mut self, number: u64) {
        self.checkpoints.retain(|checkpoint| checkpoint.number <= number);
        let point = self.last_checkpoint_position();
        self.steps.rewind(point);
        self.failures.rewind(point);
        self.turns.rewind(point);
        self.effects.rewind(point);
        self.keyed.rewind(point);
        self.saved_with = None;
        self.files.retain(|files| files.changes <= point || Some(files.changes) < self.baseline);
    }

    /// Returns, once each, the blobs that nothing needs from the oldest kept checkpoint on. Nothing can come
    /// to need them again, so it does not matter how late, or by whom, they are deleted.
    pub(crate) fn take_dead_blobs(&mut self) -> Vec<Id> {
        let pruning = self.head.progress.kept_from > 0 && self.values.has_blobs();
        let Some(point) = self.checkpoints.first().map(|oldest| oldest.state).filter(|_| pruning) else {
            return Vec::new();
        };
        let earlier = self.files.iter().filter(|files| files.changes <= point);
        let released: HashSet<&Id> = earlier.flat_map(|files| &files.released).collect();
        let needed = (self.checkpoints.iter().map(|checkpoint| checkpoint.state))
            .chain(self.steps.since(point).map(|step| step.result))
            .chain(self.keyed.since(point).copied())
            .chain(self.effects.results())
            .chain(self.turns.values())
            .chain(self.children.values())
            .chain(self.files.iter().map(|files| files.changes))
            .chain(
                self.bundles
                    .iter()
                    .filter(|(id, value)| !released.contains(id) || Some(**value) < self.baseline)
                    .map(|(_, value)| *value),
            );
        self.values.take_blobs_outside(needed)
    }
}
