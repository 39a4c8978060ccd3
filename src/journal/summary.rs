//! One small object beside each journal, with which a run can be listed after its AgentRun is gone. It is
//! part of the stored format. No resume reads it, and a journal may lack it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::{Damage, Head, Journal, Next, Result, Usage};
use crate::{
    api::{AgentRun, Phase},
    util::ambient::Id,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Summary {
    pub journal: Id,
    /// The name of the last AgentRun that owned the journal. It is empty if that is not known.
    pub name: String,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub created: Option<Timestamp>,
    /// The UID of the AgentRun that owns this one.
    pub parent: Option<String>,
    /// The final phase. Without one, `updated` and `usage` are out of date, and only the journal has them.
    pub result: Option<Phase>,
    /// When the run finished, or else when its journal was last written.
    pub updated: Timestamp,
    pub usage: Usage,
    /// Whether the journal's data has been removed.
    pub pruned: bool,
}

impl Summary {
    pub fn of(run: &AgentRun, head: &Head) -> Self {
        let parent = run.owner_references().iter().find(|owner| owner.kind == "AgentRun");
        let named = Self {
            name: run.name_any(),
            labels: run.labels().clone(),
            created: run.creation_timestamp().map(|time| time.0),
            parent: parent.map(|parent| parent.uid.clone()),
            ..Self::default()
        };
        named.as_of(head)
    }

    /// The summary, with all that the journal itself says taken from `head`.
    pub fn as_of(self, head: &Head) -> Self {
        let (ledger, usage) = (&head.ledger, head.progress.usage.clone());
        let (result, updated) = head.result().map_or((None, head.at), |(phase, at)| (Some(phase), at));
        Self { journal: head.id, uid: ledger.owner.clone(), result, updated, usage, ..self }
    }
}

impl Head {
    /// The run's final phase and when it was reached, if the run has finished.
    pub fn result(&self) -> Option<(Phase, Timestamp)> {
        if let Some(cancelled) = &self.ledger.cancelled {
            return Some((Phase::Cancelled, cancelled.at));
        }
        let last = self.ledger.last()?;
        match last.ending.next {
            Next::Succeed { .. } => Some((Phase::Succeeded, last.at)),
            Next::Fail => Some((Phase::Failed, last.at)),
            _ => None,
        }
    }
}

impl Journal {
    pub async fn write_summary(&self, summary: &Summary) -> Result<()> {
        let json = serde_json::to_vec(summary).map_err(std::io::Error::other)?;
        self.write_object(&self.keys.summary(), (summary.journal, Id::default()), json.into()).await
    }

    pub async fn read_summary(&self) -> Result<Option<Summary>> {
        let key = self.keys.summary();
        let json = self.read_object(key.clone(), None).await?;
        let summary = json.map(|json| serde_json::from_slice(&json)).transpose();
        Ok(summary.map_err(|error| Damage::corrupt(&key, format_args!("is no summary: {error}")))?)
    }
}
