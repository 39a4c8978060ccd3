//! The places under the one concurrency key. When a run takes and gives up its place is the product's
//! decision. The key's Lease is modelled here, with no order among the runs that wait.

use std::collections::BTreeSet;

use agentrun::{api::AgentRun, plan::QueuePosition};

use crate::{
    cluster::{CONFLICT, Kind, Reply},
    world::World,
};

pub type Holders = BTreeSet<String>;

pub fn position(run: &AgentRun, holders: &Holders) -> QueuePosition {
    let held = holders.contains(run.owner_id());
    let limit = run.spec.concurrency.as_ref().map_or(0, |concurrency| concurrency.limit as usize);
    QueuePosition { held, free: holders.len() - usize::from(held) < limit, ..QueuePosition::default() }
}

impl World {
    fn holders(&self) -> Holders {
        self.sites()[0].cluster.objects.lock().holders.clone()
    }

    pub fn swap_holders(&self, seen: &Holders, new: &Holders) -> Reply<()> {
        if self.holders() != *seen {
            return Err(CONFLICT);
        }
        self.write_shared(Kind::Queue, |objects| objects.holders = new.clone());
        self.free_places_of_deleted_runs();
        Ok(())
    }

    pub fn free_places_of_deleted_runs(&self) {
        let runs = self.sites().into_iter().filter_map(|site| site.cluster.run());
        let (living, holders): (Holders, _) =
            (runs.map(|run| run.owner_id().to_owned()).collect(), self.holders());
        if !holders.is_subset(&living) {
            self.write_shared(Kind::Queue, |objects| objects.holders = &holders & &living);
        }
    }
}
