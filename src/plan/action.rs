//! What the plan can tell its caller to do.

use std::time::Duration;

use super::{Finding, PodView};
use crate::{
    api::AgentRunStatus,
    journal::{Record, SlotNumber},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Save the status and end the pass. Reconcile again when something changes, or after this long.
    Rest(Box<AgentRunStatus>, Option<Duration>),
    /// Save the status, and call the plan again.
    Save(Box<AgentRunStatus>),
    /// Read everything afresh, the journal included.
    Observe,
    AddFinalizer,
    /// Remove the finalizer. The warning says what cleanup had to be left undone.
    RemoveFinalizer {
        warning: Option<String>,
    },
    /// Write the Lease by compare-and-swap, or create it. A new holder starts with no report.
    SetLease {
        holder: Option<String>,
        takeover: Option<Finding>,
    },
    /// Start a journal in the slot after this one.
    Begin {
        after: SlotNumber,
    },
    /// Try to append a record. If `mark` is set, the attempt may still be writing:
    /// write a takeover marker first.
    Append {
        record: Record,
        mark: bool,
    },
    /// Keep the pod's log beside the journal, and note its last lines.
    ReadOutput {
        pod: String,
    },
    /// Try to take a place under the run's concurrency key.
    TakePlace,
    /// Release the run's places under all concurrency keys.
    GiveUpPlaces,
    /// Create the pod of the journal's current attempt.
    CreatePod,
    DeletePod {
        name: String,
        uid: String,
    },
    /// Revoke the runtime's token.
    DropIdentity,
    /// Delete the data of a journal that ends in a tombstone.
    Purge,
    /// Write a decision's final status.
    Settle {
        uid: String,
        status: crate::api::AgentRunDecisionStatus,
    },
    DeleteRun,
}

impl PodView {
    pub(super) fn deletion(&self) -> Action {
        Action::DeletePod { name: self.name.clone(), uid: self.uid.clone() }
    }
}
