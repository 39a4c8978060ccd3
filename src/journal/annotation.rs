//! What a slot holds for people, and no resume needs. Part of the stored format.
//!
//! Annotations are a field of a slot and not records, so a release that does not know them passes over them.

use serde::{Deserialize, Serialize};

use super::RecordedInput;
use crate::util::ambient::Id;

/// More about one record of the slot, or a batch of progress events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Annotation {
    /// The position of the record that this is about. A batch of events has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of: Option<u32>,
    /// How long the step ran for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<RecordedInput>,
    /// For a rewind: the name of the checkpoint that it goes to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// For a save of the workspace: it lists every file, and not only those that have changed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub whole: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<ProgressEvent>,
    /// The id of the call that published the events, if that call may be sent again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<Id>,
}

/// Something that an agent tells those who follow its run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProgressEvent {
    #[serde(rename = "type")]
    pub kind: String,
    /// JSON text, as it was sent.
    pub data: String,
}

impl ProgressEvent {
    /// About how many bytes the event takes in a slot.
    pub fn size(&self) -> usize {
        self.kind.len() + self.data.len() + 24
    }
}

impl Annotation {
    pub fn events_size(&self) -> usize {
        self.events.iter().map(ProgressEvent::size).sum()
    }

    /// About how many bytes the annotation takes in a slot.
    pub(super) fn size(&self) -> usize {
        self.events_size() + self.input.as_ref().map_or(0, RecordedInput::size)
    }
}
