//! One obstacle between a run and its store, which outlasts all of the run's time limits, and the
//! check that the run does not hang on it.

use std::{sync::Arc, time::Duration};

use agentrun::{
    api::{AgentRun, AgentRunStatus, Phase},
    store::{ErrorKind, StoreError},
};
use tokio::time::{Instant, sleep};

use crate::{
    dice::Dice,
    nemesis,
    network::Link,
    tally::Event,
    world::{
        Invariant::{FreeOutages, NoHang},
        Site, say,
    },
};

/// What a run may take beyond a limit: to notice the obstacle, to rule out an outage, and to find
/// that the journal cannot record the ending either.
const SLACK: Duration = Duration::from_secs(80);
/// A deadline needs no such care: only a pass whose requests time out, and a renewal.
const DEADLINE_SLACK: Duration = Duration::from_secs(30);
const DENIAL: &str = "the policy denies it";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    Create,
    Put,
    Delete,
    List,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// No pod reaches the store, which is Ready. Requests are refused or left hanging.
    PodsCutOff,
    /// Under the run's prefix, so that the store stays Ready.
    Denied { verb: Verb, to_operator_too: bool },
    /// The store's status shows it.
    Outage,
}

impl Obstacle {
    pub fn draw(dice: &Dice) -> Self {
        let verb = dice.pick(&[Verb::Get, Verb::Create, Verb::Create, Verb::Put, Verb::Delete, Verb::List]);
        let denied = Self::Denied { verb, to_operator_too: dice.percent(50) };
        dice.pick(&[Self::PodsCutOff, Self::Outage, denied, denied, denied])
    }
}

impl Link {
    fn obstacle(&self) -> Option<Obstacle> {
        self.site.world.settings.obstacle.filter(|_| self.site.obstructed.holds())
    }

    pub fn is_obstructed(&self) -> bool {
        self.process.pod.is_some() && self.obstacle() == Some(Obstacle::PodsCutOff)
    }

    pub fn denial(&self, verb: Verb) -> Option<StoreError> {
        let Obstacle::Denied { verb: denied, to_operator_too } = self.obstacle()? else { return None };
        (denied == verb && (to_operator_too || self.process.pod.is_some())).then(|| {
            if verb == Verb::Delete {
                self.site.world.count(Event::DeletionDenied);
            }
            StoreError::new(ErrorKind::AccessDenied, DENIAL)
        })
    }
}

/// Raises the obstacle at some point of the run, and watches the status until the storm is over.
pub async fn obstruct(site: Arc<Site>, obstacle: Obstacle) {
    let world = &site.world;
    sleep(world.dice.millis(1, 16_000)).await;
    let lasts = world.settings.storm - world.began.elapsed();
    say!(world, "nemesis", "! {obstacle:?} for {lasts:?}");
    site.obstructed.extend(lasts);
    if obstacle == Obstacle::Outage {
        site.store_outage.extend(lasts);
        tokio::spawn(nemesis::show_store_as_unready(site.clone(), Duration::ZERO));
    }
    let (mut slot, mut moved) = (None, Instant::now());
    while site.obstructed.holds() {
        if let Some(run) = site.cluster.run()
            && let Some(status) = &run.status
        {
            let shown = status.journal.as_ref().map(|journal| journal.slot);
            if std::mem::replace(&mut slot, shown) != shown || !is_at_work(status) {
                moved = Instant::now();
            }
            check(&site, obstacle, (&run, status), moved.elapsed());
        }
        sleep(Duration::from_secs(1)).await;
    }
}

fn is_at_work(status: &AgentRunStatus) -> bool {
    matches!(status.phase, Some(Phase::Pending | Phase::Running | Phase::Recovering))
}

fn check(site: &Site, obstacle: Obstacle, (run, status): (&AgentRun, &AgentRunStatus), stalled: Duration) {
    let (world, reason) = (&site.world, status.reason.as_deref().unwrap_or_default());
    let shown = || format!("{:?} ({reason}): {}", status.phase, status.summary());
    let is_overdue = run.deadline().is_some_and(|deadline| world.now() > deadline + DEADLINE_SLACK);
    let is_under_way = is_at_work(status) || status.phase == Some(Phase::Waiting);
    world.require(!(is_overdue && is_under_way), NoHang, || {
        format!("past its deadline, the run is {}", shown())
    });
    let is_late = obstacle != Obstacle::Outage && stalled > run.spec.start_timeout.get() + SLACK;
    world.require(!is_late, NoHang, || format!("for {stalled:?}, the run has been {}", shown()));

    let names_obstacle = ["StoreUnavailable", "AccessDenied"].iter().any(|cause| shown().contains(cause));
    if matches!(obstacle, Obstacle::Denied { verb: Verb::Delete, .. }) {
        world.require(!names_obstacle, NoHang, || format!("housekeeping holds the run up: {}", shown()));
    }
    match reason {
        "StartFailed" => {
            world.count(Event::ObstacleTimedOut);
            world.require(obstacle != Obstacle::Outage, FreeOutages, shown);
            world.require(names_obstacle, NoHang, || format!("the cause is not named: {}", shown()));
        }
        "ResourceBudgetExhausted" if obstacle == Obstacle::Outage => world.count(Event::DeadlineInOutage),
        _ => {}
    }
}
