//! The names and settings of what the operator adds to a pod.

use k8s_openapi::api::core::v1::{LocalObjectReference, ResourceRequirements};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

pub const RUNTIME_CONTAINER: &str = "agentrun";
/// What the pod was made with, whatever the spec says by now.
pub const POD_SPEC_HASH_ANNOTATION: &str = "agentrun.dev/recipe";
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

/// Kubernetes objects read better as the JSON that they are.
pub fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_json::from_value(value).map_err(|error| error.to_string())
}
