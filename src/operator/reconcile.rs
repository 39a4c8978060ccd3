//! One pass over a run: decide, act, and decide again until there is nothing to do.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{
    ResourceExt,
    runtime::{controller::Action as Requeue, reflector::ObjectRef},
};
use tokio::time::Instant;
use tracing::Instrument;

use super::{
    Context,
    observe::{Pass, pending},
    pacing, publish,
    retries::{LONGEST, backoff, retry_delay},
    store_health,
    watches::WatchedRun,
};
use crate::{
    api::{AgentRun, Guarded},
    k8s::ApiError,
    plan::{Action, JournalState, decide, is_blocked},
};

/// A takeover needs about ten. More means a race with a busy writer, which is told to stop.
pub const MOST_ACTIONS: usize = 32;
pub const SOON: Duration = Duration::from_millis(200);
/// After this many lost compare-and-swaps in a row, something other than a race is the cause.
const QUICK_RETRIES: u32 = 10;
/// The controller's timer panics on a wait of more than about two years.
const LATEST: Duration = Duration::from_secs(86_400);

pub async fn reconcile(run: Arc<WatchedRun>, context: Arc<Context>) -> Result<Requeue, ApiError> {
    if !context.is_leading() {
        return Ok(Requeue::await_change());
    }
    let span = tracing::info_span!("run", namespace = run.namespace(), run = run.name_any());
    match &*run {
        Guarded::Readable(run) => look_after(run, &context).instrument(span).await,
        Guarded::Unreadable { metadata, why } => {
            Box::pin(publish::unreadable(&context, metadata, why)).instrument(span).await?;
            Ok(Requeue::await_change())
        }
    }
}

/// There may be one of these for every run at once, so all that is large in it is boxed.
async fn look_after(run: &AgentRun, context: &Context) -> Result<Requeue, ApiError> {
    let ticket = context.pacing.ticket(run);
    let at_once = async {
        let pass = Pass::from_caches(context, run.clone()).await;
        let has_nothing_to_do = || matches!(decide(run, &pass.seen, Timestamp::now()), Action::Rest(status, _) if Some(&*status) == run.status.as_ref());
        match pacing::is_urgent(run, &pass.seen) || has_nothing_to_do() {
            true => Some(timed(pass).await),
            false => None,
        }
    };
    if let Some(next) = Box::pin(at_once).await {
        return next;
    }
    let since = Instant::now();
    let later = || async {
        context.queues.extend_head_start(run.owner_id(), since.elapsed());
        let latest = context.caches.runs.get(&ObjectRef::new(&run.name_any()).within(run.home()));
        match latest.as_deref() {
            Some(Guarded::Readable(run)) if context.is_leading() => {
                timed(Pass::from_caches(context, run.clone()).await).await
            }
            _ => Ok(Requeue::await_change()),
        }
    };
    ticket.in_turn(later).await.unwrap_or_else(|| Ok(Requeue::requeue(Duration::ZERO)))
}

async fn timed(pass: Pass<'_>) -> Result<Requeue, ApiError> {
    let (context, uid, began) = (pass.context, pass.run.owner_id().to_owned(), Instant::now());
    context.queues.set_arriving(&uid, pass.run.status.as_ref().is_none_or(|status| status.attempt.is_none()));
    let next = drive(pass).await;
    // One that has lost a compare-and-swap is back at once.
    context.queues.set_arriving(&uid, next.is_err());
    context.metrics.passes.observe(began.elapsed().as_secs_f64());
    next
}

async fn drive(mut pass: Pass<'_>) -> Result<Requeue, ApiError> {
    for _ in 0..MOST_ACTIONS {
        match decide(&pass.run, &pass.seen, Timestamp::now()) {
            Action::Rest(status, wake) => {
                if let Some(store) = pass.store.as_ref().filter(|_| is_blocked(&status)) {
                    store_health::doubt(pass.context, store);
                }
                pass.save(*status).await?;
                pass.remember_head();
                let (failures, uid) = (&pass.context.failures, pass.run.owner_id());
                let wake = if matches!(pass.seen.journal, JournalState::Unavailable(_)) {
                    let has_decisions = !pass.seen.decisions.is_empty();
                    wake.map(|_| {
                        jittered(retry_delay(&pass.run, has_decisions, failures.add(uid), Timestamp::now()))
                    })
                } else {
                    failures.clear(uid);
                    wake
                };
                return Ok(wake.map_or_else(Requeue::await_change, |wake| Requeue::requeue(wake.min(LATEST))));
            }
            action => {
                if Box::pin(pass.apply(action)).await?.is_break() {
                    return Ok(Requeue::await_change());
                }
            }
        }
    }
    Ok(Requeue::requeue(SOON))
}

pub fn after_error(run: Arc<WatchedRun>, error: &ApiError, context: Arc<Context>) -> Requeue {
    let mut earlier = context.failures.add(&run.uid().unwrap_or_default());
    // A lost compare-and-swap only means that there is something newer to look at.
    if matches!(error.code(), Some(404 | 409)) {
        let Some(beyond) = earlier.checked_sub(QUICK_RETRIES) else { return Requeue::requeue(SOON) };
        earlier = beyond;
    }
    context.metrics.errors.add(&[("kind", "AgentRun")], 1.0);
    tracing::warn!(namespace = run.namespace(), name = run.name_any(), %error, "the pass failed, and will be tried again");
    Requeue::requeue(jittered(match &*run {
        Guarded::Readable(run) => {
            let decisions = context.caches.decisions.group(run.home(), &run.name_any());
            retry_delay(run, decisions.iter().any(|it| pending(it).is_some()), earlier, Timestamp::now())
        }
        Guarded::Unreadable { .. } => backoff(earlier, LONGEST),
    }))
}

/// Spreads the passes of runs that have failed together.
fn jittered(delay: Duration) -> Duration {
    delay.mul_f64(rand::random_range(0.7..1.0))
}
