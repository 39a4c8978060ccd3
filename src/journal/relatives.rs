//! What a run reads and writes for its children, outside its own slots.

use std::{collections::HashSet, time::Duration};

use super::{
    Damage, Error, Head, Journal, Record, Result, SlotNumber, Spawn,
    format::{self, Header, Kind},
};
use crate::util::ambient::Id;

const TRIES_TO_JOIN: usize = 8;

impl Journal {
    /// The journal of another run in the same namespace and store.
    pub fn sibling(&self, run_id: &str) -> Self {
        Self { keys: self.keys.sibling(run_id), ..self.clone() }
    }

    /// The record that spawned a child of the journal `id`.
    pub async fn read_spawn(&self, id: Id, child: SlotNumber) -> Result<Spawn> {
        let slot = self.read_slot(child).await?;
        let spawn = slot.body.records.into_iter().find_map(|record| match record {
            Record::Spawned(spawn) if slot.header.journal == id && spawn.child == child => Some(*spawn),
            _ => None,
        });
        Ok(spawn.ok_or_else(|| Damage::corrupt(&self.keys.slot(child), "spawns no child"))?)
    }

    /// Begins a child's journal, with no owner, unless that has been done before.
    ///
    /// A child only ever resumes a journal. So one whose AgentRun and journal are both lost escalates when it is
    /// created again, and does not repeat its work. A mark beside the parent's journal tells that from a new child.
    pub async fn begin_child(&self, id: Id, run_id: &str) -> Result<()> {
        let mark = self.keys.begun_child(id, run_id);
        if self.store.get(&mark).await?.is_some() {
            return Ok(());
        }
        let empty = Head::empty(self.ambient.random_id(), SlotNumber(0));
        match self.sibling(run_id).append(&empty, Record::Claim { owner: String::new(), ending: None }).await
        {
            // The child itself reports whatever is wrong with a journal that is there already.
            Ok(_) | Err(Error::Damaged(_)) => self.put_mark(&mark, id).await,
            Err(error) => Err(error),
        }
    }

    /// Adds a run to the tree whose root has this journal, with the id `id`. Returns how many the tree has with it.
    /// If that is over `max`, the run has not been added.
    ///
    /// Each caller writes a mark before it counts, and removes only its own. So however many race, no more than `max`
    /// runs ever count `max` or fewer.
    pub async fn join_tree(&self, id: Id, run_id: &str, max: usize) -> Result<usize> {
        let (folder, mut count) = (self.keys.tree(id), 0);
        let count_runs = async || {
            let marks = self.store.list(&folder).await?;
            Result::Ok(
                marks
                    .iter()
                    .map(|mark| mark.rsplit_once('.').map(|(run, _)| run))
                    .collect::<HashSet<_>>()
                    .len(),
            )
        };
        for _ in 0..TRIES_TO_JOIN {
            let random = self.ambient.random_id();
            let mark = format!("{folder}{run_id}.{}", random.short(4));
            self.put_mark(&mark, id).await?;
            count = count_runs().await?;
            if count <= max {
                break;
            }
            // Runs that race for the last places may all have counted too many.
            self.store.delete(&mark).await?;
            tokio::time::sleep(Duration::from_millis(random.0[0].into())).await;
            if count_runs().await? >= max {
                break;
            }
        }
        Ok(count)
    }

    async fn put_mark(&self, key: &str, id: Id) -> Result<()> {
        let header = Header::new(Kind::Blob, id, 0, Id::default());
        Ok(self.store.put(key, format::encode(&header, &[], self.keyring.as_deref())?).await?)
    }
}
