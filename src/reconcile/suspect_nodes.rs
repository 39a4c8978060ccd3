//! Nodes that have recently lost a pod, which new pods avoid. The scheduler sees a dead node as Ready for
//! about 50 s.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::journal::{EndReason, Ledger};

const SUSPECT_FOR: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct SuspectNodes(Mutex<BTreeMap<String, Instant>>);

impl SuspectNodes {
    pub fn add(&self, node: Option<String>) {
        self.0.lock().extend(node.map(|node| (node, Instant::now())));
    }

    /// The nodes that a run's next pod should avoid, worst first. The nodes that this run has lost come from
    /// its journal, and so survive a restart of the operator.
    pub fn for_run(&self, ledger: &Ledger, now: Timestamp) -> Vec<String> {
        let recent = |at: Timestamp| now.duration_since(at).unsigned_abs() < SUSPECT_FOR;
        let lost = ledger.past.iter().rev().filter(|past| recent(past.at)).map(|past| &past.ending.cause);
        let own = lost.filter(|cause| matches!(cause.reason, EndReason::NodeLost | EndReason::NotPickedUp));
        let mut others = self.0.lock();
        others.retain(|_, since| since.elapsed() < SUSPECT_FOR);
        let mut others: Vec<_> = others.iter().collect();
        others.sort_by_key(|(_, since)| std::cmp::Reverse(**since));
        let mut seen = BTreeSet::new();
        let nodes =
            own.filter_map(|cause| cause.node.as_ref()).chain(others.into_iter().map(|(node, _)| node));
        nodes.filter(|node| seen.insert(*node)).cloned().collect()
    }
}
