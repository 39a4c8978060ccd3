//! The names and settings of what the operator adds to a pod.

use k8s_openapi::api::core::v1::{LocalObjectReference, ResourceRequirements};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

pub const RUNTIME_CONTAINER: &str = "agentrun";
/// The hash of the settings that the pod was built with, since the run's spec may change later.
pub const POD_SPEC_HASH_ANNOTATION: &str = "agentrun.dev/recipe";
/// The Lease duration that the pod was built with.
pub const LEASE_DURATION_ANNOTATION: &str = "agentrun.dev/lease-duration-ms";
pub const BIN_VOLUME: &str = "agentrun-bin";
pub const LINK_VOLUME: &str = "agentrun-link";
pub const FILES_CONTAINER: &str = "agentrun-files";
pub const SUPERVISE: &str = "supervise";
pub const SAVE_AT_EXIT: &str = "--save-at-exit";

/// The chart's settings for the runtime's container.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RuntimeSettings {
    pub image: String,
    pub image_pull_policy: Option<String>,
    pub resources: Option<ResourceRequirements>,
    #[serde(default)]
    pub image_pull_secrets: Vec<LocalObjectReference>,
}

/// Converts JSON to a Kubernetes type. The pod's parts are written as JSON, which is easier to read.
pub fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_json::from_value(value).map_err(|error| error.to_string())
}
