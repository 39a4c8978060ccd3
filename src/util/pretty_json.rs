//! Indents JSON for a person to read, with its keys in their order and its numbers as they are written.

use std::fmt;

use serde::{
    Deserializer, Serialize, Serializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// The deepest level that is indented. Without a limit, the text would grow with the square of its depth.
const MAX_DEPTH: usize = 32;

/// Indents `json`. Text that is not JSON is returned unchanged.
pub fn indent(json: &str) -> String {
    let indented = serde_json::from_str(json).and_then(|json| serde_json::to_string_pretty(&Nested(json, 0)));
    indented.unwrap_or_else(|_| json.to_owned())
}

/// JSON as a person reads it best, and safe to print. A string is shown without its quotes, and is indented
/// too if it holds a JSON object or list, as the arguments of shell verbs and of tools do.
pub fn readable(json: &str) -> String {
    match serde_json::from_str::<String>(json) {
        Ok(string) if string.trim_start().starts_with(['{', '[']) => super::text::printable(&indent(&string)),
        Ok(string) => super::text::printable(&string),
        Err(_) => super::text::printable_json(&indent(json)),
    }
}

/// A value and its depth. `serde_json::Value` would sort keys, drop repeated ones and round numbers.
struct Nested<'a>(&'a RawValue, usize);

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (json, inner) = (self.0.get(), |value| Nested(value, self.1 + 1));
        match json.as_bytes().first().filter(|_| self.1 < MAX_DEPTH) {
            Some(b'[') if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) => {
                serializer.collect_seq(items.into_iter().map(inner))
            }
            Some(b'{')
                if let Ok(fields) = serde_json::Deserializer::from_str(json).deserialize_map(Fields) =>
            {
                serializer.collect_map(fields.into_iter().map(|(name, value)| (name, inner(value))))
            }
            _ => self.0.serialize(serializer),
        }
    }
}

/// Reads an object's fields into a list.
struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indented_json_keeps_its_order_numbers_and_strings() {
        let json = r#"{"b":[1e400, {}],"a" : "x\",{ y\\"}"#;
        assert_eq!(indent(json), "{\n  \"b\": [\n    1e400,\n    {}\n  ],\n  \"a\": \"x\\\",{ y\\\\\"\n}");
    }
}
