//! What the cluster tests and the benchmarks share. It sees the product only as a user
//! does: through kubectl, helm, the API server and the bucket.

mod agent;
mod api;
mod bucket;
pub mod cluster;
mod command;
mod decision;
pub mod git_image;
mod http;
mod json;
pub mod operator;
mod payments;
mod proxy;
mod report;
mod run;
mod status;
mod tls_store;
pub mod wait;
mod witness;
mod world;

pub use agent::{Agent, BUSYBOX, STEADY};
pub use api::Kind;
pub use bucket::{Bucket, Objects};
pub use cluster::{Container, Peer, Service};
pub use command::Command;
pub use decision::administrator;
pub use json::{assert_mentions, list, merged, name_of, text};
pub use proxy::{Mode, Proxy};
pub use run::Run;
pub use status::{Spent, Status};
pub use tls_store::TlsStore;
pub use world::World;
