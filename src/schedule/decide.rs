//! Decides one step for a CronAgentRun.
//!
//! `status.settled.until` moves past a tick in the same write that counts it as missed, or after its run has been
//! seen. A run is deleted only after that. So an operator may die between any two steps, and neither doubles a
//! tick nor loses one unseen.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::{
    runs::{is_active, run_of_tick, tick_of},
    ticks::Schedule,
};
use crate::{
    api::{
        AgentRun, ConcurrencyPolicy, CronAgentRun, CronAgentRunStatus, MissedTick, Notice, Phase, Reason,
        SettledTicks, condition, status_of, status_time,
    },
    util::text,
};

const ACTIVE_SHOWN: usize = 50;
/// The most ticks that one report counts.
const MAX_COUNTED: usize = 10_000;
/// The wait before a run that was refused is tried again.
const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(10);
const SECOND: SignedDuration = SignedDuration::from_secs(1);

#[derive(Debug)]
pub enum Step<'a> {
    Create(Box<AgentRun>),
    /// Deletes the first run, unless the second, which is to replace it, would be refused.
    Replace(&'a AgentRun, Box<AgentRun>),
    /// Deletes a run that is over the history limit.
    Prune(&'a AgentRun),
    Save(Box<CronAgentRunStatus>),
    /// Does nothing until this time, or until the object or one of its runs changes.
    Rest(Option<Timestamp>),
}

/// `runs` are the object's own. `refusal` says why the run that was last asked for could not be created.
pub fn decide<'a>(
    cron: &CronAgentRun,
    runs: &'a [AgentRun],
    refusal: Option<&Notice>,
    now: Timestamp,
) -> Step<'a> {
    let (spec, old) = (&cron.spec, cron.status.clone().unwrap_or_default());
    let created = cron.creation_timestamp().map_or(now, |time| time.0);
    let settled = |until| SettledTicks {
        until: status_time(until),
        schedule: spec.schedule.clone(),
        time_zone: spec.time_zone.clone(),
    };
    let earlier = old.settled.clone().unwrap_or_else(|| settled(created));
    let mut tally = Tally { cron, runs, old: &old, status: old.clone(), until: earlier.until.0 };

    if earlier != settled(tally.until) {
        // The old schedule holds up to the edit, and the new one has no ticks before it.
        // An API server notes no time for an edit that only removes a field.
        let is_removal = earlier.time_zone.is_some() && spec.time_zone.is_none();
        let edited = edited_at(cron).filter(|_| !is_removal).unwrap_or(now).min(now);
        if let Ok(schedule) = Schedule::parse(&earlier.schedule, earlier.time_zone.as_deref(), created) {
            tally.settle(&schedule, edited, None);
        }
        tally.until = tally.until.max(edited);
    }
    let (notice, next, mut wake) = match Schedule::parse(&spec.schedule, spec.time_zone.as_deref(), created) {
        Err(why) => (Reason::InvalidSchedule.notice(why), None, None),
        Ok(_) if spec.suspend => (Reason::Suspended.notice("spec.suspend is true"), None, None),
        Ok(schedule) => {
            let next = schedule.next_after(now.max(tally.until));
            let (obstacle, wake) = match tally.deal_with_due_tick(&schedule, refusal, now) {
                Ok(Some((obstacle, wake))) => (Some(obstacle), wake),
                Ok(None) => (None, None),
                Err(step) => return step,
            };
            (obstacle.unwrap_or_else(|| Reason::Scheduled.notice("it waits for its next tick")), next, wake)
        }
    };
    wake = wake.into_iter().chain(next).min();

    let mut status = CronAgentRunStatus {
        settled: Some(settled(tally.until)),
        next_schedule_time: next.map(Time),
        ..tally.status
    };
    show_runs(&mut status, runs);
    show_conditions(&mut status, &notice, cron.metadata.generation.unwrap_or_default(), now);
    if status != old {
        return Step::Save(status.into());
    }
    surplus(cron, runs, tally.until).map_or(Step::Rest(wake), Step::Prune)
}

/// When the object was last written by anyone but its controller, according to the API server.
fn edited_at(cron: &CronAgentRun) -> Option<Timestamp> {
    let writes =
        cron.managed_fields().iter().filter(|entry| entry.subresource.as_deref().is_none_or(str::is_empty));
    writes.filter_map(|entry| Some(entry.time.as_ref()?.0)).max()
}

/// The count of ticks, as one decision moves it on.
struct Tally<'a, 'b> {
    cron: &'b CronAgentRun,
    runs: &'a [AgentRun],
    old: &'b CronAgentRunStatus,
    status: CronAgentRunStatus,
    /// Each tick up to this time has got a run, or has been counted as missed.
    until: Timestamp,
}

impl<'a> Tally<'a, '_> {
    fn has_run(&self, tick: Timestamp) -> bool {
        self.runs.iter().any(|run| tick_of(run) == Some(tick))
    }

    /// Deals with the latest tick that has come; earlier ones are missed. Gives what holds it back, with the time
    /// to look again. The `Err` is a step to take first.
    fn deal_with_due_tick(
        &mut self,
        schedule: &Schedule,
        refusal: Option<&Notice>,
        now: Timestamp,
    ) -> Result<Option<(Notice, Option<Timestamp>)>, Step<'a>> {
        let Some(due) = schedule.last_between(self.until, now) else { return Ok(None) };
        let allowed = self
            .cron
            .spec
            .starting_deadline_seconds
            .map(|seconds| SignedDuration::from_secs(seconds.min(1 << 32) as i64));
        let too_late_at = allowed.and_then(|allowed| due.checked_add(allowed + SECOND).ok());
        if self.has_run(due) || too_late_at.is_some_and(|late| now >= late) {
            self.settle(schedule, due, refusal);
            return Ok(None);
        }
        let mut active = self.runs.iter().filter(|run| is_active(run));
        let (obstacle, retry) = match (self.cron.spec.concurrency_policy, refusal) {
            (_, Some(refusal)) => (refusal.clone(), now.checked_add(RETRY_AFTER).ok()),
            (ConcurrencyPolicy::Forbid, _) if let Some(run) = active.clone().next() => (
                Reason::EarlierRunActive.notice(format!("the run {} has not finished", run.name_any())),
                None,
            ),
            (ConcurrencyPolicy::Replace, _)
                if let Some(run) = active.find(|run| run.metadata.deletion_timestamp.is_none()) =>
            {
                if tick_of(run).is_none_or(|tick| tick <= self.until) {
                    return Err(Step::Replace(run, run_of_tick(self.cron, due).into()));
                }
                // The status must first learn that the run's tick has had it.
                self.settle(schedule, due - SECOND, None);
                return Ok(None);
            }
            _ => return Err(Step::Create(run_of_tick(self.cron, due).into())),
        };
        self.settle(schedule, due - SECOND, None);
        Ok(Some((obstacle, retry.into_iter().chain(too_late_at).min())))
    }

    /// Counts the ticks up to `until` that have no run as missed.
    fn settle(&mut self, schedule: &Schedule, until: Timestamp, refusal: Option<&Notice>) {
        let mut missed = schedule.between(self.until, until).filter(|tick| !self.has_run(*tick));
        let counted: Vec<_> = missed.by_ref().take(MAX_COUNTED).collect();
        let is_more = missed.next().is_some();
        drop(missed);
        if let (Some(first), Some(mut last)) = (counted.first(), counted.last().copied()) {
            if is_more {
                let end = if self.has_run(until) { until - SECOND } else { until };
                last = schedule.last_between(last, end).unwrap_or(last);
            }
            let which = match counted.len() {
                1 => format!("the tick of {first}"),
                count => {
                    format!("{}{count} ticks from {first} to {last}", if is_more { "over " } else { "" })
                }
            };
            let cause = refusal.cloned().unwrap_or_else(|| self.cause());
            let message =
                text::head(&text::printable(&format!("{which} got no run: {}", cause.message)), 1024);
            self.status.last_missed = Some(MissedTick { time: Time(last), reason: cause.reason, message });
            *self.status.missed_count.get_or_insert(0) += counted.len() as u64;
        }
        self.until = self.until.max(until);
    }

    /// What was last known to hold ticks back.
    fn cause(&self) -> Notice {
        let ready = self.old.conditions.iter().find(|condition| condition.type_ == "Ready");
        match ready.filter(|ready| ready.reason != Reason::Scheduled.as_str()) {
            Some(ready) if ready.reason == Reason::Suspended.as_str() => {
                Reason::Suspended.notice("the schedule was suspended")
            }
            Some(ready) => Notice { reason: ready.reason.clone(), message: ready.message.clone() },
            None => {
                Reason::TooLate.notice("no operator made it in time, as when it or the API server is down")
            }
        }
    }
}

fn has_succeeded(run: &AgentRun) -> bool {
    status_of(run).phase == Some(Phase::Succeeded)
}

fn show_runs(status: &mut CronAgentRunStatus, runs: &[AgentRun]) {
    let mut active: Vec<_> = runs
        .iter()
        .filter(|run| is_active(run))
        .map(|run| (run.creation_timestamp(), run.name_any()))
        .collect();
    active.sort();
    status.active_count = Some(active.len() as u32);
    status.active = active.into_iter().take(ACTIVE_SHOWN).map(|(_, name)| name).collect();
    status.missed_count.get_or_insert(0);
    let ticks = runs.iter().filter_map(tick_of).map(status_time);
    status.last_schedule_time = ticks.chain(status.last_schedule_time.take()).max();
    let successes =
        runs.iter().filter(|run| has_succeeded(run)).filter_map(|run| status_of(run).finished_at.clone());
    status.last_successful_time = successes.chain(status.last_successful_time.take()).max();
}

fn show_conditions(status: &mut CronAgentRunStatus, notice: &Notice, generation: i64, now: Timestamp) {
    let is_sound = matches!(
        notice.known_reason(),
        Some(Reason::Scheduled | Reason::Suspended | Reason::EarlierRunActive)
    );
    let why = (&*notice.reason, &*text::head(&text::printable(&notice.message), 1024));
    status.observed_generation = generation;
    status.conditions = [("Ready", is_sound), ("Stalled", !is_sound)]
        .map(|(kind, holds)| condition(&status.conditions, kind, holds, why, generation, now))
        .into();
}

/// A finished run that is over its history limit, and has nothing left to do.
fn surplus<'a>(cron: &CronAgentRun, runs: &'a [AgentRun], settled: Timestamp) -> Option<&'a AgentRun> {
    let limits =
        [(true, cron.spec.successful_jobs_history_limit), (false, cron.spec.failed_jobs_history_limit)];
    limits.into_iter().find_map(|(succeeded, limit)| {
        let is_counted = |run: &&AgentRun| {
            !is_active(run) && has_succeeded(run) == succeeded && run.metadata.deletion_timestamp.is_none()
        };
        let mut finished: Vec<_> = runs.iter().filter(is_counted).collect();
        finished.sort_by_key(|run| std::cmp::Reverse((status_of(run).finished_at.clone(), run.name_any())));
        let is_done = |run: &&AgentRun| {
            status_of(run).notifications.is_empty() && tick_of(run).is_none_or(|tick| tick <= settled)
        };
        finished.into_iter().skip(limit as usize).find(is_done)
    })
}
