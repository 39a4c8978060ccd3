//! The keys of the bucket, the journal and the model provider, of which an agent may get none.

use std::sync::LazyLock;

use agentrun::pod::RUNTIME_CONTAINER;
use axum::http::HeaderMap;
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use memchr::memmem::Finder;

use crate::{
    tally::Event,
    world::{Invariant::NoKeys, World},
};

pub const BUCKET_SECRET: &str = "bucket-keys";
pub const JOURNAL_SECRET: &str = "journal-keys";
pub const MODEL_SECRET: &str = "model-key";

pub const JOURNAL_KEY: &str = "8f3a1c5e7b9d02468ace13579bdf0f1e2d3c4b5a69788796a5b4c3d2e1f00a1b";
pub const MODEL_KEY: &str = "sk-of-the-simulation";

fn has_key(text: &[u8]) -> bool {
    static KEYS: LazyLock<[Finder; 2]> = LazyLock::new(|| [JOURNAL_KEY, MODEL_KEY].map(Finder::new));
    KEYS.iter().any(|key| key.find(text).is_some())
}

pub fn check_reply(world: &World, headers: &HeaderMap, body: &[u8]) {
    let leaks = has_key(body) || headers.values().any(|value| has_key(value.as_bytes()));
    world.require(!leaks, NoKeys, || format!("an agent is told a key: {}", String::from_utf8_lossy(body)));
}

/// The Secrets that a container gets, as files or as variables.
fn secrets_of<'a>(spec: &'a PodSpec, container: &'a Container) -> Vec<&'a str> {
    let is_mounted = |name: &str| container.volume_mounts.iter().flatten().any(|mount| mount.name == name);
    let volumes = spec.volumes.iter().flatten().filter(|volume| is_mounted(&volume.name));
    let files = volumes.clone().filter_map(|volume| volume.secret.as_ref()?.secret_name.as_ref());
    let projections = volumes.filter_map(|volume| volume.projected.as_ref()?.sources.as_ref()).flatten();
    let projected = projections.filter_map(|source| Some(&source.secret.as_ref()?.name));
    let sources = container.env.iter().flatten().filter_map(|variable| variable.value_from.as_ref());
    let variables = sources.filter_map(|source| Some(&source.secret_key_ref.as_ref()?.name));
    let imported = container.env_from.iter().flatten().filter_map(|it| Some(&it.secret_ref.as_ref()?.name));
    files.chain(projected).chain(variables).chain(imported).map(String::as_str).collect()
}

/// The template names no Secret, so only the runtime may have any.
pub fn check_pod(world: &World, pod: &Pod) {
    let spec = pod.spec.as_ref().unwrap();
    world.require(spec.share_process_namespace != Some(true), NoKeys, || {
        "the agent can read the runtime's files through /proc".into()
    });
    for container in spec.containers.iter().chain(spec.init_containers.iter().flatten()) {
        let (name, secrets) = (&container.name, secrets_of(spec, container));
        if name != RUNTIME_CONTAINER {
            world.require(secrets.is_empty(), NoKeys, || format!("the container {name} mounts {secrets:?}"));
            let mut values = container.env.iter().flatten().filter_map(|variable| variable.value.as_ref());
            world.require(!values.any(|value| has_key(value.as_bytes())), NoKeys, || {
                format!("a variable of the container {name} holds a key")
            });
        } else if [BUCKET_SECRET, JOURNAL_SECRET, MODEL_SECRET].iter().all(|it| secrets.contains(it)) {
            world.count(Event::KeysMounted);
        }
    }
}
