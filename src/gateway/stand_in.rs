//! Lets the simulation take the place of the network to a provider.

use std::sync::Arc;

use async_trait::async_trait;
use axum::http::{Request, Response};
use bytes::Bytes;
use tokio::sync::mpsc;

use super::no_reply::NoReply;

/// A reply's body as it comes. An error cuts it short.
pub type Pieces = mpsc::Receiver<Result<Bytes, String>>;

#[async_trait]
pub trait StandIn: Send + Sync {
    /// What the provider's mounted Secret holds.
    fn key(&self) -> String;
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Pieces>, NoReply>;
}

tokio::task_local! {
    /// Gets all requests of each [`Provider`](super::Provider) that is made within its scope.
    pub static STAND_IN: Arc<dyn StandIn>;
}
