//! The controller of CronAgentRuns, which carries out what [`crate::schedule`] decides.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{
    Resource, ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta, Patch, PostParams, Preconditions},
    runtime::controller::Action as Requeue,
};

use super::{
    caches::{WatchedCron, WatchedRun},
    context::Context,
    notify, publish,
};
use crate::{
    api::{
        AgentRun, CronAgentRun, CronAgentRunStatus, Guarded, Notice, Notification, NotificationEvent, Reason,
        condition, names::CRON_LABEL, status_time,
    },
    k8s::{ApiError, call, ignore_codes},
    plan::Event,
    schedule::{self, Step},
    util::ambient::Id,
};

/// The longest rest, so that a clock which has been set forward is noticed.
const LONGEST_REST: Duration = Duration::from_secs(300);
const AFTER_ERROR: Duration = Duration::from_secs(2);

/// Reads everything afresh: passes are rare, and a stale copy could bring a settled tick back.
pub async fn reconcile(cached: Arc<WatchedCron>, context: Arc<Context>) -> Result<Requeue, ApiError> {
    let (namespace, name) = (cached.namespace().unwrap_or_default(), cached.name_any());
    if !context.is_leading() {
        return Ok(Requeue::await_change());
    }
    let mut cron = match call(context.api::<WatchedCron>(&namespace).get_opt(&name)).await? {
        Some(Guarded::Readable(cron)) if cron.metadata.deletion_timestamp.is_none() => cron,
        Some(unreadable @ Guarded::Unreadable { .. }) => {
            return report_unreadable(&context, &unreadable).await;
        }
        _ => return Ok(Requeue::await_change()),
    };
    let (mut runs, mut refusal) = (own_runs(&context, &cron).await?, None);
    loop {
        let (now, event) = (Timestamp::now(), async |cron: &CronAgentRun, event| {
            publish::event(&context, &cron.object_ref(&()), event).await
        });
        match schedule::decide(&cron, &runs, refusal.as_ref(), now) {
            _ if !context.is_leading() => return Ok(Requeue::await_change()),
            Step::Create(run) => match create(&context, &cron, &run, false).await? {
                Ok(run) => {
                    event(
                        &cron,
                        Event::normal(Reason::Scheduled, &format!("created the run {}", run.name_any())),
                    )
                    .await;
                    runs.push(run);
                }
                Err(notice) => refusal = Some(notice),
            },
            Step::Replace(run, next) => {
                // A quota may have room once the earlier run is gone, and a webhook may take no dry run.
                let tried = create(&context, &cron, &next, true).await?;
                refusal = tried.err().filter(|notice| {
                    notice.known_reason() != Some(Reason::QuotaExceeded)
                        && !notice.message.contains("dry run")
                });
                if refusal.is_some() {
                    continue;
                }
                let (uid, note) = (
                    delete(&context, run).await?,
                    format!("deleted the run {} to replace it", run.name_any()),
                );
                event(&cron, Event::warning(Reason::EarlierRunActive, &note)).await;
                mark_deleted(&mut runs, &uid, now);
            }
            Step::Prune(run) => {
                let uid = delete(&context, run).await?;
                mark_deleted(&mut runs, &uid, now);
            }
            Step::Save(status) => cron = save(&context, &cron, *status).await?,
            Step::Rest(wake) => {
                // Strike off what has been delivered meanwhile, and take up what an earlier leader left.
                save(&context, &cron, cron.status.clone().unwrap_or_default()).await?;
                let rest = |wake: Timestamp| {
                    Duration::try_from(wake.duration_since(Timestamp::now())).unwrap_or_default()
                };
                return Ok(wake.map_or_else(Requeue::await_change, |wake| {
                    Requeue::requeue(rest(wake).min(LONGEST_REST))
                }));
            }
        }
    }
}

/// A run that cannot be read is left out, as it never starts.
async fn own_runs(context: &Context, cron: &CronAgentRun) -> Result<Vec<AgentRun>, ApiError> {
    let labelled = ListParams::default().labels(&format!("{CRON_LABEL}={}", cron.name_any()));
    let runs = context.api::<WatchedRun>(&cron.namespace().unwrap_or_default());
    let mut listed = call(runs.list(&labelled)).await?.items;
    // An active run still counts if its label has been removed.
    for name in cron.status.iter().flat_map(|status| &status.active) {
        if listed.iter().all(|run| run.name_any() != *name) {
            listed.extend(call(runs.get_opt(name)).await?);
        }
    }
    let own = listed.into_iter().filter(|run| schedule::is_of(cron, run));
    Ok(own.filter_map(Guarded::readable).collect())
}

/// The inner error says why the run cannot be created.
async fn create(
    context: &Context,
    cron: &CronAgentRun,
    run: &AgentRun,
    dry_run: bool,
) -> Result<Result<AgentRun, Notice>, ApiError> {
    let (runs, name) = (context.api::<AgentRun>(run.namespace_name()), run.name_any());
    let error = match call(runs.create(&PostParams { dry_run, ..PostParams::default() }, run)).await {
        Ok(created) => return Ok(Ok(created)),
        Err(error) => error,
    };
    if error.code() == Some(409) {
        // An earlier request may have got through since the listing.
        let found = call(context.api::<WatchedRun>(run.namespace_name()).get(&name)).await?;
        return Ok(match found {
            Guarded::Readable(found) if schedule::is_of(cron, &found) => Ok(AgentRun {
                metadata: ObjectMeta { annotations: run.metadata.annotations.clone(), ..found.metadata },
                ..found
            }),
            _ => {
                Err(Reason::NameTaken
                    .notice(format!("a run that is not this schedule's has the name {name}")))
            }
        });
    }
    let refusal = crate::reconcile::refusal(&error).ok_or(error)?;
    Ok(Err(if refusal.known_reason() == Some(Reason::PodRefused) {
        Reason::RunRefused.notice(refusal.message)
    } else {
        refusal
    }))
}

/// Deletes a run, and returns its UID.
async fn delete(context: &Context, run: &AgentRun) -> Result<String, ApiError> {
    let preconditions = Some(Preconditions { uid: run.uid(), resource_version: None });
    let params = DeleteParams { preconditions, ..DeleteParams::background() };
    let deleted = call(context.api::<AgentRun>(run.namespace_name()).delete(&run.name_any(), &params)).await;
    ignore_codes(&[404, 409], deleted).map(|_| run.owner_id().to_owned())
}

fn mark_deleted(runs: &mut [AgentRun], uid: &str, now: Timestamp) {
    for run in runs.iter_mut().filter(|run| run.owner_id() == uid) {
        run.metadata.deletion_timestamp = Some(status_time(now));
    }
}

/// Stores a status with the notification that it calls for, and only then counts and publishes its change.
async fn save(
    context: &Context,
    cron: &CronAgentRun,
    mut status: CronAgentRunStatus,
) -> Result<CronAgentRun, ApiError> {
    let (old, subject) = (cron.status.clone().unwrap_or_default(), notify::Subject::of_cron(cron));
    let newly_missed =
        status.missed_count.unwrap_or_default().saturating_sub(old.missed_count.unwrap_or_default());
    let missed = status.last_missed.clone().filter(|_| newly_missed > 0);
    let notification = missed.as_ref().map(|missed| Notification {
        id: Id::digest(&[subject.uid.as_bytes(), missed.time.0.to_string().as_bytes()]).to_string(),
        event: NotificationEvent::TickMissed,
        time: status_time(Timestamp::now()),
        reason: missed.reason.clone(),
        message: missed.message.clone(),
        attempt: None,
        request: None,
        endpoints: Vec::new(),
    });
    notify::update_outbox(context, &subject.namespace, &mut status.notifications, notification);
    let saved =
        if status == old { cron.clone() } else { publish::replace_status(context, cron, &status).await? };
    notify::start_deliveries(context, &subject, &status.notifications);
    let mut events = Vec::new();
    if let Some(missed) = missed {
        context.metrics.missed_ticks.add(&[("reason", &missed.reason)], newly_missed as f64);
        events.push(Event::warning(Reason::TickMissed, &missed.message));
    }
    let is_new = |reason: &String| old.conditions.iter().all(|old| old.reason != *reason);
    let stalled = status
        .conditions
        .iter()
        .find(|it| it.type_ == "Stalled" && it.status == "True" && is_new(&it.reason));
    events.extend(stalled.map(|stalled| Event::new(true, &stalled.reason, &stalled.message)));
    for event in events {
        publish::event(context, &cron.object_ref(&()), event).await;
    }
    Ok(saved)
}

/// Says why an object that cannot be parsed makes no runs. The rest of its status stays.
async fn report_unreadable(context: &Context, cron: &WatchedCron) -> Result<Requeue, ApiError> {
    let Guarded::Unreadable { metadata, why } = cron else { return Ok(Requeue::await_change()) };
    let why = (Reason::InvalidSpec.as_str(), &*format!("the operator cannot read this object: {why}"));
    // The time is fixed, so that writing the same again changes nothing and wakes nobody.
    let generation = metadata.generation.unwrap_or_default();
    let conditions = [("Ready", false), ("Stalled", true)]
        .map(|(kind, holds)| condition(&[], kind, holds, why, generation, Timestamp::UNIX_EPOCH));
    let status = serde_json::json!({"observedGeneration": generation, "conditions": conditions});
    let patch = Patch::Merge(serde_json::json!({"status": status}));
    let crons = context.api::<WatchedCron>(metadata.namespace.as_deref().unwrap_or_default());
    call(crons.patch_status(&cron.name_any(), &Default::default(), &patch))
        .await
        .map(|_| Requeue::await_change())
}

pub fn after_error(cron: Arc<WatchedCron>, error: &ApiError, context: Arc<Context>) -> Requeue {
    if error.code() != Some(409) {
        context.metrics.errors.add(&[("kind", "CronAgentRun")], 1.0);
        tracing::warn!(namespace = cron.namespace(), name = cron.name_any(), %error, "cannot reconcile the schedule");
    }
    Requeue::requeue(AFTER_ERROR)
}
