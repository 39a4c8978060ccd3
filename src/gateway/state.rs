//! The state of a [`Gateway`], and the helpers that its steps share.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::AtomicU32},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{RwLock, Semaphore, watch};
use tokio_util::task::TaskTracker;

use super::{
    admission::Admission,
    provider::{Provider, Route},
    reply::{Refusal, Reply},
    rules::Rules,
    visits::{Visits, Waiting},
    wire::{ItemCache, Request},
};
use crate::{
    api,
    journal::{Entry, Escalation, History, ProviderFailure, Record, TurnId, ValueId},
    runtime::{CallContext, Session},
    util::{ambient::Id, text},
};

/// The limit on a stop's message, which ends up in the status.
const LONGEST_STOP: usize = 900;

/// How the agent goes on after a crash.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// By its own means, or not at all. The gateway only meters and records.
    Metered,
    /// From the top, on the recorded answers: `gateway.resume`.
    Replay,
    /// From a session in its workspace: `resumeCommand`.
    OwnResume,
}

/// Lets a rehearsal watch a gateway, and answer in the provider's place. A request is named by its identity and
/// by how many equal ones have been answered before it.
pub trait Observer: Send + Sync {
    fn earlier_answer(&self, request: (Id, usize)) -> Option<Bytes>;
    fn answered(&self, request: (Id, usize), answer: &Bytes);
    /// The agent is being handed the call of a `once` tool, whose effect has this key.
    fn released(&self, key: &str);
    /// The agent has sent that call's result, as JSON. It may not be committed yet.
    fn finished(&self, key: &str, result: &str);
}

/// The gateway of one attempt.
pub struct Gateway {
    pub(super) session: Arc<Session>,
    pub(super) spec: api::Gateway,
    pub(super) mode: Mode,
    pub(super) providers: Vec<Provider>,
    pub(super) rules: Rules,
    pub(super) observer: Option<Arc<dyn Observer>>,
    pub(super) items: ItemCache,
    pub(super) admission: Admission,
    /// Never take the history's lock while holding this one.
    pub(super) visits: Mutex<Visits>,
    /// Marked whenever `visits` or `admission` has changed in a way that another request may be waiting for.
    pub(super) changed: watch::Sender<()>,
    /// Written while the workspace is saved with a session, and read while tool calls are released.
    pub(super) saving: RwLock<()>,
    /// The latest requests' bodies, oldest first. The next of each conversation is stored as a change to its last.
    pub(super) recent_bodies: Mutex<VecDeque<(ValueId, Bytes)>>,
    /// Room in memory for requests' bodies, in bytes.
    pub(super) room: Arc<Semaphore>,
    pub(super) failures_in_a_row: AtomicU32,
    pub(super) calls: TaskTracker,
}

/// One request of the agent, on its way through the gateway.
pub struct Call<'a> {
    pub provider: &'a Provider,
    pub route: Route,
    pub reply: Reply,
    /// The request as the agent sent it.
    pub view: Arc<Request>,
    /// The request as the provider is to get it, with skipped turns put back.
    pub request: Arc<Request>,
    /// The calls whose results the request brings, until those are committed.
    pub results: Vec<(Waiting, serde_json::Value)>,
    /// The turns that the request has claimed: those that it skips, and the one that answers it.
    pub path: Vec<TurnId>,
    /// The recorded answer is to an earlier attempt's request, which `resumeCommand` does not repeat exactly.
    pub is_picked_up: bool,
    pub is_answered: bool,
}

/// A request that the journal does not have yet.
pub struct NewTurn {
    pub id: TurnId,
    pub parent: Option<TurnId>,
    pub follows: bool,
    /// The calls whose results the gateway has put into the request itself.
    pub given: Vec<(TurnId, usize)>,
}

/// Where the answer to a request is to come from.
pub enum Source {
    Recorded(TurnId),
    New(NewTurn),
}

/// The record that stops the attempt, unless it is over already.
pub fn stop_entry(
    (history, context): (&History, &CallContext),
    message: &str,
    escalation: Option<Escalation>,
    failure: Option<ProviderFailure>,
) -> Option<Entry> {
    let mut entry = context.stop(history, text::head(message, LONGEST_STOP))?;
    if let Record::Stop(stop) = &mut entry.record {
        (stop.escalation, stop.failure) = (escalation, failure);
    }
    Some(entry)
}

impl Gateway {
    /// Returns once no call is under way, including those whose agent has hung up.
    pub async fn settled(&self) {
        self.calls.close();
        self.calls.wait().await;
    }

    pub(super) fn look<T>(&self, at: impl FnOnce(&History) -> T) -> T {
        self.session.writer().look(at)
    }

    pub(super) fn visit<T>(&self, at: impl FnOnce(&History, &mut Visits) -> T) -> T {
        self.look(|history| at(history, &mut self.visits.lock()))
    }

    pub(super) fn note_change(&self) {
        self.changed.send_replace(());
    }

    pub(super) fn random_id(&self) -> Id {
        self.session.writer().journal().ambient().random_id()
    }

    pub(super) fn new_turn_id(&self) -> TurnId {
        TurnId(self.random_id().number())
    }

    pub(super) fn is_sensitive(&self) -> bool {
        self.look(|history| history.head.progress.sensitive)
    }

    /// Fails once the attempt is fenced, stopped or concluded.
    pub(super) fn ensure_open(&self) -> Result<(), Refusal> {
        self.session.ensure_running()?;
        let why = self.look(|history| match (&history.head.ledger.stop, &history.head.ledger.verdict) {
            (Some(stop), _) => Some(format!("was stopped, as {}", stop.message)),
            (_, verdict) => verdict.as_ref().map(|_| "has completed or failed".into()),
        });
        why.map_or(Ok(()), |why| Err(Refusal::new(format!("this attempt {why}; the agent should exit"))))
    }

    /// The refusal for an attempt that is over.
    pub(super) fn stopped(&self) -> Refusal {
        self.ensure_open().err().unwrap_or_else(|| Refusal::new("this attempt was stopped"))
    }

    /// Stops the attempt, whatever its agent then exits with. With no `escalation`, the run's budgets and pending
    /// requests decide what follows.
    pub(super) async fn stop(&self, message: String, escalation: Option<Escalation>) -> Refusal {
        let context = self.session.context();
        let plan = move |history: &History| {
            (stop_entry((history, &context), &message, escalation, None).into_iter().collect(), ())
        };
        self.session.decide("stop".into(), plan).await.map_or_else(Refusal::from, |()| self.stopped())
    }

    pub(super) async fn diverge(&self, message: String) -> Refusal {
        self.stop(message, Some(Escalation::ReplayDiverged)).await
    }
}
