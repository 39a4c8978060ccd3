//! Deletes the blobs that only pruned checkpoints need. Slots are never pruned.

use parking_lot::Mutex;

use super::{History, Journal, Result};

impl Journal {
    pub(super) async fn prune(&self, history: &Mutex<History>) -> Result<()> {
        let (id, dead) = {
            let mut history = history.lock();
            (history.head.id, history.take_dead_blobs())
        };
        for blob in dead {
            self.store.delete(&self.keys.blob(id, blob)).await?;
        }
        Ok(())
    }
}
