//! What a run observes of its parent and its children. Each is read from the other's AgentRun alone.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use kube::ResourceExt;

use crate::{
    api::{AgentRun, Phase, status_of},
    handoff::Lineage,
    journal::{Allowance, ChildEnd, Known, SlotNumber, SlotSet},
    util::{ambient::Id, text},
};

/// How many names of escalated runs a status has.
pub(super) const NAMES_SHOWN: usize = 3;
const LONGEST_MESSAGE: usize = 512;

/// A run's children, each by the journal and the slot that spawned it.
pub type ChildViews = BTreeMap<(Id, SlotNumber), Arc<ChildView>>;

#[derive(Clone, Debug, Default)]
pub struct Family {
    pub order: ParentOrder,
    pub children: ChildViews,
    /// Why a child could not be created in this pass.
    pub obstacle: Option<String>,
}

/// What a parent needs to know about one child. It stays the same while the child merely makes progress.
#[derive(Debug, Default, PartialEq)]
pub struct ChildView {
    /// How it has ended, as far as its status says, and when.
    pub end: Option<(ChildEnd, Option<Timestamp>)>,
    /// How many of it and the runs below it are escalated, and the names of some.
    pub escalated: (u32, Vec<String>),
}

impl ChildView {
    pub fn of(child: &AgentRun, lineage: &Lineage) -> Self {
        let status = status_of(child);
        if let Some(phase) = status.phase.filter(|phase| phase.is_final()) {
            let usage = status.spent.as_ref().map(|spent| spent.usage.clone()).unwrap_or_default();
            let end = ChildEnd {
                child: lineage.slot,
                run_id: child.run_id().to_owned(),
                phase,
                reason: status.reason.clone().unwrap_or_default(),
                message: text::head(status.summary(), LONGEST_MESSAGE),
                outputs: status.outputs.as_ref().map(|outputs| outputs.text().to_owned()),
                journal: status.journal.as_ref().map(Known::from).map(|known| (known.id, known.slot)),
                used: Allowance { usage, active_ms: 0 },
                released: lineage.reserved.clone(),
            };
            return Self { end: Some((end, status.finished_at.as_ref().map(|at| at.0))), ..Self::default() };
        }
        let below = status.children.clone().unwrap_or_default();
        let own = (status.phase == Some(Phase::Escalated)).then(|| child.name_any());
        let count = below.escalated.saturating_add(own.is_some().into());
        Self {
            end: None,
            escalated: (count, own.into_iter().chain(below.escalated_names).take(NAMES_SHOWN).collect()),
        }
    }
}

/// What a child needs to know about its parent. The default stands for one that does not exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParentView {
    journal: Option<Id>,
    result: Option<Phase>,
    is_suspended: bool,
    cancelling: SlotSet,
}

/// What its parent's state means for a child.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum ParentOrder {
    #[default]
    GoOn,
    /// The child is suspended, for this reason.
    Hold(String),
    /// The child is to be cancelled. The first text says by whom, and the second why.
    Cancel(String, &'static str),
}

impl ParentView {
    pub fn of(parent: Option<&AgentRun>) -> Self {
        let Some(parent) = parent.filter(|parent| parent.metadata.deletion_timestamp.is_none()) else {
            return Self::default();
        };
        let status = status_of(parent);
        let cancelling =
            status.children.as_ref().and_then(|children| children.cancelling.as_ref()?.parse().ok());
        Self {
            journal: status.journal.as_ref().map(|shown| Known::from(shown).id),
            result: status.phase.filter(|phase| phase.is_final()),
            is_suspended: parent.spec.suspend || status.phase == Some(Phase::Suspended),
            cancelling: cancelling.unwrap_or_default(),
        }
    }

    /// A child without its parent is held and not ended: the parent may be created again, or restored from a backup.
    pub fn order_for(&self, child: &Lineage) -> ParentOrder {
        let parent = format!("its parent {}", child.parent);
        match self.result {
            _ if self.journal != Some(child.journal) => ParentOrder::Hold(format!(
                "{parent} is gone; it goes on if that is created again with its journal"
            )),
            Some(Phase::Cancelled) => ParentOrder::Cancel(parent, "that was cancelled"),
            Some(_) => ParentOrder::Cancel(parent, "that has ended"),
            None if self.cancelling.contains(child.slot) => {
                ParentOrder::Cancel(parent, "its agent asked for that")
            }
            None if self.is_suspended => ParentOrder::Hold(format!("{parent} is suspended")),
            None => ParentOrder::GoOn,
        }
    }
}
