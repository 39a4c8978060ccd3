//! Checks the invariants. It keeps books of its own from the records of each slot, as the store
//! accepts it, and holds against them all that agents are told and that statuses say.

mod agents;
mod children;
mod forks;
mod gateway;
mod lag;
mod messages;
mod slots;
mod statuses;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use agentrun::{
    api::{DecisionAction, ForkFrom},
    journal::{EffectKind, Journal, SlotNumber, Written},
    store::MemoryStore,
    util::ambient::{Id, System},
};
use tokio::time::Instant;

pub use self::children::Kin;
use self::{
    children::Brood,
    forks::Heritage,
    gateway::{Meter, Talk},
    lag::Lead,
    messages::Inbox,
};
use crate::{
    machine::Tenant,
    releases::Release,
    world::{Invariant, World},
};

/// What a rewind forgets.
#[derive(Clone)]
enum Work {
    Step {
        key: String,
        pod: String,
    },
    Checkpoint {
        number: u64,
        op: usize,
        pod: String,
    },
    /// With the operation and the pod that put it, unless it is a deletion.
    Value {
        key: String,
        put: Option<(usize, String)>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    Unknown(EffectKind, Id),
    Applied,
    NotApplied,
}

/// One journal.
#[derive(Clone, Default)]
struct Book {
    owner: String,
    /// How many attempts have ended.
    ended: u32,
    pod: Option<String>,
    cancelled: bool,
    deleted: bool,
    failed_for_good: bool,
    work: Vec<Work>,
    last_checkpoint: u64,
    effects: BTreeMap<String, Effect>,
    /// For each effect, the last checkpoint that had been saved when it was last begun.
    begun_after: BTreeMap<String, u64>,
    answers: BTreeMap<String, DecisionAction>,
    /// Failures and disruptions.
    spent: [u32; 2],
    /// An agent has got to the end of the program.
    finished: bool,
    brood: Brood,
    inbox: Inbox,
    meter: Meter,
    /// The release of the last pod that was bound.
    release: Option<Release>,
    heritage: Option<Heritage>,
}

pub struct Oracle {
    world: Arc<World>,
    name: String,
    reader: Journal,
    /// The folders that belong to the run, under each of its ids.
    pub roots: Vec<String>,
    slots: BTreeSet<String>,
    books: BTreeMap<Id, Book>,
    /// The book after each slot, in a history with a fork.
    pages: BTreeMap<u64, (Id, Book)>,
    pub fork_from: Option<ForkFrom>,
    /// How often each pod has got each thing into a slot.
    written: BTreeMap<(String, String), u32>,
    /// How often each pod has been told to perform each effect.
    told: BTreeMap<(String, String), u32>,
    /// The pods whose agents have failed by themselves.
    failed: BTreeSet<String>,
    /// The pods whose agents have got to the end of the program.
    finished: BTreeSet<String>,
    /// The pods that have resumed from a snapshot, and have read no pack since.
    on_snapshots: BTreeSet<String>,
    /// For each pod, under `maxLag`.
    leads: BTreeMap<String, Lead>,
    talk: Talk,
    /// The journal that each object's agents have run on.
    journals: BTreeMap<String, Id>,
    /// The request that each decision names, by its UID.
    pub requests: BTreeMap<String, String>,
    used_requests: BTreeSet<String>,
    journalled: BTreeSet<String>,
    cancelled_in_status: BTreeSet<String>,
    /// Decisions that were pending when an object was removed.
    pub outlived_their_run: BTreeSet<String>,
    /// The operations at which an agent has failed once already.
    pub stumbles: BTreeSet<usize>,
    pub running_pods: usize,
    pub operator_writes: u64,
    last_writer: Option<(Arc<str>, Instant)>,
    pub damaged: bool,
    /// Slots are gone. Old writers can then take their names, and the books no longer hold.
    pub wiped: bool,
}

impl Oracle {
    pub fn new(world: Arc<World>, name: &str) -> Self {
        Self {
            reader: world.journal(Arc::new(MemoryStore::default()), Arc::new(System), "any"),
            world,
            name: name.to_owned(),
            pages: BTreeMap::new(),
            fork_from: None,
            roots: Vec::new(),
            slots: BTreeSet::new(),
            books: BTreeMap::new(),
            written: BTreeMap::new(),
            told: BTreeMap::new(),
            failed: BTreeSet::new(),
            finished: BTreeSet::new(),
            on_snapshots: BTreeSet::new(),
            leads: BTreeMap::new(),
            talk: Talk::default(),
            journals: BTreeMap::new(),
            requests: BTreeMap::new(),
            used_requests: BTreeSet::new(),
            journalled: BTreeSet::new(),
            cancelled_in_status: BTreeSet::new(),
            outlived_their_run: BTreeSet::new(),
            stumbles: BTreeSet::new(),
            running_pods: 0,
            operator_writes: 0,
            last_writer: None,
            damaged: false,
            wiped: false,
        }
    }

    pub fn read(&self, number: u64, object: &[u8]) -> Option<(Id, Written)> {
        self.reader.recount(SlotNumber(number), object).ok()
    }

    /// The pod's journal, while the pod may write to it. What a fenced agent reads may be out of date.
    fn book_of(&self, pod: &Tenant) -> Option<&Book> {
        self.books.get(&pod.journal).filter(|book| book.admits(pod) && !self.wiped)
    }

    pub fn is_current(&self, pod: &Tenant) -> bool {
        self.book_of(pod).is_some()
    }

    fn require(&self, holds: bool, invariant: Invariant, otherwise: impl FnOnce() -> String) {
        self.world.require(holds || self.wiped, invariant, otherwise);
    }
}

impl Book {
    fn admits(&self, pod: &Tenant) -> bool {
        (&self.owner, self.ended + 1) == (&pod.owner, pod.attempt)
            && self.pod.as_ref().is_none_or(|bound| *bound == pod.uid)
            && !(self.cancelled || self.deleted)
    }

    fn step(&self, wanted: &str) -> Option<&str> {
        self.work.iter().rev().find_map(|work| match work {
            Work::Step { key, pod } if key == wanted => Some(pod.as_str()),
            _ => None,
        })
    }
}
