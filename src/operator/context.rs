//! The state that all of the operator's tasks share.

use std::sync::{Arc, Weak};

use futures::channel::mpsc::UnboundedSender;
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource, runtime::reflector::ObjectRef};
use tokio::sync::watch;

use super::{
    caches::{CachedRun, Caches, WatchedCron},
    families::Families,
    metrics::Metrics,
    notify::deliveries::Deliveries,
    pacing::Pacing,
    queue_order::Queues,
    settings::Settings,
    store_clients::StoreClients,
    store_schedule::Schedule,
};
use crate::{api::CheckpointStore, reconcile::Memory};

pub struct Context {
    /// A handle to this context, for tasks that outlive the pass which starts them.
    pub this: Weak<Self>,
    pub client: Client,
    /// The operator's own namespace.
    pub namespace: String,
    pub settings: Settings,
    /// This replica's name.
    pub identity: String,
    pub leading: watch::Receiver<bool>,
    pub caches: Arc<Caches>,
    pub memory: Memory,
    pub stores: StoreClients,
    pub store_schedule: Schedule,
    pub pacing: Pacing,
    pub queues: Queues,
    pub families: Families,
    pub deliveries: Deliveries,
    pub metrics: Metrics,
    /// Triggers a pass over each run that is sent to it.
    pub wakes: UnboundedSender<ObjectRef<CachedRun>>,
    pub store_wakes: UnboundedSender<ObjectRef<CheckpointStore>>,
    pub cron_wakes: UnboundedSender<ObjectRef<WatchedCron>>,
}

impl Context {
    pub fn is_leading(&self) -> bool {
        *self.leading.borrow()
    }

    /// Triggers a pass over a run.
    pub fn wake(&self, namespace: &str, name: &str) {
        let _ = self.wakes.unbounded_send(ObjectRef::new(name).within(namespace));
    }

    /// Triggers a pass over a CronAgentRun.
    pub fn wake_cron(&self, namespace: &str, name: &str) {
        let _ = self.cron_wakes.unbounded_send(ObjectRef::new(name).within(namespace));
    }

    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(
        &self,
        namespace: &str,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }
}
