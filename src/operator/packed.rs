//! A watched object, kept compressed. The operator caches every run and its Lease, and most of them only wait.
//! Parsed, one takes several times the memory.

use std::{borrow::Cow, marker::PhantomData};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Resource, runtime::watcher::Event};
use serde::{Serialize, de::DeserializeOwned};

use crate::{api::Guarded, journal::compression};

/// `S` is what is needed of all objects at once, and so is kept as it is.
#[derive(Clone, Debug)]
pub struct Packed<K, S = ()> {
    /// Only the name, the namespace and the UID, unless the object cannot be read.
    metadata: ObjectMeta,
    /// The compressed JSON and its length, or why the object cannot be read.
    content: Result<(Box<[u8]>, usize), String>,
    pub summary: S,
    kind: PhantomData<fn() -> K>,
}

impl<K: Resource + Serialize + DeserializeOwned, S> Packed<K, S> {
    pub fn new(object: &K, summary: S) -> Self {
        let pack = || -> std::io::Result<_> {
            let json = serde_json::to_vec(object)?;
            Ok((compression::compress(&json)?.as_slice().into(), json.len()))
        };
        let content = match pack() {
            Ok(content) => Ok(content),
            Err(error) => return Self::unreadable(object.meta().clone(), error.to_string(), summary),
        };
        let ObjectMeta { name, namespace, uid, .. } = object.meta();
        let metadata = ObjectMeta {
            name: name.clone(),
            namespace: namespace.clone(),
            uid: uid.clone(),
            ..ObjectMeta::default()
        };
        Self { metadata, content, summary, kind: PhantomData }
    }

    pub fn unreadable(metadata: ObjectMeta, why: String, summary: S) -> Self {
        Self { metadata, content: Err(why), summary, kind: PhantomData }
    }

    pub fn unpack(&self) -> Guarded<K> {
        let parse = |(packed, len): &(Box<[u8]>, usize)| -> std::io::Result<K> {
            Ok(serde_json::from_slice(&compression::decompress(packed, *len)?)?)
        };
        match self
            .content
            .as_ref()
            .map_err(String::clone)
            .and_then(|it| parse(it).map_err(|error| error.to_string()))
        {
            Ok(object) => Guarded::Readable(object),
            Err(why) => Guarded::Unreadable { metadata: self.metadata.clone(), why },
        }
    }
}

/// The same event, about what `convert` makes of its object.
pub fn map_event<A, B>(event: &Event<A>, convert: impl FnOnce(&A) -> B) -> Event<B> {
    match event {
        Event::Apply(object) => Event::Apply(convert(object)),
        Event::InitApply(object) => Event::InitApply(convert(object)),
        Event::Delete(object) => Event::Delete(convert(object)),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    }
}

impl<K: Resource, S> Resource for Packed<K, S> {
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
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
