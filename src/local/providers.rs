//! Finds a local run's model providers: in its manifest, or in the caller's usual variables.

use anyhow::{Context, anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::LocalRunRequest;
use crate::{
    api::{AgentRun, ModelProviderSpec, ProviderApi, SecretKeyRef, read_provider_spec},
    gateway::{self, Key, Provider},
    user_input::manifest::Objects,
};

/// The providers of `spec.gateway`, in order.
#[derive(Default)]
pub struct LocalProviders {
    pub all: Vec<Provider>,
    /// The caller's variables that hold a key, which the agent does not inherit.
    pub key_variables: Vec<String>,
}

impl LocalProviders {
    pub fn find(request: &LocalRunRequest, run: &AgentRun) -> anyhow::Result<Self> {
        let Some(gateway) = &run.spec.gateway else { return Ok(Self::default()) };
        let objects = request.objects()?;
        let variable = |name: &str| {
            let given = request.env.iter().rfind(|(given, _)| given == name).map(|(_, value)| value.clone());
            given.or_else(|| std::env::var(name).ok()).filter(|value| !value.trim().is_empty())
        };
        let mut specs = Vec::new();
        for name in gateway.providers.iter().map(|provider| &provider.name) {
            let written = objects.and_then(|objects| objects.named("ModelProvider", name));
            let written = written.map(|object| read_provider_spec(object["spec"].clone())).transpose();
            let written = written.map_err(|why| anyhow!("the ModelProvider {name}: {why}"))?;
            let usual = ProviderApi::ALL.into_iter().find(|api| api.short_name() == name);
            specs.push(match (written, usual) {
                (Some(spec), Some(api)) if request.providers.contains(&api) => (name, spec, Some(api)),
                (Some(spec), _) => (name, spec, None),
                (None, Some(api)) => (name, ModelProviderSpec::default(), Some(api)),
                (None, None) => {
                    bail!("the ModelProvider {name} is not in the manifest; add it to the file of -f")
                }
            });
        }

        let mut found = Self::default();
        for (name, written, usual) in &specs {
            let mut spec = written.clone();
            let mut names = vec![format!("{}_API_KEY", name.to_uppercase().replace(['-', '.'], "_"))];
            if let Some(api) = usual {
                let url = api.url_variables().into_iter().find_map(variable).map(|url| url.trim().to_owned());
                spec = ModelProviderSpec { api: *api, url, key_header: None, ca_bundle_ref: None, ..spec };
            } else if specs.iter().filter(|(_, other, usual)| usual.unwrap_or(other.api) == spec.api).count()
                == 1
            {
                // With two providers of one API, the usual variable would send one's key to the other.
                names.push(spec.api.key_variable().into());
            }
            let in_file = spec.key_secret_ref.as_ref().filter(|_| usual.is_none());
            let in_file = in_file.and_then(|reference| secret_entry(objects?, reference));
            let needs_key = if usual.is_some() { spec.url.is_none() } else { spec.key_secret_ref.is_some() };
            let given =
                in_file.or_else(|| names.iter().find_map(|name| variable(name)).map(String::into_bytes));
            let key =
                match given.filter(|_| needs_key || usual.is_some()) {
                    Some(bytes) => Key::Fixed(gateway::read_key(&bytes).with_context(|| {
                        format!("the key of the provider {name} is not one line of ASCII")
                    })?),
                    None if needs_key => bail!("the provider {name} needs a key; set {}", names[0]),
                    None => Key::None,
                };
            let bundle = spec.ca_bundle_ref.as_ref().and_then(|bundle| {
                objects?.named("ConfigMap", &bundle.config_map.name)?["data"][&bundle.key].as_str()
            });
            let provider = Provider::new(name, spec.clone(), key, bundle.map(str::as_bytes));
            found.all.push(provider.map_err(|why| anyhow!("the provider {name}: {why}"))?);
            found.key_variables.extend(names);
            found.key_variables.extend(spec.api.token_variable().map(String::from));
        }
        Ok(found)
    }

    pub fn specs(&self) -> Vec<ModelProviderSpec> {
        self.all.iter().map(|provider| provider.spec.clone()).collect()
    }
}

/// An entry of a Secret that is in the manifest.
fn secret_entry(objects: &Objects, reference: &SecretKeyRef) -> Option<Vec<u8>> {
    let secret: &Value = objects.named("Secret", &reference.secret.name)?;
    match secret["stringData"][&reference.key].as_str() {
        Some(text) => Some(text.into()),
        None => BASE64_STANDARD.decode(secret["data"][&reference.key].as_str()?.trim()).ok(),
    }
}
