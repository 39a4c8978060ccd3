//! One history, from its seed to its last check.

use std::{
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Once},
    time::Duration,
};

use agentrun::{
    api::Phase,
    journal::{EffectKind, Known},
    store::{MemoryStore, Store},
};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

use crate::{
    bucket::at_once,
    fork,
    machine::{Machine, Until},
    nemesis, obstacle,
    operator::{self, Replica},
    person,
    program::Op,
    releases,
    sabotage::Sabotage,
    schedule,
    settings::Theme,
    tally::{Event, Fault, Tally},
    world::{Clock, Invariant, Origin, Site, World, folder_of, say},
};

/// How long a run may take once the faults are over. A clock that is behind adds to each wait.
const PATIENCE: Duration = Duration::from_secs(600);
const NEIGHBOUR: [Op; 4] = [Op::Steps(2), Op::Checkpoint, Op::Pay(EffectKind::Once), Op::Values];
/// More than that program can take, at the highest latency.
const NEIGHBOUR_NEEDS: Duration = Duration::from_secs(25);

#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub violation: Option<(Invariant, String)>,
    pub tally: Tally,
    pub trace: Vec<String>,
}

thread_local! {
    /// Tokio keeps a task's panic to itself. While a history is played, this holds the first.
    static PANIC: RefCell<Option<Option<String>>> = const { RefCell::new(None) };
}

fn catch_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANIC.with_borrow_mut(|caught| match caught {
                Some(first) => drop(first.get_or_insert(panic.to_string())),
                None => usual(panic),
            });
        }));
    });
    PANIC.set(Some(None));
}

pub fn play(seed: u64, sabotage: Option<Sabotage>, traced: bool) -> Outcome {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let world = Arc::new(runtime.block_on(async { World::new(seed, sabotage, traced) }));
    catch_panics();
    let _ = catch_unwind(AssertUnwindSafe(|| {
        runtime.block_on(async {
            tokio::select! {
                biased;
                _ = world.broken.wait() => {}
                () = unfold(&world) => {}
            }
        });
    }));
    world.sites.lock().clear();
    let panic = PANIC.take().flatten().map(|panic| (Invariant::NoPanic, panic));
    let trace = world.trace.as_ref().map(|trace| trace.lock().clone()).unwrap_or_default();
    Outcome { violation: panic.or(world.broken.get().cloned()), tally: world.tally.lock().clone(), trace }
}

async fn unfold(world: &Arc<World>) {
    let settings = &world.settings;
    say!(world, "settings", "{settings:?}");
    let first = world.add_site("orders", Origin::First, settings.program.clone());
    let replicas = [1, 2].map(|number| {
        Arc::new(Replica {
            machine: Machine::new(world, format!("operator-{number}")),
            leads: Until::default(),
        })
    });
    replicas[0].leads.extend(Duration::from_secs(u32::MAX.into()));
    if settings.two_leaders {
        replicas[1].leads.extend(settings.storm);
    }
    tokio::spawn(nemesis::rage(first.clone(), replicas.clone()));
    if let Some(cron) = settings.cron {
        return schedule::unfold(first, cron, replicas).await;
    }
    if settings.theme == Theme::Releases {
        releases::alternate(&first, &replicas);
    }
    first.create_run(&settings.spec);
    let neighbour = (settings.theme == Theme::Neighbour).then(|| {
        // Its id begins with the other's, in the same namespace and bucket.
        let mut spec = settings.spec.clone();
        spec["runId"] = "orders-2".into();
        let neighbour = world.add_site("neighbour", Origin::Neighbour, NEIGHBOUR.into());
        neighbour.create_run(&spec);
        neighbour
    });
    let may_lead = settings.two_leaders || settings.faults.contains(&Fault::SecondLeader);
    for replica in &replicas[..1 + usize::from(may_lead)] {
        tokio::spawn(operator::keep_running(world.clone(), replica.clone()));
    }
    tokio::spawn(person::attend(first.clone()));
    if let Some(obstacle) = settings.obstacle {
        tokio::spawn(obstacle::obstruct(first.clone(), obstacle));
    }
    let forking = (settings.theme == Theme::Fork).then(|| tokio::spawn(fork::fork(first)));

    if let Some(neighbour) = neighbour {
        sleep(NEIGHBOUR_NEEDS).await;
        let status = neighbour.cluster.run().and_then(|run| run.status.clone()).unwrap_or_default();
        world.count(Event::NeighbourFinished);
        world.require(
            (status.phase, status.attempt) == (Some(Phase::Succeeded), Some(1)),
            Invariant::Isolation,
            || format!("the neighbour is {:?} in attempt {:?}", status.phase, status.attempt),
        );
    }
    until_all_end(world, forking).await;
    for site in world.sites() {
        check_the_end(&site).await;
    }
    match settings.theme {
        Theme::Outages => world.count(Event::OutagesAlone),
        Theme::Runaway => world.count(Event::RunawayCancelled),
        _ => {}
    }
}

/// What keeps the history from being over, if anything.
fn unfinished(site: &Site) -> Option<&'static str> {
    let running_pods = site.oracle.lock().running_pods;
    let objects = site.cluster.objects.lock();
    match objects.run.as_deref() {
        Some(run) if run.metadata.deletion_timestamp.is_some() => Some("the run is still being deleted"),
        Some(run) if !run.status.as_ref().and_then(|status| status.phase).is_some_and(Phase::is_final) => {
            Some("the run has not ended")
        }
        Some(_) if objects.decisions.iter().any(|it| it.is_pending()) => Some("a decision is still pending"),
        _ => (running_pods > 0).then_some("a pod is still running"),
    }
}

async fn until_all_end(world: &World, forking: Option<JoinHandle<()>>) {
    let patience = PATIENCE + Duration::from_millis(world.settings.skew) * 40;
    world.unrest.over().await;
    say!(world, "nemesis", "the faults are over");
    let calm = Instant::now();
    loop {
        let sites = world.sites();
        let (invariant, why) = match sites.iter().find_map(|site| Some((site, unfinished(site)?))) {
            // Parents come first in the list, so this one's is over.
            Some((site, why)) if site.parent().is_some() => {
                (Invariant::Children, format!("{} outlives its parent: {why}", site.name))
            }
            Some((site, why)) => (Invariant::Termination, format!("{}: {why}", site.name)),
            None if world.unrest.holds() => (Invariant::Termination, "the run is to be created again".into()),
            None if forking.as_ref().is_some_and(|it| !it.is_finished()) => {
                (Invariant::Termination, "the fork has not been made".into())
            }
            None => return,
        };
        world.require(calm.elapsed() < patience, invariant, || {
            format!("{why}, {patience:?} after the last fault")
        });
        sleep(Duration::from_secs(1)).await;
    }
}

async fn check_the_end(site: &Site) {
    let (world, objects) = (&site.world, site.cluster.objects.lock().clone());
    site.oracle.lock().check_accounts(objects.run.as_deref(), &objects.decisions);
    let shown =
        objects.run.as_ref().and_then(|run| Some((run.run_id(), run.status.as_ref()?.journal.as_ref()?)));
    let Some((run_id, shown)) = shown.filter(|_| !site.oracle.lock().damaged) else { return };
    // Only packs and pruned blobs can be wrong in a way that no check has seen by now.
    let objects = world.bucket.objects();
    let is_pack = |key: &String| {
        key.starts_with(&folder_of(run_id)) && (key.contains("/packs/") || key.contains("/inherited/"))
    };
    if world.settings.large || objects.keys().any(is_pack) {
        let copy = Arc::new(MemoryStore::default());
        objects.into_iter().for_each(|(key, object)| at_once(copy.put(&key, object)));
        let journal = world.journal(copy, Arc::new(Clock(world.clone(), site.nodes[0].clone())), run_id);
        let audit = journal.verify(Known::from(shown), world.scratch.path()).await.unwrap();
        world.require(audit.problems.is_empty() && audit.warnings.is_empty(), Invariant::Durability, || {
            format!("the journal does not verify: {audit:?}")
        });
    }
}
