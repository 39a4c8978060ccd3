//! The inputs of steps, kept for people to read. Replay goes by digests, and needs none of this.
//!
//! [`RecordedInput`] is part of the stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{SlotNumber, delta::Shared};
use crate::util::ambient::Id;

/// The most that is kept of one input. Of a longer one, half of this is its start and half its end.
pub const LONGEST_INPUT: usize = 256 << 10;
/// How many inputs a new one is compared with. Each conversation of an agent needs one.
pub(super) const RECENT_INPUTS: usize = 16;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordedInput {
    /// The text that `shared` does not cover, in order.
    pub(super) text: String,
    /// A digest of the whole text, by which later inputs name this one. A short input has none.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) id: Option<u64>,
    /// The slot and the id of the input that `shared` refers to.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) base: Option<(SlotNumber, u64)>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) shared: Vec<Shared>,
    /// How many bases there are, one behind the other.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) depth: u32,
    /// How many bytes were left out of the middle.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted: usize,
}

/// An input within the limit.
#[derive(Clone)]
pub struct InputText {
    pub(super) text: Arc<str>,
    pub(super) omitted: usize,
}

pub(super) fn id_of(text: &str) -> u64 {
    Id::digest(&[text.as_bytes()]).number()
}

impl InputText {
    pub fn new(json: &str) -> Self {
        if json.len() <= LONGEST_INPUT {
            return Self { text: json.into(), omitted: 0 };
        }
        let head = &json[..json.floor_char_boundary(LONGEST_INPUT / 2)];
        let tail = &json[json.ceil_char_boundary(json.len() - LONGEST_INPUT / 2)..];
        let omitted = json.len() - head.len() - tail.len();
        Self { text: format!("{head}\n[{omitted} bytes are not recorded]\n{tail}").into(), omitted }
    }

    pub fn size(&self) -> usize {
        self.text.len()
    }

    /// The input as one that builds on no other.
    pub fn whole(&self) -> RecordedInput {
        RecordedInput { text: self.text.to_string(), omitted: self.omitted, ..RecordedInput::default() }
    }
}

impl RecordedInput {
    pub(super) fn size(&self) -> usize {
        self.text.len() + 24 * self.shared.len()
    }

    /// The whole text, given that of the base. `None` if the two do not fit together.
    pub(super) fn apply_to(&self, base: &str) -> Option<String> {
        let (mut whole, mut own) = (String::new(), self.text.as_str());
        for range in &self.shared {
            let (before, rest) = own.split_at_checked(range.at.checked_sub(whole.len())?)?;
            whole.extend([before, base.get(range.from..range.from.checked_add(range.len)?)?]);
            own = Some(rest).filter(|_| whole.len() <= 2 * LONGEST_INPUT)?;
        }
        Some(whole + own).filter(|whole| self.id.is_none_or(|id| id == id_of(whole)))
    }
}
