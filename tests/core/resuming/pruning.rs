//! Pruning takes nothing from a read that is under way.

use std::sync::Arc;

use agentrun::{
    journal::Error,
    store::{Creation, MemoryStore, Result, Store},
};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot;

use crate::support::{assert_mentions, data::noise, eventually, run::journal, scene::Scene};

/// Holds the next read of a blob on its way to the store.
#[derive(Default)]
struct Slow {
    inner: MemoryStore,
    gate: Mutex<Option<oneshot::Receiver<()>>>,
}

#[async_trait]
impl Store for Slow {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let gate = self.gate.lock().take_if(|_| key.contains("/blobs/"));
        if let Some(gate) = gate {
            gate.await.unwrap();
        }
        self.inner.get(key).await
    }

    async fn create(&self, key: &str, object: Bytes) -> Result<Creation> {
        self.inner.create(key, object).await
    }

    async fn put(&self, key: &str, object: Bytes) -> Result<()> {
        self.inner.put(key, object).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.inner.delete(key).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.inner.list(folder).await
    }
}

#[tokio::test]
async fn a_value_that_is_pruned_while_it_is_read_is_not_taken_for_damage() {
    let scene = Scene::<Slow>::on(Arc::default(), None).await.with(json!({"keepCheckpoints": 1}));
    let value = noise(1, 700_000);
    scene.agent().await.put("a", &value).await;
    let (agent, outsider) = (scene.next().await, journal(scene.store.clone()));
    let loaded = outsider.load(scene.head().await.known(), &std::env::temp_dir()).await.unwrap();

    let (open, gate) = oneshot::channel();
    *scene.store.gate.lock() = Some(gate);
    let (read, ()) = tokio::join!(agent.value("a"), async {
        eventually("the read is under way", async || scene.store.gate.lock().is_none()).await;
        agent.raw("DELETE", "a", b"").await;
        for turn in 0..3 {
            agent.checkpoint("turn", json!(turn)).await;
        }
        open.send(()).unwrap();
    });
    assert!(read == Some(value));
    eventually("the blob is pruned after all", async || scene.blobs().await == 0).await;

    let Err(Error::Store(error)) = outsider.read(&loaded, *loaded.keyed.get("a").unwrap()).await else {
        panic!("another process took the missing blob for damage");
    };
    assert_mentions(&error.message, "pruned");
}
