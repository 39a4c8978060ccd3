//! Answers a replayed agent's steps from the record, in front of a runtime on a scratch journal.
//!
//! No `begin` of an effect ever reaches that runtime, so a replay never performs an effect.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    io::BufRead,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use axum::{
    body::to_bytes,
    extract::{Request, State},
    http::Method,
    middleware::{self, Next},
    response::Response,
};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    interceptor::{Interceptor, refuse, replay, reply},
    report::say,
};
use crate::{
    journal::{CHILD_KEY_PREFIX, Caller, History, Journal, Outcome, Record, ValueId},
    protocol::{BeginReply, RawJson, StepPage, Stop, WaitReply},
    runtime,
    util::ambient::Id,
};

#[derive(Default)]
pub struct ReplayCounters {
    pub replayed: AtomicU64,
    /// Steps and checkpoints that differ from the record.
    pub diverged: AtomicU64,
    /// Whether the agent was stopped before an effect.
    pub stopped: AtomicBool,
}

pub struct ReplayServer {
    journal: Journal,
    history: History,
    /// Every checkpoint under each name, oldest first.
    checkpoints: HashMap<String, Vec<(u64, ValueId)>>,
    /// The recorded failures that the agent has been given.
    failed: parking_lot::Mutex<HashSet<Id>>,
    /// The keys of the steps and effects that the agent has asked for.
    asked: parking_lot::Mutex<HashSet<String>>,
    /// Whether to wait for the person before each call. The lock makes parallel calls take turns.
    stepping: tokio::sync::Mutex<bool>,
    pub counters: ReplayCounters,
}

/// The fields that a replay reads from a `begin`, a wait or a checkpoint.
#[derive(Deserialize)]
struct Call<'a> {
    key: Option<String>,
    step: Option<String>,
    kind: Option<String>,
    effect: Option<String>,
    within: Option<Id>,
    task: Option<String>,
    peek: Option<bool>,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    #[serde(borrow)]
    state: Option<&'a RawValue>,
}

impl ReplayServer {
    pub fn new(journal: Journal, history: History, stepping: bool) -> anyhow::Result<Self> {
        let mut checkpoints: HashMap<_, Vec<_>> = HashMap::new();
        for written in history.written() {
            let written = written?;
            for (position, record) in (0..).zip(written.records) {
                if let Record::Checkpoint { number, step, .. } = record {
                    checkpoints.entry(step).or_default().push((number, ValueId(written.slot, position)));
                }
            }
        }
        Ok(Self {
            journal,
            history,
            checkpoints,
            failed: Default::default(),
            asked: Default::default(),
            stepping: stepping.into(),
            counters: ReplayCounters::default(),
        })
    }

    /// The effects that happened in the recorded run, and that the agent has not asked for.
    pub fn skipped_effects(&self) -> anyhow::Result<Vec<String>> {
        let mut keys = BTreeSet::new();
        for written in self.history.written() {
            keys.extend(written?.records.into_iter().filter_map(|record| match record {
                // A spawn is replayed by the runtime itself.
                Record::Applied { key, .. } if !key.starts_with(CHILD_KEY_PREFIX) => Some(key),
                _ => None,
            }));
        }
        Ok(keys.into_iter().filter(|key| !self.asked.lock().contains(key)).collect())
    }

    pub fn interceptor(self: Arc<Self>) -> Interceptor {
        Arc::new(move |app| app.layer(middleware::from_fn_with_state(self.clone(), Self::answer)))
    }

    async fn answer(State(server): State<Arc<Self>>, request: Request, next: Next) -> Response {
        let path = request.uri().path().to_owned();
        // Serve no page of steps: one that the client replayed from it would be neither printed nor counted.
        if request.method() == Method::GET && path == "/v1/steps" {
            return reply(StepPage { items: Vec::new() });
        }
        if request.method() != Method::POST
            || !matches!(&*path, "/v1/steps/begin" | "/v1/waits" | "/v1/checkpoints")
        {
            return next.run(request).await;
        }
        let (parts, body) = request.into_parts();
        let answered = async {
            let body = to_bytes(body, runtime::LARGEST_BODY).await?;
            let json = crate::util::text::decode(&body).unwrap_or_default();
            let call: Call = serde_json::from_str(&json)?;
            let answer = match (&*path, &call.key, &call.step, call.state) {
                ("/v1/steps/begin", Some(key), ..) => server.begin(key, &call).await?,
                ("/v1/waits", Some(key), ..) => {
                    server.wait(key, call.kind.as_deref().unwrap_or_default()).await
                }
                ("/v1/checkpoints", _, Some(step), Some(state)) => server.checkpoint(step, state).await?,
                _ => None,
            };
            anyhow::Ok(answer.ok_or(body))
        };
        match answered.await {
            Ok(Ok(answer)) => answer,
            Ok(Err(body)) => next.run(Request::from_parts(parts, body.into())).await,
            Err(error) => refuse(error),
        }
    }

    /// Prints `what`, and with `--step` waits for Enter.
    async fn announce(&self, what: String) {
        let mut stepping = self.stepping.lock().await;
        say(&if *stepping { format!("{what} [Enter goes on; c runs to the end]") } else { what });
        if *stepping {
            let typed = tokio::task::spawn_blocking(|| std::io::stdin().lock().lines().next()).await;
            *stepping = matches!(typed, Ok(Some(Ok(line))) if line.trim() != "c");
        }
    }

    /// Answers a `begin` from the record. `None` passes the call on to the runtime.
    async fn begin(&self, key: &str, call: &Call<'_>) -> anyhow::Result<Option<Response>> {
        let input = runtime::input_digest(call.input.map(RawValue::get))?;
        self.asked.lock().insert(key.to_owned());
        let effect = self.history.effects.get(key);
        let is_effect = effect.is_some() || call.effect.is_some();
        let step = self.history.steps.get(key).filter(|_| !is_effect);
        let results: Vec<(Id, Outcome)> = match effect {
            Some(effect) => effect.results.clone(),
            None => step.map(|step| (step.input, Outcome::Applied(step.result))).into_iter().collect(),
        };
        let what = format!("{} {key:?}", if is_effect { "effect" } else { "step" });
        let failure = (self.history.failures.of(key, input, Caller::new(call.within, call.task.as_deref())))
            .find(|it| {
                (it.has_error || it.upheld) && call.peek.is_none() && self.failed.lock().insert(it.id)
            });
        if let Some(failure) = failure {
            self.counters.replayed.fetch_add(1, Relaxed);
            self.announce(format!("{what} fails as it did")).await;
            return Ok(Some(reply(BeginReply::Failed(runtime::replayed_failure(
                &self.history,
                key,
                failure.id,
            )?))));
        }
        let result = match results.iter().find(|(recorded, _)| *recorded == input) {
            Some((_, Outcome::Applied(result))) => {
                Some((self.journal.read(&self.history, *result).await?, self.history.notes.get(result)))
            }
            Some((_, Outcome::Marked(result))) => Some((Bytes::copy_from_slice(result.as_bytes()), None)),
            _ => None,
        };
        if let Some((result, note)) = result {
            self.counters.replayed.fetch_add(1, Relaxed);
            self.announce(format!("{what} is replayed")).await;
            return Ok(Some(replay(result, note.and_then(|note| RawJson::parse(note)))));
        }
        if call.peek == Some(true) {
            return Ok(None);
        }
        self.counters.diverged.fetch_add((!results.is_empty()).into(), Relaxed);
        let why =
            if results.is_empty() { "has no recorded result" } else { "was recorded with another input" };
        if is_effect || self.counters.stopped.load(Relaxed) {
            self.counters.stopped.store(true, Relaxed);
            say(&format!("{what} {why}, and is not performed"));
            return Ok(Some(reply(BeginReply::Stop(Stop {
                message: Some("a replay performs no effect".into()),
            }))));
        }
        self.announce(format!("{what} {why}, and runs")).await;
        Ok(None)
    }

    /// Resolves a sleep at once. Other waits go on to the runtime, whose scratch journal has the answers.
    async fn wait(&self, key: &str, kind: &str) -> Option<Response> {
        self.announce(format!("{kind} {key:?}")).await;
        (kind == "sleep").then(|| reply(WaitReply::Resolved { answer: None }))
    }

    /// Compares `state` with the recorded checkpoints of that name. The call always goes on to the runtime.
    async fn checkpoint(&self, step: &str, state: &RawValue) -> anyhow::Result<Option<Response>> {
        let (recorded, digest) = (
            self.checkpoints.get(step).map_or(&[][..], Vec::as_slice),
            runtime::input_digest(Some(state.get())).ok(),
        );
        let mut verdict = None;
        for (number, value) in
            recorded.iter().filter(|(number, _)| *number >= self.history.head.progress.kept_from)
        {
            let bytes = self.journal.read(&self.history, *value).await?;
            let same_json =
                || digest.is_some() && runtime::input_digest(str::from_utf8(&bytes).ok()).ok() == digest;
            verdict = Some((*number, bytes == state.get() || same_json()));
            if matches!(verdict, Some((_, true))) {
                break;
            }
        }
        self.counters.diverged.fetch_add(matches!(verdict, Some((_, false))).into(), Relaxed);
        self.announce(match verdict {
            Some((number, true)) => format!("checkpoint {step:?} matches number {number}"),
            Some((number, false)) => format!("checkpoint {step:?} differs from number {number}"),
            None => format!("checkpoint {step:?} is not in the record"),
        })
        .await;
        Ok(None)
    }
}
