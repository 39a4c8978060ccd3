//! The earlier release's sidecar.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use axum::Router;
use released::runtime::sidecar::{self, Links};

use super::{convert, links};
use crate::runtime::{Launch, Sidecar};

pub fn earlier_sidecar(scratch: PathBuf) -> Box<dyn Sidecar> {
    Box::new(sidecar::Sidecar::new(scratch))
}

#[async_trait]
impl Sidecar for sidecar::Sidecar {
    async fn live(&self, launch: Launch<'_>) -> anyhow::Result<u8> {
        let (pod, Launch { link, clock, config, .. }) = (convert(&launch.identity()), launch);
        let config = serde_json::from_str(config).unwrap();
        let links = Links {
            bucket: Arc::new(link.clone()),
            keyring: links::keyring(&link.site.world),
            leases: Box::new(link),
            ambient: Arc::new(clock),
            prepared: Box::pin(async { Ok(()) }),
        };
        self.live(&config, pod, async { Ok(links) }).await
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
        self.code_when_stopped()
    }
}
