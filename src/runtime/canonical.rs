//! A digest of JSON that ignores its spelling: white space, the order of keys, and escapes.
//! Numbers count as they are written, so that large ones lose nothing.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::{protocol::CallError, util::ambient::Id};

/// The limit on JSON to digest. Digesting a list takes up to sixteen times its size in memory.
const LARGEST: usize = 8 << 20;
pub const DEEPEST_INPUT: usize = 128;

/// The digest by which a step's input is recognised. An absent input is `null`.
pub fn input_digest(input: Option<&str>) -> Result<Id, CallError> {
    digest("input", input.unwrap_or("null"), DEEPEST_INPUT)
}

/// The canonical digest of `json`. Digests are stored with steps, so changing this function would make every
/// recorded step run again.
pub fn digest(field: &str, json: &str, deepest: usize) -> Result<Id, CallError> {
    let size = json.len();
    if size > LARGEST {
        return Err(CallError::TooLarge(format!(
            "{field} has {size} bytes; the limit is {} MiB. Send a digest of it",
            LARGEST >> 20
        )));
    }
    let too_deep =
        || CallError::TooLarge(format!("{field} is nested too deeply; the limit is {deepest} levels"));
    // The cost is a multiple of the size, since each level of nesting parses its contents again.
    crate::util::blocking::heavy(size * 16, || walk(json, deepest)).ok_or_else(too_deep)
}

fn walk(text: &str, levels: usize) -> Option<Id> {
    let mut parts = Vec::new();
    // JSON that does not decode, such as half a surrogate pair, is digested as it is written.
    let kind: &[u8] = match text.as_bytes().first() {
        Some(b'{') if let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text) => {
            let levels = levels.checked_sub(1)?;
            for (name, value) in fields {
                parts.extend(Id::digest(&[name.as_bytes(), &walk(value.get(), levels)?.0]).0);
            }
            b"object"
        }
        Some(b'[') if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) => {
            let levels = levels.checked_sub(1)?;
            for item in items {
                parts.extend(walk(item.get(), levels)?.0);
            }
            b"array"
        }
        Some(b'"') if let Ok(string) = serde_json::from_str::<String>(text) => {
            parts = string.into_bytes();
            b"string"
        }
        _ => return Some(Id::digest(&[b"literal", text.as_bytes()])),
    };
    Some(Id::digest(&[kind, &parts]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(json: &str) -> Id {
        digest("input", json.trim(), 8).unwrap()
    }

    #[test]
    fn spelling_does_not_count() {
        assert_eq!(of(r#"{"a":[1,"é"],"b":null}"#), of(r#" { "b": null, "a": [ 1, "\u00e9" ] }"#));
    }

    #[test]
    fn every_difference_in_meaning_does() {
        let all = [
            "1",
            r#""1""#,
            "[1]",
            "[[1]]",
            "[]",
            "{}",
            r#""""#,
            r#"{"a":1}"#,
            r#"{"b":1}"#,
            r#""\ud800""#,
            "123456789012345678901234567890",
            "123456789012345678901234567891",
        ];
        assert_eq!(
            all.iter().map(|json| of(json)).collect::<std::collections::HashSet<_>>().len(),
            all.len()
        );
    }
}
