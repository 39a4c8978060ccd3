//! An operator's process: its watches and caches, and what calls for a pass. The pass itself
//! is the product's.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use agentrun::{
    api::{AgentRun, CheckpointStoreSpec, Guarded},
    lease::{heartbeat_of, holder_of},
    operator::Families,
    pod::RuntimeSettings,
    reconcile::{Cluster, Memory, Pass},
};
use kube::{ResourceExt, runtime::watcher};
use parking_lot::Mutex;
use serde_json::json;
use strum::VariantArray;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};

use crate::{
    api_client::ApiClient,
    cluster::{Kind, Objects},
    keys,
    machine::{Machine, Process, Until},
    network::Link,
    releases::{self, EarlierOperator, Release},
    tally::Event,
    world::{PREFIX, Site, World, say},
};

/// The period of the leader election, whose rounds also keep the API server in sight.
const ROUND: Duration = Duration::from_secs(1);

/// Outlasts the processes that run on it.
pub struct Replica {
    pub machine: Arc<Machine>,
    /// While it believes that it leads. The election is not relied on, so both replicas may.
    pub leads: Until,
}

/// What one process knows of all runs.
pub struct Office {
    pub pod_settings: (CheckpointStoreSpec, RuntimeSettings),
    /// What makes the passes, if the process is of the earlier release.
    earlier: Option<Box<dyn EarlierOperator>>,
    pub memory: Memory,
    pub families: Families,
    desks: Mutex<Vec<Arc<Desk>>>,
    leading: AtomicBool,
}

/// What one process knows of one run.
pub struct Desk {
    pub link: Link,
    pub caches: Mutex<Objects>,
    wake: Notify,
}

pub async fn keep_running(world: Arc<World>, replica: Arc<Replica>) {
    loop {
        replica.machine.until_it_sees_api(&world).await;
        let process = replica.machine.start(replica.machine.name.clone(), None);
        say!(world, process, "starts, as the {:?} release", world.installed.lock());
        process.run(live(&world, &replica, &process)).await;
    }
}

async fn live(world: &World, replica: &Replica, process: &Process) {
    let office = Arc::new(Office::new(world));
    let seat_each_run = async {
        loop {
            let seated = office.desks.lock().len();
            world.sites().iter().skip(seated).for_each(|site| office.seat(site, process));
            world.site_added.notified().await;
        }
    };
    let campaign = async {
        loop {
            let in_contact = process.machine.sees_api(world);
            if in_contact {
                office.memory.connectivity.contact()
            } else {
                office.memory.connectivity.lose()
            }
            office.earlier.iter().for_each(|earlier| earlier.note_contact(in_contact));
            let leads = replica.leads.holds();
            if !office.leading.swap(leads, Relaxed) && leads {
                say!(world, process, "leads");
                office.memory.forget_journals();
                office.earlier.iter().for_each(|earlier| earlier.forget_journals());
                office.desks.lock().iter().for_each(|desk| desk.wake.notify_one());
            }
            sleep(ROUND).await;
        }
    };
    tokio::join!(seat_each_run, campaign);
}

impl Office {
    fn new(world: &World) -> Self {
        let release = *world.installed.lock();
        let s3 = json!({"bucket": "runs", "prefix": PREFIX, "credentialsSecretRef": {"name": keys::BUCKET_SECRET}});
        let encryption =
            world.keyring.as_ref().map(|_| json!({"keySecretRef": {"name": keys::JOURNAL_SECRET}}));
        let settings = json!([{"s3": s3, "encryption": encryption}, {"image": release.image()}]);
        Self {
            earlier: (release == Release::Earlier).then(|| releases::earlier_operator(&settings)),
            pod_settings: serde_json::from_value(settings).unwrap(),
            memory: Memory::default(),
            families: Families::default(),
            desks: Mutex::default(),
            leading: AtomicBool::new(false),
        }
    }

    fn seat(self: &Arc<Self>, site: &Arc<Site>, process: &Process) {
        let objects = site.cluster.objects.lock().clone();
        self.note_run(&site.world, &Objects::default(), &objects);
        let link = Link { site: site.clone(), process: process.clone() };
        let desk = Arc::new(Desk { link, caches: Mutex::new(objects), wake: Notify::new() });
        desk.wake.notify_one();
        for kind in Kind::VARIANTS {
            let (desk, office) = (desk.clone(), self.clone());
            tokio::spawn(async move { desk.link.process.run(desk.watch(&office, *kind)).await });
        }
        self.desks.lock().push(desk.clone());
        let office = self.clone();
        tokio::spawn(async move { desk.link.process.run(desk.reconcile(&office)).await });
    }

    pub fn desk(&self, name: &str) -> Option<Arc<Desk>> {
        self.desks.lock().iter().find(|desk| desk.link.site.name == name).cloned()
    }

    /// Tells the product's index of families, and wakes the runs that it names.
    fn note_run(&self, world: &World, old: &Objects, new: &Objects) {
        let event = match (old.run.as_deref(), new.run.as_deref()) {
            (_, Some(run)) => watcher::Event::Apply(Guarded::Readable(world.as_seen_by_kin(run))),
            (Some(run), None) => watcher::Event::Delete(Guarded::Readable(run.clone())),
            (None, None) => return,
        };
        let mut woken = self.families.apply(&event);
        woken.sort();
        woken.iter().filter_map(|(_, name)| self.desk(name)).for_each(|desk| desk.wake.notify_one());
    }
}

impl Desk {
    /// Each kind has a watch of its own, and so lags by itself.
    async fn watch(&self, office: &Office, kind: Kind) {
        let (site, index) = (&self.link.site, kind as usize);
        loop {
            let known = self.caches.lock().versions[index];
            site.cluster.until(kind, |objects| objects.versions[index] != known).await;
            let mut news = Objects::default();
            copy(kind, &site.cluster.objects.lock(), &mut news);
            sleep(
                site.world.dice.millis(1, if site.is_stormy() { site.world.settings.watch_lag } else { 5 }),
            )
            .await;
            self.link.process.machine.until_it_sees_api(&site.world).await;
            let mut caches = self.caches.lock();
            if kind == Kind::Run {
                office.note_run(&site.world, &caches, &news);
            }
            if Self::calls_for_a_pass(office, kind, &caches, &news) {
                self.wake.notify_one();
            }
            copy(kind, &news, &mut caches);
        }
    }

    fn calls_for_a_pass(office: &Office, kind: Kind, old: &Objects, new: &Objects) -> bool {
        match kind {
            Kind::Lease => {
                let memory = &office.memory;
                for lease in new.leases.values() {
                    office.earlier.iter().for_each(|earlier| earlier.note_lease(lease));
                    memory.stopwatches.unchanged_for(
                        &lease.uid().unwrap(),
                        heartbeat_of(lease),
                        &memory.connectivity,
                    );
                }
                let [old, new] = [old, new].map(|objects| {
                    objects.leases.values().map(|lease| (holder_of(lease), lease.annotations()))
                });
                old.ne(new)
            }
            Kind::Decisions => new.decisions.iter().skip(old.decisions.len()).any(|new| new.is_pending()),
            Kind::Run | Kind::Pods | Kind::Store | Kind::Queue => true,
        }
    }

    async fn reconcile(&self, office: &Office) {
        let mut due = None;
        loop {
            match due.take() {
                Some(due) => drop(timeout_at(due, self.wake.notified()).await),
                None => self.wake.notified().await,
            }
            let run = self.caches.lock().run.clone();
            let Some(run) = run.filter(|_| office.leading.load(Relaxed)) else { continue };
            self.count_stale_caches();
            let client = || ApiClient::new(&self.link, &self.caches, office);
            if let Some(earlier) = &office.earlier {
                due = earlier.pass(client(), &run).await.map(|wait| Instant::now() + wait);
                continue;
            }
            let passed = Pass::from_caches(client(), AgentRun::clone(&run)).await.run().await;
            let wait = passed.unwrap_or_else(|error| {
                let has_decisions = self.caches.lock().decisions.iter().any(|it| it.is_pending());
                let retry = office.memory.after_error(run.owner_id(), error.code());
                Some(retry.delay(&run, has_decisions, client().now()).mul_f64(client().jitter()))
            });
            due = wait.map(|wait| Instant::now() + wait);
        }
    }

    fn count_stale_caches(&self) {
        let site = &self.link.site;
        let (cached, actual) = (self.caches.lock().versions, site.cluster.objects.lock().versions);
        let events = [Event::StaleRun, Event::StalePods, Event::StaleLease, Event::StaleDecisions];
        for (kind, event) in events.into_iter().enumerate() {
            if cached[kind] != actual[kind] {
                site.world.count(event);
            }
        }
    }
}

fn copy(kind: Kind, from: &Objects, to: &mut Objects) {
    match kind {
        Kind::Run => to.run = from.run.clone(),
        Kind::Pods => to.pods = from.pods.clone(),
        Kind::Lease => to.leases = from.leases.clone(),
        Kind::Decisions => to.decisions = from.decisions.clone(),
        Kind::Queue => to.holders = from.holders.clone(),
        Kind::Store => to.store_is_unready = from.store_is_unready,
    }
    to.versions[kind as usize] = from.versions[kind as usize];
}
