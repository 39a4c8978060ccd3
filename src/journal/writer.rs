//! Appends for one attempt. Commits that wait while a slot is being written share the next one.

use std::{collections::VecDeque, path::Path, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Notify, Semaphore, SetOnce, mpsc, oneshot, watch},
    time::Instant,
};
use tokio_util::task::{AbortOnDropHandle, TaskTracker, task_tracker::TaskTrackerToken};

use super::{
    Attempt, Damage, Entry, Error, History, Journal, Known, Ledger, NewSlots, Pod, Record, Result,
    SlotNumber, Staged, ValueId,
    backlog::Backlog,
    cache::{Cache, Reservation, SMALL_VALUE},
    pack::Packer,
    proposal::{Call, Lagging, Proposal, fill},
    snapshot::Snapshotter,
    value::{Base, MAX_INLINE},
};
use crate::util::latency::Latencies;

/// A batch stops waiting for more parallel callers once none has arrived for this long.
const BATCH_IDLE_TIMEOUT: Duration = Duration::from_millis(2);
/// How often a writer that is followed looks for the operator's slots.
const FOLLOW_EVERY: Duration = Duration::from_millis(100);
/// The limit on bytes in transit to or from the store. Each byte is in memory up to three times.
const MAX_IN_TRANSIT: usize = 48 << 20;
/// The most that one value counts towards `MAX_IN_TRANSIT`.
const MAX_IN_TRANSIT_PER_VALUE: usize = 16 << 20;

/// Why a writer has stopped for good.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Halt {
    #[error("this attempt may no longer write: {0}")]
    Fenced(String),
    #[error(transparent)]
    Damaged(Damage),
    /// A fault of this process, or of its machine. Another process may carry on with the attempt.
    #[error("{0}")]
    Broken(String),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error {
            Error::Damaged(damage) => Self::Damaged(damage),
            other => Self::Broken(other.to_string()),
        }
    }
}

/// The state shared by a [`Writer`] and its background task.
struct Shared {
    journal: Journal,
    history: Mutex<History>,
    owner: String,
    attempt: Attempt,
    pod: Pod,
    /// Why the writer has halted. A `watch` would wake its waiters in random order,
    /// which no simulation could replay.
    halt: SetOnce<Halt>,
    last_slot: watch::Sender<u64>,
    /// Wakes its waiters in order, which the simulation needs and `last_slot` does not do.
    slot_added: Notify,
    prune: Notify,
    readers: Mutex<TaskTracker>,
    /// The callers that wait for a slot of the operator, and what announces a new one.
    followers: (TaskTracker, Notify),
    backlog: Backlog,
    /// Held while slots are fetched for a call, so that parallel calls do not fetch the same ones.
    fetching: tokio::sync::Mutex<()>,
    cache: Cache,
    in_transit: Semaphore,
    latencies: Mutex<Latencies>,
}

/// Appends to a journal for one attempt. The journal's store should be a
/// [`RetryingStore`](crate::store::RetryingStore), since any error from it halts the writer.
pub struct Writer {
    shared: Arc<Shared>,
    proposals: mpsc::UnboundedSender<Box<dyn Proposal>>,
    was_bound: bool,
    _tasks: AbortOnDropHandle<()>,
}

impl Writer {
    /// Loads the journal and binds `attempt` to `pod`, unless an earlier process of that pod did.
    /// `was_last` is set if `known` has just been found to be the last slot.
    pub async fn open(
        journal: Journal,
        (known, was_last): (Known, bool),
        (owner, attempt, pod): (String, Attempt, Pod),
        scratch: &Path,
    ) -> std::result::Result<Self, Halt> {
        let (history, snapshotter) = journal.load_to_resume(known, was_last, scratch).await?;
        let was_bound = history.head.ledger.bound.is_some();
        let shared = Arc::new(Shared {
            journal,
            last_slot: watch::Sender::new(history.head.slot.0),
            slot_added: Notify::new(),
            history: Mutex::new(history),
            owner,
            attempt,
            pod: pod.clone(),
            halt: SetOnce::new(),
            prune: Notify::new(),
            readers: Mutex::default(),
            followers: Default::default(),
            backlog: Backlog::default(),
            fetching: Default::default(),
            cache: Cache::new(),
            in_transit: Semaphore::new(MAX_IN_TRANSIT),
            latencies: Mutex::default(),
        });
        let (proposals, inbox) = mpsc::unbounded_channel();
        let tasks = tokio::spawn(shared.clone().run(inbox, snapshotter));
        let writer = Self { shared, proposals, was_bound, _tasks: AbortOnDropHandle::new(tasks) };
        let bind = move |history: &History| match history.head.ledger.bound {
            None => (vec![Record::Bind(pod.clone()).into()], ()),
            Some(_) => (vec![], ()),
        };
        writer.commit(String::new(), bind).await?;
        Ok(writer)
    }

    /// Whether an earlier process had already written for this attempt.
    pub fn is_restart(&self) -> bool {
        self.was_bound
    }

    pub fn journal(&self) -> &Journal {
        &self.shared.journal
    }

    /// Calls `at` with the history, under its lock.
    pub fn look<T>(&self, at: impl FnOnce(&History) -> T) -> T {
        at(&self.shared.history.lock())
    }

    /// The latencies of this process's commits.
    pub fn latencies(&self) -> Latencies {
        self.shared.latencies.lock().clone()
    }

    /// Waits until `holds` is true of the history.
    pub async fn until(&self, holds: impl Fn(&History) -> bool) {
        loop {
            let added = self.shared.slot_added.notified();
            if self.look(&holds) {
                return;
            }
            added.await;
        }
    }

    /// Returns a guard. While it is held, the writer reads what the operator appends, which it otherwise finds
    /// only when it next writes.
    pub fn follow(&self) -> TaskTrackerToken {
        let guard = self.shared.followers.0.token();
        self.shared.followers.1.notify_one();
        guard
    }

    /// Commits the entries that `plan` gives, all or none, and then returns the outcome that came
    /// with them. `plan` sees every earlier commit with the same `subject`, and may be called again.
    pub async fn commit<T: Send + 'static>(
        &self,
        subject: String,
        plan: impl FnMut(&History) -> (Vec<Entry>, T) + Send + 'static,
    ) -> std::result::Result<T, Halt> {
        let (reply, outcome) = oneshot::channel();
        // The proposal is dropped unanswered only when the writer halts.
        let _ = self.proposals.send(Box::new(Call {
            place: self.shared.backlog.add(subject),
            plan,
            outcome: None,
            reply,
        }));
        match outcome.await {
            Ok(outcome) => Ok(outcome),
            Err(_) => {
                Err(self.halt().unwrap_or_else(|| Halt::Broken("the journal's writer has ended".into())))
            }
        }
    }

    /// Has `entries` committed in the background, after all that was given here before. Returns false, and does
    /// nothing, if a commit with this subject is under way or the oldest has lagged for `max_lag`.
    pub fn try_commit_later(&self, subject: &str, entries: Vec<Entry>, max_lag: Duration) -> bool {
        let size = entries.iter().map(Entry::size).sum();
        let enqueue = |place| drop(self.proposals.send(Box::new(Lagging { place, entries })));
        self.halt().is_none() && self.shared.backlog.try_add_lagging(subject, size, max_lag, enqueue)
    }

    /// Whether a commit with this subject is not in the history yet.
    pub fn is_committing(&self, subject: &str) -> bool {
        self.shared.backlog.has_subject(subject)
    }

    /// Whether some of what was given to [`Self::try_commit_later`] is not in the history yet.
    pub fn is_lagging(&self) -> bool {
        let (given, committed) = self.shared.backlog.counts();
        committed < given
    }

    /// Waits until all that has been given to [`Self::try_commit_later`] is committed.
    pub async fn flush(&self) -> std::result::Result<(), Halt> {
        let (given, _) = self.shared.backlog.counts();
        loop {
            let added = self.shared.slot_added.notified();
            if self.shared.backlog.counts().1 >= given {
                return Ok(());
            }
            tokio::select! {
                biased;
                () = added => {}
                halt = self.halted() => return Err(halt),
            }
        }
    }

    /// Prepares a value for a record, as a change to `base` if one is given with its bytes.
    pub async fn stage(
        &self,
        value: Bytes,
        base: Option<(ValueId, Bytes)>,
    ) -> std::result::Result<Staged, Halt> {
        let (id, base) = self.look(|history| {
            (history.head.id, base.map(|(id, bytes)| Base { id, bytes, chain: history.values.chain(id) }))
        });
        self.transfer(value.len(), self.shared.journal.stage(id, value, base, MAX_INLINE)).await
    }

    /// Prepares a value that takes almost no room in its slot, for a commit that has many.
    pub async fn stage_apart(&self, value: Bytes) -> std::result::Result<Staged, Halt> {
        let id = self.look(|history| history.head.id);
        self.transfer(value.len(), self.shared.journal.stage(id, value, None, 0)).await
    }

    /// Starts deleting, in the background, the blobs that are no longer needed.
    pub fn prune(&self) {
        self.shared.prune.notify_one();
    }

    /// Returns a guard. While it is held, any value that is looked up can be read, even if pruned meanwhile.
    pub fn defer_pruning(&self) -> TaskTrackerToken {
        self.shared.readers.lock().token()
    }

    /// Waits until there is room for `len` bytes more in memory. A value that has been read holds
    /// its room until it is dropped, so a caller must drop one before it asks for more.
    pub async fn reserve(&self, len: usize) -> Reservation {
        self.shared.cache.reserve(len).await
    }

    pub async fn read(&self, value: ValueId) -> std::result::Result<Bytes, Halt> {
        match self.shared.cache.get(value) {
            Some(kept) => Ok(kept),
            None => Ok(self.read_all(&[value]).await?.pop().unwrap_or_default()),
        }
    }

    /// Reads the record at a position.
    pub async fn record_at(&self, at: ValueId) -> std::result::Result<Option<Record>, Halt> {
        self.fetch_slots(|_| vec![at.0]).await?;
        Ok(self.look(|history| history.record_at(at))?)
    }

    /// Fetches, all at once, the slots that are older than the snapshot and that hold some of these values.
    pub async fn prefetch(&self, values: &[ValueId]) -> std::result::Result<(), Halt> {
        self.fetch_slots(|history| values.iter().flat_map(|value| history.values.slots_of(*value)).collect())
            .await
    }

    pub(crate) async fn fetch_slots(
        &self,
        slots: impl FnOnce(&History) -> Vec<SlotNumber>,
    ) -> std::result::Result<(), Halt> {
        let lacking = self.look(|history| {
            let mut slots = if history.archive.has_snapshot() { slots(history) } else { Vec::new() };
            slots.retain(|slot| history.archive.lacks(*slot));
            slots
        });
        if lacking.is_empty() {
            return Ok(());
        }
        let fetch = async {
            let _turn = self.shared.fetching.lock().await;
            self.shared.journal.fetch_slots(&self.shared.history, lacking).await
        };
        self.unless_halted(Box::pin(fetch)).await
    }

    /// Reads values that are needed together, under one memory reservation.
    pub async fn read_all(&self, values: &[ValueId]) -> std::result::Result<Vec<Bytes>, Halt> {
        let _reading = self.defer_pruning();
        self.prefetch(values).await?;
        let (id, spool, lens) = self.look(|history| {
            let lens: Vec<_> = values.iter().map(|value| history.len_of(*value)).collect();
            (history.head.id, history.spool.clone(), lens)
        });
        let reserved = self.unless_halted(async { Ok(self.reserve(lens.iter().sum()).await) }).await?;
        let mut all = Vec::with_capacity(values.len());
        for (&value, len) in values.iter().zip(lens) {
            let sources = |part| self.look(|history| history.values.sources(value, part));
            let gathered = self.shared.journal.gather((id, &spool), len, sources);
            all.push(reserved.attach(self.transfer(len, gathered).await?));
        }
        Ok(all)
    }

    /// Reads a value, and keeps it in memory until it is forgotten or the room is needed.
    pub async fn read_and_keep(&self, value: ValueId) -> std::result::Result<Bytes, Halt> {
        self.read(value).await.inspect(|bytes| self.shared.cache.keep(value, bytes.clone()))
    }

    /// Keeps a value that has just been written in memory, until it is forgotten or the room is needed.
    pub fn keep(&self, value: ValueId, bytes: Bytes) {
        if let Some(reserved) = self.shared.cache.try_reserve(bytes.len()) {
            self.shared.cache.keep(value, reserved.attach(bytes));
        }
    }

    pub fn is_kept(&self, value: ValueId) -> bool {
        self.shared.cache.get(value).is_some()
    }

    pub fn forget(&self, value: ValueId) {
        self.shared.cache.forget(value);
    }

    /// Runs `work`, which moves `len` bytes to or from the store, within the limit on bytes in transit.
    async fn transfer<T>(
        &self,
        len: usize,
        work: impl Future<Output = Result<T>>,
    ) -> std::result::Result<T, Halt> {
        let share = if len < SMALL_VALUE { 0 } else { len.min(MAX_IN_TRANSIT_PER_VALUE) };
        let limited = async {
            let _permit = self.shared.in_transit.acquire_many(share as u32).await;
            work.await
        };
        self.unless_halted(limited).await
    }

    /// Runs `work` on the journal. An error from it halts the writer, and a halt cuts it short.
    pub async fn unless_halted<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> std::result::Result<T, Halt> {
        tokio::select! {
            biased;
            halt = self.halted() => Err(halt),
            result = work => result.map_err(|error| self.shared.stop(error.into())),
        }
    }

    /// Halts the writer at once, for a reason known outside the journal. A slot under
    /// way may still be written.
    pub fn stop(&self, halt: Halt) {
        self.shared.stop(halt);
    }

    pub fn halt(&self) -> Option<Halt> {
        self.shared.halt.get().cloned()
    }

    pub async fn halted(&self) -> Halt {
        self.shared.halted().await
    }
}

impl Shared {
    /// Halts the writer. Only the first reason is kept, and is returned.
    fn stop(&self, halt: Halt) -> Halt {
        let _ = self.halt.set(halt.clone());
        self.halt.get().cloned().unwrap_or(halt)
    }

    async fn halted(&self) -> Halt {
        self.halt.wait().await.clone()
    }

    async fn run(
        self: Arc<Self>,
        mut inbox: mpsc::UnboundedReceiver<Box<dyn Proposal>>,
        snapshotter: Snapshotter,
    ) {
        // The queues outlive the `select!`, so that the halt is set before a caller
        // sees its proposal dropped.
        let (mut waiting, mut batch) = (VecDeque::new(), Vec::new());
        let halt = tokio::select! {
            biased;
            halt = self.halted() => halt,
            Err(halt) = self.append(&mut inbox, &mut waiting, &mut batch) => halt,
            Err(error) = self.write_copies(snapshotter) => error.into(),
            Err(error) = self.prune() => error.into(),
        };
        self.stop(halt);
    }

    async fn append(
        &self,
        inbox: &mut mpsc::UnboundedReceiver<Box<dyn Proposal>>,
        waiting: &mut VecDeque<Box<dyn Proposal>>,
        batch: &mut Vec<Box<dyn Proposal>>,
    ) -> std::result::Result<(), Halt> {
        // How many callers the next batch waits for, and until when.
        let mut linger = None;
        loop {
            self.may_write(&self.history.lock().head.ledger)?;
            if waiting.is_empty() {
                tokio::select! {
                    biased;
                    proposal = inbox.recv() => match proposal {
                        Some(proposal) => waiting.push_back(proposal),
                        None => return Ok(()),
                    },
                    slots = self.slots_of_others() => {
                        let mut history = self.history.lock();
                        self.journal.extend(&mut history, slots?)?;
                        self.may_write(&history.head.ledger)?;
                        self.last_slot.send_replace(history.head.slot.0);
                        self.slot_added.notify_waiters();
                        continue;
                    }
                }
            }
            if let Some((expected, until)) = linger.take() {
                while waiting.len() < expected
                    && Instant::now() < until
                    && let Ok(Some(proposal)) = tokio::time::timeout(BATCH_IDLE_TIMEOUT, inbox.recv()).await
                {
                    waiting.push_back(proposal);
                }
            }
            waiting.extend(std::iter::from_fn(|| inbox.try_recv().ok()));
            let write = self.journal.ambient.random_id();
            let draft = {
                let history = self.history.lock();
                let entries = fill(&history, waiting, batch);
                if entries.is_empty() {
                    continue;
                }
                history.head.draft(entries, write, self.journal.ambient.now()).map_err(Error::from)?
            };
            let began = Instant::now();
            let slot = self.journal.write_slot(draft).await?;
            let took = began.elapsed();
            self.latencies.lock().observe(took);
            self.history.lock().apply(&self.journal.keys.slot(slot.number()), &slot)?;
            self.last_slot.send_replace(slot.header.number);
            if slot.header.write == write {
                // Parallel callers that are answered now would just miss the next slot, and the two groups
                // would alternate for ever. A short wait for them pays off if a slot takes far longer.
                let callers = batch.len() + waiting.len() + inbox.len();
                linger = (took >= 4 * BATCH_IDLE_TIMEOUT).then(|| (callers, Instant::now() + took / 2));
                batch.drain(..).for_each(Proposal::acknowledge);
            } else {
                batch.drain(..).rev().for_each(|proposal| waiting.push_front(proposal));
            }
            self.slot_added.notify_waiters();
        }
    }

    /// Polls the next slot while the writer has followers, until there is one.
    async fn slots_of_others(&self) -> Result<NewSlots> {
        loop {
            while self.followers.0.is_empty() {
                self.followers.1.notified().await;
            }
            let head = self.history.lock().head.clone();
            let slots = self.journal.poll(&head, 1).await?;
            if !slots.is_empty() {
                return Ok(slots);
            }
            tokio::time::sleep(FOLLOW_EVERY).await;
        }
    }

    /// The fence: fails unless the ledger still lets this owner, attempt and pod write.
    fn may_write(&self, ledger: &Ledger) -> std::result::Result<(), Halt> {
        let why = if ledger.deleted {
            "the journal was deleted".into()
        } else if ledger.cancelled.is_some() {
            "the run was cancelled".into()
        } else if ledger.owner != self.owner {
            "another AgentRun has adopted the journal".into()
        } else if ledger.attempt != self.attempt {
            format!("attempt {} has claimed the journal", ledger.attempt)
        } else if let Some(other) = ledger.bound.as_ref().filter(|bound| bound.pod.uid != self.pod.uid) {
            format!("attempt {} is bound to the pod with UID {}", self.attempt, other.pod.uid)
        } else {
            return Ok(());
        };
        Err(Halt::Fenced(why))
    }

    async fn prune(&self) -> Result<()> {
        loop {
            self.prune.notified().await;
            self.journal.for_housekeeping().prune(&self.history, &self.readers).await?;
            // Finding the dead blobs goes through the whole index, so a long run does it less often.
            let slots = {
                let history = self.history.lock();
                history.head.slot.0 - history.first().0
            };
            if slots >= 1000 {
                tokio::time::sleep(Duration::from_millis(slots / 20)).await;
            }
        }
    }

    /// Keeps the packs and the snapshot up to date.
    async fn write_copies(&self, mut snapshotter: Snapshotter) -> Result<()> {
        let (mut packer, mut slots) = (Packer::default(), self.last_slot.subscribe());
        while slots.wait_for(|slot| *slot >= packer.next_due()).await.is_ok() {
            let journal = self.journal.for_housekeeping();
            packer.catch_up(&journal, &self.history).await?;
            snapshotter.catch_up(&journal, &self.history).await?;
        }
        Ok(())
    }
}
