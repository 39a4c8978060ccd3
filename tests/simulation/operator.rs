//! An operator's process: its watches and caches, and what calls for a pass. It follows
//! `src/operator/{watches,reconcile}.rs`, and times Leases with the product's own code.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use agentrun::{
    ambient::Ambient,
    api::AgentRun,
    journal::Head,
    lease::{Sight, Stopwatches, heartbeat_of, holder_of},
    operator::{SOON, retry_delay},
};
use kube::ResourceExt;
use parking_lot::Mutex;
use strum::VariantArray;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};

use crate::{
    cluster::{Kind, Objects},
    machine::{Machine, Process, Until},
    network::{Link, Trouble},
    pass::Pass,
    tally::Event,
    world::{Clock, Site, World, say},
};

/// The period of the leader election, whose rounds also keep the API server in sight.
const ROUND: Duration = Duration::from_secs(1);

/// Outlasts the processes that run on it.
pub struct Replica {
    pub machine: Arc<Machine>,
    /// While it believes that it leads. The election is not relied on, so both replicas may.
    pub leads: Until,
}

/// What one process knows of one run.
pub struct Desk {
    pub link: Link,
    pub sight: Arc<Sight>,
    pub stopwatches: Arc<Stopwatches>,
    pub caches: Mutex<Objects>,
    /// With the UID of its run.
    pub head: Mutex<Option<(String, Head)>>,
    /// How many passes in a row have failed.
    pub failures: AtomicU32,
    leading: AtomicBool,
    wake: Notify,
}

pub async fn keep_running(world: Arc<World>, replica: Arc<Replica>, sites: Vec<Arc<Site>>) {
    loop {
        replica.machine.until_it_sees_api(&world).await;
        let process = replica.machine.start(replica.machine.name.clone(), None);
        say!(world, process, "starts");
        process.run(live(&world, &replica, &process, &sites)).await;
    }
}

async fn live(world: &World, replica: &Replica, process: &Process, sites: &[Arc<Site>]) {
    let (sight, stopwatches) = (Arc::<Sight>::default(), Arc::<Stopwatches>::default());
    let mut desks = Vec::new();
    for site in sites {
        let desk = Arc::new(Desk {
            link: Link { site: site.clone(), process: process.clone() },
            sight: sight.clone(),
            stopwatches: stopwatches.clone(),
            caches: Mutex::new(site.cluster.objects.lock().clone()),
            head: Mutex::default(),
            failures: AtomicU32::new(0),
            leading: AtomicBool::new(false),
            wake: Notify::new(),
        });
        for kind in Kind::VARIANTS {
            let desk = desk.clone();
            tokio::spawn(async move { desk.link.process.run(desk.watch(*kind)).await });
        }
        desks.push(desk.clone());
        tokio::spawn(async move { desk.link.process.run(desk.reconcile()).await });
    }
    loop {
        if process.machine.sees_api(world) {
            sight.contact()
        } else {
            sight.lose()
        }
        let leads = replica.leads.holds();
        for desk in desks.iter().filter(|desk| !desk.leading.swap(leads, Relaxed) && leads) {
            say!(world, process, "leads");
            *desk.head.lock() = None;
            desk.wake.notify_one();
        }
        sleep(ROUND).await;
    }
}

impl Desk {
    /// Each kind has a watch of its own, and so lags by itself.
    async fn watch(&self, kind: Kind) {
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
            if self.calls_for_a_pass(kind, &caches, &news) {
                self.wake.notify_one();
            }
            copy(kind, &news, &mut caches);
        }
    }

    fn calls_for_a_pass(&self, kind: Kind, old: &Objects, new: &Objects) -> bool {
        match kind {
            Kind::Lease => {
                for lease in new.leases.values() {
                    self.stopwatches.unchanged_for(&lease.uid().unwrap(), heartbeat_of(lease), &self.sight);
                }
                let [old, new] = [old, new].map(|objects| {
                    objects.leases.values().map(|lease| (holder_of(lease), lease.annotations()))
                });
                old.ne(new)
            }
            Kind::Decisions => new.decisions.iter().skip(old.decisions.len()).any(|new| new.is_pending()),
            Kind::Run | Kind::Pods | Kind::Store => true,
        }
    }

    async fn reconcile(&self) {
        let mut due = None;
        loop {
            match due.take() {
                Some(due) => drop(timeout_at(due, self.wake.notified()).await),
                None => self.wake.notified().await,
            }
            let run = self.caches.lock().run.clone();
            let Some(run) = run.filter(|_| self.leading.load(Relaxed)) else { continue };
            self.count_stale_caches();
            let wait = match Pass::from_caches(self, run.clone()).drive().await {
                Ok(wake) => wake,
                Err(Trouble::Refused(404 | 409)) => Some(SOON),
                Err(_) => Some(self.delay_after_failure(&run)),
            };
            due = wait.map(|wait| Instant::now() + wait);
        }
    }

    pub fn delay_after_failure(&self, run: &AgentRun) -> Duration {
        let world = &self.link.site.world;
        let now = Clock(world.clone(), self.link.process.machine.clone()).now();
        let has_decisions = self.caches.lock().decisions.iter().any(|it| it.is_pending());
        retry_delay(run, has_decisions, self.failures.fetch_add(1, Relaxed), now)
            * world.dice.between(70, 100) as u32
            / 100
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
        Kind::Store => to.store_is_unready = from.store_is_unready,
    }
    to.versions[kind as usize] = from.versions[kind as usize];
}
