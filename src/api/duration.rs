//! Durations as people type them.

use std::{borrow::Cow, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// The durations that the API server accepts: a subset of those that [`parse_duration`] reads, so that every
/// stored value parses. Hours and days take two decimals, which keeps them whole seconds.
const PATTERN: &str = "^([0-9]{1,6}(([.][0-9]{1,3})?(ms|s|m)|([.][0-9]{1,2})?(h|d|w)) ?)+$";

/// The longest duration. Adding it to a timestamp cannot overflow.
const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Reads `90s`, `1m30s`, `1.5h` or `7d`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        Ok(_) => Err(format!("{text:?} is longer than the limit of 100 years")),
        Err(error) => Err(format!("{text:?} is not a duration such as 90s, 1m30s, 1.5h or 7d: {error}")),
    }
}

/// Formats a duration for display: in milliseconds below one second, and otherwise to the second.
pub fn format_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    if seconds == 0 && !duration.is_zero() {
        return format!("{}ms", duration.as_millis());
    }
    let parts =
        [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    parts
        .iter()
        .filter(|(count, unit)| *count > 0 || (seconds == 0 && *unit == 's'))
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect()
}

/// A duration in a manifest. It is kept as text, so that a bad one cannot make its object unreadable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DurationText(pub String);

impl DurationText {
    /// The parsed duration, capped at 100 years. Only an overlong value can pass the
    /// schema and fail to parse.
    pub fn get(&self) -> Duration {
        parse_duration(&self.0).unwrap_or(MAX_DURATION)
    }

    /// The schema of a duration that may not be shorter than `seconds`, which is under 864.
    pub(super) fn at_least(seconds: u32) -> Schema {
        // CEL's `duration` has no days or weeks. The shortest that the pattern allows, 0.01d, is 864s. That
        // leaves zero days or weeks, which are zero hours.
        let long_enough = format!(
            "!self.matches('{PATTERN}') || self.matches('[1-9][0-9.]*[dw]') || \
             duration(self.replace(' ', '').replace('d', 'h').replace('w', 'h')) >= duration('{seconds}s')"
        );
        schema_with(Some(serde_json::json!({
            "rule": long_enough,
            "message": format!("must be at least {seconds}s"),
        })))
    }
}

fn schema_with(extra_rule: Option<serde_json::Value>) -> Schema {
    let well_formed = serde_json::json!({
        "rule": format!("self.matches('{PATTERN}')"),
        "message": "must be a duration such as 90s, 1m30s, 1.5h or 7d",
    });
    let rules: Vec<_> = std::iter::once(well_formed).chain(extra_rule).collect();
    json_schema!({"type": "string", "maxLength": 32, "x-kubernetes-validations": rules})
}

impl From<&str> for DurationText {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl JsonSchema for DurationText {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schema_with(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_as_people_type_them() {
        for (text, seconds) in [("90s", 90), ("1m30s", 90), ("1h 30m", 5400), ("1.5h", 5400), ("7d", 604_800)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
    }

    #[test]
    fn a_bad_duration_is_quoted_in_the_error() {
        for text in ["", "15", "soon", "-5s", "999999w"] {
            assert!(parse_duration(text).unwrap_err().contains(&format!("{text:?}")));
        }
    }

    proptest::proptest! {
        #[test]
        fn whatever_the_api_server_accepts_can_be_read(
            text in proptest::string::string_regex(&PATTERN.replace(['^', '$'], "")).unwrap()
        ) {
            proptest::prop_assert!(humantime::parse_duration(&text).is_ok());
        }
    }
}
