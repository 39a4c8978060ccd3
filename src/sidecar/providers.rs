//! Opens a pod's gateway, with the keys and CA bundles that are mounted in the runtime's container.

use std::{path::Path, sync::Arc};

use crate::{
    gateway::{Gateway, Key, Provider},
    handoff,
    journal::Halt,
    runtime::Session,
};

/// `None` if the run has no `spec.gateway`.
pub async fn open_gateway(session: &Arc<Session>) -> Result<Option<Arc<Gateway>>, Halt> {
    let Some(assigned) = &session.assignment().gateway else { return Ok(None) };
    let mut providers = Vec::new();
    for (position, (reference, spec)) in assigned.spec.providers.iter().zip(&assigned.providers).enumerate() {
        let unusable = |why: String| Halt::Broken(format!("the ModelProvider {}: {why}", reference.name));
        let key_file = Path::new(&handoff::provider_key_folder(position)).join(handoff::PROVIDER_KEY_FILE);
        let key = spec.key_secret_ref.as_ref().map_or(Key::None, |_| Key::File(key_file));
        let ca_file = Path::new(&handoff::provider_ca_folder(position)).join(handoff::CA_FILE);
        let bundle = spec.ca_bundle_ref.as_ref().map(|_| std::fs::read(ca_file)).transpose();
        let bundle = bundle.map_err(|error| unusable(format!("cannot read its CA bundle: {error}")))?;
        providers
            .push(Provider::new(&reference.name, spec.clone(), key, bundle.as_deref()).map_err(unusable)?);
    }
    Gateway::open(session.clone(), assigned, providers, None).await.map(Some)
}
