//! `spec.children` and `status.children` of an `AgentRun`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LocalRef;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Children {
    /// The PodTemplates that the agent may choose for a child, beside the run's own template.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub templates: Vec<LocalRef>,
    /// How many runs the whole tree may spawn in all. The next spawn escalates the run that asks for it.
    #[schemars(range(min = 1, max = 10_000))]
    pub max: u32,
    /// How many levels there may be below this run. With 1, its children can spawn none of their own.
    #[schemars(range(max = 8))]
    pub max_depth: u32,
}

impl Default for Children {
    fn default() -> Self {
        Self { templates: Vec::new(), max: 100, max_depth: 1 }
    }
}

impl Children {
    /// Says why a child may not have this PodTemplate, if it may not.
    pub fn check_template(&self, name: &str) -> Result<(), String> {
        let listed: Vec<_> = self.templates.iter().map(|template| template.name.as_str()).collect();
        match &listed[..] {
            listed if listed.contains(&name) => Ok(()),
            [] => Err(format!("the template {name:?} is not in spec.children.templates, which is empty")),
            _ => {
                Err(format!("the template {name:?} is not in spec.children.templates: {}", listed.join(", ")))
            }
        }
    }
}

/// Counts, so that the status does not grow with the number of children.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ChildrenStatus {
    /// How many the agent has spawned.
    pub spawned: u32,
    /// How many have not ended. Some may be waiting for their turn, and have no AgentRun yet.
    pub unfinished: u32,
    /// How many have succeeded.
    pub succeeded: u32,
    /// How many have failed.
    pub failed: u32,
    /// How many were cancelled.
    pub cancelled: u32,
    /// How many runs below this one, at any depth, are escalated.
    pub escalated: u32,
    /// The names of up to three of those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub escalated_names: Vec<String>,
    /// What the children that have ended have used, with their own children.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub usage: BTreeMap<String, f64>,
    /// What the others may use of spec.budget.usage.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reserved: BTreeMap<String, f64>,
    /// The children that the agent wants cancelled, by the slots that spawned them, such as 5-9,12.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancelling: Option<String>,
    /// Why a child cannot be created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<String>,
}

impl std::fmt::Display for ChildrenStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let counts = [
            (self.succeeded, "succeeded"),
            (self.failed, "failed"),
            (self.cancelled, "cancelled"),
            (self.unfinished, "unfinished"),
            (self.escalated, "escalated"),
        ];
        write!(f, "{} spawned", self.spawned)?;
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}
