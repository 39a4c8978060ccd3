//! Everything that a journal holds, indexed for the runtime.

use std::{collections::HashMap, ops::Range, path::Path};

use jiff::Timestamp;

use super::{
    Damage, Head, Record, Result, SlotNumber, ValueId,
    slot::{FRAME_PREFIX_LEN, Slot},
    spool::Spool,
    value::Values,
};
use crate::ambient::Id;

#[derive(Clone, Debug)]
pub struct RecordedStep {
    pub input: Id,
    pub run: Id,
    pub result: ValueId,
    pub at: Timestamp,
}

#[derive(Clone, Debug)]
pub struct RecordedCheckpoint {
    pub number: u64,
    pub step: String,
    pub state: ValueId,
}

pub struct History {
    pub head: Head,
    /// The latest checkpoint.
    pub checkpoint: Option<RecordedCheckpoint>,
    /// The latest result of each step.
    pub steps: HashMap<String, RecordedStep>,
    /// The current attempt's calls that may be sent again, with the checkpoint that each wrote.
    pub calls: HashMap<Id, Option<u64>>,
    /// When an agent last wrote before the current attempt began.
    pub paused_since: Option<Timestamp>,
    last_agent_write: Option<Timestamp>,
    pub(super) values: Values,
    pub(super) spool: Spool,
    first: SlotNumber,
    /// Where in the spool each slot begins, and where the last one ends.
    offsets: Vec<u64>,
}

impl History {
    pub(super) fn new(id: Id, first: SlotNumber, scratch: &Path) -> std::io::Result<Self> {
        Ok(Self {
            head: Head::empty(id, SlotNumber(first.0.saturating_sub(1))),
            checkpoint: None,
            steps: HashMap::new(),
            calls: HashMap::new(),
            paused_since: None,
            last_agent_write: None,
            values: Values::default(),
            spool: Spool::new(scratch)?,
            first,
            offsets: vec![0],
        })
    }

    pub(super) fn first(&self) -> SlotNumber {
        self.first
    }

    /// The part of the spool that holds the slots from `first` to `last`.
    pub(super) fn spooled(&self, first: u64, last: u64) -> Option<Range<u64>> {
        let offset =
            |slot: u64| self.offsets.get(usize::try_from(slot.checked_sub(self.first.0)?).ok()?).copied();
        Some(offset(first)?..offset(last + 1)?)
    }

    pub(super) fn apply(&mut self, key: &str, slot: &Slot) -> Result<()> {
        let head = self.head.follow(key, slot)?;
        let start = self.offsets.last().copied().unwrap_or_default();
        let frame = slot.frame();
        self.spool.write(start, &frame)?;
        let end = start + frame.len() as u64;
        let mut inline = start + (FRAME_PREFIX_LEN + slot.inline_at) as u64;
        for (position, record) in (0..).zip(&slot.body.records) {
            let id = ValueId(slot.number(), position);
            if let Some(stored) = record.value() {
                let len = self.values.add(id, stored, inline).filter(|len| inline + *len as u64 <= end);
                inline += len
                    .ok_or_else(|| Damage::corrupt(key, "holds a value that cannot be put together"))?
                    as u64;
            }
            self.index(record, id, slot.body.at);
        }
        self.offsets.push(end);
        self.head = head;
        Ok(())
    }

    fn index(&mut self, record: &Record, value: ValueId, at: Timestamp) {
        match record {
            Record::Claim { .. } | Record::Tombstone => return,
            Record::Bind(_) => {
                self.calls.clear();
                self.paused_since = self.last_agent_write;
            }
            Record::Checkpoint { number, step, call, .. } => {
                self.checkpoint =
                    Some(RecordedCheckpoint { number: *number, step: step.clone(), state: value });
                self.calls.extend(call.map(|call| (call, Some(*number))));
            }
            Record::Step { key, input, run, .. } => {
                self.steps.insert(key.clone(), RecordedStep { input: *input, run: *run, result: value, at });
            }
            Record::StepFailed { run, .. } => {
                self.calls.insert(*run, None);
            }
            Record::Verdict(_) => {}
        }
        self.last_agent_write = Some(at);
    }
}
