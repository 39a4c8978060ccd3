//! The agent's calls to the real router. Like the product's clients, it sends a call again, under the
//! same `Idempotency-Key`, until it has an answer.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::{
    nemesis,
    network::Link,
    runtime::{Call, Port, Runtime},
    tally::{Event, Mishap, Service},
    world::{Invariant, say},
};

const PAUSE: Duration = Duration::from_millis(200);

/// The attempt is over, and the agent is to exit.
pub struct Stopped;

pub struct Client {
    pub link: Link,
    port: Port,
    calls: AtomicU32,
    last_served_by: Mutex<Option<Arc<Runtime>>>,
}

impl Client {
    pub fn new(link: Link, port: Port) -> Self {
        Self { link, port, calls: AtomicU32::new(0), last_served_by: Mutex::default() }
    }

    /// What does not exist is null.
    pub async fn get(&self, path: &str) -> Result<Value, Stopped> {
        self.flushing(path, None).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value, Stopped> {
        self.flushing(path, Some(body.to_string().into())).await
    }

    /// For a call that `maxLag` lets the runtime answer ahead of the store.
    pub async fn post_plain(&self, path: &str, body: Value) -> Result<Value, Stopped> {
        self.call(path, Some(body.to_string().into())).await
    }

    async fn flushing(&self, path: &str, body: Option<Bytes>) -> Result<Value, Stopped> {
        let (oracle, pod) = (&self.link.site.oracle, self.link.process.pod.as_ref().unwrap());
        let earlier = oracle.lock().flush_begins(pod);
        let reply = self.call(path, body).await?;
        oracle.lock().flush_ends(pod, earlier, path);
        Ok(reply)
    }

    async fn call(&self, path: &str, body: Option<Bytes>) -> Result<Value, Stopped> {
        let world = &self.link.site.world;
        let call = Call { path: path.to_owned(), key: Some(self.calls.fetch_add(1, Relaxed)), body };
        let (status, reply) = loop {
            match self.try_once(&call).await {
                Some((503, _)) | None => sleep(PAUSE).await,
                Some(reply) => break reply,
            }
        };
        let start = |text: &[u8]| String::from_utf8_lossy(&text[..text.len().min(90)]).into_owned();
        say!(
            world,
            self.link.process,
            "{path} {} -> {status} {}",
            start(call.body.as_deref().unwrap_or_default()),
            start(&reply)
        );
        let Ok(reply) = serde_json::from_slice::<Value>(&reply) else {
            world
                .require(false, Invariant::Durability, || format!("{path} is answered with what is no JSON"));
            return Err(Stopped);
        };
        match status {
            200 if reply["action"] == "stop" => Err(Stopped),
            200 => {
                if call.body.is_some() {
                    nemesis::after_write(&self.link);
                }
                Ok(reply)
            }
            404 => Ok(Value::Null),
            409 => {
                if reply["error"]["code"] == "fenced" {
                    world.count(Event::FencedCall);
                }
                Err(Stopped)
            }
            _ => panic!("{path} is refused: {reply}"),
        }
    }

    async fn try_once(&self, call: &Call) -> Option<(u16, Bytes)> {
        let (world, runtime) = (&self.link.site.world, self.port.lock().clone()?);
        let before = self.last_served_by.lock().replace(runtime.clone());
        if before.is_some_and(|before| !Arc::ptr_eq(&before, &runtime)) {
            world.count(Event::RestartWithinAttempt);
        }
        let mishap = self.link.mishap(Service::Runtime, &call.path);
        if matches!(mishap, Some(Mishap::LateRequest | Mishap::Repeated)) {
            let (runtime, call, delay) = (runtime.clone(), call.clone(), world.dice.millis(1, 8_000));
            tokio::spawn(async move {
                sleep(delay).await;
                // Waiting for the journal to open would make this task a second waiter on the
                // sidecar's `watch`, which wakes them in random order.
                if runtime.has_served() {
                    runtime.serve(call).await;
                }
            });
        }
        match mishap {
            Some(Mishap::LostRequest | Mishap::LateRequest) => None,
            Some(Mishap::LostReply) => runtime.serve(call.clone()).await.and(None),
            // The agent hangs up, and the call goes on beside the one that is sent again.
            Some(Mishap::LateReply) => {
                timeout(Duration::from_millis(1), runtime.serve(call.clone())).await.ok()?
            }
            _ => runtime.serve(call.clone()).await,
        }
    }
}
