//! Stores a step's result as its difference from a recent one, for agents whose steps return a growing history.

use bytes::Bytes;
use tokio::sync::MutexGuard;

use super::{Session, state::Checkpointing};
use crate::journal::{Halt, History, SHORTEST_SHARED_RESULT, Staged, ValueId, delta};

/// A longer result is stored whole, since its base would have to stay in memory.
const LONGEST_SHARED: usize = 64 << 20;
/// Beyond the latest result of a fitting length, this many bytes of others are compared with a new one.
const MAX_COMPARED: usize = 8 << 20;
/// How many of the samples of `delta::likeness` a base must have.
const LEAST_LIKENESS: usize = 3;

fn may_share(len: usize) -> bool {
    (SHORTEST_SHARED_RESULT..=LONGEST_SHARED).contains(&len)
}

/// The results that one of `len` bytes might build on, newest first.
fn candidates(history: &History, len: usize) -> Vec<ValueId> {
    let fits = |base: &ValueId| {
        let base_len = history.len_of(*base);
        may_share(base_len) && (len / 3..=3 * len).contains(&base_len)
    };
    let mut fitting = history.recent_results().filter(fits);
    let (latest, mut size) = (fitting.next(), 0);
    let others = fitting.take_while(|base| {
        size += history.len_of(*base);
        size <= MAX_COMPARED
    });
    latest.into_iter().chain(others).collect()
}

impl Session {
    /// Prepares a result for its record. The guard keeps its base from being pruned, until it is committed.
    pub(super) async fn stage_result(
        &self,
        result: Bytes,
    ) -> Result<(Staged, Option<MutexGuard<'_, Checkpointing>>), Halt> {
        let find = || match may_share(result.len()) {
            true => self.writer.look(|history| candidates(history, result.len())),
            false => Vec::new(),
        };
        let (mut bases, mut guard) = (find(), None);
        if bases.iter().any(|base| self.may_be_pruned(*base)) {
            guard = Some(self.checkpointing.lock().await);
            self.flush().await?;
            bases = find();
        }
        let mut best = None;
        for base in bases {
            let bytes = self.writer.read(base).await?;
            best = best.max(Some((delta::likeness(&bytes, &result), base)));
            self.recent_results.lock().add(&self.writer, base, bytes);
        }
        let base = match best.filter(|((samples, _), _)| *samples >= LEAST_LIKENESS) {
            Some((_, base)) => Some((base, self.writer.read(base).await?)),
            None => None,
        };
        let guard = guard.filter(|_| base.is_some());
        Ok((self.writer.stage(result, base).await?, guard))
    }

    /// Keeps a result that has just been committed in memory, where reading it again would take a request.
    pub(super) fn remember_result(&self, find: impl FnOnce(&History) -> Option<ValueId>, result: Bytes) {
        if may_share(result.len())
            && let Some(id) = self.writer.look(find)
        {
            self.recent_results.lock().add(&self.writer, id, result);
        }
    }
}
