//! Keyed values, for frameworks that have a checkpoint model of their own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    capped,
    fields::{CheckpointNumber, Counters, Name, StopAction},
    raw_json::{Base64, RawJson},
};
use crate::journal::Usage;

/// At most 1,000 puts and deletes together. A key in both lists is deleted.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ValueBatch {
    /// The values to store.
    #[serde(default, deserialize_with = "capped::list")]
    #[schemars(with = "Vec<ValuePut>", length(max = 1000))]
    pub puts: Vec<ValuePut>,
    /// The keys to remove.
    #[serde(default, deserialize_with = "capped::list")]
    #[schemars(with = "Vec<Name>", length(max = 1000))]
    pub deletes: Vec<String>,
    #[serde(default, deserialize_with = "capped::usage")]
    #[schemars(with = "Counters")]
    pub usage: Usage,
    pub checkpoint: Option<BatchCheckpoint>,
}

/// A key with either `value` or `base64`. With neither, the text `null` is stored.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ValuePut {
    #[schemars(with = "Name")]
    pub key: String,
    /// Any JSON, whose text is stored as it was sent.
    pub value: Option<RawJson>,
    #[schemars(with = "Option<Base64>")]
    pub base64: Option<RawJson>,
}

/// A checkpoint in the batch's own commit, after its changes, so that a rewind to it keeps them.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BatchCheckpoint {
    #[schemars(with = "Name")]
    pub step: String,
    /// Any JSON, as for `saveCheckpoint`.
    pub state: RawJson,
}

/// Has `number` if the batch had a checkpoint.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValueBatchReply {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "CheckpointNumber")]
    pub number: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "StopAction")]
    pub action: Option<StopAction>,
}

/// Empty unless the attempt is stopped.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValueReply {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "StopAction")]
    pub action: Option<StopAction>,
}

/// Which page of values to list.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ValuesQuery {
    pub prefix: String,
    /// The last key of the page before.
    pub after: Option<String>,
    pub limit: Option<usize>,
    pub reverse: bool,
    /// Whether to add each key's value.
    pub values: bool,
}

/// A page of a listing.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValuePage {
    /// The keys on this page.
    #[schemars(length(max = 1000))]
    pub items: Vec<ValueItem>,
    /// Whether there is another page.
    pub more: bool,
}

/// A key, with its value if the listing asked for `values`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValueItem {
    #[schemars(with = "Name")]
    pub key: String,
    /// The value's length in bytes.
    #[schemars(with = "u64")]
    pub size: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Base64")]
    pub base64: Option<Base64>,
}
