//! The operator: observes the cluster and the stores for [`crate::plan`], and carries out its actions.

mod apply;
mod cache;
mod files_container;

#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod identity;
pub mod lease_object;
mod line;
mod metrics;
mod notify;
mod observe;
mod pacing;
mod pod;
pub mod pod_view;
mod publish;
mod queue;
mod reconcile;
mod retries;
mod scope;
mod settings;
mod slow_start;
mod stop_hook;
mod store_health;
mod store_schedule;
mod stores;
mod suspects;
mod template;
mod watches;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::Context as _;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use kube::{Api, Client, runtime::reflector::ObjectRef};
pub use pod::{LEASE_DURATION_ANNOTATION, RECIPE_ANNOTATION, RUNTIME_CONTAINER};
pub use reconcile::{MOST_ACTIONS, SOON};
pub use retries::retry_delay;
pub use settings::Settings;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    api::CheckpointStore,
    k8s,
    lease::{Election, Sight, Stopwatches},
    process,
};

/// How long passes that are under way may go on after SIGTERM. Cutting one short is safe.
const DRAIN: Duration = Duration::from_secs(5);

pub struct Options {
    pub settings: Settings,
    /// This replica's name, and the namespace of the leader's Lease.
    pub identity: String,
    pub namespace: String,
    pub health_port: u16,
}

struct Context {
    this: Weak<Self>,
    client: Client,
    /// The operator's own.
    namespace: String,
    settings: Settings,
    identity: String,
    leading: watch::Receiver<bool>,
    caches: watches::Caches,
    stores: stores::Stores,
    store_schedule: store_schedule::Schedule,
    store_wakes: UnboundedSender<ObjectRef<CheckpointStore>>,
    failures: retries::Failures,
    heads: observe::Heads,
    pacing: pacing::Pacing,
    sight: Arc<Sight>,
    stopwatches: Stopwatches,
    suspects: suspects::Suspects,
    queues: line::Queues,
    notifier: notify::Notifier,
    metrics: metrics::Metrics,
    wakes: UnboundedSender<ObjectRef<watches::WatchedRun>>,
}

impl Context {
    fn is_leading(&self) -> bool {
        *self.leading.borrow()
    }

    /// Calls for a pass over a run.
    fn wake(&self, namespace: &str, name: &str) {
        let _ = self.wakes.unbounded_send(ObjectRef::new(name).within(namespace));
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let termination = process::termination()?;
    let client = k8s::client(kube::Config::infer().await.context("no way to reach a cluster")?)?;
    let listener = process::listen(options.health_port).await?;

    let sight = Arc::new(Sight::default());
    let (leader, leading) = watch::channel(false);
    let leases = Api::namespaced(client.clone(), &options.namespace);
    let mut election = Election::new(leases, options.identity.clone(), sight.clone(), leader);
    let (caches, writers) = watches::Caches::new();
    let ((wakes, woken), (store_wakes, woken_stores)) = (unbounded(), unbounded());
    let context = Arc::new_cyclic(|this| Context {
        this: this.clone(),
        namespace: options.namespace,
        queues: line::Queues::default(),
        notifier: notify::Notifier::new(&options.settings.notifications),
        metrics: metrics::Metrics::new(this.clone(), &options.settings),
        wakes,
        identity: options.identity,
        client,
        settings: options.settings,
        leading,
        caches,
        stores: stores::Stores::default(),
        store_schedule: store_schedule::Schedule::default(),
        store_wakes,
        failures: retries::Failures::default(),
        heads: observe::Heads::default(),
        pacing: pacing::Pacing::default(),
        sight,
        stopwatches: Stopwatches::default(),
        suspects: suspects::Suspects::default(),
    });

    // Neither looks at the API server: a restart would not cure its outage. A standby is ready too.
    let ready = async |State(context): State<Arc<Context>>| match context.caches.are_filled() {
        true => (StatusCode::OK, "ok"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "the caches are filling"),
    };
    let metrics = async |State(context): State<Arc<Context>>| {
        let text = context.metrics.encode().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        text.map(|text| ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
    };
    let health = Router::new()
        .route("/healthz", get(async || "ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));

    tracing::info!(version = env!("CARGO_PKG_VERSION"), "the operator is starting");
    let stop = CancellationToken::new();
    let mut controllers =
        tokio::spawn(watches::run(context.clone(), writers, woken, woken_stores, stop.clone()));
    let campaign = async {
        context.caches.filled().await;
        election.campaign().await
    };
    tokio::select! {
        () = termination => {}
        never = campaign => match never {},
        ended = &mut controllers => anyhow::bail!("the controllers have ended: {ended:?}"),
        ended = axum::serve(listener, health.with_state(context.clone())).into_future() => anyhow::bail!("the health server has ended: {ended:?}"),
    }

    tracing::info!("shutting down");
    stop.cancel();
    if tokio::time::timeout(DRAIN, &mut controllers).await.is_err() {
        controllers.abort();
    }
    if let Err(error) = election.resign().await {
        tracing::warn!(%error, "the leader's Lease is left to expire");
    }
    Ok(())
}
