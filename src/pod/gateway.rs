//! What `spec.gateway` adds to a pod: variables for the agent, and the providers' keys for the runtime.

use k8s_openapi::api::core::v1::{Container, EnvVar};
use serde_json::{Value, json};

use crate::handoff::{self, GatewayAssignment};

fn variable((name, value): (&str, String)) -> EnvVar {
    EnvVar { name: name.into(), value: Some(value), value_from: None }
}

/// Points the agent's SDKs at the gateway.
pub fn connect_agent(agent: &mut Container, gateway: &GatewayAssignment) -> Result<(), String> {
    let own = agent.env.take().unwrap_or_default();
    own.iter().try_for_each(|it| gateway.check_variable(&it.name, it.value.as_deref()))?;
    let url = format!("http://127.0.0.1:{}{}", handoff::AGENT_PORT, handoff::GATEWAY_PATH);
    let reference = |name: &str| own.iter().any(|it| it.name == name).then(|| format!("$({name})"));
    let last = handoff::no_proxy_variables(reference).into_iter().map(variable);
    // The gateway's variables come first, so that the template's can refer to them.
    agent.env = Some(gateway.variables(&url).into_iter().map(variable).chain(own).chain(last).collect());
    Ok(())
}

/// Each call to a provider has a thread. By default glibc gives threads heaps of their own, up to eight for each
/// of the node's cores, and each heap keeps what it has freed.
pub fn bound_memory(runtime: &mut Container) {
    runtime.env.get_or_insert_default().push(variable(("MALLOC_ARENA_MAX", "1".into())));
}

/// The volumes with the providers' keys and CA bundles, each with its mount path in the runtime's container.
pub fn volumes(gateway: &GatewayAssignment) -> Vec<(Value, String)> {
    let mut volumes = Vec::new();
    for (position, provider) in gateway.providers.iter().enumerate() {
        if let Some(key) = &provider.key_secret_ref {
            let items = json!([{"key": key.key, "path": handoff::PROVIDER_KEY_FILE}]);
            let source = json!({"secretName": key.secret.name, "items": items});
            let volume = json!({"name": format!("agentrun-provider-{position}"), "secret": source});
            volumes.push((volume, handoff::provider_key_folder(position)));
        }
        if let Some(bundle) = &provider.ca_bundle_ref {
            let items = json!([{"key": bundle.key, "path": handoff::CA_FILE}]);
            let source = json!({"name": bundle.config_map.name, "items": items});
            let volume = json!({"name": format!("agentrun-provider-ca-{position}"), "configMap": source});
            volumes.push((volume, handoff::provider_ca_folder(position)));
        }
    }
    volumes
}
