//! The kinds of field that several calls share. The private types here only name a schema.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::value::RawValue;

use crate::{api::parse_duration, util::text};

const NO_CONTROL_CHARACTERS: &str = r"^[^\x00-\x1f\x7f-\x9f]+$";
const HEXADECIMAL_ID: &str = "^[0-9a-f]{32}$";

/// Text such as `90s`, `1m30s`, `1.5h` or `7d`, or a number of seconds. At most 100 years.
#[derive(Clone, Copy, Debug, JsonSchema)]
#[schemars(rename = "Duration", example = &"90s", example = 1.5)]
#[schemars(extend("oneOf" = [
    {"type": "string", "minLength": 1},
    {"type": "number", "format": "double", "minimum": 0, "maximum": 3_153_600_000_u64},
]))]
pub struct CallDuration(#[schemars(with = "super::raw_json::RawJson")] pub Duration);

impl<'de> Deserialize<'de> for CallDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let string = serde_json::from_str::<String>(json.get());
        let text = string.as_deref().unwrap_or(json.get()).trim();
        // A number of seconds may be quoted, as it is when it comes from a Retry-After header.
        let text =
            text.parse::<f64>().map_or_else(|_| text::head(text, 100), |seconds| format!("{seconds:.3}s"));
        parse_duration(&text).map(Self).map_err(D::Error::custom)
    }
}

/// Present once the attempt is stopped. The write was made all the same; the agent should exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum StopAction {
    Stop,
}

/// Declares types that stand for a schema with a name and a description of its own.
macro_rules! named_schemas {
    ($($(#[$attribute:meta])* $name:ident($inner:ty);)*) => {$(
        #[derive(JsonSchema)]
        #[allow(dead_code, reason = "only its schema is used")]
        $(#[$attribute])*
        pub(super) struct $name($inner);
    )*};
}

named_schemas! {
    /// A key or a name, of 1 to 512 bytes with no control characters.
    #[schemars(extend("minLength" = 1, "maxLength" = 512, "pattern" = NO_CONTROL_CHARACTERS))]
    Name(String);

    /// Amounts to add to the run's counters, in the same commit as the call, so a replay or a resent call
    /// adds nothing. A run has at most 32 counters, with names of 1 to 63 bytes and no control characters.
    #[schemars(rename = "Usage", extend(
        "maxProperties" = 32,
        "propertyNames" = {"minLength": 1, "maxLength": 63, "pattern": NO_CONTROL_CHARACTERS},
        "additionalProperties" = {"type": "number", "format": "double", "minimum": 0, "maximum": 10_u64.pow(15)},
        "examples" = [{"tokens": 1200, "costUsd": 0.04}],
    ))]
    Counters(crate::journal::Usage);

    /// Stands for a step under way. It is opaque, and good for the attempt that got it.
    Token(String);

    /// The idempotency key to send to the provider. It is the same in every attempt for one journal, key
    /// and input.
    #[schemars(extend("pattern" = HEXADECIMAL_ID))]
    EffectKey(String);

    /// Names one try of a step, and its failure. It is the same in every attempt.
    #[schemars(extend("pattern" = HEXADECIMAL_ID))]
    TryId(String);

    /// Any bytes, up to 300 MiB.
    #[schemars(rename = "Bytes", extend("format" = "binary"))]
    AnyBytes(String);

    /// Counts from 1, and is never used twice, even after a rewind.
    #[schemars(extend("minimum" = 1))]
    CheckpointNumber(u64);

    /// True once the pod is being terminated. Writes still work during the grace period.
    Draining(bool);

    /// Given for `watch`. Connect to it on 127.0.0.1 and send the token and a newline, and another newline once
    /// the step's end is reported. If the connection closes before that, the step fails.
    #[schemars(extend("minimum" = 1, "maximum" = 65535))]
    WatchPort(i32);
}
