//! What is watched, and which change calls for a pass over which run.

use std::{fmt::Debug, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, future::ready, stream};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{
    Api, Resource, ResourceExt,
    runtime::{
        Controller, WatchStreamExt,
        reflector::{self, ObjectRef, Store, store::Writer},
        watcher::{self, Event, watcher},
    },
};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::{
    Context,
    cache::{Cache, Change},
    guard::Guarded,
    reconcile, store_health,
};
use crate::{
    api::{
        AgentRun, AgentRunDecision, CheckpointStore,
        names::{LEASE_LABEL, NAME_ANNOTATION, RUN_LABEL},
    },
    lease::{heartbeat_of, holder_of},
};

/// kube's default grows to 30 s, for which a takeover would wait after an outage.
const REWATCH_AFTER: Duration = Duration::from_secs(1);
/// Bounds how long a connection that has died silently goes unnoticed.
const WATCH_SECONDS: u32 = 60;

pub type WatchedRun = Guarded<AgentRun>;

pub struct Caches {
    pub runs: Store<WatchedRun>,
    pub stores: Store<CheckpointStore>,
    /// By the name of their Lease.
    pub pods: Cache<Pod>,
    pub leases: Cache<Lease>,
    /// By the name of their run.
    pub decisions: Cache<Guarded<AgentRunDecision>>,
}

pub struct Writers(Writer<WatchedRun>, Writer<CheckpointStore>);

impl Caches {
    pub fn new() -> (Self, Writers) {
        let ((runs, run_writer), (stores, store_writer)) = (reflector::store(), reflector::store());
        let pods = Cache::new(|pod: &Pod| pod.labels().get(LEASE_LABEL).cloned().unwrap_or_default());
        let decisions = Cache::new(|decision| match decision {
            Guarded::<AgentRunDecision>::Readable(decision) => decision.spec.run_ref.name.clone(),
            Guarded::Unreadable { .. } => String::new(),
        });
        (
            Self { runs, stores, pods, decisions, leases: Cache::new(Lease::name_any) },
            Writers(run_writer, store_writer),
        )
    }

    pub async fn filled(&self) {
        // These fail only once the watches have ended, and then the process does too.
        let _ = (self.runs.wait_until_ready().await, self.stores.wait_until_ready().await);
        for filled in [&self.pods.filled, &self.leases.filled, &self.decisions.filled] {
            let _ = filled.subscribe().wait_for(|filled| *filled).await;
        }
    }

    pub fn are_filled(&self) -> bool {
        futures::FutureExt::now_or_never(self.filled()).is_some()
    }
}

fn watch<K>(context: &Context, config: watcher::Config) -> impl Stream<Item = Event<K>> + Send + use<K>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let events = watcher(Api::<K>::all(context.client.clone()), config.timeout(WATCH_SECONDS));
    events.modify(|object| object.meta_mut().managed_fields = None).filter_map(|event| async {
        if let Err(error) = &event {
            tracing::warn!(kind = %K::kind(&()), error = crate::text::root_cause(error), "the watch failed");
            tokio::time::sleep(REWATCH_AFTER).await;
        }
        event.ok()
    })
}

fn run_of<K: Resource>(change: &Change<K>) -> Option<ObjectRef<WatchedRun>> {
    let object = change.new.as_ref().or(change.old.as_ref())?;
    Some(ObjectRef::new(object.annotations().get(NAME_ANNOTATION)?).within(&object.namespace()?))
}

fn pod_changes(context: Arc<Context>) -> impl Stream<Item = ObjectRef<WatchedRun>> {
    watch::<Pod>(&context, watcher::Config::default().labels(RUN_LABEL)).flat_map(move |event| {
        let changes = context.caches.pods.apply(event);
        for gone in changes
            .iter()
            .filter(|change| change.new.is_none())
            .filter_map(|change| change.old.as_ref()?.uid())
        {
            context.stopwatches.forget(&gone);
        }
        stream::iter(changes.iter().filter_map(run_of).collect::<Vec<_>>())
    })
}

/// Every renewal restarts the Lease's stopwatch, but only one with news calls for a pass.
fn lease_changes(context: Arc<Context>) -> impl Stream<Item = ObjectRef<WatchedRun>> {
    watch::<Lease>(&context, watcher::Config::default().labels(RUN_LABEL)).flat_map(move |event| {
        let mut runs = Vec::new();
        for change in context.caches.leases.apply(event) {
            match (&change.old, &change.new) {
                (_, Some(new)) => drop(context.stopwatches.unchanged_for(
                    &new.uid().unwrap_or_default(),
                    heartbeat_of(new),
                    &context.sight,
                )),
                (old, None) => {
                    context.stopwatches.forget(&old.as_ref().and_then(|old| old.uid()).unwrap_or_default())
                }
            }
            let news =
                |lease: &Arc<Lease>| (holder_of(lease).map(str::to_owned), lease.annotations().clone());
            if change.old.as_ref().map(news) != change.new.as_ref().map(news) {
                runs.extend(run_of(&change));
            }
        }
        stream::iter(runs)
    })
}

fn decision_changes(context: Arc<Context>) -> impl Stream<Item = ObjectRef<WatchedRun>> {
    watch::<Guarded<AgentRunDecision>>(&context, watcher::Config::default()).flat_map(move |event| {
        let changed = context.caches.decisions.apply(event).into_iter().filter_map(|change| change.new);
        let runs = changed.filter_map(|decision| match &*decision {
            Guarded::Readable(new) if new.is_pending() => {
                Some(ObjectRef::new(&new.spec.run_ref.name).within(&new.namespace()?))
            }
            Guarded::Readable(_) => None,
            Guarded::Unreadable { metadata, why } => {
                tokio::spawn(super::publish::unreadable_decision(
                    context.clone(),
                    metadata.clone(),
                    why.clone(),
                ));
                None
            }
        });
        stream::iter(runs.collect::<Vec<_>>())
    })
}

/// Gives an item each time that this replica becomes the leader.
fn elections(context: Arc<Context>) -> impl Stream<Item = ()> + Send + Sync {
    stream::unfold((context.leading.clone(), context), |(mut leading, context)| async move {
        while leading.changed().await.is_ok() {
            if *leading.borrow_and_update() {
                // Another leader may have written to any journal.
                context.heads.clear();
                return Some(((), (leading, context)));
            }
        }
        None
    })
}

pub async fn run(context: Arc<Context>, Writers(run_writer, store_writer): Writers, stop: CancellationToken) {
    let (wake, woken) = futures::channel::mpsc::unbounded();
    let runs = context.caches.runs.clone();
    let stores = watch::<CheckpointStore>(&context, watcher::Config::default());
    let stores = stores.map(Ok).reflect(store_writer).inspect({
        let context = context.clone();
        move |event| {
            let concerns = |run: &AgentRun| match event {
                Ok(Event::Apply(store) | Event::Delete(store)) => {
                    store.metadata.namespace == run.metadata.namespace
                        && store.metadata.name.as_ref() == Some(&run.spec.store_ref.name)
                }
                other => matches!(other, Ok(Event::InitDone)),
            };
            if let Ok(Event::Delete(store)) = event {
                context.stores.forget(store);
            }
            if !matches!(event, Ok(Event::Init | Event::InitApply(_))) {
                for run in runs
                    .state()
                    .iter()
                    .filter(|run| matches!(&***run, Guarded::Readable(run) if concerns(run)))
                {
                    let _ = wake.unbounded_send(ObjectRef::from_obj(&**run));
                }
            }
        }
    });
    let stores = Controller::for_stream(stores.applied_objects(), context.caches.stores.clone())
        .reconcile_all_on(elections(context.clone()))
        .graceful_shutdown_on(stop.clone().cancelled_owned())
        .run(store_health::reconcile, store_health::after_error, context.clone());

    let runs = watch::<WatchedRun>(&context, watcher::Config::default()).inspect({
        let context = context.clone();
        move |event| {
            if let Event::Delete(run) = event {
                context.heads.set(&run.uid().unwrap_or_default(), None);
            }
        }
    });
    // Passes are not limited in number, so that runs on a store that hangs hold up no others.
    let runs = Controller::for_stream(
        runs.map(Ok).reflect(run_writer).applied_objects(),
        context.caches.runs.clone(),
    )
    .reconcile_on(pod_changes(context.clone()))
    .reconcile_on(lease_changes(context.clone()))
    .reconcile_on(decision_changes(context.clone()))
    .reconcile_on(woken)
    .reconcile_all_on(elections(context.clone()))
    .graceful_shutdown_on(stop.cancelled_owned())
    .run(reconcile::reconcile, reconcile::after_error, context);
    tokio::join!(stores.for_each(|_| ready(())), runs.for_each(|_| ready(())));
}
