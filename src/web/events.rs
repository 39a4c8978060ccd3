//! A run's progress events, as server-sent events.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use serde::Deserialize;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

use super::{
    problem::Problem,
    readers::Live,
    target::{Parameters, Target},
};
use crate::{
    api::{AgentRun, status_of},
    inspect::{Bucket, EventId, StreamEvent},
};

/// How often a stream checks its client's token and rights again. It also sends a comment then, for proxies.
const RECHECK: Duration = Duration::from_secs(10);
/// How often a run is looked at until it has a journal.
const JOURNAL_POLL: Duration = Duration::from_millis(500);
static STREAMS: Semaphore = Semaphore::const_new(4096);

#[derive(Deserialize)]
pub struct After {
    after: Option<String>,
}

struct Follower {
    target: Target,
    /// The request's headers, which say who its client is.
    headers: HeaderMap,
    run: AgentRun,
    live: Option<Arc<Live>>,
    last: Option<EventId>,
    checked: Instant,
    _place: SemaphorePermit<'static>,
}

impl Follower {
    async fn open_journal(&mut self) -> Result<(), Problem> {
        let Ok(known) = Bucket::known(&self.run) else { return Ok(()) };
        if self.last.is_some_and(|last| last.journal != known.id) {
            return Err(Problem::conflict(
                "the event to go on from is of another journal: the run has been started afresh",
            ));
        }
        self.live = Some(self.target.journal_of(&self.run).await?);
        Ok(())
    }

    async fn recheck(&mut self) -> Result<(), Problem> {
        self.target.user = self.target.app.access.identify(&Method::GET, &self.headers).await?;
        let run = self.target.run("inspect").await?;
        if run.owner_id() != self.run.owner_id() {
            return Err(Problem::conflict("the AgentRun has been replaced"));
        }
        (self.run, self.checked) = (run, Instant::now());
        self.open_journal().await
    }

    /// The end of a run that has finished in its status alone, as after a Cancel that came before its journal.
    fn end_in_status(&self) -> Option<StreamEvent> {
        let status = status_of(&self.run);
        let phase = status.phase.filter(|phase| phase.is_final() && status.journal.is_none())?;
        Some(StreamEvent::end(Default::default(), phase, status.finished_at.as_ref().map(|time| time.0)))
    }

    /// The next events, or none if it is time for a comment.
    async fn next(&mut self) -> Result<Vec<StreamEvent>, Problem> {
        loop {
            if self.checked.elapsed() >= RECHECK {
                return self.recheck().await.map(|()| Vec::new());
            }
            let Some(live) = &self.live else {
                if let Some(end) = self.end_in_status() {
                    return Ok(vec![end]);
                }
                tokio::time::sleep(JOURNAL_POLL).await;
                return self.recheck().await.map(|()| Vec::new());
            };
            let reader = live.read().await;
            let (events, slot) =
                (reader.events_after(self.last, self.target.reveal)?, reader.history.head.slot);
            drop(reader);
            if !events.is_empty() {
                return Ok(events);
            }
            tokio::time::timeout_at(self.checked + RECHECK, live.passed(slot)).await.unwrap_or(Ok(()))?;
        }
    }

    /// The next piece of the stream. After an error the stream ends, and the client's next request gets it.
    async fn step(mut self) -> (String, Option<Self>) {
        match self.next().await {
            Err(problem) => (format!(": {}\n\n", problem.message().replace(['\n', '\r'], " ")), None),
            Ok(events) if events.is_empty() => (":\n\n".into(), Some(self)),
            Ok(events) => {
                self.last = events.last().map(|event| event.id);
                let frames = events
                    .iter()
                    .map(|it| format!("id: {}\nevent: {}\ndata: {}\n\n", it.id, it.name, it.json));
                (frames.collect(), Some(self).filter(|follower| !follower.last.is_some_and(EventId::is_end)))
            }
        }
    }
}

pub async fn follow(
    target: Target,
    Parameters(query): Parameters<After>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let run = target.run("inspect").await?;
    // A browser repeats the address of its first request, so the header is the later of the two.
    let last = headers
        .get("last-event-id")
        .map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned())
        .or(query.after);
    let last = last.filter(|id| !id.is_empty()).map(|id| id.parse()).transpose().map_err(Problem::bad)?;
    let _place = STREAMS
        .try_acquire()
        .map_err(|_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too many clients follow runs"))?;
    let mut follower = Follower { target, headers, run, live: None, last, checked: Instant::now(), _place };
    follower.open_journal().await?;
    if last.is_some_and(EventId::is_end) {
        // This keeps a browser from connecting again.
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let pieces = stream::unfold(Some(follower), |follower| async { Some(follower?.step().await) });
    let pieces = stream::iter(["retry: 1000\n\n".to_owned()]).chain(pieces);
    let headers = [("content-type", "text/event-stream"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(pieces.map(Ok::<_, Infallible>))).into_response())
}
