//! The operator: watches the cluster, and runs [`crate::reconcile`] for each run that needs it.

mod api_server;
mod attempt_log;
mod cache;
mod caches;
mod context;
mod cron_controller;
mod families;
mod identity;
mod metrics;
mod namespace_watch;
pub(crate) mod notify;
mod pacing;
mod packed;
mod provider_controller;
mod publish;
pub(crate) mod queue_leases;
mod queue_order;
mod run_controller;
mod settings;
mod slow_start;
pub(crate) mod store_clients;
mod store_controller;
mod store_schedule;
mod template;
mod watches;

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use futures::channel::mpsc::unbounded;
use kube::Api;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::{caches::Caches, context::Context};
use crate::{k8s, lease::Election, reconcile::Memory, util::process};

pub use families::Families;
pub use settings::{Settings, WorkloadIdentity};

pub use crate::deprecated::operator::*;

/// How long passes that are under way may go on after SIGTERM. Cutting one short is safe.
const DRAIN: Duration = Duration::from_secs(5);

pub struct Options {
    pub settings: Settings,
    /// This replica's name, and the namespace of the leader's Lease.
    pub identity: String,
    pub namespace: String,
    pub health_port: u16,
}

pub async fn run(mut options: Options) -> anyhow::Result<()> {
    options.settings.runtime.add_variables(crate::telemetry::variables_for_runtimes());
    // The runtime's image is the operator's own.
    options.settings.runtime.program =
        std::env::current_exe().ok().and_then(|path| Some(path.to_str()?.to_owned()));
    let termination = process::termination()?;
    let client = k8s::client(kube::Config::infer().await.context("no way to reach a cluster")?)?;
    let listener = process::listen(options.health_port).await?;

    let memory = Memory::default();
    let (leader, leading) = watch::channel(false);
    let leases = Api::namespaced(client.clone(), &options.namespace);
    let mut election = Election::new(leases, options.identity.clone(), memory.connectivity.clone(), leader);
    let (caches, writers) = Caches::new();
    let ((wakes, runs), (store_wakes, stores), (cron_wakes, crons)) = (unbounded(), unbounded(), unbounded());
    let context = Arc::new_cyclic(|this| Context {
        this: this.clone(),
        client,
        namespace: options.namespace,
        identity: options.identity,
        deliveries: notify::deliveries::Deliveries::new(&options.settings.notifications),
        metrics: metrics::Metrics::new(&options.settings, caches.clone(), leading.clone()),
        settings: options.settings,
        leading,
        caches,
        memory,
        stores: Default::default(),
        store_schedule: Default::default(),
        pacing: Default::default(),
        queues: Default::default(),
        families: Default::default(),
        wakes,
        store_wakes,
        cron_wakes,
    });

    // Neither probe checks the API server, since a restart would not cure its outage. A standby replica is
    // ready too.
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
    let mut controllers = tokio::spawn(watches::run(
        context.clone(),
        writers,
        watches::Woken { runs, stores, crons },
        stop.clone(),
    ));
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
