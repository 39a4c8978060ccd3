//! The routes that list, trigger and suspend CronAgentRuns.

use axum::{Json, http::StatusCode};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    app::{App, Right, Schedules},
    deciding::{Body, Suspension, created, read},
    problem::Problem,
    reading::Reply,
    target::{Caller, Target},
};
use crate::api::{AgentRun, CronAgentRun};

fn schedules_of(app: &App) -> Result<&dyn Schedules, Problem> {
    app.backend.schedules().ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "only a cluster has schedules"))
}

/// A schedule without its template, which may be large.
fn row(cron: &CronAgentRun, verbs: &[&str]) -> Value {
    let spec = &cron.spec;
    json!({
        "namespace": cron.namespace(), "name": cron.name_any(), "schedule": spec.schedule, "timeZone": spec.time_zone,
        "concurrencyPolicy": spec.concurrency_policy, "suspend": spec.suspend, "status": cron.status, "verbs": verbs,
    })
}

/// The schedules that the person may list, each with what they may do to all of its namespace.
pub async fn list(Caller { app, user }: Caller) -> Reply {
    let all = schedules_of(&app)?.list(app.session.namespace.as_deref()).await?;
    let mut namespaces: Vec<_> = all.iter().filter_map(ResourceExt::namespace).collect();
    namespaces.dedup();
    let listed = app.namespaces_with(&user, ("list", Right::SCHEDULES), namespaces).await?;
    let triggered = app.namespaces_with(&user, ("create", Right::RUNS), listed.clone()).await?;
    let suspended = app.namespaces_with(&user, ("patch", Right::SCHEDULES), listed.clone()).await?;
    let rows = all.iter().filter_map(|cron| {
        let namespace = cron.namespace().filter(|namespace| listed.contains(namespace))?;
        let verbs = [("trigger", &triggered), ("suspend", &suspended)];
        let verbs: Vec<_> = verbs
            .into_iter()
            .filter(|(_, allowed)| allowed.contains(&namespace))
            .map(|(verb, _)| verb)
            .collect();
        Some(row(cron, &verbs))
    });
    Ok(Json(json!({"schedules": rows.collect::<Vec<_>>()})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    #[serde(default)]
    force: bool,
}

pub async fn trigger(target: Target, body: Body<Trigger>) -> Result<(StatusCode, Json<AgentRun>), Problem> {
    let name = target.require_on_schedule("get").await?;
    target.require_in_namespace("create").await?;
    let run = schedules_of(&target.app)?.trigger(&target.namespace, name, read(body)?.force).await?;
    Ok(created((run, true)))
}

pub async fn suspend(target: Target, body: Body<Suspension>) -> Reply {
    let name = target.require_on_schedule("patch").await?;
    schedules_of(&target.app)?
        .suspend(&target.namespace, name, read(body)?.suspend)
        .await
        .map(|()| Json(json!({})))
}
