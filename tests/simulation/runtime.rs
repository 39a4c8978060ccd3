//! A process of a pod's runtime, of either release, and the requests that reach its router.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use agentrun::{
    gateway::STAND_IN,
    journal::Pod,
    sidecar::{self, Links},
};
use async_trait::async_trait;
use axum::{Router, body::Body, http::Request};
use bytes::Bytes;
use futures::StreamExt;
use parking_lot::Mutex;
use tower_service::Service as _;

use crate::{
    keys,
    machine::Process,
    network::Link,
    releases::{self, Release},
    world::Clock,
};

/// The process that listens on the pod's loopback, if one does.
pub type Port = Arc<Mutex<Option<Arc<Runtime>>>>;

/// What a runtime finds in its container.
pub struct Launch<'a> {
    pub link: Link,
    pub clock: Clock,
    /// As JSON.
    pub config: &'a str,
    pub pod: &'a str,
}

/// What the sidecars of both releases do.
#[async_trait]
pub trait Sidecar: Send + Sync {
    async fn live(&self, launch: Launch<'_>) -> anyhow::Result<u8>;
    async fn agent_router(&self) -> Router;
    async fn is_ready(&self) -> bool;
    fn agent_may_run(&self) -> bool;
    fn drain(&self);
    /// Handles SIGTERM, and returns the exit code.
    async fn stop(&self) -> u8;
}

pub struct Runtime {
    link: Link,
    pub sidecar: Box<dyn Sidecar>,
    router: OnceLock<Router>,
}

#[derive(Clone)]
pub struct Call {
    pub path: String,
    /// The `Idempotency-Key`.
    pub key: Option<u32>,
    pub body: Option<Bytes>,
}

impl Launch<'_> {
    pub fn identity(&self) -> Pod {
        let process = &self.link.process;
        let uid = process.pod.as_ref().unwrap().uid.clone();
        Pod { name: self.pod.into(), uid, node: process.machine.name.clone() }
    }
}

impl Runtime {
    pub fn new(link: &Link, scratch: PathBuf) -> Self {
        let sidecar: Box<dyn Sidecar> = match link.process.pod.as_ref().unwrap().release {
            Release::Present if link.site.world.settings.snapshots => {
                Box::new(sidecar::Sidecar::new(scratch).snapshotting_after(1))
            }
            Release::Present => Box::new(sidecar::Sidecar::new(scratch)),
            Release::Earlier => releases::earlier_sidecar(scratch),
        };
        Self { link: link.clone(), sidecar, router: OnceLock::new() }
    }

    pub fn process(&self) -> &Process {
        &self.link.process
    }

    pub fn has_served(&self) -> bool {
        self.router.get().is_some()
    }

    /// `None` if the process dies first. Of a body that is broken off, it returns what has come.
    pub async fn serve(&self, call: Call) -> Option<(u16, Bytes)> {
        let mut request =
            Request::builder().method(if call.body.is_some() { "POST" } else { "GET" }).uri(call.path);
        if let Some(key) = call.key {
            request = request.header("idempotency-key", key);
        }
        let request = request.body(Body::from(call.body.unwrap_or_default())).unwrap();
        let served = async {
            if self.router.get().is_none() {
                let router = self.sidecar.agent_router().await;
                self.router.get_or_init(|| router);
            }
            let (head, body) = self.router.get().unwrap().clone().call(request).await.unwrap().into_parts();
            let (mut pieces, mut body) = (body.into_data_stream(), Vec::new());
            while let Some(Ok(piece)) = pieces.next().await {
                body.extend_from_slice(&piece);
            }
            keys::check_reply(&self.link.site.world, &head.headers, &body);
            (head.status.as_u16(), body.into())
        };
        self.process().run(served).await
    }
}

#[async_trait]
impl Sidecar for sidecar::Sidecar {
    async fn live(&self, launch: Launch<'_>) -> anyhow::Result<u8> {
        let (pod, Launch { link, clock, config, .. }) = (launch.identity(), launch);
        let config = serde_json::from_str(config).unwrap();
        let links = Links {
            bucket: Arc::new(link.clone()),
            keyring: link.site.world.keyring.clone(),
            leases: Box::new(link.clone()),
            ambient: Arc::new(clock),
            prepared: Box::pin(async { Ok(()) }),
        };
        STAND_IN.scope(Arc::new(link), self.live(&config, pod, async { Ok(links) })).await
    }

    async fn agent_router(&self) -> Router {
        self.agent_router().await
    }

    async fn is_ready(&self) -> bool {
        self.is_ready().await
    }

    fn agent_may_run(&self) -> bool {
        self.agent_may_run()
    }

    fn drain(&self) {
        self.drain();
    }

    async fn stop(&self) -> u8 {
        self.flush().await
    }
}
