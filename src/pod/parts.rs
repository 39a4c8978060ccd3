//! The names and settings of what the operator adds to a pod.

use std::time::Duration;

use k8s_openapi::api::core::v1::{EnvVar, LocalObjectReference, ResourceRequirements};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::api::{AgentRun, DurationText, quote_quantities};

pub const RUNTIME_CONTAINER: &str = "agentrun";
/// The hash of the settings that the pod was built with, since the run's spec may change later.
pub const POD_SPEC_HASH_ANNOTATION: &str = "agentrun.dev/recipe";
/// The Lease duration that the pod was built with.
pub const LEASE_DURATION_ANNOTATION: &str = "agentrun.dev/lease-duration-ms";
/// Marks a pod whose agent has the operator's liveness probe. A mesh rewrites the probe's path and port.
pub const ADDED_PROBE_ANNOTATION: &str = "agentrun.dev/liveness-probe";
/// Marks a pod whose runtime acknowledges work before its commit.
pub const LAGS_ANNOTATION: &str = "agentrun.dev/lags";
pub const BIN_VOLUME: &str = "agentrun-bin";
pub const LINK_VOLUME: &str = "agentrun-link";
pub const FILES_CONTAINER: &str = "agentrun-files";
pub const SUPERVISE: &str = "supervise";
pub const SAVE_AT_EXIT: &str = "--save-at-exit";

const DEFAULT_LOG_INTERVAL: Duration = Duration::from_secs(15);

/// The chart's settings for the runtime's container.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RuntimeSettings {
    pub image: String,
    pub image_pull_policy: Option<String>,
    pub resources: Option<ResourceRequirements>,
    #[serde(default)]
    pub image_pull_secrets: Vec<LocalObjectReference>,
    #[serde(default)]
    pub env: Vec<EnvVar>,
    log_interval: Option<DurationText>,
    /// PEM certificates that the runtime trusts beside the system's, such as a proxy's.
    pub(super) ca_bundle: Option<String>,
    /// The program's path in the image. With it, a postStart hook holds the agent back, which takes a second less
    /// than a startup probe.
    #[serde(skip)]
    pub program: Option<String>,
}

impl RuntimeSettings {
    /// The settings for this image, with nothing else set.
    pub fn of_image(image: &str) -> Self {
        Self {
            image: image.into(),
            image_pull_policy: None,
            resources: None,
            image_pull_secrets: Vec::new(),
            env: Vec::new(),
            log_interval: None,
            ca_bundle: None,
            program: None,
        }
    }

    /// How often a runtime copies its agent's log to the store. `None` if it never does.
    pub fn log_interval(&self) -> Option<Duration> {
        Some(self.log_interval.as_ref().map_or(DEFAULT_LOG_INTERVAL, DurationText::get))
            .filter(|it| !it.is_zero())
    }

    /// These settings with those of the run's `spec.runtime` in their place.
    pub(super) fn for_run(&self, run: &AgentRun) -> Result<Self, String> {
        let mut settings = self.clone();
        if let Some(resources) = run.spec.runtime.as_ref().and_then(|runtime| runtime.resources.as_ref()) {
            let mut resources = serde_json::json!(resources);
            super::resources::resource_problems(&resources, "spec.runtime.resources")
                .into_iter()
                .next()
                .map_or(Ok(()), Err)?;
            quote_quantities(&mut resources, false);
            settings.resources = typed(resources).map_err(|why| format!("spec.runtime.resources: {why}"))?;
        }
        Ok(settings)
    }

    /// Gives the runtime's container these variables, unless `env` sets them.
    pub fn add_variables(&mut self, variables: Vec<(String, String)>) {
        for (name, value) in variables {
            if self.env.iter().all(|given| given.name != name) {
                // Escape `$`, or the kubelet would expand `$(NAME)`.
                self.env.push(EnvVar { name, value: Some(value.replace('$', "$$")), value_from: None });
            }
        }
    }
}

/// Converts JSON to a Kubernetes type. The pod's parts are written as JSON, which is easier to read.
pub fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_json::from_value(value).map_err(|error| error.to_string())
}
