//! A child's place in its tree, as its annotation holds it. Later releases must read this.

use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::{
    api::{AgentRun, names::LINEAGE_ANNOTATION},
    journal::{Allowance, SlotNumber},
    util::ambient::Id,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lineage {
    /// The parent's name.
    pub parent: String,
    pub parent_run_id: String,
    /// The parent's journal, and the slot of it that spawned the child. A parent that is created again has them too.
    pub journal: Id,
    pub slot: SlotNumber,
    pub key: String,
    /// 1 for a child of the root.
    pub depth: u32,
    /// The run id and the journal of the run at the top.
    pub root: (String, Id),
    /// What the parent has reserved for the child, whatever the child's spec says by now.
    pub reserved: Allowance,
}

impl Lineage {
    /// `None` for a run that is no child.
    pub fn of(run: &AgentRun) -> Option<Self> {
        serde_json::from_str(run.annotations().get(LINEAGE_ANNOTATION)?).ok()
    }
}
