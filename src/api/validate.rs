//! Validates a spec that no API server has checked, against the schema of the CRD.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    AgentRunSpec, ModelProviderSpec, ToolRule,
    run::NEEDS_RESUMING,
    schema_check::{Reader, problems, schema_of},
};

/// Validates and parses a run's spec. The error gives the path and cause of what is wrong with it.
pub fn read_spec(spec: Value) -> Result<AgentRunSpec, String> {
    let spec: AgentRunSpec = read(spec)?;
    spec.own_template()?;
    if spec.fork_from.as_ref().is_some_and(|fork| Some(&fork.run_id) == spec.run_id.as_ref()) {
        return Err("spec.runId: a fork needs another runId than its source's".into());
    }
    let unresumed = spec.gateway.as_ref().filter(|gateway| !gateway.resume && spec.resume_command.is_empty());
    match unresumed.is_some_and(|gateway| gateway.tools.iter().any(ToolRule::needs_resuming)) {
        true => Err(format!("spec.gateway.tools: {NEEDS_RESUMING}")),
        false => Ok(spec),
    }
}

/// Like [`read_spec`], for a ModelProvider.
pub fn read_provider_spec(spec: Value) -> Result<ModelProviderSpec, String> {
    read(spec)
}

fn read<T: JsonSchema + DeserializeOwned>(mut spec: Value) -> Result<T, String> {
    problems(&mut spec, &schema_of::<T>(), "spec", Reader::LocalMode)
        .into_iter()
        .next()
        .map_or(Ok(()), Err)?;
    serde_path_to_error::deserialize(spec).map_err(|error| {
        format!("{}: {}", format!("spec.{}", error.path()).trim_end_matches('.'), error.inner())
    })
}
