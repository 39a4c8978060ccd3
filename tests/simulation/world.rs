//! What all parts of one history share.

use std::{fmt, sync::Arc, time::Duration};

use agentrun::{
    journal::{Journal, Keyring},
    store::{MemoryStore, Store},
    util::ambient::{Ambient, Id},
};
use jiff::Timestamp;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::{
    sync::{Notify, SetOnce},
    time::Instant,
};

use crate::{
    cluster::{Cluster, Kind, Objects},
    dice::Dice,
    keys,
    machine::{Machine, Process, Until},
    oracle::{Kin, Oracle},
    program::Op,
    provider::Provider,
    releases::Release,
    sabotage::Sabotage,
    settings::Settings,
    tally::{Event, Tally},
};

pub const PREFIX: &str = "prod";
pub const NAMESPACE: &str = "team";
const NEW_YEAR_2030: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// They are in the order of `docs/simulation.md`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Invariant {
    Durability,
    Fencing,
    NothingRepeated,
    HonestResult,
    ExactAccounts,
    QuietWaiting,
    FreeOutages,
    Isolation,
    NoHang,
    NoKeys,
    Children,
    TreeLimits,
    Forks,
    Messages,
    Ticks,
    Conversation,
    Lag,
    Termination,
    NoPanic,
}

pub struct World {
    pub dice: Dice,
    pub settings: Settings,
    pub sabotage: Option<Sabotage>,
    pub began: Instant,
    /// Faults begin only during this.
    pub storm: Until,
    /// Until the last fault has worn off, and the last late request has come in.
    pub unrest: Until,
    pub api_outage: Until,
    /// The release of each operator that starts from now on.
    pub installed: Mutex<Release>,
    pub bucket: MemoryStore,
    pub keyring: Option<Arc<Keyring>>,
    pub scratch: TempDir,
    /// The first is the run that the history begins with. Each refers back to the world.
    pub sites: Mutex<Vec<Arc<Site>>>,
    pub site_added: Notify,
    pub kin: Mutex<Kin>,
    pub tally: Mutex<Tally>,
    pub trace: Option<Mutex<Vec<String>>>,
    pub broken: SetOnce<(Invariant, String)>,
}

pub enum Origin {
    First,
    /// The healthy neighbour, which no fault is aimed at.
    Neighbour,
    ChildOf(Arc<Site>),
    ForkOf(Arc<Site>),
}

/// One run, with all that belongs to it.
pub struct Site {
    pub world: Arc<World>,
    pub name: String,
    pub origin: Origin,
    pub program: Vec<Op>,
    pub nodes: Vec<Arc<Machine>>,
    pub store_outage: Arc<Until>,
    /// While the obstacle of the settings is in the way.
    pub obstructed: Until,
    pub cluster: Cluster,
    /// The runtimes that have been started, each with its agent.
    pub runtimes: Mutex<Vec<Process>>,
    pub oracle: Mutex<Oracle>,
    pub provider: Mutex<Provider>,
}

/// Adds a line to the trace. The text is made only if a trace is kept.
macro_rules! say {
    ($world:expr, $who:expr, $($text:tt)+) => {
        if $world.trace.is_some() {
            $world.note(&$who, format_args!($($text)+));
        }
    };
}
pub(crate) use say;

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>, traced: bool) -> Self {
        let dice = Dice::new(seed);
        let settings = Settings::draw(&dice);
        let keys = [("key".to_owned(), keys::JOURNAL_KEY.into())];
        let world = Self {
            keyring: settings.encrypted.then(|| Arc::new(Keyring::from_entries(keys.into()).unwrap())),
            dice,
            settings,
            sabotage,
            began: Instant::now(),
            storm: Until::default(),
            unrest: Until::default(),
            api_outage: Until::default(),
            installed: Mutex::default(),
            bucket: MemoryStore::default(),
            // A disk would take most of a history's time.
            scratch: tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap(),
            sites: Mutex::default(),
            site_added: Notify::new(),
            kin: Mutex::default(),
            tally: Mutex::default(),
            trace: traced.then(Mutex::default),
            broken: SetOnce::new(),
        };
        world.storm.extend(world.settings.storm);
        world.unrest.extend(world.settings.storm);
        world
    }

    /// The true time, which is also the API server's.
    pub fn now(&self) -> Timestamp {
        self.settings.cron.map_or(NEW_YEAR_2030, |cron| cron.created()) + self.began.elapsed()
    }

    pub fn note(&self, who: &dyn fmt::Display, text: fmt::Arguments) {
        let (time, who) = (self.began.elapsed().as_secs_f64(), who.to_string());
        self.trace.iter().for_each(|trace| trace.lock().push(format!("{time:9.3} {who:<20} {text}")));
    }

    pub fn suffers(&self, sabotage: Sabotage) -> bool {
        self.sabotage == Some(sabotage)
    }

    pub fn count(&self, event: Event) {
        self.tally.lock().events[event as usize] += 1;
    }

    /// The first violation ends the history.
    pub fn require(&self, holds: bool, invariant: Invariant, otherwise: impl FnOnce() -> String) {
        if !holds && !self.broken.initialized() {
            let what = otherwise();
            say!(self, "VIOLATION", "{invariant:?}: {what}");
            let _ = self.broken.set((invariant, what));
        }
    }

    /// How long a fault lasts. The history goes on until it is over.
    pub fn a_while(&self) -> Duration {
        let time = self.dice.millis(64, self.settings.longest);
        self.unrest.extend(time);
        time
    }

    /// Makes room for a run that has no object yet. Relatives share their nodes and their store.
    pub fn add_site(self: &Arc<Self>, name: &str, origin: Origin, program: Vec<Op>) -> Arc<Site> {
        let cluster = Cluster::default();
        let (nodes, store_outage) = match &origin {
            Origin::ChildOf(elder) | Origin::ForkOf(elder) => {
                let (shared, mut own) = (elder.cluster.objects.lock(), cluster.objects.lock());
                (own.store_is_unready, own.holders) = (shared.store_is_unready, shared.holders.clone());
                (elder.nodes.clone(), elder.store_outage.clone())
            }
            Origin::First | Origin::Neighbour => {
                let node = |number| Machine::new(self, format!("{name}-node-{number}"));
                ((1..=self.dice.between(1, 3)).map(node).collect(), Arc::default())
            }
        };
        let site = Arc::new(Site {
            world: self.clone(),
            name: name.to_owned(),
            origin,
            program,
            nodes,
            store_outage,
            obstructed: Until::default(),
            cluster,
            runtimes: Mutex::default(),
            oracle: Mutex::new(Oracle::new(self.clone(), name)),
            provider: Mutex::default(),
        });
        self.sites.lock().push(site.clone());
        self.site_added.notify_waiters();
        site
    }

    pub fn sites(&self) -> Vec<Arc<Site>> {
        self.sites.lock().clone()
    }

    pub fn site(&self, name: &str) -> Option<Arc<Site>> {
        self.sites.lock().iter().find(|site| site.name == name).cloned()
    }

    /// Changes an object that all runs but the neighbour share.
    pub fn write_shared(&self, kind: Kind, change: impl Fn(&mut Objects)) {
        for site in self.sites().iter().filter(|site| !site.is_spared()) {
            let _ = site.cluster.write(kind, |objects, _| {
                change(objects);
                Ok(())
            });
        }
    }

    pub fn journal(&self, store: Arc<dyn Store>, ambient: Arc<dyn Ambient>, run_id: &str) -> Journal {
        Journal::new(store, ambient, PREFIX, NAMESPACE, run_id).encrypted(self.keyring.clone())
    }
}

impl Site {
    pub fn is_spared(&self) -> bool {
        matches!(self.origin, Origin::Neighbour)
    }

    pub fn parent(&self) -> Option<&Arc<Site>> {
        if let Origin::ChildOf(parent) = &self.origin { Some(parent) } else { None }
    }

    pub fn is_stormy(&self) -> bool {
        !self.is_spared() && self.world.storm.holds()
    }
}

pub fn folder_of(run_id: &str) -> String {
    format!("{PREFIX}/{NAMESPACE}/{run_id}/")
}

/// A machine's wall clock, and ids from the seed.
pub struct Clock(pub Arc<World>, pub Arc<Machine>);

impl Ambient for Clock {
    fn now(&self) -> Timestamp {
        self.0.now() + *self.1.skew.lock()
    }

    fn random_id(&self) -> Id {
        let bits = u128::from(self.0.dice.bits()) << 64 | u128::from(self.0.dice.bits());
        Id(if self.0.suffers(Sabotage::WriteId) { [1; 16] } else { bits.to_be_bytes() })
    }
}
