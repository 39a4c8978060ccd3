//! The routes that read a run and its journal.

use axum::{
    Json,
    http::header,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    problem::Problem,
    runs::LONGEST_WAIT,
    target::{Parameters, Target},
};
use crate::{
    api::status_of,
    handoff::Lineage,
    inspect::{Entry, Log, NotFound, Sensitive, Showing, Tree, retry_cannot_help},
    journal::{OutputsPlaceholder, RequestKind, Usage},
    plan::without_commands,
    util::{ambient::Id, pretty_json, text},
};

/// The size limit of a text for the page, since more would freeze it. Each can be downloaded whole.
pub const LONGEST_TEXT: usize = 1 << 20;
/// The most messages of each queue in one reply.
const MESSAGES_SHOWN: usize = 200;
const VERBS: [&str; 8] = ["inspect", "approve", "signal", "resolve", "retry", "rewind", "cancel", "patch"];

pub type Reply<T = Value> = Result<Json<T>, Problem>;

#[derive(Deserialize)]
pub struct Raw {
    #[serde(default)]
    pub raw: bool,
}

pub fn shortened(text: &str) -> Json<Value> {
    Json(
        json!({"text": text[..text.floor_char_boundary(LONGEST_TEXT)], "truncated": text.len() > LONGEST_TEXT}),
    )
}

/// An agent's bytes, as a file that no browser shows or runs.
pub fn download(bytes: impl Into<Bytes>) -> Response {
    let headers =
        [(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_DISPOSITION, "attachment")];
    (headers, bytes.into()).into_response()
}

fn json_text(json: String, raw: bool) -> Response {
    if raw {
        download(json)
    } else {
        shortened(&text::printable_json(&pretty_json::indent(&json))).into_response()
    }
}

/// The run without its input and outputs, whose numbers a browser's JSON would round, and what can be done to it.
pub async fn overview(target: Target) -> Reply {
    let mut run = target.run("get").await?;
    let allowed = futures::future::try_join_all(VERBS.map(|verb| target.may(verb))).await?;
    let mut verbs: Vec<_> =
        VERBS.into_iter().zip(allowed).filter_map(|(verb, allowed)| allowed.then_some(verb)).collect();
    verbs.extend(target.may_fork().await?.then_some("fork"));
    let (has_input, mut has_outputs) = (run.spec.input.take().is_some(), false);
    if let Some(status) = &mut run.status {
        has_outputs = status.outputs.take().is_some();
        status.message = status.message.as_deref().map(without_commands);
    }
    let (retry_helps, past) = (!retry_cannot_help(&run), target.is_past());
    Ok(Json(json!({
        "parent": Lineage::of(&run).map(|it| json!({"name": it.parent, "key": text::printable(&it.key)})),
        "run": run, "verbs": verbs, "hasInput": has_input, "hasOutputs": has_outputs, "retryHelps": retry_helps, "past": past,
    })))
}

pub async fn input(target: Target, Parameters(Raw { raw }): Parameters<Raw>) -> Result<Response, Problem> {
    let input = target.run("get").await?.spec.input;
    Ok(json_text(input.as_ref().map_or("null", |input| input.text()).into(), raw))
}

pub async fn outputs(target: Target, Parameters(Raw { raw }): Parameters<Raw>) -> Result<Response, Problem> {
    let run = target.run("get").await?;
    let status = status_of(&run);
    let outputs = status.outputs.as_ref().ok_or_else(|| NotFound("the run has no outputs".into()))?;
    if !target.reveal {
        let head = async {
            let (journal, known) = target.bucket(&run).await?.journal_of(&run)?;
            anyhow::Ok(journal.head_as_of(known).await?)
        };
        // Outputs stay hidden also if the journal cannot say whether they are sensitive.
        if !head.await.is_ok_and(|head| !head.progress.sensitive) {
            return Err(Sensitive("outputs").into());
        }
    }
    let whole = match OutputsPlaceholder::in_status(status) {
        Some(placeholder) => {
            target.require("inspect").await?;
            target.bucket(&run).await?.outputs(&run, &placeholder).await?
        }
        None => outputs.text().into(),
    };
    Ok(json_text(whole, raw))
}

#[derive(Deserialize)]
pub struct Range {
    /// How many entries the caller has. The reply waits for more.
    after: Option<usize>,
    from: Option<usize>,
    tail: Option<usize>,
    limit: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    journal: Id,
    sensitive: bool,
    /// The index of the first of `entries`.
    from: usize,
    total: usize,
    kept_from: u64,
    has_files: bool,
    has_events: bool,
    usage: Usage,
    entries: Vec<Entry>,
}

pub async fn history(target: Target, Parameters(range): Parameters<Range>) -> Reply<Timeline> {
    let live = target.journal().await?;
    if let Some(after) = range.after {
        let grown = async {
            loop {
                let reader = live.read().await;
                if reader.entry_count() != after {
                    return anyhow::Ok(());
                }
                let slot = reader.history.head.slot;
                drop(reader);
                live.passed(slot).await?;
            }
        };
        tokio::time::timeout(LONGEST_WAIT, grown).await.unwrap_or(Ok(()))?;
    }
    let reader = live.read().await;
    let (head, total) = (&reader.history.head, reader.entry_count());
    let last = range.tail.map(|tail| total.saturating_sub(tail));
    let from = range
        .after
        .map(|after| reader.changed_since(after))
        .max(range.from)
        .max(last)
        .unwrap_or(0)
        .min(total);
    Ok(Json(Timeline {
        journal: head.id,
        sensitive: reader.is_sensitive(),
        from,
        total,
        kept_from: head.progress.kept_from,
        has_files: !reader.history.bundles.is_empty() || !reader.history.files.is_empty(),
        has_events: reader.history.events_size > 0,
        usage: head.progress.usage.clone(),
        entries: reader.entries(from..from.saturating_add(range.limit.unwrap_or(total)), target.reveal),
    }))
}

#[derive(Deserialize)]
pub struct PartName {
    raw: Option<String>,
}

pub async fn entry(target: Target, Parameters(part): Parameters<PartName>) -> Result<Response, Problem> {
    let (live, reveal) = (target.journal().await?, target.reveal);
    let reader = live.read().await;
    let entry = reader.entry(target.parameter("index")?, reveal)?;
    if let Some(name) = part.raw {
        return Ok(download(reader.raw_part(&entry, &name, reveal).await?));
    }
    let details = reader.details(&entry, Showing { reveal, limit: LONGEST_TEXT }).await?;
    Ok(Json(json!({"entry": entry, "details": details})).into_response())
}

pub async fn state(target: Target) -> Reply {
    let live = target.journal().await?;
    Ok(shortened(&live.read().await.state(target.parameter("n")?, target.reveal).await?))
}

pub async fn diff(target: Target) -> Reply {
    let live = target.journal().await?;
    Ok(shortened(
        &live.read().await.diff(target.parameter("n")?, target.parameter("m")?, target.reveal).await?,
    ))
}

/// The pending requests, whole. Without `inspect`, a person gets those that they may answer.
pub async fn requests(target: Target) -> Reply {
    let verb_for = |kind| match kind {
        RequestKind::Approval => "approve",
        RequestKind::Signal | RequestKind::Message => "signal",
        _ => "resolve",
    };
    let mut verbs = Vec::new();
    for verb in ["inspect", "approve", "signal", "resolve"] {
        verbs.extend(target.may(verb).await?.then_some(verb));
    }
    let live = target.journal_of(&target.run(verbs.first().unwrap_or(&"inspect")).await?).await?;
    let (reader, mut all) = (live.read().await, Vec::new());
    for request in reader.pending().collect::<Vec<_>>() {
        if verbs.contains(&"inspect") || verbs.contains(&verb_for(request.kind)) {
            all.push(reader.asked(request, Showing { reveal: target.reveal, limit: LONGEST_TEXT }).await?);
        }
    }
    Ok(Json(json!({"requests": all})))
}

#[derive(Deserialize)]
pub struct FirstCall {
    #[serde(default)]
    from: usize,
}

pub async fn transcript(target: Target, Parameters(first): Parameters<FirstCall>) -> Reply {
    let live = target.journal().await?;
    Ok(Json(live.read().await.transcript(target.reveal).await?.conversation(first.from)))
}

#[derive(Deserialize)]
pub struct Queue {
    key: Option<String>,
    tail: Option<usize>,
}

/// The last messages and replies.
pub async fn messages(target: Target, Parameters(Queue { key, tail }): Parameters<Queue>) -> Reply {
    let live = target.journal().await?;
    let tail = tail.unwrap_or(MESSAGES_SHOWN).min(MESSAGES_SHOWN);
    Ok(Json(json!({"messages": live.read().await.conversation(key.as_deref(), tail, target.reveal)?})))
}

/// The run with the runs below it, which takes the right to list them.
pub async fn tree(target: Target) -> Reply<Tree> {
    let run = target.run("get").await?;
    target.require_in_namespace("list").await?;
    Ok(Json(Tree::of(&run, &target.app.backend.relatives(&run).await?)))
}

pub async fn log(target: Target) -> Reply<Log> {
    let live = target.journal().await?;
    Ok(Json(live.read().await.log(target.parameter("attempt")?, target.reveal).await?))
}
