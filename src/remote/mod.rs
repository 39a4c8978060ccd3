//! Reaches the runs of a cluster and their journals on a person's behalf, for the plugin and for the server.

mod backend;
mod bucket;
pub mod cluster;
pub mod decision;
pub mod kubeconfig;
mod schedules;
pub mod submission;
pub mod tunnel;

pub use backend::{ClusterBackend, Stores, follow_runs};
