//! Values: an agent's bytes, stored as what is new since an earlier value.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
};

use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    Damage, Entry, Journal, Record, Result, SlotNumber, ValueId, delta,
    spool::Spool,
    stored::{BLOB_LEN, Stored},
};
use crate::util::{
    ambient::Id,
    blocking::{heavy, off_thread},
    buffer::Buffer,
};

/// New bytes up to this many go in the slot itself.
pub(super) const MAX_INLINE: usize = 512 << 10;
const PARALLEL_BLOBS: usize = 4;
/// Pieces that begin within one window of this many bytes of the spool are read together.
const SPOOL_WINDOW: u64 = 64 << 10;
/// The most pieces in memory at once. Versions that each repeat the last can cut a value into one per byte.
const MAX_PIECES: usize = 1 << 20;
/// The most shared ranges in a chain of versions. Each range can add two pieces,
/// which a read follows through all later versions.
const MAX_CHAINED_RANGES: usize = 1 << 18;

/// Beyond the first few, a value has at most one earlier version for this many of its bytes, so that following them
/// costs about as much as copying it.
const BYTES_PER_VERSION: usize = 64;
const LEAST_DEPTH: usize = 16;

/// A value whose blobs are in the store, ready to be named by a record.
#[derive(Clone, Debug)]
pub struct Staged {
    stored: Stored,
    inline: Bytes,
}

impl Staged {
    /// An estimate of how many bytes the value adds to a slot.
    pub fn size(&self) -> usize {
        self.inline.len() + self.stored.size()
    }

    pub fn entry(&self, record: impl FnOnce(Stored) -> Record) -> Entry {
        Entry { record: record(self.stored.clone()), inline: self.inline.clone() }
    }
}

/// An earlier value that a new one may share bytes with.
pub struct Base {
    pub id: ValueId,
    pub bytes: Bytes,
    pub chain: Chain,
}

/// The totals of a value and of all the earlier versions that it builds on.
#[derive(Clone, Copy, Default)]
pub struct Chain {
    new_bytes: usize,
    ranges: usize,
    /// How many values it has.
    depth: usize,
    pub has_blobs: bool,
}

impl Chain {
    /// Whether a value of `len` bytes may build on this chain. Starting a new chain once most of this one is
    /// dead bytes bounds what a resume reads, and at most doubles what is stored.
    fn may_grow_to(self, len: usize) -> bool {
        self.new_bytes <= 2 * len + MAX_INLINE
            && self.ranges < MAX_CHAINED_RANGES
            && self.depth <= LEAST_DEPTH + len / BYTES_PER_VERSION
    }
}

struct Located {
    stored: Stored,
    /// The offset of the value's inline bytes in the spool.
    offset: u64,
    chain: Chain,
}

/// Every value of a journal, without its bytes.
#[derive(Default)]
pub struct Values {
    all: HashMap<ValueId, Located>,
    /// The values whose blobs have not been pruned.
    with_blobs: Vec<ValueId>,
}

/// `len` bytes to copy to `to` in the value being read.
#[derive(Clone, Copy)]
struct Piece {
    to: usize,
    from: u64,
    len: usize,
}

/// Where each byte of a part of one value is.
#[derive(Default)]
pub struct Sources {
    spooled: Vec<Piece>,
    in_blobs: BTreeMap<Id, Vec<Piece>>,
}

impl Values {
    /// Indexes a value. Returns how many inline bytes it has, or `None` if its description is invalid.
    pub fn add(&mut self, id: ValueId, stored: &Stored, offset: u64) -> Option<usize> {
        let (base_len, mut chain) = match stored.base {
            Some(base) => self.all.get(&base).map(|base| (base.stored.len, base.chain))?,
            None => (0, Chain::default()),
        };
        if !stored.is_valid(base_len) {
            return None;
        }
        chain.new_bytes += stored.new_len();
        chain.ranges += stored.shared.len();
        chain.depth += 1;
        chain.has_blobs |= !stored.blobs.is_empty();
        self.all.insert(id, Located { stored: stored.clone(), offset, chain });
        self.with_blobs.extend((!stored.blobs.is_empty()).then_some(id));
        Some(stored.inline_len())
    }

    pub fn len_of(&self, id: ValueId) -> usize {
        self.all.get(&id).map_or(0, |value| value.stored.len)
    }

    /// Each value, with the part of the spool that holds its inline bytes.
    pub fn inline_ranges(&self) -> impl Iterator<Item = (ValueId, Range<u64>)> {
        let end = |value: &Located| value.offset.saturating_add(value.stored.inline_len() as u64);
        self.all.iter().map(move |(id, value)| (*id, value.offset..end(value)))
    }

    /// The slots whose inline bytes the value may be made of.
    pub fn slots_of(&self, id: ValueId) -> impl Iterator<Item = SlotNumber> {
        let located = |id| Some((id, self.all.get(&id)?));
        let chain = std::iter::successors(located(id), move |(_, value)| located(value.stored.base?));
        chain.filter(|(_, value)| value.stored.inline_len() > 0).map(|(id, _)| id.0)
    }

    pub fn has_blobs(&self) -> bool {
        !self.with_blobs.is_empty()
    }

    /// Returns, once each, the blobs of every value that is neither needed nor a base of one that is.
    pub fn take_blobs_outside(&mut self, needed: impl Iterator<Item = ValueId>) -> Vec<Id> {
        let mut live = HashSet::new();
        for value in needed {
            let mut next = Some(value);
            while let Some(id) = next.filter(|id| live.insert(*id)) {
                next = self.all.get(&id).and_then(|value| value.stored.base);
            }
        }
        let dead = self.with_blobs.extract_if(.., |id| !live.contains(id));
        dead.filter_map(|id| self.all.get(&id)).flat_map(|value| value.stored.blobs.clone()).collect()
    }

    pub fn chain(&self, id: ValueId) -> Chain {
        self.all.get(&id).map(|value| value.chain).unwrap_or_default()
    }

    /// Follows `part` back from version to version until each piece has reached its stored bytes. Returns
    /// `None` if there are too many pieces, which a part of at most `MAX_PIECES` bytes never has.
    pub fn sources(&self, id: ValueId, part: Range<usize>) -> Option<Sources> {
        let (mut next, mut sources) = (self.all.get(&id), Sources::default());
        let mut wanted = vec![Piece { to: part.start, from: part.start as u64, len: part.len() }];
        let mut found = 0;
        while let Some(value) = next.filter(|_| !wanted.is_empty()) {
            let segments = value.stored.segments();
            for piece in std::mem::take(&mut wanted) {
                let (start, end) = (piece.from as usize, piece.from as usize + piece.len);
                let first = segments.partition_point(|segment| segment.at + segment.len <= start);
                for segment in segments[first..].iter().take_while(|segment| segment.at < end) {
                    let at = start.max(segment.at);
                    let len = end.min(segment.at + segment.len) - at;
                    let part = Piece {
                        to: piece.to + at - start,
                        from: (segment.from + at - segment.at) as u64,
                        len,
                    };
                    if segment.shared {
                        wanted.push(part)
                    } else {
                        sources.add(value, part)
                    }
                    found += usize::from(!segment.shared);
                    if found + wanted.len() > MAX_PIECES {
                        return None;
                    }
                }
            }
            next = value.stored.base.and_then(|base| self.all.get(&base));
        }
        Some(sources)
    }
}

/// In a snapshot, the values are a list in the order of the journal. Reading it checks each one again.
impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut all: Vec<_> = self.all.iter().collect();
        all.sort_unstable_by_key(|(id, _)| **id);
        serializer.collect_seq(all.into_iter().map(|(id, value)| (id, &value.stored, value.offset)))
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let (mut values, mut last) = (Self::default(), None);
        for (id, stored, offset) in Vec::<(ValueId, Stored, u64)>::deserialize(deserializer)? {
            if last.replace(id) >= Some(id) || values.add(id, &stored, offset).is_none() {
                return Err(serde::de::Error::custom("it has a value that cannot be put together"));
            }
        }
        Ok(values)
    }
}

impl Sources {
    /// Moves every piece towards the start by `by` bytes, for a read of a part that begins there.
    pub fn shifted(mut self, by: usize) -> Self {
        self.spooled.iter_mut().chain(self.in_blobs.values_mut().flatten()).for_each(|piece| piece.to -= by);
        self
    }

    fn add(&mut self, value: &Located, mut piece: Piece) {
        if value.stored.blobs.is_empty() {
            self.spooled.push(Piece { from: value.offset + piece.from, ..piece });
            return;
        }
        while piece.len > 0 {
            let (index, within) = (piece.from as usize / BLOB_LEN, piece.from as usize % BLOB_LEN);
            let len = piece.len.min(BLOB_LEN - within);
            self.in_blobs.entry(value.stored.blobs[index]).or_default().push(Piece {
                to: piece.to,
                from: within as u64,
                len,
            });
            piece = Piece { to: piece.to + len, from: piece.from + len as u64, len: piece.len - len };
        }
    }
}

/// The bytes of `value` that are not shared, in chunks of at most `BLOB_LEN`. A chunk that is contiguous in
/// `value` is usually not copied.
fn new_bytes(stored: &Stored, value: &Bytes) -> impl Iterator<Item = Bytes> + use<> {
    let segments = stored.segments().into_iter().filter(|segment| !segment.shared);
    let mut parts: std::collections::VecDeque<Bytes> =
        segments.map(|s| value.slice(s.at..s.at + s.len)).collect();
    std::iter::from_fn(move || {
        if let Some(part) = parts.front_mut().filter(|part| part.len() > BLOB_LEN) {
            return Some(part.split_to(BLOB_LEN));
        }
        if parts.len() == 1 {
            return parts.pop_front();
        }
        let mut chunk = BytesMut::new();
        while let Some(part) = parts.front_mut().filter(|_| chunk.len() < BLOB_LEN) {
            chunk.extend_from_slice(&part.split_to(part.len().min(BLOB_LEN - chunk.len())));
            if part.is_empty() {
                parts.pop_front();
            }
        }
        (!chunk.is_empty()).then(|| chunk.freeze())
    })
}

/// Copies pieces from the spool into `value`. A state that grew by small steps has a piece in each slot, so
/// neighbouring pieces are read together.
fn read_spooled(spool: &Spool, mut pieces: Vec<Piece>, value: &mut [u8]) -> std::io::Result<()> {
    pieces.sort_unstable_by_key(|piece| piece.from);
    let end = |piece: &Piece| piece.from + piece.len as u64;
    let mut window = Vec::new();
    for near in pieces.chunk_by(|a, b| a.from / SPOOL_WINDOW == b.from / SPOOL_WINDOW) {
        if let [piece] = near {
            spool.read(piece.from, &mut value[piece.to..][..piece.len])?;
            continue;
        }
        let start = near[0].from;
        window.resize((near.iter().map(end).max().unwrap_or(start) - start) as usize, 0);
        spool.read(start, &mut window)?;
        for piece in near {
            value[piece.to..][..piece.len]
                .copy_from_slice(&window[(piece.from - start) as usize..][..piece.len]);
        }
    }
    Ok(())
}

impl Journal {
    /// Prepares a value for a record: finds what it shares with `base`, and uploads what is not inlined.
    pub(super) async fn stage(
        &self,
        journal: Id,
        value: Bytes,
        base: Option<Base>,
        most_inline: usize,
    ) -> Result<Staged> {
        let mut stored = Stored { len: value.len(), ..Stored::default() };
        if let Some(base) = base.filter(|base| base.chain.may_grow_to(value.len())) {
            let new = value.clone();
            stored.shared =
                off_thread(value.len() / 8, move || delta::shared_ranges(&base.bytes, &new)).await?;
            // A little boilerplate is left to the compression, since a base makes each read go further.
            if stored.new_len() > value.len() - value.len() / 8 {
                stored.shared.clear();
            }
            stored.base = (!stored.shared.is_empty()).then_some(base.id);
        }
        let mut chunks = new_bytes(&stored, &value);
        if stored.new_len() <= most_inline {
            return Ok(Staged { inline: chunks.next().unwrap_or_default(), stored });
        }
        let uploads = stream::iter(chunks).map(|chunk| async move {
            let id = self.ambient.random_id();
            self.write_blob(journal, id, chunk).await.map(|()| id)
        });
        stored.blobs = uploads.buffered(PARALLEL_BLOBS).try_collect().await?;
        Ok(Staged { stored, inline: Bytes::new() })
    }

    /// Puts a value of `len` bytes together, in parts if `sources` finds too many pieces for one.
    pub(super) async fn gather(
        &self,
        (journal, spool): (Id, &Spool),
        len: usize,
        sources: impl Fn(Range<usize>) -> Option<Sources>,
    ) -> Result<Bytes> {
        let (mut value, mut done, mut span) = (Buffer::zeroed(len), 0, len);
        while done < len {
            let end = len.min(done + span);
            match heavy(len, || sources(done..end)) {
                Some(sources) => {
                    self.fill(journal, spool, sources, value.filled()).await?;
                    done = end;
                }
                None => span /= 2,
            }
        }
        Ok(value.freeze())
    }

    async fn fill(&self, journal: Id, spool: &Spool, sources: Sources, value: &mut [u8]) -> Result<()> {
        heavy(value.len(), || read_spooled(spool, sources.spooled, value))?;
        let mut blobs =
            stream::iter(sources.in_blobs)
                .map(|(id, pieces)| async move {
                    self.read_blob(journal, id).await.map(|blob| (id, blob, pieces))
                })
                .buffer_unordered(PARALLEL_BLOBS);
        while let Some((id, blob, pieces)) = blobs.try_next().await? {
            for piece in pieces {
                let bytes = blob.get(piece.from as usize..piece.from as usize + piece.len);
                let bytes =
                    bytes.ok_or_else(|| Damage::corrupt(&self.keys.blob(journal, id), "is too short"))?;
                value[piece.to..][..piece.len].copy_from_slice(bytes);
            }
        }
        Ok(())
    }
}
