//! The records of a run's children, and their summary in the ledger. Part of the stored format, from format 2.
//!
//! A child is named by the slot that spawned it, and no slot spawns two.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{SlotNumber, SlotSet, Usage, terms::add_usage};
use crate::{
    api::{Budget, Phase},
    util::ambient::Id,
};

/// A spawn is an effect. Its key is this, and then the child's own.
pub const CHILD_KEY_PREFIX: &str = "child:";

/// An amount of the budgets that a tree of runs shares.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Allowance {
    #[serde(skip_serializing_if = "Usage::is_empty")]
    pub usage: Usage,
    /// In a child's own allowance, 0 means that there is no limit.
    pub active_ms: u64,
}

impl Allowance {
    pub fn add(&mut self, other: &Self) {
        add_usage(&mut self.usage, &other.usage, 1.0);
        self.active_ms = self.active_ms.saturating_add(other.active_ms);
    }

    /// Describes a budget that this, which children take, and the run's `own` use have spent together.
    pub fn spent_with(
        mut self,
        own: Self,
        budget: &Budget,
        (deadline, now): (Option<Timestamp>, Timestamp),
    ) -> Option<String> {
        let spent = |of: &Self| budget.spent(&of.usage, Duration::from_millis(of.active_ms), deadline, now);
        self.add(&own);
        spent(&own).or_else(|| Some(format!("{}, counting its children", spent(&self)?)))
    }

    /// Takes `other` away, down to nothing.
    pub fn subtract(&mut self, other: &Self) {
        add_usage(&mut self.usage, &other.usage, -1.0);
        self.usage.retain(|_, amount| *amount > 0.0);
        self.active_ms = self.active_ms.saturating_sub(other.active_ms);
    }
}

/// Children of which only `limit` may be unfinished at once. The others wait, and have no AgentRun yet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub id: Id,
    pub limit: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spawn {
    /// The slot that holds this record.
    pub child: SlotNumber,
    pub key: String,
    pub run_id: String,
    /// JSON text.
    pub input: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// What is reserved for the child, and is its budget.
    pub allowance: Allowance,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
}

/// How a child has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChildEnd {
    pub child: SlotNumber,
    pub run_id: String,
    pub phase: Phase,
    pub reason: String,
    pub message: String,
    /// JSON text, which may be an [`super::OutputsPlaceholder`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs: Option<String>,
    /// The id of the child's journal and its last slot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<(Id, SlotNumber)>,
    /// What the child and the runs below it have used.
    pub used: Allowance,
    /// Its allowance, less what it had passed on to children that have not ended.
    pub released: Allowance,
}

/// When a wait for children is over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(
    description = "- `all` have ended.\n- `first`: one has ended, and the others go on.\n- `race`: one has ended, and the others have been cancelled.\n- `cancelled`: those that had not ended have been cancelled."
)]
pub enum Until {
    #[default]
    All,
    First,
    // As soon as one has ended, this becomes `Cancelled`.
    Race,
    Cancelled,
}

/// The children that a request still waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Awaited {
    pub open: SlotSet,
    pub until: Until,
}

impl Awaited {
    /// Notes a child's end, and returns whether that ends the wait.
    pub(super) fn note_end(&mut self, child: SlotNumber) -> bool {
        let was_awaited = self.open.remove(child);
        if was_awaited && self.until == Until::Race {
            self.until = Until::Cancelled;
        }
        was_awaited && (self.open.is_empty() || self.until == Until::First)
    }
}

/// All that the operator needs to know of a run's children. Its size does not grow with their number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ChildLedger {
    pub spawned: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
    /// The children that have not ended, by group.
    pub open: Vec<(Option<Group>, SlotSet)>,
    pub reserved: Allowance,
    pub used: Allowance,
}

impl ChildLedger {
    pub fn is_empty(&self) -> bool {
        self.spawned == 0
    }

    pub fn unfinished(&self) -> usize {
        self.open.iter().map(|(_, slots)| slots.len()).sum()
    }

    pub fn all_open(&self) -> SlotSet {
        self.open.iter().flat_map(|(_, slots)| slots.iter()).collect()
    }

    pub fn is_open(&self, child: SlotNumber) -> bool {
        self.open.iter().any(|(_, slots)| slots.contains(child))
    }

    /// What the children take of their parent's budget: what has been used, and what is reserved.
    pub fn charged(&self) -> Allowance {
        let mut charged = self.used.clone();
        charged.add(&self.reserved);
        charged
    }

    pub(super) fn note_spawn(&mut self, spawn: &Spawn) {
        self.spawned = self.spawned.saturating_add(1);
        self.reserved.add(&spawn.allowance);
        match self.open.iter_mut().find(|(group, _)| *group == spawn.group) {
            Some((_, slots)) => slots.insert(spawn.child),
            None => self.open.push((spawn.group, [spawn.child].into_iter().collect())),
        }
    }

    /// A child that has ended already counts no second time.
    pub(super) fn note_end(&mut self, end: &ChildEnd) {
        if !self.open.iter_mut().any(|(_, slots)| slots.remove(end.child)) {
            return;
        }
        self.open.retain(|(_, slots)| !slots.is_empty());
        self.reserved.subtract(&end.released);
        self.used.add(&end.used);
        let count = match end.phase {
            Phase::Succeeded => &mut self.succeeded,
            Phase::Cancelled => &mut self.cancelled,
            _ => &mut self.failed,
        };
        *count = count.saturating_add(1);
    }
}
