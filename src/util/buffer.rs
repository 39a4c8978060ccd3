//! Memory for an agent's large values.
//!
//! Once glibc has freed a large block, it serves blocks of up to 32 MiB from its heap, where a growing state
//! never fits the hole left by its last version. An anonymous mapping is returned to the kernel when dropped.

use bytes::Bytes;
use memmap2::MmapMut;

/// The smallest buffer that is mapped. Below this size, reused heap memory is quicker than new pages.
const MAPPED_FROM: usize = 4 << 20;

pub enum Buffer {
    Heap(Vec<u8>),
    /// An anonymous mapping, and how many of its bytes are filled.
    Mapped(MmapMut, usize),
}

impl Buffer {
    /// An empty buffer. Only the part that gets filled takes physical memory.
    pub fn with_capacity(capacity: usize) -> Self {
        map(capacity).map_or_else(|| Self::Heap(Vec::with_capacity(capacity)), |pages| Self::Mapped(pages, 0))
    }

    pub fn zeroed(len: usize) -> Self {
        map(len).map_or_else(|| Self::Heap(vec![0; len]), |pages| Self::Mapped(pages, len))
    }

    pub fn extend_from_slice(&mut self, more: &[u8]) {
        match self {
            Self::Heap(bytes) => bytes.extend_from_slice(more),
            Self::Mapped(pages, len) => match pages.get_mut(*len..*len + more.len()) {
                Some(room) => {
                    room.copy_from_slice(more);
                    *len += more.len();
                }
                None => *self = Self::Heap([&pages[..*len], more].concat()),
            },
        }
    }

    pub fn filled(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped(pages, len) => &mut pages[..*len],
        }
    }

    pub fn freeze(self) -> Bytes {
        match self {
            Self::Heap(bytes) => bytes.into(),
            Self::Mapped(pages, len) => Bytes::from_owner(pages).slice(..len),
        }
    }
}

fn map(len: usize) -> Option<MmapMut> {
    let pages = (len >= MAPPED_FROM).then(|| MmapMut::map_anon(len))?.ok()?;
    // Huge pages cause far fewer page faults, where the kernel allows them.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    Some(pages)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_holds_what_was_added_whether_that_is_less_or_more_than_announced() {
        let part: Vec<u8> = (0..MAPPED_FROM / 2 + 1).map(|at| (at % 251) as u8).collect();
        for (capacity, parts) in [(0, 2), (MAPPED_FROM, 1), (MAPPED_FROM, 3), (2 * part.len(), 2)] {
            let mut buffer = Buffer::with_capacity(capacity);
            (0..parts).for_each(|_| buffer.extend_from_slice(&part));
            assert!(buffer.freeze() == part.repeat(parts));
        }
    }
}
