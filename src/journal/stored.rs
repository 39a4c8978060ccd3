//! How a record describes its value. Part of the stored format.

use serde::{Deserialize, Serialize};

use super::{ValueId, delta::Shared};
use crate::util::ambient::Id;

/// The size of the blobs into which a value's new bytes are split if they do not fit in a slot.
pub const BLOB_LEN: usize = 4 << 20;
/// The longest value. It is above what the protocol accepts, and bounds what a reader allocates.
const MAX_VALUE_LEN: usize = 1 << 30;

/// How a value is put together. The bytes that `shared` does not cover are, in order, those of
/// `blobs` or, if there are none, the record's share of the slot's inline bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stored {
    pub len: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) base: Option<ValueId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) shared: Vec<Shared>,
    /// Each but the last holds `BLOB_LEN` bytes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) blobs: Vec<Id>,
}

/// A contiguous range of a value's bytes that has one source.
pub struct Segment {
    pub(super) at: usize,
    pub(super) len: usize,
    /// The segment's offset in the base value if it is shared, or else among the new bytes.
    pub(super) from: usize,
    pub(super) shared: bool,
}

impl Stored {
    /// An upper bound on the length of this description as JSON.
    pub(super) fn size(&self) -> usize {
        128 + 36 * (self.shared.len() + self.blobs.len())
    }

    /// How many of the slot's inline bytes belong to the value.
    pub(super) fn inline_len(&self) -> usize {
        if self.blobs.is_empty() { self.new_len() } else { 0 }
    }

    /// How many of the value's bytes are not shared with its base.
    pub(super) fn new_len(&self) -> usize {
        self.shared.iter().fold(self.len, |left, range| left.saturating_sub(range.len))
    }

    pub(super) fn segments(&self) -> Vec<Segment> {
        let mut segments = Vec::with_capacity(2 * self.shared.len() + 1);
        let (mut at, mut new) = (0, 0);
        for range in self.shared.iter().chain([&Shared { at: self.len, from: 0, len: 0 }]) {
            segments.push(Segment { at, len: range.at - at, from: new, shared: false });
            segments.push(Segment { at: range.at, len: range.len, from: range.from, shared: true });
            new += range.at - at;
            at = range.at + range.len;
        }
        segments.retain(|segment| segment.len > 0);
        segments
    }

    /// Whether the length, the shared ranges and the number of blobs are in bounds and consistent.
    pub(super) fn is_valid(&self, base_len: usize) -> bool {
        let fits = |start: usize, len, limit| start.checked_add(len).filter(|end| *end <= limit);
        let ordered = self.shared.iter().try_fold(0, |end, range| {
            fits(range.from, range.len, base_len)?;
            fits(range.at, range.len, self.len).filter(|_| range.at >= end)
        });
        self.len <= MAX_VALUE_LEN
            && ordered.is_some()
            && (self.blobs.is_empty() || self.blobs.len() == self.new_len().div_ceil(BLOB_LEN))
    }
}
