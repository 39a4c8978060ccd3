//! The live list of runs.

use std::{collections::BTreeMap, time::Duration};

use futures::{Stream, StreamExt};
use kube::{ResourceExt, runtime::watcher::Event};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    api::{AgentRun, Guarded},
    k8s::ApiError,
    plugin::cluster::status_of,
};

const LONGEST_WAIT: Duration = Duration::from_secs(25);
/// How long a long poll waits after a change, so that a burst of changes makes one answer.
const DEBOUNCE: Duration = Duration::from_millis(200);

type Rows = BTreeMap<(String, String), Value>;

#[derive(Default)]
struct Listing {
    version: u64,
    /// Why the rows may be out of date.
    error: Option<String>,
    rows: Rows,
}

pub struct Runs(watch::Sender<Listing>);

fn key(run: &impl ResourceExt) -> (String, String) {
    (run.namespace().unwrap_or_default(), run.name_any())
}

fn row(run: &AgentRun) -> Value {
    let status = status_of(run);
    let ending = status.attempts.iter().rfind(|attempt| attempt.reason.is_some());
    json!({
        "namespace": run.namespace_name(), "name": run.name_any(), "uid": run.uid(), "labels": run.labels(),
        "created": run.creation_timestamp(), "since": status.since(), "suspend": run.spec.suspend,
        "phase": status.phase, "reason": status.reason, "message": status.message, "step": status.step,
        "attempt": status.attempt, "usage": status.spent.as_ref().map(|spent| &spent.usage),
        "pending": status.pending, "decisionToken": status.decision_token,
        "ending": ending.map(|ending| json!({"reason": ending.reason, "message": ending.message})),
    })
}

impl Runs {
    pub fn new(first: &[AgentRun]) -> Self {
        Self(watch::Sender::new(Listing {
            rows: first.iter().map(|run| (key(run), row(run))).collect(),
            ..Listing::default()
        }))
    }

    pub async fn follow(&self, events: impl Stream<Item = Result<Event<Guarded<AgentRun>>, ApiError>>) {
        let (mut events, mut listed) = (std::pin::pin!(events), Rows::new());
        while let Some(event) = events.next().await {
            self.0.send_if_modified(|listing| {
                let error = event.as_ref().err().map(ApiError::to_string);
                let changed = match event {
                    Ok(Event::Init) => {
                        listed.clear();
                        return false;
                    }
                    Ok(Event::InitApply(run)) => {
                        if let Guarded::Readable(run) = run {
                            listed.insert(key(&run), row(&run));
                        }
                        return false;
                    }
                    Ok(Event::InitDone) => {
                        std::mem::replace(&mut listing.rows, std::mem::take(&mut listed)) != listing.rows
                    }
                    Ok(Event::Apply(Guarded::Readable(run))) => {
                        listing.rows.insert(key(&run), row(&run)) != Some(row(&run))
                    }
                    Ok(Event::Apply(run) | Event::Delete(run)) => listing.rows.remove(&key(&run)).is_some(),
                    Err(_) => false,
                };
                let changed = changed | (std::mem::replace(&mut listing.error, error) != listing.error);
                listing.version += u64::from(changed);
                changed
            });
        }
    }

    /// The list of runs. With `after`, this is a long poll that first waits for another version.
    pub async fn list(&self, after: Option<u64>) -> Value {
        if after.is_some() {
            let mut listing = self.0.subscribe();
            let changed = async { drop(listing.wait_for(|listing| Some(listing.version) != after).await) };
            let _ = tokio::time::timeout(LONGEST_WAIT, changed).await;
            tokio::time::sleep(DEBOUNCE).await;
        }
        let listing = self.0.borrow();
        json!({"version": listing.version, "error": listing.error, "runs": listing.rows.values().collect::<Vec<_>>()})
    }
}
