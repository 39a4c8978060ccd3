//! A store that sees each commit of a rehearsed run, and blocks at the one where the agent is to be killed.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{
    clock::SkippingClock,
    files::Watch,
    kill::Kill,
    trace::{EffectState, Event, Finish, Trace},
};
use crate::{
    api::DecisionAction,
    journal::{CHILD_KEY_PREFIX, Journal, Next, Record, RequestKind, SlotNumber, Verdict},
    store::{Creation, Result, Store},
    util::ambient::Ambient,
};

/// The runtime waits out a sleep up to this long itself, and does not stop the attempt.
const LONGEST_IN_PROCESS_SLEEP: Duration = Duration::from_secs(5);

/// How long a kill waits for parallel effects to report, so that their outcomes are known.
const EFFECT_DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct KillingStore {
    pub inner: Arc<dyn Store>,
    /// Decodes the slots that are written through this store.
    pub journal: Journal,
    pub kill: Option<Kill>,
    pub trace: Arc<Mutex<Trace>>,
    pub clock: Arc<SkippingClock>,
    pub watch: Arc<Watch>,
    /// Notified when the kill point is reached. The write of that commit then never returns.
    pub reached: Arc<Notify>,
}

/// The outputs, if the commit makes the run succeed.
fn outputs_in(records: &[Record]) -> Option<Option<&str>> {
    records.iter().find_map(|record| match record {
        Record::Verdict(Verdict::Complete { outputs }) => Some(outputs.as_deref()),
        // An agent that just exits has no verdict.
        Record::Claim { ending: Some(ending), .. } => {
            matches!(ending.next, Next::Succeed { outputs: None }).then_some(None)
        }
        _ => None,
    })
}

/// Whether the commit is an agent's, and not the driver's or that of an attempt which is starting.
fn is_the_agents(records: &[Record]) -> bool {
    !records.is_empty()
        && !records.iter().any(|record| {
            matches!(
                record,
                Record::Claim { .. }
                    | Record::Decided(_)
                    | Record::Bind(_)
                    | Record::Baseline
                    | Record::Message(_)
                    | Record::ChildrenEnded(_)
            )
        })
}

fn describe(records: &[Record]) -> String {
    let named = records.iter().rev().find_map(|record| {
        Some(match record {
            Record::Applied { key, .. } if let Some(key) = key.strip_prefix(CHILD_KEY_PREFIX) => {
                format!("the spawn of the child {key:?}")
            }
            Record::Step { key, .. } => format!("the result of the step {key:?}"),
            Record::Intent(intent) => format!("the intent of the effect {:?}", intent.key),
            Record::Applied { key, .. } => format!("the result of the effect {key:?}"),
            Record::StepFailed { key, .. } => format!("the failure of {key:?}"),
            Record::Checkpoint { step, .. } => format!("the checkpoint {step:?}"),
            Record::Asked { request, .. } if request.kind.is_about_an_effect() => {
                format!("a doubt about the effect {:?}", request.key)
            }
            Record::Asked { request, .. } => format!("the {} {:?}", request.kind, request.key),
            Record::ModelRequest(_) => "a request to the model".into(),
            Record::ModelAnswer(_) => "the model's answer".into(),
            Record::ModelFailed(_) => "a failed call to the model".into(),
            Record::Put { .. } | Record::Delete { .. } => "a change of values".into(),
            Record::Verdict(_) => "the attempt's failure".into(),
            _ => return None,
        })
    });
    named.unwrap_or_else(|| "usage, files or a flag".into())
}

impl KillingStore {
    /// The records in `object`, or none if it is not a journal slot.
    fn records_in(&self, key: &str, object: &[u8]) -> Vec<Record> {
        let number = key.rsplit('/').next().and_then(|name| name.parse().ok());
        let slot = number.and_then(|number| self.journal.recount(SlotNumber(number), object).ok());
        slot.map(|(_, written)| written.records).unwrap_or_default()
    }

    /// The kill that is due at this commit. A run that ends short of its point is killed at its end.
    fn due(&self, records: &[Record]) -> Option<Kill> {
        let mut trace = self.trace.lock();
        let kill = self.kill.filter(|_| trace.killed.is_none());
        if outputs_in(records).is_some() {
            return kill.map(|_| Kill::End);
        } else if !is_the_agents(records) {
            return None;
        }
        trace.commits += 1;
        kill.filter(|kill| [Kill::Before(trace.commits), Kill::After(trace.commits)].contains(kill))
    }

    /// Notes the outputs and the files at a commit that completes the run. The files are read now, as the
    /// agent may write more after it has reported completion.
    async fn note_finish(&self, records: &[Record], is_killed_here: bool) {
        let Some(outputs) = outputs_in(records) else { return };
        if is_killed_here || self.trace.lock().finishes.len() == 1 {
            let outputs = self.trace.lock().whole_outputs(outputs);
            let keys = self.trace.lock().idempotency_keys.clone();
            let files = self.watch.clone().changes(keys).await;
            self.trace.lock().finishes.push(Finish { at: Instant::now(), outputs, files });
        }
    }

    fn note_durable(&self, records: &[Record]) {
        let mut trace = self.trace.lock();
        for record in records {
            match record {
                Record::Bind(_) => trace.start_attempt(),
                Record::Step { key, .. } => trace.events.push(Event::Recorded(key.clone())),
                Record::Intent(intent) => {
                    trace.unresolved.entry(intent.key.clone()).or_insert(EffectState::NotPerformed);
                }
                Record::Applied { key, .. } => {
                    trace.unresolved.remove(key);
                    trace.events.push(Event::Recorded(key.clone()));
                }
                Record::ModelRequest(request) => {
                    trace.requests.insert(request.turn, request.identity());
                }
                Record::ModelAnswer(answer) => {
                    let request = trace.requests.get(&answer.turn).copied().unwrap_or_default();
                    let calls = answer.calls.iter().map(|call| (call.name.clone(), call.signature));
                    trace.answers.push((request, calls.collect()));
                }
                Record::NotApplied { key } => drop(trace.unresolved.remove(key)),
                Record::Decided(decision) => {
                    if let Some(request) = decision.request.as_ref().filter(|it| it.kind.is_about_an_effect())
                    {
                        trace.unresolved.remove(&request.key);
                        let happened = decision.action == DecisionAction::MarkApplied;
                        trace.events.extend(happened.then(|| Event::Recorded(request.key.clone())));
                    }
                }
                Record::Checkpoint { .. } | Record::Put { .. } | Record::Delete { .. } => {
                    trace.events.push(Event::StateSaved);
                }
                Record::Asked { request, .. } if request.kind == RequestKind::Sleep => {
                    let left = request.until.map(|until| until.duration_since(self.clock.now()));
                    let left = left.and_then(|left| Duration::try_from(left).ok());
                    self.clock
                        .skip(left.filter(|left| *left <= LONGEST_IN_PROCESS_SLEEP).unwrap_or_default());
                }
                _ => {}
            }
        }
    }

    /// Waits for effects in progress, notes the kill, notifies the driver, and never returns.
    async fn hold(&self, kill: Kill, records: &[Record]) -> Result<Creation> {
        let is_in_an_effect = || self.trace.lock().unresolved.values().any(|it| *it == EffectState::UnderWay);
        let deadline = Instant::now() + EFFECT_DRAIN_TIMEOUT;
        loop {
            // Sleep before checking, as the reply to the last commit's intent may still be on its way.
            tokio::time::sleep(POLL_INTERVAL).await;
            if !is_in_an_effect() || Instant::now() > deadline {
                break;
            }
        }
        let cuts_an_effect = is_in_an_effect();
        {
            let mut trace = self.trace.lock();
            trace.events.push(Event::Killed(kill));
            (trace.killed, trace.has_cut_an_effect) = (Some((kill, describe(records))), cuts_an_effect);
        }
        self.reached.notify_one();
        std::future::pending().await
    }
}

#[async_trait]
impl Store for KillingStore {
    async fn create(&self, key: &str, object: Bytes) -> Result<Creation> {
        let records = self.records_in(key, &object);
        let due = self.due(&records);
        self.note_finish(&records, due.is_some()).await;
        if let Some(kill @ (Kill::Before(_) | Kill::End)) = due {
            return self.hold(kill, &records).await;
        }
        let creation = self.inner.create(key, object).await?;
        if creation == Creation::Created {
            self.note_durable(&records);
        }
        match due {
            Some(kill) => self.hold(kill, &records).await,
            None => Ok(creation),
        }
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.inner.get(key).await
    }

    async fn put(&self, key: &str, object: Bytes) -> Result<()> {
        self.inner.put(key, object).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.inner.delete(key).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.inner.list(folder).await
    }
}
