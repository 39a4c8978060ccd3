//! The journals that are open, each shared by all who look at its run.
//!
//! A caller must have checked the person's right to the run: this cache knows nobody.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{OnceCell, RwLock, RwLockReadGuard, watch},
    time::Instant,
};

use crate::{
    api::AgentRun,
    inspect::{Bucket, Reader},
    journal::SlotNumber,
    util::ambient::Id,
};

/// How often the store is asked for a new slot, for each run that someone follows.
const POLL_INTERVAL: Duration = Duration::from_millis(400);
const SLOTS_PER_POLL: usize = 1024;
/// How long a journal that nobody uses stays open, and how many such there may be.
const IDLE_TIME: Duration = Duration::from_secs(60);
const MAX_IDLE: usize = 16;

/// A reader that follows its journal.
pub struct Live {
    reader: RwLock<Reader>,
    slot: watch::Sender<SlotNumber>,
    /// Held during a poll. It has the time at which the last one began.
    polled: tokio::sync::Mutex<Instant>,
    /// Held by the one follower who polls for all.
    turn: tokio::sync::Mutex<()>,
    /// After an error the journal is opened anew, perhaps with new credentials.
    has_failed: AtomicBool,
}

impl Live {
    pub async fn read(&self) -> RwLockReadGuard<'_, Reader> {
        self.reader.read().await
    }

    /// Reads the new slots, unless a poll has begun since `asked`. It may be cancelled at any point.
    async fn refresh(&self, asked: Instant) -> anyhow::Result<()> {
        let mut polled = self.polled.lock().await;
        if *polled > asked {
            return Ok(());
        }
        let began = Instant::now();
        let catch_up = async {
            loop {
                let (journal, head) = {
                    let reader = self.read().await;
                    (reader.journal.clone(), reader.history.head.clone())
                };
                let slots = journal.poll(&head, SLOTS_PER_POLL).await?;
                if slots.is_empty() {
                    return Ok(());
                }
                let mut reader = self.reader.write().await;
                reader.extend(slots)?;
                self.slot.send_replace(reader.history.head.slot);
                if reader.history.head.slot.0 - head.slot.0 < SLOTS_PER_POLL as u64 {
                    return anyhow::Ok(());
                }
            }
        };
        catch_up.await.inspect_err(|_| self.has_failed.store(true, Relaxed))?;
        *polled = began;
        Ok(())
    }

    /// Returns once the reader has a slot after `seen`.
    pub async fn passed(&self, seen: SlotNumber) -> anyhow::Result<()> {
        let mut slots = self.slot.subscribe();
        let poll = async {
            let _turn = self.turn.lock().await;
            loop {
                let due = *self.polled.lock().await + POLL_INTERVAL;
                tokio::time::sleep_until(due).await;
                self.refresh(due).await?;
                if *self.slot.borrow() > seen {
                    return Ok(());
                }
            }
        };
        tokio::select! {
            biased;
            polled = poll => polled,
            () = async { drop(slots.wait_for(|slot| *slot > seen).await) } => Ok(()),
        }
    }
}

/// The namespace, the store, the run id and the journal's id. A journal's id alone could be copied.
type Key = (String, String, String, Id);
/// A reader that may still be loading, and when it was last asked for.
type Cached = (Arc<OnceCell<Arc<Live>>>, Instant);

#[derive(Default)]
pub struct Readers(Mutex<HashMap<Key, Cached>>);

impl Readers {
    /// The run's journal as it is now. `bucket` is awaited only if the journal is not open.
    pub async fn get(
        &self,
        run: &AgentRun,
        bucket: impl Future<Output = anyhow::Result<Bucket>>,
    ) -> anyhow::Result<Arc<Live>> {
        let (known, asked) = (Bucket::known(run)?, Instant::now());
        let key =
            (run.namespace_name().into(), run.spec.store_ref.name.clone(), run.run_id().into(), known.id);
        let cell = {
            let mut all = self.0.lock();
            let kept = all.remove(&key).map(|(cell, _)| cell);
            let cell = kept
                .filter(|cell| cell.get().is_none_or(|live| !live.has_failed.load(Relaxed)))
                .unwrap_or_default();
            all.insert(key, (cell.clone(), asked));
            cell
        };
        let open = async || {
            self.sweep();
            let (began, reader) = (Instant::now(), Reader::open(bucket.await?, run).await?);
            anyhow::Ok(Arc::new(Live {
                slot: watch::Sender::new(reader.history.head.slot),
                reader: reader.into(),
                polled: began.into(),
                turn: Default::default(),
                has_failed: false.into(),
            }))
        };
        let live = cell.get_or_try_init(open).await?.clone();
        live.refresh(asked).await?;
        if *live.slot.borrow() < known.slot {
            live.has_failed.store(true, Relaxed);
            anyhow::bail!("the journal lacks slot {}, which the run's status has seen", known.slot);
        }
        Ok(live)
    }

    /// Closes the journals that nobody has used for a while.
    pub fn sweep(&self) {
        let mut all = self.0.lock();
        let is_used = |cell: &Arc<OnceCell<Arc<Live>>>| {
            Arc::strong_count(cell) > 1 || cell.get().is_some_and(|live| Arc::strong_count(live) > 1)
        };
        let mut idle: Vec<_> =
            all.values().filter(|(cell, _)| !is_used(cell)).map(|(_, asked)| *asked).collect();
        idle.sort_unstable();
        let oldest_kept = idle.len().checked_sub(MAX_IDLE).map(|at| idle[at]);
        all.retain(|_, (cell, asked)| {
            is_used(cell) || (asked.elapsed() < IDLE_TIME && Some(*asked) >= oldest_kept)
        });
    }
}
