//! A set of slot numbers, kept as ranges. Part of the stored format.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::SlotNumber;

/// More than a run can have children. It bounds what a damaged range can make a reader go through.
const MAX_LEN: u64 = 1 << 16;

/// Stored as text such as `5-9,12`. Children are spawned and end nearly in order, so that stays short.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct SlotSet(Vec<(u64, u64)>);

impl SlotSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|(first, last)| (last - first) as usize + 1).sum()
    }

    /// The slots, lowest first.
    pub fn iter(&self) -> impl Iterator<Item = SlotNumber> + use<'_> {
        self.0.iter().flat_map(|(first, last)| *first..=*last).map(SlotNumber)
    }

    /// The position of the first range that does not end before `slot`.
    fn position(&self, slot: u64) -> usize {
        self.0.partition_point(|(_, last)| *last < slot)
    }

    pub fn contains(&self, SlotNumber(slot): SlotNumber) -> bool {
        self.0.get(self.position(slot)).is_some_and(|(first, _)| *first <= slot)
    }

    pub fn insert(&mut self, slot: SlotNumber) {
        if !self.contains(slot) {
            self.0.insert(self.position(slot.0), (slot.0, slot.0));
            self.0.dedup_by(|next, earlier| {
                let touches = earlier.1 + 1 == next.0;
                earlier.1 = if touches { next.1 } else { earlier.1 };
                touches
            });
        }
    }

    /// Returns whether the set had the slot.
    pub fn remove(&mut self, slot: SlotNumber) -> bool {
        let (at, had) = (self.position(slot.0), self.contains(slot));
        if had {
            let (first, last) = self.0[at];
            let before = (first < slot.0).then(|| (first, slot.0 - 1));
            self.0.splice(at..=at, before.into_iter().chain((slot.0 < last).then(|| (slot.0 + 1, last))));
        }
        had
    }
}

impl FromIterator<SlotNumber> for SlotSet {
    fn from_iter<I: IntoIterator<Item = SlotNumber>>(slots: I) -> Self {
        let mut set = Self::default();
        slots.into_iter().for_each(|slot| set.insert(slot));
        set
    }
}

impl fmt::Display for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = |(first, last): &(u64, u64)| {
            if first == last { first.to_string() } else { format!("{first}-{last}") }
        };
        f.write_str(&self.0.iter().map(range).collect::<Vec<_>>().join(","))
    }
}

impl FromStr for SlotSet {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mut ranges, mut len) = (Vec::<(u64, u64)>::new(), 0_u64);
        for part in text.split_terminator(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = first.parse::<u64>().ok().zip(last.parse::<u64>().ok());
            let is_next = |(first, last): &(u64, u64)| {
                first <= last && ranges.last().is_none_or(|(_, earlier)| earlier < first)
            };
            let (first, last) = range.filter(is_next).ok_or("it is no list of rising ranges of slots")?;
            len = len.saturating_add(last - first).saturating_add(1);
            ranges.push((first, last));
        }
        if len > MAX_LEN { Err("it names too many slots") } else { Ok(Self(ranges)) }
    }
}

impl From<SlotSet> for String {
    fn from(set: SlotSet) -> Self {
        set.to_string()
    }
}

impl TryFrom<String> for SlotSet {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_set_and_reads_back() {
        let (mut set, mut plain) = (SlotSet::default(), BTreeSet::new());
        for round in 0..2000_u64 {
            let slot = SlotNumber(round * round % 37);
            if round % 3 == 0 {
                assert_eq!(set.remove(slot), plain.remove(&slot));
            } else {
                set.insert(slot);
                plain.insert(slot);
            }
            assert!(set.iter().eq(plain.iter().copied()) && set.len() == plain.len());
            assert_eq!(set.to_string().parse(), Ok(set.clone()));
        }
        assert_eq!([7, 5, 12, 6].map(SlotNumber).into_iter().collect::<SlotSet>().to_string(), "5-7,12");
    }

    #[test]
    fn a_range_that_falls_or_has_no_end_is_refused() {
        for text in ["9-5", "5,5", "a", "1-", "0-18446744073709551615"] {
            assert!(text.parse::<SlotSet>().is_err(), "{text}");
        }
    }
}
