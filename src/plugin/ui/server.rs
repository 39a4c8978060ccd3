//! The state that the web view's routes share.

use std::sync::Arc;

use super::runs::Runs;
use crate::plugin::{cluster::Cluster, reader::Reader};

pub(super) struct Server {
    pub(super) cluster: Cluster,
    pub(super) all_namespaces: bool,
    pub(super) user: String,
    pub(super) token: String,
    pub(super) runs: Runs,
    pub(super) readers: Readers,
}

/// A cache of the journal that was read last, with its run's UID, since one page makes several requests about
/// the same journal.
#[derive(Default)]
pub struct Readers(pub tokio::sync::Mutex<Option<(Option<String>, Arc<Reader>)>>);
