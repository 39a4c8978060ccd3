//! Gathers what the decision function needs, from the caches or afresh.

use std::{borrow::Borrow, collections::HashMap, ops::ControlFlow, sync::Arc};

use k8s_openapi::{
    NamespaceResourceScope,
    api::{coordination::v1::Lease, core::v1::Pod},
};
use kube::{Api, Resource, ResourceExt, api::ListParams, runtime::reflector::ObjectRef};
use parking_lot::Mutex;

use super::{Context, lease_object, pod_view, slow_start, store_health};
use crate::{
    ambient::System,
    api::{
        AgentRun, AgentRunDecision, CheckpointStore, Guarded,
        names::{LEASE_LABEL, NAME_ANNOTATION, RUN_LABEL, UID_ANNOTATION},
    },
    enact,
    handoff::Notice,
    journal::{Head, Journal},
    k8s::{ApiError, call},
    lease::heartbeat_of,
    plan::{AgentState, JournalState, LeaseState, Observed},
};

/// The journals of running runs as last read, so that showing progress needs no store.
#[derive(Default)]
pub struct Heads(Mutex<HashMap<String, Head>>);

impl Heads {
    pub fn set(&self, uid: &str, head: Option<Head>) {
        match head {
            Some(head) => self.0.lock().insert(uid.to_owned(), head),
            None => self.0.lock().remove(uid),
        };
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

/// One run, with what has been observed of it and the objects behind that.
pub struct Pass<'a> {
    pub context: &'a Context,
    pub run: AgentRun,
    pub seen: Observed,
    pub lease: Option<Lease>,
    pub store: Option<Arc<CheckpointStore>>,
    pub journal: Option<Journal>,
}

impl<'a> Pass<'a> {
    pub async fn from_caches(context: &'a Context, run: AgentRun) -> Self {
        let name = &run.spec.store_ref.name;
        let store = context.caches.stores.get(&ObjectRef::new(name).within(run.home()));
        let head = context.heads.0.lock().get(run.owner_id()).cloned();
        let journal = head.map_or(JournalState::Unread, JournalState::Read);
        let seen =
            Observed::new(false, store_health::readiness(name, store.as_deref()), journal, LeaseState::Free);
        let mut pass = Self { context, run, seen, lease: None, store, journal: None };
        pass.seen.in_sight_for = context.sight.since().map(|since| since.elapsed()).unwrap_or_default();
        let (namespace, lease) = (pass.run.home().to_owned(), pass.run.lease_name());
        pass.note_lease(context.caches.leases.group(&namespace, &lease).pop().map(Arc::unwrap_or_clone));
        pass.note_pods(&context.caches.pods.group(&namespace, &lease)).await;
        let decisions = context.caches.decisions.group(&namespace, &pass.run.name_any());
        pass.seen.decisions = decisions.iter().filter_map(|decision| pending(decision).cloned()).collect();
        // Time stamps have whole seconds. Within one, a lower resource version came first.
        let order = |decision: &AgentRunDecision| {
            (
                decision.creation_timestamp(),
                decision.resource_version().map(|version| (version.len(), version)),
            )
        };
        pass.seen.decisions.sort_by_cached_key(order);
        pass.note_place(None);
        pass
    }

    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.context.client.clone(), self.run.home())
    }

    /// Breaks if the run is gone. The journal is read last: the Lease's compare-and-swap then
    /// catches whatever has happened since the pods were listed.
    pub async fn observe_afresh(&mut self) -> Result<ControlFlow<()>, ApiError> {
        let (name, lease_name) = (self.run.name_any(), self.run.lease_name());
        let (runs, leases) = (self.api::<Guarded<AgentRun>>(), self.api::<Lease>());
        let (run, lease) = tokio::try_join!(call(runs.get_opt(&name)), call(leases.get_opt(&lease_name)))?;
        match run {
            Some(Guarded::Readable(run)) if run.owner_id() == self.run.owner_id() => self.run = run,
            _ => return Ok(ControlFlow::Break(())),
        }
        let selector = ListParams::default().labels(&format!("{LEASE_LABEL}={lease_name}"));
        let pods = call(self.api::<Pod>().list(&selector)).await?;
        self.note_lease(lease);
        self.note_pods(&pods.items).await;
        let queue = match self.run.queue_name() {
            Some(name) => call(leases.get_opt(&name)).await?,
            None => None,
        };
        self.note_place(Some(queue));
        for cached in std::mem::take(&mut self.seen.decisions) {
            let decision = call(self.api::<Guarded<AgentRunDecision>>().get_opt(&cached.name_any())).await?;
            self.seen.decisions.extend(
                decision
                    .as_ref()
                    .and_then(pending)
                    .filter(|decision| decision.uid() == cached.uid())
                    .cloned(),
            );
        }
        let known = self.seen.known(&self.run);
        self.seen.journal = match self.open_journal().await {
            Ok(journal) => self.journal.insert(journal).head(known).await.into(),
            Err(notice) => JournalState::Unavailable(notice),
        };
        if let Some(journal) = &self.journal {
            enact::compare_input(&self.run, journal, &mut self.seen).await;
        }
        self.seen.live = true;
        Ok(ControlFlow::Continue(()))
    }

    /// A journal that exists may be needed to end an attempt, even while its store is not Ready.
    async fn open_journal(&self) -> Result<Journal, Notice> {
        match (&self.store, &self.seen.store) {
            (Some(store), ready) if ready.is_ok() || self.seen.known(&self.run).is_some() => {
                let opened = self.context.stores.open(self.context, store).await?;
                let journal = Journal::new(
                    opened.bucket,
                    Arc::new(System),
                    store.spec.s3.bare_prefix(),
                    self.run.home(),
                    self.run.run_id(),
                );
                Ok(journal.encrypted(opened.keyring))
            }
            (_, ready) => {
                Err(ready.clone().err().unwrap_or_else(|| Notice::new("StoreNotFound", "there is no store")))
            }
        }
    }

    pub fn remember_head(&self) {
        let head = match &self.seen.journal {
            JournalState::Read(head)
                if self.seen.pods.iter().any(|pod| pod.attempt == head.ledger.attempt) =>
            {
                Some(head.clone())
            }
            _ => None,
        };
        self.context.heads.set(self.run.owner_id(), head);
    }

    pub fn note_lease(&mut self, lease: Option<Lease>) {
        self.seen.lease = lease.as_ref().map_or(LeaseState::Free, |lease| self.lease_state(lease));
        self.lease = lease;
    }

    fn lease_state(&self, lease: &Lease) -> LeaseState {
        let (name, uid) = (lease.annotations().get(NAME_ANNOTATION), lease.annotations().get(UID_ANNOTATION));
        let (Some(name), Some(uid), true) = (name, uid, lease.labels().contains_key(RUN_LABEL)) else {
            return LeaseState::Foreign;
        };
        if uid == self.run.owner_id() {
            let context = self.context;
            let silence = context.stopwatches.unchanged_for(
                &lease.uid().unwrap_or_default(),
                heartbeat_of(lease),
                &context.sight,
            );
            return LeaseState::Own(lease_object::view(lease, silence));
        }
        match self.context.caches.runs.get(&ObjectRef::new(name).within(self.run.home())) {
            Some(owner) if owner.meta().uid.as_ref() == Some(uid) => LeaseState::Taken { by: name.clone() },
            _ => LeaseState::Free,
        }
    }

    async fn note_pods(&mut self, pods: &[impl Borrow<Pod>]) {
        (self.seen.pods, self.seen.strangers) = (Vec::new(), Vec::new());
        for pod in pods {
            self.note_pod(pod.borrow()).await;
        }
    }

    pub async fn note_pod(&mut self, pod: &Pod) {
        let context = self.context;
        let mut view = pod_view::of(pod);
        if pod.annotations().get(UID_ANNOTATION).is_none_or(|uid| uid != self.run.owner_id()) {
            return self.seen.strangers.push(view);
        }
        if let Some(node) =
            view.node.as_ref().filter(|_| view.agent == AgentState::NotStarted && view.deleting.is_none())
        {
            let bound_for = context.stopwatches.unchanged_for(&view.uid, node.clone(), &context.sight);
            if pod.status.as_ref().is_none_or(|status| status.start_time.is_none()) {
                view.ignored_for = Some(bound_for);
            } else if !matches!(&self.seen.lease, LeaseState::Own(lease) if lease.report.is_some()) {
                slow_start::look_into(context, pod, &mut view, bound_for).await;
            }
        }
        self.seen.pods.push(view);
    }
}

pub(super) fn pending(decision: &Guarded<AgentRunDecision>) -> Option<&AgentRunDecision> {
    match decision {
        Guarded::Readable(decision) if decision.is_pending() => Some(decision),
        _ => None,
    }
}
