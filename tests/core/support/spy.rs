//! One process's view of a store: it counts requests, and fails or holds them when told to.

use std::{sync::Arc, time::Duration};

use agentrun::store::{Creation, ErrorKind, Result, Store, StoreError};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::eventually;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    Create,
    Put,
    Delete,
    List,
}

pub struct Spy {
    inner: Arc<dyn Store>,
    state: Mutex<State>,
    holding: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    requests: Vec<Verb>,
    answers_left: Option<usize>,
    denied: Option<Verb>,
    replies_to_lose: usize,
    creation_takes: Duration,
    held: Option<(String, Bytes)>,
}

impl Spy {
    pub fn on(inner: Arc<dyn Store>) -> Arc<Self> {
        Arc::new(Self { inner, state: Mutex::default(), holding: watch::Sender::new(false) })
    }

    /// The requests since this was last called, refused ones included.
    pub fn take_requests(&self) -> Vec<Verb> {
        std::mem::take(&mut self.state.lock().requests)
    }

    pub fn go_down_after(&self, requests: usize) {
        self.state.lock().answers_left = Some(requests);
    }

    pub fn come_back(&self) {
        self.state.lock().answers_left = None;
    }

    pub fn deny(&self, verb: Option<Verb>) {
        self.state.lock().denied = verb;
    }

    /// The next creations are carried out, and reported as errors.
    pub fn lose_replies(&self, count: usize) {
        self.state.lock().replies_to_lose = count;
    }

    pub fn slow_creations_to(&self, time: Duration) {
        self.state.lock().creation_takes = time;
    }

    /// Creations wait on their way to the store.
    pub fn hold(&self) {
        self.holding.send_replace(true);
    }

    /// Waits for a creation to be held, and returns its key and object.
    pub async fn held(&self) -> (String, Bytes) {
        eventually("a PUT is held", async || self.state.lock().held.is_some()).await;
        self.state.lock().held.take().unwrap()
    }

    pub fn release(&self) {
        self.holding.send_replace(false);
    }

    fn admit(&self, verb: Verb) -> Result<()> {
        let mut state = self.state.lock();
        state.requests.push(verb);
        if state.denied == Some(verb) {
            return Err(StoreError::new(ErrorKind::AccessDenied, format!("{verb:?} is denied")));
        }
        if let Some(left) = &mut state.answers_left {
            *left = left.checked_sub(1).ok_or_else(|| unavailable("the store is down"))?;
        }
        Ok(())
    }
}

fn unavailable(message: &str) -> StoreError {
    StoreError::new(ErrorKind::Unavailable, message)
}

#[async_trait]
impl Store for Spy {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.admit(Verb::Get)?;
        self.inner.get(key).await
    }

    async fn create(&self, key: &str, object: Bytes) -> Result<Creation> {
        let takes = self.state.lock().creation_takes;
        if !takes.is_zero() {
            tokio::time::sleep(takes).await;
        }
        self.admit(Verb::Create)?;
        if *self.holding.borrow() {
            self.state.lock().held = Some((key.to_owned(), object.clone()));
            self.holding.subscribe().wait_for(|holding| !holding).await.unwrap();
        }
        let creation = self.inner.create(key, object).await?;
        let mut state = self.state.lock();
        if state.replies_to_lose > 0 {
            state.replies_to_lose -= 1;
            return Err(unavailable("the reply was lost"));
        }
        Ok(creation)
    }

    async fn put(&self, key: &str, object: Bytes) -> Result<()> {
        self.admit(Verb::Put)?;
        self.inner.put(key, object).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.admit(Verb::Delete)?;
        self.inner.delete(key).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.admit(Verb::List)?;
        self.inner.list(folder).await
    }
}
