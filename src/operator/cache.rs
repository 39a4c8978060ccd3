//! A watch's objects, grouped so that one run's are found without a scan.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use kube::{Resource, ResourceExt, runtime::watcher::Event};
use parking_lot::Mutex;
use tokio::sync::watch;

/// Namespace, group and name.
type Key = (String, String, String);

pub struct Cache<K> {
    group_of: fn(&K) -> String,
    objects: Mutex<BTreeMap<Key, Arc<K>>>,
    /// During a relist, the cached objects that have not been listed yet.
    unlisted: Mutex<HashSet<Key>>,
    pub filled: watch::Sender<bool>,
}

pub struct Change<K> {
    pub old: Option<Arc<K>>,
    pub new: Option<Arc<K>>,
}

impl<K: Resource> Cache<K> {
    pub fn new(group_of: fn(&K) -> String) -> Self {
        Self {
            group_of,
            objects: Mutex::default(),
            unlisted: Mutex::default(),
            filled: watch::Sender::new(false),
        }
    }

    pub fn group(&self, namespace: &str, group: &str) -> Vec<Arc<K>> {
        let objects = self.objects.lock();
        let from = objects.range((namespace.to_owned(), group.to_owned(), String::new())..);
        from.take_while(|(key, _)| key.0 == namespace && key.1 == group)
            .map(|(_, object)| object.clone())
            .collect()
    }

    fn key(&self, object: &K) -> Key {
        (object.namespace().unwrap_or_default(), (self.group_of)(object), object.name_any())
    }

    /// Applies a watch event, and returns the objects that it added, updated or removed.
    pub fn apply(&self, event: Event<K>) -> Vec<Change<K>> {
        let mut objects = self.objects.lock();
        let mut unlisted = self.unlisted.lock();
        match event {
            Event::Apply(object) | Event::InitApply(object) => {
                let (key, new) = (self.key(&object), Arc::new(object));
                unlisted.remove(&key);
                vec![Change { old: objects.insert(key, new.clone()), new: Some(new) }]
            }
            Event::Delete(object) => {
                objects.remove(&self.key(&object));
                vec![Change { old: Some(Arc::new(object)), new: None }]
            }
            Event::Init => {
                *unlisted = objects.keys().cloned().collect();
                Vec::new()
            }
            Event::InitDone => {
                self.filled.send_replace(true);
                std::mem::take(&mut *unlisted)
                    .iter()
                    .map(|key| Change { old: objects.remove(key), new: None })
                    .collect()
            }
        }
    }
}
