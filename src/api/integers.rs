//! Finds the numbers that a resource cannot hold exactly, so that they are refused and not rounded.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use crate::util::text;

/// Which integers stay exact. Any other becomes a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExactIntegers {
    /// An API server keeps signed 64-bit integers.
    OnCluster,
    /// This program also keeps unsigned ones.
    Local,
}

fn is_integer(number: &str) -> bool {
    !number.contains(['.', 'e', 'E'])
}

/// Whether the nearest float, written with as many digits, has the same digits.
fn fits_a_float(number: &str) -> bool {
    let digits = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let written = digits(number);
    let precision = written.len().clamp(1, 800) - 1;
    number.parse::<f64>().is_ok_and(|float| digits(&format!("{float:.precision$e}")) == written)
}

/// The first number in `json`, as it is written, that `matches`.
fn find_number<'a>(json: &'a str, matches: &dyn Fn(&str) -> bool) -> Option<&'a str> {
    let json = json.trim();
    let members: Vec<&RawValue> = match json.as_bytes().first()? {
        b'[' => serde_json::from_str(json).ok()?,
        b'{' => serde_json::from_str::<BTreeMap<String, _>>(json).ok()?.into_values().collect(),
        b'-' | b'0'..=b'9' => return matches(json).then_some(json),
        _ => return None,
    };
    members.into_iter().find_map(|member| find_number(member.get(), matches))
}

impl ExactIntegers {
    /// Fails, naming the integer, if the JSON has one that would be rounded. The JSON must have been parsed
    /// before, which limits its depth.
    pub fn check(self, json: &str) -> Result<(), String> {
        let is_rounded = |number: &str| is_integer(number) && !self.includes(number);
        let Some(integer) = find_number(json, &is_rounded) else { return Ok(()) };
        let (integer, range) = (text::head(integer, 50), self.range());
        Err(format!("{integer} does not fit {range} and would be rounded; send it as a string"))
    }

    /// Like [`Self::check`], and also fails for a decimal with more digits than a float keeps.
    pub fn check_with_decimals(self, json: &str) -> Result<(), String> {
        self.check(json)?;
        let Some(decimal) = find_number(json, &|number| !is_integer(number) && !fits_a_float(number)) else {
            return Ok(());
        };
        let decimal = text::head(decimal, 50);
        Err(format!(
            "{decimal} has more digits than a 64-bit float keeps, and would be rounded; send it as a string"
        ))
    }

    /// Parses JSON for a person to read. A number that would be rounded becomes a string of its digits.
    pub fn parse_for_display(json: &str) -> serde_json::Result<Value> {
        let value = serde_json::from_str(json)?;
        if Self::Local.check_with_decimals(json).is_ok() {
            return Ok(value);
        }
        let inner = |member: &RawValue| Self::parse_for_display(member.get());
        match value {
            Value::Array(_) => serde_json::from_str::<Vec<_>>(json)?.into_iter().map(inner).collect(),
            Value::Object(_) => {
                let fields = serde_json::from_str::<BTreeMap<String, _>>(json)?.into_iter();
                fields.map(|(name, member)| Ok((name, inner(member)?))).collect()
            }
            _ => Ok(json.trim().into()),
        }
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

    #[test]
    fn a_decimal_is_refused_only_if_a_float_would_change_its_digits() {
        for exact in
            ["0.1", "1.50", "-0.0", "1e300", "0.10000000000000001", "0.30000000000000004", "[2.5E-7]"]
        {
            assert_eq!(OnCluster.check_with_decimals(exact), Ok(()), "{exact}");
        }
        for rounded in ["9007199254740993.0", r#"{"eth":1.234567890123456789012}"#, "1e-400"] {
            assert!(OnCluster.check_with_decimals(rounded).is_err(), "{rounded}");
        }
    }

    #[test]
    fn what_is_parsed_for_display_keeps_its_digits() {
        let shown =
            super::ExactIntegers::parse_for_display(r#"{"a":[1,123456789012345678901234],"b":0.5}"#).unwrap();
        assert_eq!(shown.to_string(), r#"{"a":[1,"123456789012345678901234"],"b":0.5}"#);
    }
}
