//! Finds the integers that a resource cannot hold exactly, so that they are refused and not rounded.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::util::text;

/// Which integers stay exact. Any other becomes a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExactIntegers {
    /// An API server keeps signed 64-bit integers.
    OnCluster,
    /// This program also keeps unsigned ones.
    Local,
}

impl ExactIntegers {
    /// Fails, naming the integer, if the JSON has one that would be rounded. The JSON must have been parsed
    /// before, which limits its depth.
    pub fn check(self, json: &str) -> Result<(), String> {
        let json = json.trim();
        let members: Vec<&RawValue> = match json.as_bytes().first() {
            Some(b'[') => serde_json::from_str(json).unwrap_or_default(),
            Some(b'{') => {
                serde_json::from_str::<BTreeMap<String, _>>(json).unwrap_or_default().into_values().collect()
            }
            Some(b'-' | b'0'..=b'9') if !json.contains(['.', 'e', 'E']) && !self.includes(json) => {
                let (integer, range) = (text::head(json, 50), self.range());
                return Err(format!(
                    "{integer} does not fit {range} and would be rounded; send it as a string"
                ));
            }
            _ => return Ok(()),
        };
        members.into_iter().try_for_each(|member| self.check(member.get()))
    }

    fn includes(self, integer: &str) -> bool {
        integer.parse::<i64>().is_ok() || (self == Self::Local && integer.parse::<u64>().is_ok())
    }

    fn range(self) -> &'static str {
        match self {
            Self::OnCluster => "a signed 64-bit integer",
            Self::Local => "64 bits",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ExactIntegers::{Local, OnCluster};

    #[test]
    fn only_an_integer_that_would_be_rounded_is_refused() {
        for (number, on_cluster, local) in [
            ("9223372036854775807", true, true),
            ("-9223372036854775808", true, true),
            ("-0", true, true),
            ("1e30", true, true),
            ("\"18446744073709551616\"", true, true),
            ("9223372036854775808", false, true),
            ("18446744073709551616", false, false),
            ("-9223372036854775809", false, false),
        ] {
            for json in [format!(" {number}\n"), format!(r#"{{"a": [1, {{"b": {number} }}]}}"#)] {
                assert_eq!(
                    (OnCluster.check(&json).is_ok(), Local.check(&json).is_ok()),
                    (on_cluster, local),
                    "{json}"
                );
            }
        }
    }
}
