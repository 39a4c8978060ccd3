//! Caches the most recently written values of a kind, since new ones are likely to be stored as deltas of them.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::journal::{ValueId, Writer};

pub const RECENT_VALUES: usize = 16;
const RECENT_BYTES: usize = 8 << 20;

/// Each value's id and length, newest first. The newest is kept whatever its size.
#[derive(Default)]
pub struct RecentValues(VecDeque<(ValueId, usize)>);

impl RecentValues {
    pub fn add(&mut self, writer: &Writer, id: ValueId, bytes: Bytes) {
        let was_kept = writer.is_kept(id);
        self.0.retain(|(other, _)| *other != id);
        self.0.push_front((id, bytes.len()));
        let mut total = 0;
        let fitting = self.0.iter().take_while(|(_, len)| {
            total += len;
            total <= RECENT_BYTES
        });
        let keep = fitting.count().clamp(1, RECENT_VALUES);
        self.0.drain(keep..).for_each(|(old, _)| writer.forget(old));
        if !was_kept {
            writer.keep(id, bytes);
        }
    }
}
