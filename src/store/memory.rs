//! A store in memory, for unit tests and simulation.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::{Creation, MAX_OBJECT, Result, Store};

#[derive(Default)]
pub struct MemoryStore {
    objects: Mutex<BTreeMap<String, Bytes>>,
}

impl MemoryStore {
    pub fn objects(&self) -> BTreeMap<String, Bytes> {
        self.objects.lock().clone()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        Ok(self.objects.lock().get(key).map(|object| object.slice(..object.len().min(MAX_OBJECT))))
    }

    async fn create(&self, key: &str, object: Bytes) -> Result<Creation> {
        Ok(match self.objects.lock().entry(key.to_owned()) {
            Entry::Occupied(_) => Creation::Exists,
            Entry::Vacant(entry) => {
                entry.insert(object);
                Creation::Created
            }
        })
    }

    async fn put(&self, key: &str, object: Bytes) -> Result<()> {
        self.objects.lock().insert(key.to_owned(), object);
        Ok(())
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.objects.lock().remove(key);
        Ok(())
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let objects = self.objects.lock();
        let names: BTreeSet<&str> = objects
            .range(folder.to_owned()..)
            .map_while(|(key, _)| key.strip_prefix(folder))
            .filter_map(|rest| rest.split_inclusive('/').next())
            .collect();
        // Reverse the order, to catch a caller that relies on sorted listings.
        Ok(names.into_iter().rev().map(str::to_owned).collect())
    }
}
