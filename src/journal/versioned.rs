//! A map that can be taken back to an earlier point of the journal.

use std::{collections::BTreeMap, ops::Bound};

use serde::{Deserialize, Serialize};

use super::ValueId;

/// Each key's versions, oldest first, with the position at which each was written. `None` is a deletion.
#[derive(Serialize, Deserialize)]
pub struct Versioned<T>(BTreeMap<String, Vec<(ValueId, Option<T>)>>);

impl<T> Default for Versioned<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

fn current<'a, T>((key, versions): (&'a String, &'a Vec<(ValueId, Option<T>)>)) -> Option<(&'a str, &'a T)> {
    Some((key, versions.last()?.1.as_ref()?))
}

impl<T> Versioned<T> {
    pub fn get(&self, key: &str) -> Option<&T> {
        self.0.get(key)?.last()?.1.as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.iter().filter_map(current)
    }

    /// The present entries within the bounds, in the order of their keys' bytes.
    pub fn range(&self, from: Bound<&str>, to: Bound<&str>) -> impl DoubleEndedIterator<Item = (&str, &T)> {
        self.0.range::<str, _>((from, to)).filter_map(current)
    }

    pub(super) fn set(&mut self, key: &str, at: ValueId, value: Option<T>) {
        self.0.entry(key.to_owned()).or_insert_with(|| Vec::with_capacity(1)).push((at, value));
    }

    pub(super) fn rewind(&mut self, to: ValueId) {
        self.0.retain(|_, versions| {
            versions.truncate(versions.partition_point(|(at, _)| *at <= to));
            !versions.is_empty()
        });
    }

    /// Every version that is present at `point` or at any time after it.
    pub(super) fn since(&self, point: ValueId) -> impl Iterator<Item = &T> {
        self.0.values().flat_map(move |versions| {
            let first = versions.partition_point(|(at, _)| *at <= point).saturating_sub(1);
            versions[first..].iter().filter_map(|(_, value)| value.as_ref())
        })
    }
}
