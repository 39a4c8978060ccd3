//! Keeps one unreadable object from stopping the watch of all the others.
//!
//! kube's `DeserializeGuard` first builds a tree of the object, and so fails on JSON that is
//! nested too deeply, which anyone who may create a run can write.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::Resource;
use serde::{Deserialize, Deserializer, de::DeserializeOwned, de::Error};
use serde_json::value::RawValue;

/// A watched object, or its metadata and the error if the object cannot be deserialized.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly every object is of the larger kind")]
pub enum Guarded<K> {
    Readable(K),
    Unreadable { metadata: ObjectMeta, why: String },
}

#[derive(Deserialize)]
struct Envelope {
    metadata: Names,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Names {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    deletion_timestamp: Option<Time>,
    finalizers: Option<Vec<String>>,
}

impl<K> Guarded<K> {
    pub fn readable(self) -> Option<K> {
        if let Self::Readable(object) = self { Some(object) } else { None }
    }
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Guarded<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let why = match serde_json::from_str(raw.get()) {
            Ok(object) => return Ok(Self::Readable(object)),
            Err(error) if error.to_string().starts_with("recursion limit") => {
                "it is nested more than 127 levels deep".into()
            }
            Err(error) => error.to_string(),
        };
        let Names { name, namespace, uid, resource_version, generation, deletion_timestamp, finalizers } =
            serde_json::from_str::<Envelope>(raw.get()).map_err(D::Error::custom)?.metadata;
        Ok(Self::Unreadable {
            metadata: ObjectMeta {
                name,
                namespace,
                uid,
                resource_version,
                generation,
                deletion_timestamp,
                finalizers,
                ..ObjectMeta::default()
            },
            why,
        })
    }
}

impl<K: Resource> Resource for Guarded<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Readable(object) => object.meta(),
            Self::Unreadable { metadata, .. } => metadata,
        }
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        match self {
            Self::Readable(object) => object.meta_mut(),
            Self::Unreadable { metadata, .. } => metadata,
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::core::WatchEvent;

    use super::*;
    use crate::api::AgentRun;

    #[test]
    fn an_object_that_is_nested_too_deeply_keeps_its_name() {
        let input = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        let event = format!(
            r#"{{"type":"ADDED","object":{{"metadata":{{"name":"deep"}},"spec":{{"template":{{}},"input":{input}}}}}}}"#
        );
        let Ok(WatchEvent::Added(Guarded::<AgentRun>::Unreadable { metadata, why })) =
            serde_json::from_str(&event)
        else {
            panic!("the event was not read as an unreadable run");
        };
        assert_eq!(metadata.name.as_deref(), Some("deep"));
        assert!(why.contains("127 levels"), "{why}");
    }
}
