//! The API server's objects for a schedule, and the checks on each write to them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use agentrun::{
    api::{
        AgentRun, AgentRunStatus, CronAgentRun, CronAgentRunStatus, Phase, Reason, names::TICK_ANNOTATION,
        status_time,
    },
    schedule::is_active,
};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::Cron;
use crate::{
    cluster::{CONFLICT, GRACE, Reply},
    sabotage::Sabotage,
    tally::Event,
    world::{Invariant::Ticks, World, say},
};

pub const LONGEST_RUN: Duration = Duration::from_secs(25 * 60);

/// A tick's first run.
struct Made {
    run_id: String,
    at: Instant,
}

pub struct Api {
    world: Arc<World>,
    settings: Cron,
    pub cron: Mutex<CronAgentRun>,
    /// Each with the time of its creation.
    runs: Mutex<Vec<(AgentRun, Instant)>>,
    made: Mutex<BTreeMap<Timestamp, Made>>,
    /// When a run with each name was last removed.
    removed: Mutex<BTreeMap<String, Instant>>,
    /// A watch for each operator.
    pub watches: Mutex<Vec<Arc<Notify>>>,
}

impl Api {
    pub fn new(world: Arc<World>, settings: Cron) -> Self {
        let mut cron = settings.object();
        if world.suffers(Sabotage::SummerTime) {
            cron.spec.time_zone = Some("Africa/Lagos".into());
        }
        Self {
            world,
            settings,
            cron: Mutex::new(cron),
            runs: Mutex::default(),
            made: Mutex::default(),
            removed: Mutex::default(),
            watches: Mutex::default(),
        }
    }

    fn announce(&self) {
        self.watches.lock().iter().for_each(|watch| watch.notify_one());
    }

    pub fn runs(&self) -> Vec<AgentRun> {
        self.runs.lock().iter().map(|(run, _)| run.clone()).collect()
    }

    /// `asked` is when the pass that wants the run began. Nothing that has happened since can be held against it.
    pub fn create_run(self: &Arc<Self>, mut run: AgentRun, asked: Instant) -> Reply<AgentRun> {
        let (world, name, mut runs) = (&self.world, run.name_any(), self.runs.lock());
        if runs.iter().any(|(other, _)| other.name_any() == name) {
            world.count(Event::TickRunExisted);
            return Err(CONFLICT);
        }
        let tick: Timestamp = run.annotations()[TICK_ANNOTATION].parse().unwrap();
        say!(world, "api", "{name} is created for the tick of {tick}, at {:.0}", world.now());
        let is_due = tick <= world.now() + Duration::from_millis(world.settings.skew);
        world.require(is_due && self.settings.ticks().contains(&tick), Ticks, || {
            format!("no tick is due at {tick}")
        });
        // A late request can bring back a run that has been pruned. It then finds its journal, and is over.
        let is_once = self.made.lock().get(&tick).is_none_or(|first| {
            first.run_id == run.run_id()
                && self.removed.lock().get(&name).is_some_and(|removed| asked <= *removed)
        });
        world.require(is_once, Ticks, || format!("the tick of {tick} gets a second run"));
        let overlaps = runs.iter().any(|(other, created)| {
            *created < asked
                && is_active(other)
                && match self.settings.policy {
                    "Forbid" => true,
                    "Replace" => other.metadata.deletion_timestamp.is_none(),
                    _ => false,
                }
        });
        world.require(!overlaps, Ticks, || format!("{name} starts beside an earlier run"));
        world.count(Event::TickRun);
        self.made.lock().entry(tick).or_insert(Made { run_id: run.run_id().to_owned(), at: Instant::now() });

        run.metadata.uid = Some(format!("{name}.{}", world.dice.bits()));
        run.metadata.creation_timestamp = Some(status_time(world.now()));
        runs.push((run.clone(), Instant::now()));
        let (api, uid) = (self.clone(), run.uid());
        let lasts = Duration::from_secs(world.dice.between(1, LONGEST_RUN.as_secs()));
        tokio::spawn(async move {
            sleep(lasts).await;
            let (phase, finished_at) = (Some(Phase::Succeeded), Some(status_time(api.world.now())));
            if let Some((run, _)) = api.runs.lock().iter_mut().find(|(run, _)| run.uid() == uid) {
                run.status = Some(AgentRunStatus { phase, finished_at, ..AgentRunStatus::default() });
            }
            api.announce();
        });
        self.announce();
        Ok(run)
    }

    pub fn delete_run(self: &Arc<Self>, uid: &str) {
        let mut runs = self.runs.lock();
        let Some((run, _)) = runs.iter_mut().find(|(run, _)| run.owner_id() == uid) else { return };
        if run.metadata.deletion_timestamp.replace(status_time(self.world.now())).is_some() {
            return;
        }
        say!(self.world, "api", "{} is deleted", run.name_any());
        if is_active(run) {
            self.world.count(Event::TickReplaced);
        }
        let (api, name, grace) =
            (self.clone(), run.name_any(), if is_active(run) { GRACE } else { Duration::ZERO });
        tokio::spawn(async move {
            sleep(grace).await;
            api.runs.lock().retain(|(run, _)| run.name_any() != name);
            api.removed.lock().insert(name, Instant::now());
            if api.world.suffers(Sabotage::SettledTicks) {
                api.cron.lock().status = None;
            }
            api.announce();
        });
    }

    /// A compare-and-swap. The ticks that it settles have had a run, or it counts them as missed.
    pub fn write_status(
        &self,
        seen: &CronAgentRun,
        mut status: CronAgentRunStatus,
        asked: Instant,
    ) -> Reply<CronAgentRun> {
        let (world, mut cron, made) = (&self.world, self.cron.lock(), self.made.lock());
        if cron.resource_version() != seen.resource_version() {
            return Err(CONFLICT);
        }
        let old = cron.status.clone().unwrap_or_default();
        if world.suffers(Sabotage::MissedCount) {
            status.missed_count = Some(0);
        }
        let (from, to) = (self.settled(&old), self.settled(&status));
        let missed = status.missed_count.unwrap_or_default() - old.missed_count.unwrap_or_default();
        say!(world, "api", "the ticks up to {to} are settled, with {missed} more missed");
        let without_a_run_by = |time: Instant| {
            let ticks = self.settings.ticks().into_iter().filter(|tick| from < *tick && *tick <= to);
            ticks.filter(|tick| made.get(tick).is_none_or(|made| made.at > time)).count() as u64
        };
        let (least, most) =
            (without_a_run_by(Instant::now()), without_a_run_by(asked - Duration::from_millis(1)));
        let is_told = missed == 0 || status.last_missed != old.last_missed;
        world.require(from <= to && (least..=most).contains(&missed) && is_told, Ticks, || {
            format!("from {from} to {to}, {least} ticks got no run, and {missed} are reported")
        });
        (0..missed).for_each(|_| world.count(Event::TickMissed));
        if status.conditions.iter().any(|condition| condition.reason == Reason::EarlierRunActive.as_str()) {
            world.count(Event::TickForbidden);
        }
        (cron.status, cron.metadata.resource_version) = (Some(status), Some(world.dice.bits().to_string()));
        self.announce();
        Ok(cron.clone())
    }

    fn settled(&self, status: &CronAgentRunStatus) -> Timestamp {
        status.settled.as_ref().map_or(self.settings.created(), |settled| settled.until.0)
    }

    pub fn check_settled_up_to(&self, time: Timestamp) {
        let settled = self.settled(&self.cron.lock().status.clone().unwrap_or_default());
        let open = self.settings.ticks().into_iter().find(|tick| settled < *tick && *tick <= time);
        self.world.require(open.is_none(), Ticks, || {
            format!("the tick of {open:?} has no run, and is not reported")
        });
    }
}
