//! Appends for one attempt. Commits that wait while a slot is being written share the next one.

use std::{
    collections::{HashSet, VecDeque},
    path::Path,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Notify, Semaphore, SetOnce, mpsc, oneshot, watch},
    time::Instant,
};
use tokio_util::task::{AbortOnDropHandle, TaskTracker, task_tracker::TaskTrackerToken};

use super::{
    Attempt, Damage, Entry, Error, History, Journal, Known, Ledger, NewSlots, Pod, Record, Result, Staged,
    ValueId,
    cache::{Cache, Reservation, SMALL_VALUE},
    pack::Packer,
    value::Base,
};
use crate::util::latency::Latencies;

/// A slot takes no further commit once it holds about this many bytes.
const FULL_SLOT: usize = 2 << 20;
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

/// A commit that is waiting to be written.
trait Proposal: Send {
    fn subject(&self) -> &str;
    /// The entries to write, given everything that is committed. Called again after
    /// each lost race for a slot.
    fn entries(&mut self, history: &History) -> Vec<Entry>;
    /// Tells the caller that the entries which `entries` last returned are durable.
    fn acknowledge(self: Box<Self>);
}

struct Call<F, T> {
    subject: String,
    plan: F,
    outcome: Option<T>,
    reply: oneshot::Sender<T>,
}

impl<F: FnMut(&History) -> (Vec<Entry>, T) + Send, T: Send> Proposal for Call<F, T> {
    fn subject(&self) -> &str {
        &self.subject
    }

    fn entries(&mut self, history: &History) -> Vec<Entry> {
        let (entries, outcome) = (self.plan)(history);
        self.outcome = Some(outcome);
        entries
    }

    fn acknowledge(self: Box<Self>) {
        if let Some(outcome) = self.outcome {
            // A caller that has gone away finds its commit when it calls again.
            let _ = self.reply.send(outcome);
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
        let (history, packs) = journal.load_with_packs(known, was_last, scratch).await?;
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
            cache: Cache::new(),
            in_transit: Semaphore::new(MAX_IN_TRANSIT),
            latencies: Mutex::default(),
        });
        let (proposals, inbox) = mpsc::unbounded_channel();
        let tasks = tokio::spawn(shared.clone().run(inbox, Packer::new(packs)));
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
        let _ = self.proposals.send(Box::new(Call { subject, plan, outcome: None, reply }));
        match outcome.await {
            Ok(outcome) => Ok(outcome),
            Err(_) => {
                Err(self.halt().unwrap_or_else(|| Halt::Broken("the journal's writer has ended".into())))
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
        self.transfer(value.len(), self.shared.journal.stage(id, value, base, true)).await
    }

    /// Prepares a value that takes almost no room in its slot, for a commit that has many.
    pub async fn stage_apart(&self, value: Bytes) -> std::result::Result<Staged, Halt> {
        let id = self.look(|history| history.head.id);
        self.transfer(value.len(), self.shared.journal.stage(id, value, None, false)).await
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

    /// Reads values that are needed together, under one memory reservation.
    pub async fn read_all(&self, values: &[ValueId]) -> std::result::Result<Vec<Bytes>, Halt> {
        let _reading = self.defer_pruning();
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

    async fn run(self: Arc<Self>, mut inbox: mpsc::UnboundedReceiver<Box<dyn Proposal>>, packer: Packer) {
        // The queues outlive the `select!`, so that the halt is set before a caller
        // sees its proposal dropped.
        let (mut waiting, mut batch) = (VecDeque::new(), Vec::new());
        let halt = tokio::select! {
            biased;
            halt = self.halted() => halt,
            Err(halt) = self.append(&mut inbox, &mut waiting, &mut batch) => halt,
            Err(error) = self.pack(packer) => error.into(),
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
            self.slot_added.notify_waiters();
            if slot.header.write == write {
                // Parallel callers that are answered now would just miss the next slot, and the two groups
                // would alternate for ever. A short wait for them pays off if a slot takes far longer.
                let callers = batch.len() + waiting.len() + inbox.len();
                linger = (took >= 4 * BATCH_IDLE_TIMEOUT).then(|| (callers, Instant::now() + took / 2));
                batch.drain(..).for_each(Proposal::acknowledge);
            } else {
                batch.drain(..).rev().for_each(|proposal| waiting.push_front(proposal));
            }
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
        }
    }

    async fn pack(&self, mut packer: Packer) -> Result<()> {
        let mut slots = self.last_slot.subscribe();
        while slots.wait_for(|slot| *slot >= packer.next_due()).await.is_ok() {
            packer.catch_up(&self.journal.for_housekeeping(), &self.history).await?;
        }
        Ok(())
    }
}

/// Moves proposals into `batch`, one for each subject, and answers those with nothing to write.
fn fill(
    history: &History,
    waiting: &mut VecDeque<Box<dyn Proposal>>,
    batch: &mut Vec<Box<dyn Proposal>>,
) -> Vec<Entry> {
    let (mut entries, mut subjects, mut size) = (Vec::new(), HashSet::new(), 0);
    for mut proposal in std::mem::take(waiting) {
        if size >= FULL_SLOT || subjects.contains(proposal.subject()) {
            waiting.push_back(proposal);
            continue;
        }
        let own = proposal.entries(history);
        if own.is_empty() {
            proposal.acknowledge();
            continue;
        }
        size += own.iter().map(Entry::size).sum::<usize>();
        subjects.insert(proposal.subject().to_owned());
        entries.extend(own);
        batch.push(proposal);
    }
    entries
}
