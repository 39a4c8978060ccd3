//! The controller of AgentRuns: when a pass over a run begins, and when the next is due.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{ResourceExt, runtime::controller::Action as Requeue};
use tokio::time::Instant;
use tracing::Instrument;

use super::{
    api_server::{ApiServer, jitter},
    caches::CachedRun,
    context::Context,
    pacing, publish,
};
use crate::{
    api::{AgentRun, Guarded},
    k8s::ApiError,
    plan::{Action, decide},
    reconcile::{Executor, LONGEST_RETRY_DELAY, Pass, Retry, SOON, backoff},
};

/// The controller's timer panics on a wait of more than about two years.
const LATEST: Duration = Duration::from_secs(86_400);

pub async fn reconcile(run: Arc<CachedRun>, context: Arc<Context>) -> Result<Requeue, ApiError> {
    if !context.is_leading() {
        return Ok(Requeue::await_change());
    }
    let span = tracing::info_span!("run", namespace = run.namespace(), run = run.name_any());
    pace(&run, &context).instrument(span).await
}

/// Runs a pass at once if it is urgent or has nothing to do, and otherwise in its turn. Every run may have
/// one of these futures at the same time, so their large parts are boxed, and a run waits packed.
async fn pace(cached: &CachedRun, context: &Context) -> Result<Requeue, ApiError> {
    let ticket = context.pacing.ticket(cached);
    let at_once = || async {
        let run = &match cached.unpack() {
            Guarded::Readable(run) => run,
            Guarded::Unreadable { metadata, why } => {
                return Some(
                    publish::unreadable(context, &metadata, &why).await.map(|()| Requeue::await_change()),
                );
            }
        };
        let pass = begin_pass(context, run).await;
        let (_, seen, now) = pass.state();
        let has_nothing_to_do = || matches!(decide(run, seen, now), Action::Rest(status, _) if Some(&*status) == run.status.as_ref());
        match pacing::is_urgent(run, seen) || has_nothing_to_do() {
            true => Some(timed(context, run, pass).await),
            false => None,
        }
    };
    if let Some(next) = Box::pin(at_once()).await {
        return next;
    }
    let since = Instant::now();
    let later = || async {
        context.queues.extend_head_start(&cached.uid().unwrap_or_default(), since.elapsed());
        match context.caches.run(&cached.namespace().unwrap_or_default(), &cached.name_any()) {
            Some(run) if context.is_leading() => timed(context, &run, begin_pass(context, &run).await).await,
            _ => Ok(Requeue::await_change()),
        }
    };
    ticket.in_turn(later).await.unwrap_or_else(|| Ok(Requeue::requeue(Duration::ZERO)))
}

async fn begin_pass<'a>(context: &'a Context, run: &AgentRun) -> Pass<ApiServer<'a>> {
    Pass::from_caches(ApiServer::new(context, run), run.clone()).await
}

/// Runs a pass, records its duration, and tells the queues whether the run may be about to join one.
async fn timed(context: &Context, run: &AgentRun, pass: Pass<ApiServer<'_>>) -> Result<Requeue, ApiError> {
    let (uid, began) = (run.owner_id(), Instant::now());
    context.queues.set_arriving(uid, run.status.as_ref().is_none_or(|status| status.attempt.is_none()));
    let wake = pass.run().await;
    // A pass that lost a compare-and-swap is repeated at once, so its run still counts as arriving.
    context.queues.set_arriving(uid, wake.is_err());
    context.metrics.passes.observe(began.elapsed().as_secs_f64());
    Ok(wake?.map_or_else(Requeue::await_change, |wake| Requeue::requeue(wake.min(LATEST))))
}

pub fn after_error(run: Arc<CachedRun>, error: &ApiError, context: Arc<Context>) -> Requeue {
    let retry = context.memory.after_error(&run.uid().unwrap_or_default(), error.code());
    let Retry::Backoff { earlier_failures } = retry else { return Requeue::requeue(SOON) };
    context.metrics.errors.add(&[("kind", "AgentRun")], 1.0);
    tracing::warn!(namespace = run.namespace(), name = run.name_any(), %error, "the pass failed, and will be tried again");
    let delay = match &run.unpack() {
        Guarded::Readable(run) => {
            retry.delay(run, !context.caches.pending_decisions(run).is_empty(), Timestamp::now())
        }
        Guarded::Unreadable { .. } => backoff(earlier_failures, LONGEST_RETRY_DELAY),
    };
    Requeue::requeue(delay.mul_f64(jitter()))
}
