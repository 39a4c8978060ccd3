//! The routes that submit a run, decide about one, or change its spec.

use std::collections::BTreeMap;

use axum::{Json, extract::rejection::JsonRejection, http::StatusCode};
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json, value::RawValue};

use super::{problem::Problem, reading::Reply, target::Target};
use crate::{
    api::{
        AgentRun, AgentRunDecisionSpec, AgentRunDecisionStatus, DecisionAction, ExactIntegers, LocalRef,
        status_of,
    },
    inspect::retry_cannot_help,
    user_input::{decision::Order, manifest::json_value},
};

/// The annotation with the name of the person for whom a run was created.
pub(super) const SUBMITTED_BY: &str = "agentrun.dev/submitted-by";

pub(super) type Body<T> = Result<Json<T>, JsonRejection>;

pub(super) fn read<T>(body: Body<T>) -> Result<T, Problem> {
    body.map(|Json(body)| body).map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => {
            Problem::new(rejection.status(), "the body is over the limit of 2 MiB")
        }
        _ => Problem::bad(rejection.body_text()),
    })
}

/// Parses JSON that an API server will store, and fails if that would change a number.
pub(super) fn exact(field: &str, json: &RawValue) -> Result<Value, Problem> {
    let value = json_value(json.get())
        .and_then(|value| ExactIntegers::OnCluster.check_with_decimals(json.get()).map(|()| value));
    value.map_err(|why| Problem::bad(format!("{field}: {why}")))
}

/// The verb that an action needs. The chart's admission policy has the same table.
fn verb_for(action: DecisionAction) -> &'static str {
    match action {
        DecisionAction::Approve | DecisionAction::Reject => "approve",
        DecisionAction::Signal => "signal",
        DecisionAction::MarkApplied | DecisionAction::MarkNotApplied => "resolve",
        DecisionAction::Retry => "retry",
        DecisionAction::Rewind => "rewind",
        DecisionAction::Cancel => "cancel",
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Decision {
    action: DecisionAction,
    /// The request id or the decision token that the person saw.
    request: String,
    value: Option<Box<RawValue>>,
    comment: Option<String>,
    checkpoint: Option<u64>,
    key: Option<String>,
    /// Any text of the caller's. A decision that is sent again with it gets the first one's outcome.
    id: Option<String>,
    effects_seen: Option<u64>,
}

pub async fn decide(target: Target, body: Body<Decision>) -> Reply<AgentRunDecisionStatus> {
    let Decision { action, request, value, comment, checkpoint, key, id, effects_seen } = read(body)?;
    let run = target.run(verb_for(action)).await?;
    let status = status_of(&run);
    if action == DecisionAction::Retry
        && retry_cannot_help(&run)
        && status.decision_token.as_ref() == Some(&request)
    {
        let reason = status.reason.as_deref().unwrap_or_default();
        return Err(Problem::conflict(format!(
            "a Retry does not cure {reason}; the run's message says what does"
        )));
    } else if checkpoint.is_some() != (action == DecisionAction::Rewind) {
        return Err(Problem::bad("checkpoint is needed for Rewind, and for nothing else"));
    }
    let value = value.map(|value| exact("value", &value)).transpose()?.map(Into::into);
    let (run_ref, by) = (LocalRef { name: run.name_any() }, target.user.name.clone());
    let spec = AgentRunDecisionSpec { run_ref, action, request, by, comment, value, checkpoint, key };
    target.app.backend.decide(&run, Order::with_id(spec, &run, id.as_deref(), effects_seen)).await.map(Json)
}

/// The effects that a rewind would cross, and the number with which it is refused if there are more by then.
pub async fn rewind(target: Target) -> Reply {
    let verb = if target.may("inspect").await? { "inspect" } else { "rewind" };
    let live = target.journal_of(&target.run(verb).await?).await?;
    let reader = live.read().await;
    let effects = reader.effects_since(target.parameter("n")?).map_err(Problem::bad)?;
    Ok(Json(json!({"effects": effects, "effectsSeen": reader.history.head.effects_mark()})))
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Suspension {
    pub(super) suspend: bool,
}

async fn edit(target: Target, fields: Value) -> Reply {
    target.app.backend.edit(&target.run("patch").await?, fields).await.map(|()| Json(json!({})))
}

pub async fn suspend(target: Target, body: Body<Suspension>) -> Reply {
    edit(target, json!(read(body)?)).await
}

/// Sets fields of `spec.budget`. The API server checks their values, but would drop a misspelt one.
pub async fn budget(target: Target, body: Body<Map<String, Value>>) -> Reply {
    const FIELDS: [&str; 6] = ["failures", "disruptions", "deferrals", "activeTime", "deadline", "usage"];
    let budget = read(body)?;
    if budget.is_empty() || budget.keys().any(|field| !FIELDS.contains(&field.as_str())) {
        return Err(Problem::bad(format!(
            "the body must have some of these fields, and no other: {}",
            FIELDS.join(", ")
        )));
    }
    edit(target, json!({"budget": budget})).await
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Manifest {
    api_version: Option<String>,
    kind: Option<String>,
    #[serde(default)]
    metadata: Metadata,
    spec: Box<RawValue>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Metadata {
    name: Option<String>,
    generate_name: Option<String>,
    namespace: Option<String>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

pub async fn submit(target: Target, body: Body<Manifest>) -> Result<(StatusCode, Json<AgentRun>), Problem> {
    // A run that exists already is given back, so this reads as well.
    target.require("create").await?;
    target.require("get").await?;
    let (Manifest { api_version, kind, mut metadata, spec }, version) =
        (read(body)?, AgentRun::api_version(&()));
    if api_version.is_some_and(|given| given != version) || kind.is_some_and(|kind| kind != "AgentRun") {
        return Err(Problem::bad(format!("the body must be an AgentRun of {version}")));
    } else if let Some(other) =
        metadata.namespace.replace(target.namespace.clone()).filter(|it| *it != target.namespace)
    {
        return Err(Problem::bad(format!(
            "the manifest's namespace is {other}, and not {}",
            target.namespace
        )));
    }
    let spec = Some(exact("spec", &spec)?)
        .filter(Value::is_object)
        .ok_or_else(|| Problem::bad("spec must have fields"))?;
    if !spec["forkFrom"].is_null() {
        target.require("inspect").await?;
    }
    metadata.name = metadata
        .name
        .or(spec["runId"].as_str().filter(|_| metadata.generate_name.is_none()).map(String::from));
    if metadata.name.is_none() {
        metadata.generate_name.get_or_insert("run-".into());
    }
    metadata.annotations.insert(SUBMITTED_BY.into(), target.user.name.clone());
    let manifest = json!({"apiVersion": version, "kind": "AgentRun", "metadata": metadata, "spec": spec});
    target.app.backend.submit(manifest).await.map(created)
}

/// The reply for a run that has been created, or was there already.
pub(super) fn created((mut run, is_new): (AgentRun, bool)) -> (StatusCode, Json<AgentRun>) {
    run.metadata.managed_fields = None;
    (if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(run))
}
