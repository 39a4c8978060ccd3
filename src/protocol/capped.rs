//! Reads the lists and maps of a request, keeping no more items than it takes to see that there are too
//! many. A body of empty strings would otherwise take eight times its size in memory before its refusal.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use crate::journal::Usage;

/// Whatever is read through this module must be refused when it has this many items.
pub const KEPT: usize = 1001;

/// `null` is an empty list.
pub fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::<List<T>>::deserialize(deserializer)?.map(|list| list.0).unwrap_or_default())
}

/// `null` is no usage.
pub fn usage<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Usage, D::Error> {
    Ok(Option::<Counters>::deserialize(deserializer)?.map(|counters| counters.0).unwrap_or_default())
}

struct List<T>(Vec<T>);

struct Counters(Usage);

struct Reader<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Reader::<Self>(PhantomData))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Reader<List<T>> {
    type Value = List<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<List<T>, A::Error> {
        let mut kept = Vec::new();
        while kept.len() < KEPT {
            let Some(item) = items.next_element()? else { return Ok(List(kept)) };
            kept.push(item);
        }
        IgnoredAny.visit_seq(items).map(|_| List(kept))
    }
}

impl<'de> Deserialize<'de> for Counters {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Reader::<Self>(PhantomData))
    }
}

impl<'de> Visitor<'de> for Reader<Counters> {
    type Value = Counters;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Counters, A::Error> {
        let mut kept = Usage::new();
        while kept.len() < KEPT {
            let Some((name, amount)) = entries.next_entry()? else { return Ok(Counters(kept)) };
            kept.insert(name, amount);
        }
        IgnoredAny.visit_map(entries).map(|_| Counters(kept))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_past_the_cap_is_not_kept() {
        for (sent, kept) in [(0, 0), (KEPT - 1, KEPT - 1), (KEPT, KEPT), (5 * KEPT, KEPT)] {
            let names = (0..sent).map(|number| number.to_string());
            let list = json!(names.clone().collect::<Vec<_>>()).to_string();
            assert_eq!(serde_json::from_str::<List<String>>(&list).unwrap().0.len(), kept);
            let map = json!(names.map(|name| (name, 1.0)).collect::<Usage>()).to_string();
            assert_eq!(serde_json::from_str::<Counters>(&map).unwrap().0.len(), kept);
        }
    }
}
