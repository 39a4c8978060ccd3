//! The routes that show what a fork would cross, and make one.

use std::collections::BTreeMap;

use axum::{Json, http::StatusCode};
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    deciding::{Body, SUBMITTED_BY, created, exact, read},
    problem::Problem,
    reading::Reply,
    target::Target,
};
use crate::{
    api::AgentRun,
    user_input::{
        fork::{AgentChanges, ForkArgs, manifest_of_fork},
        name::run_name,
    },
};

pub async fn preview(target: Target) -> Reply {
    let live = target.journal().await?;
    let reader = live.read().await;
    let effects = reader.effects_since(target.parameter("n")?).map_err(Problem::bad)?;
    Ok(Json(
        json!({"effects": effects, "warnings": reader.fork_warnings(), "running": reader.history.head.has_agent()}),
    ))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Fork {
    checkpoint: u64,
    name: Option<String>,
    input: Option<Box<RawValue>>,
    image: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    repeat: Vec<String>,
    #[serde(default)]
    allow_running: bool,
}

pub async fn fork(target: Target, body: Body<Fork>) -> Result<(StatusCode, Json<AgentRun>), Problem> {
    // A run that exists already is given back, so this reads others as well.
    for verb in ["create", "get", "inspect"] {
        target.require_in_namespace(verb).await?;
    }
    let Fork { checkpoint, name, input, image, env, repeat, allow_running } = read(body)?;
    let name = name.as_deref().map(run_name).transpose().map_err(Problem::bad)?;
    let fork = ForkArgs {
        checkpoint,
        input: input.map(|input| exact("input", &input)).transpose()?,
        repeat,
        allow_running,
    };
    let source = target.run("inspect").await?;
    let live = target.journal_of(&source).await?;
    let checked = {
        let reader = live.read().await;
        reader.effects_since(checkpoint).and_then(|_| reader.check_fork(&fork))
    };
    checked.map_err(|error| Problem::conflict(format!("{error:#}")))?;
    let changes = AgentChanges { image, env: env.into_iter().collect(), set: Vec::new() };
    let mut manifest =
        manifest_of_fork(&source, name.as_deref(), fork.spec(&source, &changes).map_err(Problem::bad)?);
    manifest["metadata"]["annotations"] = json!({SUBMITTED_BY: target.user.name});
    target.app.backend.fork(&source, manifest).await.map(created)
}
