//! Checks that the bulk of a very large body is the agent's own data, which is never copied. A huge key,
//! message or field name would be copied several times before it was refused.

use std::fmt;

use serde::{
    Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{protocol::CallError, util::text};

/// The smallest body that is checked. Copies of a smaller one do no harm.
const CHECKED_FROM: usize = 32 << 20;
const LARGEST_FIELD: usize = 64 << 10;
/// The fields that are read as slices of the body.
const DATA: [&str; 10] = [
    "state",
    "result",
    "input",
    "shown",
    "outputs",
    "subject",
    "details",
    "checkpoint.state",
    "puts.value",
    "puts.base64",
];
/// How deeply the fields in `DATA` are nested, counting the list `puts` as a level.
const LEVELS: usize = 3;

/// Refuses a very large body with an oversized field outside `DATA`. Invalid JSON passes this check, and is
/// refused when the body is parsed.
pub fn check(json: &[u8]) -> Result<(), CallError> {
    if json.len() < CHECKED_FROM {
        return Ok(());
    }
    let mut found = None;
    let search = Search { path: "", levels: LEVELS, found: &mut found };
    let _ = serde_json::Deserializer::from_slice(json).deserialize_map(search);
    found.map_or(Ok(()), |field| {
        Err(CallError::TooLarge(format!(
            "{field} is over the limit of {} KiB for all but states, results and values in a body of {} MiB or more",
            LARGEST_FIELD >> 10,
            CHECKED_FROM >> 20
        )))
    })
}

/// A serde visitor that finds the path of the first oversized field.
struct Search<'a> {
    path: &'a str,
    levels: usize,
    found: &'a mut Option<String>,
}

impl Search<'_> {
    fn look_into(&mut self, path: &str, json: &str) {
        if json.len() <= LARGEST_FIELD || DATA.contains(&path) || self.found.is_some() {
            return;
        }
        if self.levels > 1 && json.starts_with(['{', '[']) {
            let inner = Search { path, levels: self.levels - 1, found: self.found };
            let _ = serde_json::Deserializer::from_str(json).deserialize_any(inner);
        } else {
            *self.found = Some(text::head(path, 100));
        }
    }
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<&RawValue>()? {
            self.look_into("a field's name", name.get());
            let value = fields.next_value::<&RawValue>()?.get();
            if value.len() > LARGEST_FIELD && self.found.is_none() {
                let name = serde_json::from_str::<String>(name.get()).unwrap_or_default();
                self.look_into(format!("{}.{name}", self.path).trim_start_matches('.'), value);
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<&RawValue>()? {
            self.look_into(self.path, item.get());
        }
        Ok(())
    }
}
