//! Outputs that are too large for a status. They are a keyed value, and a placeholder takes their place in
//! the verdict, and so in the status. Both are part of the stored format.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use super::{Journal, Known};
use crate::{api::AgentRunStatus, util::ambient::Id};

/// The key of the value. An agent cannot write a key with a control character.
pub const OUTPUTS_KEY: &str = "\0outputs";
/// The one field of a placeholder.
const FIELD: &str = "agentrun.dev/outputsInJournal";
/// How much JSON the names in a placeholder may take.
const ROOM_FOR_NAMES: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
pub struct OutputsPlaceholder {
    bytes: usize,
    digest: Id,
    /// The names of the fields that are not null, which `spec.outputs.required` is checked against.
    pub fields: Vec<String>,
}

impl OutputsPlaceholder {
    /// The placeholder for these outputs. Both are JSON text.
    pub fn text_for(outputs: &str) -> String {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(outputs).unwrap_or_default();
        let mut size = 0;
        let fields = members.into_iter().filter(|(_, value)| value.get() != "null").map(|(name, _)| name);
        let fields = fields.take_while(|name| {
            size += json!(name).to_string().len() + 1;
            size <= ROOM_FOR_NAMES
        });
        let digest = Id::digest(&[outputs.as_bytes()]);
        json!({FIELD: Self { bytes: outputs.len(), digest, fields: fields.collect() }}).to_string()
    }

    /// The size of the outputs that it stands for.
    pub fn size(&self) -> usize {
        self.bytes
    }

    /// Whether a reader would take these outputs for a placeholder.
    pub fn resembles(outputs: &Value) -> bool {
        outputs.get(FIELD).is_some()
    }

    pub fn parse(outputs: &str) -> Option<Self> {
        Self::deserialize(serde_json::from_str::<Value>(outputs).ok()?.get(FIELD)?).ok()
    }

    pub fn in_status(status: &AgentRunStatus) -> Option<Self> {
        Self::parse(status.outputs.as_ref()?.text())
    }
}

impl Journal {
    /// The JSON text of the outputs that `placeholder` stands for.
    pub async fn read_outputs(
        &self,
        placeholder: &OutputsPlaceholder,
        known: Known,
        scratch: &Path,
    ) -> anyhow::Result<String> {
        let read = async {
            let history = self.load(known, scratch).await?;
            let value = history.keyed.get(OUTPUTS_KEY).context("it does not have them")?;
            let outputs = self.read(&history, *value).await?;
            ensure!(Id::digest(&[&outputs]) == placeholder.digest, "it has other ones");
            Ok(String::from_utf8(outputs.into())?)
        };
        read.await.context("cannot read the run's outputs from its journal")
    }

    /// The JSON text of the whole outputs of the run that has this status.
    pub async fn whole_outputs(
        &self,
        status: &AgentRunStatus,
        scratch: &Path,
    ) -> anyhow::Result<Option<String>> {
        match OutputsPlaceholder::in_status(status).zip(status.journal.as_ref()) {
            Some((placeholder, shown)) => {
                self.read_outputs(&placeholder, shown.into(), scratch).await.map(Some)
            }
            None => Ok(status.outputs.as_ref().map(|outputs| outputs.text().to_owned())),
        }
    }
}
