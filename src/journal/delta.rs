//! Finds what a new version of a value shares with an old one.
//!
//! General delta codecs give opaque patches, which must be applied one by one: resuming after N
//! appends would copy the state N times. A list of copied ranges can be followed backwards
//! instead, so that each byte is read once.

use serde::{Deserialize, Serialize};

/// The `len` bytes at `at` in the new value are those at `from` in the old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[usize; 3]", into = "[usize; 3]")]
pub struct Shared {
    pub at: usize,
    pub from: usize,
    pub len: usize,
}

impl From<[usize; 3]> for Shared {
    fn from([at, from, len]: [usize; 3]) -> Self {
        Self { at, from, len }
    }
}

impl From<Shared> for [usize; 3] {
    fn from(shared: Shared) -> Self {
        [shared.at, shared.from, shared.len]
    }
}

/// The shortest range worth sharing. A shorter one costs more to describe than to store.
const MIN_RANGE_LEN: usize = 64;
/// How many bytes are hashed to find a candidate match.
const WINDOW: usize = 32;
/// The old value is sampled at about this many offsets at most, whatever its size.
const SAMPLES: usize = 1 << 14;
/// The limit on ranges found by searching, which bounds a record's size. The rest is stored as new bytes.
const MAX_RANGES: usize = 4096;

/// Finds the ranges that `new` shares with `old`. They are in order, and do not overlap in `new`.
pub fn shared_ranges(old: &[u8], new: &[u8]) -> Vec<Shared> {
    let prefix = common_prefix(old, new);
    let suffix = common_suffix(&old[prefix..], &new[prefix..]);
    let (old_end, new_end) = (old.len() - suffix, new.len() - suffix);
    let inner = search(&old[prefix..old_end], &new[prefix..new_end]);
    std::iter::once(Shared { at: 0, from: 0, len: prefix })
        .chain(inner.into_iter().map(|range| Shared {
            at: range.at + prefix,
            from: range.from + prefix,
            ..range
        }))
        .chain([Shared { at: new_end, from: old_end, len: suffix }])
        .filter(|range| range.len >= MIN_RANGE_LEN)
        .collect()
}

/// How much of `new` is likely to be in `earlier`: how many of a few samples of it are, and then how long a
/// start the two have in common. The start alone would end at a counter or a time.
pub fn likeness(earlier: &[u8], new: &[u8]) -> (usize, usize) {
    const SAMPLES: usize = 8;
    const SAMPLE_LEN: usize = 48;
    let samples = (0..SAMPLES).filter_map(|at| new[new.len() * at / SAMPLES..].get(..SAMPLE_LEN));
    let found = samples.filter(|sample| memchr::memmem::find(earlier, sample).is_some()).count();
    (found, common_prefix(earlier, new))
}

/// Finds matches as rsync does: samples `old` at even steps, and looks for a sample at each offset of `new`.
fn search(old: &[u8], new: &[u8]) -> Vec<Shared> {
    let mut found = Vec::new();
    if old.len() < MIN_RANGE_LEN || new.len() < MIN_RANGE_LEN {
        return found;
    }
    let step = MIN_RANGE_LEN.max(old.len() / SAMPLES);
    let mut samples = vec![0; (old.len() / step * 2).next_power_of_two()];
    let mask = samples.len() - 1;
    // Iterate backwards, so that the first of several equal samples wins: a match from it runs furthest.
    for from in (0..old.len() - WINDOW + 1).step_by(step).rev() {
        samples[fingerprint(&old[from..]) & mask] = from;
    }
    let (mut at, mut covered, mut misses) = (0, 0, 0);
    while at + WINDOW <= new.len() && found.len() < MAX_RANGES {
        let from = samples[fingerprint(&new[at..]) & mask];
        if old[from..from + WINDOW] == new[at..at + WINDOW] {
            let before = common_suffix(&old[..from], &new[covered..at]);
            let len = before + common_prefix(&old[from..], &new[at..]);
            if len >= MIN_RANGE_LEN {
                found.push(Shared { at: at - before, from: from - before, len });
                covered = at - before + len;
                (at, misses) = (covered, 0);
                continue;
            }
        }
        misses += 1;
        // Skip ahead in a long stretch of new bytes. Little is lost, as a match is extended backwards.
        at += if misses % (4 * step) == 0 { 1 + (at - covered) / 16 } else { 1 };
    }
    found
}

fn fingerprint(bytes: &[u8]) -> usize {
    let (words, _) = bytes[..WINDOW].as_chunks();
    let mixed = words.iter().fold(0u64, |sum, word| {
        (sum.rotate_left(29) ^ u64::from_le_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    });
    (mixed >> 40) as usize
}

/// Chunk sizes for finding a common prefix or suffix, largest first: slices compare at the speed of memcmp.
const STRIDES: [usize; 3] = [4096, 64, 1];

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    STRIDES.iter().fold(0, |same, &stride| {
        let pairs = a[same..].chunks_exact(stride).zip(b[same..].chunks_exact(stride));
        same + stride * pairs.take_while(|(a, b)| a == b).count()
    })
}

fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    STRIDES.iter().fold(0, |same, &stride| {
        let pairs = a[..a.len() - same].rchunks_exact(stride).zip(b[..b.len() - same].rchunks_exact(stride));
        same + stride * pairs.take_while(|(a, b)| a == b).count()
    })
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    fn noise(seed: u8, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
        bytes
    }

    #[test]
    fn changes_in_several_places_cost_only_their_own_size() {
        let (first, second) = (noise(1, 500_000), noise(2, 300_000));
        let old = [b"9", &first[..], b"],[", &second, b"]"].concat();
        let new = [b"10", &first[..], &noise(3, 2000), b"],[", &second, &noise(4, 70_000), b"]"].concat();
        let shared: usize = shared_ranges(&old, &new).iter().map(|range| range.len).sum();
        assert!(new.len() - shared < 72_100, "{} new bytes", new.len() - shared);
    }

    proptest! {
        #[test]
        fn ranges_are_ordered_and_true(
            alphabet in 1..=255u8,
            edits in vec((0..3000usize, 0..400usize, vec(any::<u8>(), 0..200)), 0..6),
        ) {
            let old: Vec<u8> = noise(0, 3000).iter().map(|byte| byte % alphabet).collect();
            let mut new = old.clone();
            for (at, removed, added) in edits {
                new.splice(at.min(new.len())..(at + removed).min(new.len()), added);
            }
            let mut end = 0;
            for range in shared_ranges(&old, &new) {
                prop_assert!(range.at >= end);
                end = range.at + range.len;
                prop_assert_eq!(&new[range.at..end], &old[range.from..][..range.len]);
            }
        }
    }
}
