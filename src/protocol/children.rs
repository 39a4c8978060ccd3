//! Spawning children, and what a wait for them gives.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    capped,
    fields::{CallDuration, Counters, Name, TryId},
    raw_json::RawJson,
    steps::{AbandonedSteps, Stop},
};
use crate::{api::Phase, journal::Usage, util::ambient::Id};

/// A run to start, which the calling run owns.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SpawnRequest {
    #[schemars(with = "Name")]
    pub key: String,
    /// The child's `spec.input`: any JSON up to 256 KiB and 32 levels deep, with integers that fit 64 bits.
    /// Whoever can see AgentRuns can read it.
    pub input: Option<RawJson>,
    /// A PodTemplate that `spec.children.templates` lists. The default is the run's own template.
    #[schemars(length(max = 253))]
    pub template: Option<String>,
    /// What to reserve for the child. Of each budget that this leaves out, it gets an equal share.
    pub budget: Option<ChildBudget>,
    /// How many children are about to be spawned, this one included. They and the run itself share what is left
    /// of its budget. The default is as many as `spec.children.max` still allows.
    #[schemars(with = "Option<u64>", range(min = 1))]
    pub among: Option<u32>,
    /// The child starts only once fewer than this many earlier ones of its group are unfinished.
    #[schemars(with = "Option<u64>", range(min = 1))]
    pub limit: Option<u32>,
    /// The name of the group that `limit` is for. At most 64 groups may have unfinished children.
    #[schemars(with = "Option<Name>")]
    pub group: Option<String>,
    /// As in the `begin` of an effect.
    #[schemars(with = "Option<TryId>")]
    pub within: Option<Id>,
    /// As in the `begin` of an effect.
    #[schemars(with = "Option<Name>")]
    pub task: Option<String>,
    /// As in the `begin` of an effect.
    #[serde(default, deserialize_with = "capped::list")]
    #[schemars(with = "Vec<TryId>", length(max = 64))]
    pub answers: Vec<Id>,
    /// As in the `begin` of an effect.
    #[serde(default, deserialize_with = "capped::list")]
    #[schemars(with = "Vec<TryId>", length(max = 64))]
    pub follows: Vec<Id>,
    /// As in the `begin` of an effect.
    pub outruns: Option<AbandonedSteps>,
}

/// A child's `spec.budget`, as far as it is taken from its parent's.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ChildBudget {
    #[serde(default, deserialize_with = "capped::usage")]
    #[schemars(with = "Counters")]
    pub usage: Usage,
    pub active_time: Option<CallDuration>,
}

/// The child, or the order to exit.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(tag = "action", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum SpawnReply {
    /// The child is in the journal, by this call or an earlier one, and will be run.
    #[schemars(title = "Spawned")]
    Spawned {
        /// The child's run id, which is also the name of its AgentRun.
        run_id: String,
    },
    /// The attempt is over. Finish the steps under way, for up to 10 minutes, and exit.
    #[schemars(title = "Stop")]
    Stop(Stop),
}

/// How a child has ended.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChildResult {
    #[schemars(with = "Name")]
    pub key: String,
    /// The child's run id.
    pub run_id: String,
    /// `Succeeded`, `Failed` or `Cancelled`. A child that is escalated has not ended.
    #[schemars(with = "String")]
    pub phase: Phase,
    /// The reason in its status.
    pub reason: String,
    /// The cause, for a person.
    pub message: String,
    /// What it gave to `complete`, byte for byte, or null.
    pub outputs: RawJson,
    /// What it and its own children have used.
    #[schemars(extend("additionalProperties" = {"type": "number", "format": "double", "minimum": 0}))]
    pub usage: Usage,
}

/// The run that has spawned this one.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Parent {
    /// The parent's run id.
    pub run_id: String,
    /// The key that this run was spawned with.
    #[schemars(with = "Name")]
    pub key: String,
    /// 1 for a child of a run that is no child itself.
    #[schemars(with = "u64", range(min = 1))]
    pub depth: u32,
}
