//! The HTTP API of the web view. Only the page uses it, so it may change with the page.

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{FromRequestParts, Path, Query, State, rejection::JsonRejection},
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use super::server::Server;
use crate::{
    api::{AgentRun, AgentRunDecisionSpec, AgentRunDecisionStatus, DecisionAction, ExactIntegers, LocalRef},
    k8s::ApiError,
    plugin::{
        cluster::{run_name, status_of},
        decision,
        reader::{Reader, Sensitive},
        timeline::Entry,
    },
    user_input::manifest::json_value,
};

const DECISION_WAIT: Duration = Duration::from_secs(30);
/// The size limit of a state or a diff, since more would freeze the page. The command line prints all.
const LONGEST_TEXT: usize = 1 << 20;

type Shared = State<Arc<Server>>;
type Reply<T = Value> = Result<Json<T>, Problem>;

pub struct Problem(pub StatusCode, pub String);

impl<E: Into<anyhow::Error>> From<E> for Problem {
    fn from(error: E) -> Self {
        let error = error.into();
        let status = match error.downcast_ref::<ApiError>().and_then(ApiError::code) {
            _ if error.is::<Sensitive>() => StatusCode::FORBIDDEN,
            Some(403) => StatusCode::FORBIDDEN,
            Some(404) => StatusCode::NOT_FOUND,
            Some(400 | 413 | 422) => StatusCode::BAD_REQUEST,
            _ => StatusCode::BAD_GATEWAY,
        };
        Self(status, format!("{error:#}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": {"message": self.1}}))).into_response()
    }
}

fn bad(why: impl ToString) -> Problem {
    Problem(StatusCode::BAD_REQUEST, why.to_string())
}

/// Extracts the run that a request's path names, with the request's other parameters.
struct RunPath {
    server: Arc<Server>,
    run: AgentRun,
    checkpoints: (u64, u64),
    reveal: bool,
}

#[derive(Deserialize)]
struct PathParams {
    namespace: String,
    name: String,
    #[serde(default)]
    n: u64,
    #[serde(default)]
    m: u64,
}

#[derive(Deserialize)]
struct Options {
    #[serde(default)]
    reveal: bool,
    after: Option<u64>,
}

impl FromRequestParts<Arc<Server>> for RunPath {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Result<Self, Problem> {
        let Path(params) = Path::<PathParams>::from_request_parts(parts, server).await.map_err(bad)?;
        let Query(options) = Query::<Options>::try_from_uri(&parts.uri).map_err(bad)?;
        let (namespace, name) =
            (run_name(&params.namespace).map_err(bad)?, run_name(&params.name).map_err(bad)?);
        if !server.all_namespaces && namespace != server.cluster.namespace {
            return Err(Problem(
                StatusCode::NOT_FOUND,
                format!("this view is of the namespace {}", server.cluster.namespace),
            ));
        }
        let mut run = server.cluster.run_in(&namespace, &name).await?;
        run.metadata.managed_fields = None;
        Ok(Self { server: server.clone(), run, checkpoints: (params.n, params.m), reveal: options.reveal })
    }
}

impl RunPath {
    /// A reader of the run's journal that is at least as new as the run's status. The last one is cached.
    async fn reader(&self) -> Result<Arc<Reader>, Problem> {
        let mut last = self.server.readers.0.lock().await;
        let shown = status_of(&self.run).journal.as_ref().map_or(u64::MAX, |journal| journal.slot);
        if let Some((_, reader)) =
            last.as_ref().filter(|(uid, it)| *uid == self.run.uid() && it.history.head.slot.0 >= shown)
        {
            return Ok(reader.clone());
        }
        // Load without the lock, or a store that hangs would hold up the pages of other runs.
        drop(last);
        let reader = Arc::new(Reader::open(&self.server.cluster, &self.run).await?);
        last = self.server.readers.0.lock().await;
        *last = Some((self.run.uid(), reader.clone()));
        Ok(reader)
    }
}

pub(super) fn router() -> Router<Arc<Server>> {
    let run = Router::new()
        .route("/", get(async |path: RunPath| Json(path.run)))
        .route("/history", get(history))
        .route("/state/{n}", get(state))
        .route("/diff/{n}/{m}", get(diff))
        .route("/requests", get(requests))
        .route("/rewind/{n}", get(rewind))
        .route("/decisions", post(decide))
        .route("/suspend", post(suspend));
    let list = async |State(server): Shared, Query(options): Query<Options>| {
        Json(server.runs.list(options.after).await)
    };
    Router::new()
        .route("/session", get(session))
        .route("/runs", get(list))
        .nest("/runs/{namespace}/{name}", run)
}

async fn session(State(server): Shared) -> Json<Value> {
    let namespace = (!server.all_namespaces).then_some(&server.cluster.namespace);
    Json(json!({"user": server.user, "context": server.cluster.context, "namespace": namespace}))
}

#[derive(Serialize)]
struct Timeline {
    sensitive: bool,
    entries: Vec<Entry>,
}

async fn history(path: RunPath) -> Reply<Timeline> {
    let reader = path.reader().await?;
    Ok(Json(Timeline { sensitive: reader.is_sensitive(), entries: reader.timeline(path.reveal)? }))
}

fn shortened(text: String) -> Reply {
    Ok(Json(
        json!({"text": text[..text.floor_char_boundary(LONGEST_TEXT)], "truncated": text.len() > LONGEST_TEXT}),
    ))
}

async fn state(path: RunPath) -> Reply {
    shortened(path.reader().await?.state(path.checkpoints.0, path.reveal).await?)
}

async fn diff(path: RunPath) -> Reply {
    shortened(path.reader().await?.diff(path.checkpoints.0, path.checkpoints.1, path.reveal).await?)
}

async fn requests(path: RunPath) -> Reply {
    let reader = path.reader().await?;
    let asked = status_of(&path.run).pending.iter().map(|request| reader.asked(request, path.reveal));
    Ok(Json(json!({"requests": asked.collect::<Result<Vec<_>, _>>()?})))
}

/// Lists the effects that a rewind would cross. This bypasses the cached reader, since a running agent's
/// effects may be ahead of its status.
async fn rewind(path: RunPath) -> Reply {
    let reader = Reader::open(&path.server.cluster, &path.run).await?;
    Ok(Json(json!({"effects": reader.effects_since(path.checkpoints.0).map_err(bad)?})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DecisionBody {
    action: DecisionAction,
    /// The request id or the decision token that the page showed.
    request: String,
    value: Option<Box<RawValue>>,
    comment: Option<String>,
    checkpoint: Option<u64>,
    key: Option<String>,
}

async fn decide(
    RunPath { server, run, .. }: RunPath,
    body: Result<Json<DecisionBody>, JsonRejection>,
) -> Reply<AgentRunDecisionStatus> {
    let Json(DecisionBody { action, request, value, comment, checkpoint, key }) = body.map_err(bad)?;
    let read = |raw: Box<RawValue>| -> Result<_, String> {
        let value = json_value(raw.get())?;
        ExactIntegers::OnCluster.check(raw.get()).map(|()| value.into())
    };
    let value = value.map(read).transpose().map_err(|why| bad(format!("value: {why}")))?;
    let (run_ref, by) = (LocalRef { name: run.name_any() }, server.user.clone());
    let spec = AgentRunDecisionSpec { run_ref, action, request, by, comment, value, checkpoint, key };
    let sent = decision::send(&server.cluster, &run, spec, false).await?;
    Ok(Json(decision::status(&decision::outcome(&server.cluster, sent, DECISION_WAIT).await?)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Suspension {
    suspend: bool,
}

async fn suspend(path: RunPath, body: Result<Json<Suspension>, JsonRejection>) -> Reply {
    decision::suspend(&path.server.cluster, &path.run, body.map_err(bad)?.suspend).await?;
    Ok(Json(json!({})))
}
