//! The operator's watches, and which runs each change triggers a reconcile pass for.

use std::{collections::HashSet, sync::Arc};

use futures::{Stream, StreamExt, channel::mpsc::UnboundedReceiver, future::ready, stream};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{
    Resource, ResourceExt,
    runtime::{
        Controller, WatchStreamExt,
        reflector::{self, ObjectRef},
        watcher::{self, Event},
    },
};
use tokio_util::sync::CancellationToken;

use super::{
    cache::Change,
    caches::{CachedRun, WatchedCron, WatchedRun, Writers, pack_run},
    context::Context,
    cron_controller,
    namespace_watch::{self, Watchable},
    packed::{Packed, map_event},
    provider_controller, queue_leases, run_controller, store_controller,
};
use crate::{
    api::{
        AgentRunDecision, AgentRunQueue, CheckpointStore, Guarded, ModelProvider,
        names::{NAME_ANNOTATION, QUEUE_LABEL, RUN_LABEL, queue_name},
        status_of,
    },
    lease::{heartbeat_of, holder_of},
    reconcile::run_lease,
    schedule,
};

fn watch<K: Watchable>(
    context: &Context,
    config: watcher::Config,
) -> impl Stream<Item = Event<K>> + Send + use<K> {
    namespace_watch::watch(&context.client, &context.settings.namespaces, config)
}

fn run_of<K: Resource>(change: &Change<K>) -> Option<ObjectRef<CachedRun>> {
    let object = change.new.as_ref().or(change.old.as_ref())?;
    Some(ObjectRef::new(object.annotations().get(NAME_ANNOTATION)?).within(&object.namespace()?))
}

fn pod_changes(context: Arc<Context>) -> impl Stream<Item = ObjectRef<CachedRun>> {
    watch::<Pod>(&context, watcher::Config::default().labels(RUN_LABEL)).flat_map(move |event| {
        let changes = context.caches.pods.apply(event);
        for gone in changes
            .iter()
            .filter(|change| change.new.is_none())
            .filter_map(|change| change.old.as_ref()?.uid())
        {
            context.memory.stopwatches.forget(&gone);
        }
        stream::iter(changes.iter().filter_map(run_of).collect::<Vec<_>>())
    })
}

/// Every renewal restarts the Lease's stopwatch, but only a change of holder or annotations triggers a pass.
fn lease_changes(context: Arc<Context>) -> impl Stream<Item = ObjectRef<CachedRun>> {
    watch::<Lease>(&context, watcher::Config::default().labels(RUN_LABEL)).flat_map(move |event| {
        let mut runs = Vec::new();
        for Change { old, new } in
            context.caches.leases.apply(map_event(&event, |lease| Packed::new(lease, ())))
        {
            let unpack = |lease: Option<Arc<Packed<Lease>>>| lease?.unpack().readable().map(Arc::new);
            let change = Change { old: unpack(old), new: unpack(new) };
            match (&change.old, &change.new) {
                (_, Some(new)) => drop(context.memory.stopwatches.unchanged_for(
                    &new.uid().unwrap_or_default(),
                    heartbeat_of(new),
                    &context.memory.connectivity,
                )),
                (old, None) => context
                    .memory
                    .stopwatches
                    .forget(&old.as_ref().and_then(|old| old.uid()).unwrap_or_default()),
            }
            count_commits(&context, &change);
            let holder_and_annotations =
                |lease: &Arc<Lease>| (holder_of(lease).map(str::to_owned), lease.annotations().clone());
            if change.old.as_ref().map(holder_and_annotations)
                != change.new.as_ref().map(holder_and_annotations)
            {
                runs.extend(run_of(&change));
            }
        }
        stream::iter(runs)
    })
}

/// Adds the new commits in a Lease's report to the metrics. A report that predates the watch is skipped,
/// since an earlier leader has counted it.
fn count_commits(context: &Context, change: &Change<Lease>) {
    let report = |lease: &Arc<Lease>| run_lease::view(lease, Default::default()).report;
    if let (Some(old), Some(new), true) =
        (&change.old, change.new.as_ref().and_then(report), context.is_leading())
    {
        let old = report(old).filter(|old| old.attempt == new.attempt).unwrap_or_default();
        context.metrics.commits.lock().add_growth(&old.commits, &new.commits);
    }
}

fn queue_changes(context: Arc<Context>) -> impl Stream<Item = ObjectRef<CachedRun>> {
    watch::<Lease>(&context, watcher::Config::default().labels(QUEUE_LABEL)).flat_map(move |event| {
        let mut runs = Vec::new();
        for Change { old, new } in context.caches.queues.apply(event) {
            let Some(lease) = new.as_ref().or(old.as_ref()) else { continue };
            let namespace = lease.namespace().unwrap_or_default();
            context.wake_next(&(namespace.clone(), lease.name_any()));
            // Wake each new holder, whose last pass may have ended before the cache showed its place.
            let before = queue_leases::holders(old.as_deref());
            let added = queue_leases::holders(new.as_deref())
                .into_iter()
                .filter(|(uid, _)| !before.contains_key(uid));
            runs.extend(added.map(|(_, name)| ObjectRef::new(&name).within(&namespace)));
        }
        stream::iter(runs)
    })
}

/// Updates the queues and the operator's per-run state after an event on the watch of runs.
fn note_run(context: &Context, event: &Event<WatchedRun>) {
    let queue = match event {
        Event::Apply(Guarded::Readable(run)) | Event::InitApply(Guarded::Readable(run)) => {
            context.queues.note(run.owner_id(), Some(run))
        }
        Event::Apply(run) | Event::InitApply(run) => {
            context.queues.note(&run.uid().unwrap_or_default(), None)
        }
        Event::Delete(run) => {
            forget_run(context, &run.uid().unwrap_or_default());
            return context.wake_next_after_deletion(run);
        }
        Event::Init => None,
        Event::InitDone => {
            // Runs that were deleted while the watch was down get no Delete event.
            let present: HashSet<_> =
                context.caches.runs.state().iter().filter_map(|run| run.uid()).collect();
            context
                .queues
                .members()
                .iter()
                .filter(|uid| !present.contains(*uid))
                .for_each(|uid| forget_run(context, uid));
            return context.wake_next_in_all_queues();
        }
    };
    queue.inspect(|queue| context.wake_next(queue));
}

/// Wakes the CronAgentRun of a run that is new, has finished or is gone.
fn wake_schedule(context: &Context, event: &Event<WatchedRun>) {
    let run = match event {
        Event::Apply(Guarded::Readable(run))
            if status_of(run).phase.is_none() || !schedule::is_active(run) =>
        {
            run
        }
        Event::Delete(Guarded::Readable(run)) => run,
        // Anything may have happened while the watch was down.
        Event::InitDone => {
            let crons = context.caches.crons.state();
            return crons
                .iter()
                .for_each(|cron| context.wake_cron(&cron.namespace().unwrap_or_default(), &cron.name_any()));
        }
        _ => return,
    };
    for owner in run.owner_references().iter().filter(|owner| owner.kind == "CronAgentRun") {
        context.wake_cron(run.namespace_name(), &owner.name);
    }
}

/// Wakes the runs whose turn it is after an AgentRunQueue has changed. It yields none itself.
fn cap_changes(context: Arc<Context>) -> impl Stream<Item = ObjectRef<CachedRun>> {
    watch::<AgentRunQueue>(&context, watcher::Config::default()).flat_map(move |event| {
        for cap in
            context.caches.caps.apply(event).into_iter().flat_map(|change| [change.old, change.new]).flatten()
        {
            context.wake_next(&(cap.namespace().unwrap_or_default(), queue_name(&cap.key())));
        }
        stream::empty()
    })
}

fn forget_run(context: &Context, uid: &str) {
    context.memory.forget_run(uid);
    context.metrics.forget(uid);
    context.queues.note(uid, None).inspect(|queue| context.wake_next(queue));
}

/// Puts the objects of each relist in the order of their last writes, as a watch has them. They are listed by name,
/// so a pass could otherwise see a later message and not an earlier one.
fn in_order_of_writing<K: Resource>(events: impl Stream<Item = Event<K>>) -> impl Stream<Item = Event<K>> {
    let mut listed = Vec::new();
    events.flat_map(move |event| {
        stream::iter(match event {
            Event::InitApply(object) => {
                listed.push(object);
                Vec::new()
            }
            Event::InitDone => {
                listed.sort_by_cached_key(|object| {
                    object.resource_version().map(|version| (version.len(), version))
                });
                listed.drain(..).map(Event::InitApply).chain([Event::InitDone]).collect()
            }
            other => {
                // A relist that has failed begins again.
                listed.retain(|_| !matches!(other, Event::Init));
                vec![other]
            }
        })
    })
}

fn decision_changes(context: Arc<Context>) -> impl Stream<Item = ObjectRef<CachedRun>> {
    in_order_of_writing(watch::<Guarded<AgentRunDecision>>(&context, watcher::Config::default())).flat_map(
        move |event| {
            let changed = context.caches.decisions.apply(event).into_iter().filter_map(|change| change.new);
            let runs = changed.filter_map(|decision| match &*decision {
                Guarded::Readable(new) if new.is_pending() => {
                    let (namespace, run) = (new.namespace()?, &new.spec.run_ref.name);
                    context.pacing.hurry(&namespace, run);
                    Some(ObjectRef::new(run).within(&namespace))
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
        },
    )
}

/// Yields an item each time that this replica becomes the leader.
fn elections(context: Arc<Context>) -> impl Stream<Item = ()> + Send + Sync {
    stream::unfold((context.leading.clone(), context), |(mut leading, context)| async move {
        while leading.changed().await.is_ok() {
            if *leading.borrow_and_update() {
                context.memory.forget_journals();
                return Some(((), (leading, context)));
            }
        }
        None
    })
}

/// The objects that something other than their own change calls for a pass over.
pub struct Woken {
    pub runs: UnboundedReceiver<ObjectRef<CachedRun>>,
    pub stores: UnboundedReceiver<ObjectRef<CheckpointStore>>,
    pub crons: UnboundedReceiver<ObjectRef<WatchedCron>>,
}

/// Runs all the controllers until `stop` is cancelled.
pub async fn run(
    context: Arc<Context>,
    Writers(mut run_writer, store_writer, cron_writer): Writers,
    woken: Woken,
    stop: CancellationToken,
) {
    let runs = context.caches.runs.clone();
    let stores = watch::<CheckpointStore>(&context, watcher::Config::default());
    let stores = stores.map(Ok).reflect(store_writer).inspect({
        let context = context.clone();
        move |event| {
            let concerns = |run: &CachedRun| match event {
                Ok(Event::Apply(store) | Event::Delete(store)) => {
                    store.metadata.namespace == run.meta().namespace
                        && store.metadata.name.as_deref() == Some(&run.summary.store)
                }
                other => matches!(other, Ok(Event::InitDone)),
            };
            if let Ok(Event::Delete(store)) = event {
                context.stores.forget(store);
                context.store_schedule.forget(store);
            }
            if !matches!(event, Ok(Event::Init | Event::InitApply(_))) {
                for run in runs.state().iter().filter(|run| concerns(run)) {
                    let _ = context.wakes.unbounded_send(ObjectRef::from_obj(&**run));
                }
            }
        }
    });
    let stores = Controller::for_stream(stores.applied_objects(), context.caches.stores.clone())
        .reconcile_on(woken.stores)
        .reconcile_all_on(elections(context.clone()))
        .graceful_shutdown_on(stop.clone().cancelled_owned())
        .run(store_controller::reconcile, store_controller::after_error, context.clone());

    let (cached, writer) = reflector::store();
    let providers = watch::<ModelProvider>(&context, watcher::Config::default()).map(Ok).reflect(writer);
    let providers = Controller::for_stream(providers.applied_objects(), cached)
        .reconcile_all_on(elections(context.clone()))
        .graceful_shutdown_on(stop.clone().cancelled_owned())
        .run(provider_controller::reconcile, provider_controller::after_error, context.clone());

    let crons = watch::<WatchedCron>(&context, watcher::Config::default()).map(Ok).reflect(cron_writer);
    let crons = Controller::for_stream(crons.applied_objects(), context.caches.crons.clone())
        .reconcile_on(woken.crons)
        .reconcile_all_on(elections(context.clone()))
        .graceful_shutdown_on(stop.clone().cancelled_owned())
        .run(cron_controller::reconcile, cron_controller::after_error, context.clone());

    let runs = watch::<WatchedRun>(&context, watcher::Config::default()).map({
        let context = context.clone();
        move |event| {
            let packed = map_event(&event, pack_run);
            run_writer.apply_watcher_event(&packed);
            note_run(&context, &event);
            wake_schedule(&context, &event);
            context.families.apply(&event).iter().for_each(|(namespace, name)| context.wake(namespace, name));
            Ok(packed)
        }
    });
    // The controller has no concurrency limit, since runs on a store that hangs would use it up. `pacing` has
    // a limit for each store.
    let runs = Controller::for_stream(runs.applied_objects(), context.caches.runs.clone())
        .reconcile_on(pod_changes(context.clone()))
        .reconcile_on(lease_changes(context.clone()))
        .reconcile_on(queue_changes(context.clone()))
        .reconcile_on(decision_changes(context.clone()))
        .reconcile_on(cap_changes(context.clone()))
        .reconcile_on(woken.runs)
        .reconcile_all_on(elections(context.clone()))
        .graceful_shutdown_on(stop.cancelled_owned())
        .run(run_controller::reconcile, run_controller::after_error, context);
    tokio::join!(
        stores.for_each(|_| ready(())),
        providers.for_each(|_| ready(())),
        crons.for_each(|_| ready(())),
        runs.for_each(|_| ready(()))
    );
}
