//! Progress events, for those who follow a run.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{capped, fields::Name, raw_json::RawJson};

/// Events to publish, in order.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishRequest {
    /// At most 1 MiB in one call, and 256 MiB in a run.
    #[serde(deserialize_with = "capped::list")]
    #[schemars(with = "Vec<Event>", length(max = 1000))]
    pub events: Vec<Event>,
    /// Hides all of the run's events until they are asked for, and keeps its agent's output out of its status.
    pub sensitive: Option<bool>,
}

/// Something to tell those who follow the run.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Event {
    #[serde(rename = "type")]
    #[schemars(with = "Name")]
    pub kind: String,
    /// Any JSON of up to 64 KiB, null if absent.
    pub data: Option<RawJson>,
}
