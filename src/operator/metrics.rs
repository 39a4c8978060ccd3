//! Prometheus metrics. No label's values grow with the number of runs or namespaces.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, text},
    metrics::{MetricType, counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};
use strum::VariantNames;
use tokio::{sync::watch, time::Instant};

use super::{
    caches::{Caches, RunSummary},
    settings::Settings,
};
use crate::{
    api::{AgentRunStatus, Guarded, Phase, Reason},
    journal::EndReason,
    util::latency::{self, Latencies},
};

/// The usage counters that always have a series. Agents choose counters' names, so only the first few other
/// names get one.
const USUAL_COUNTERS: [&str; 4] = ["tokens", "inputTokens", "outputTokens", "costUsd"];
const MAX_COUNTERS: usize = 32;
const RECOVERY_BOUNDS: [f64; 11] = [1.0, 2.5, 5.0, 10.0, 15.0, 20.0, 30.0, 60.0, 120.0, 300.0, 900.0];
const PASS_BOUNDS: [f64; 8] = [0.001, 0.01, 0.05, 0.25, 1.0, 2.5, 10.0, 30.0];

type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Default)]
pub struct Counters(Family<Labels, Counter<f64, AtomicU64>>);

impl Counters {
    pub fn add(&self, labels: &[(&'static str, &str)], amount: f64) {
        self.0
            .get_or_create(&labels.iter().map(|(name, value)| (*name, (*value).to_owned())).collect())
            .inc_by(amount);
    }

    /// Starts a series at 0 for each known value, since a series that begins at 1 shows no increase.
    fn with(label: &'static str, values: &[&str]) -> Self {
        let counters = Self::default();
        values.iter().for_each(|value| counters.add(&[(label, value)], 0.0));
        counters
    }
}

pub struct Metrics {
    registry: Registry,
    attempts: Counters,
    escalations: Counters,
    finished: Counters,
    usage: Counters,
    pub errors: Counters,
    pub notifications: Counters,
    pub missed_ticks: Counters,
    pub passes: Histogram,
    pub commits: Arc<Mutex<Latencies>>,
    recoveries: Histogram,
    counter_names: Mutex<HashSet<String>>,
    /// By UID, the last sign of life of runs that have been disrupted and are not running again yet.
    down_since: Mutex<HashMap<String, Instant>>,
}

impl Metrics {
    pub fn new(settings: &Settings, caches: Arc<Caches>, leading: watch::Receiver<bool>) -> Self {
        let mut registry = Registry::with_prefix("agentrun");
        let mut counters = |name: &str, help: &str, counters: Counters| {
            registry.register(name, help, counters.0.clone());
            counters
        };
        let attempts = counters(
            "attempts_ended",
            "Attempts that have ended",
            Counters::with("reason", EndReason::VARIANTS),
        );
        let escalations = counters(
            "escalations",
            "Escalations",
            Counters::with("reason", &Reason::ESCALATIONS.map(Reason::as_str)),
        );
        let finished = Counters::with("phase", &["Succeeded", "Failed", "Cancelled"]);
        let finished = counters("runs_finished", "Runs that have reached a final phase", finished);
        let usage =
            counters("usage", "What agents have reported", Counters::with("counter", &USUAL_COUNTERS));
        let errors = Counters::with("kind", &["AgentRun", "CheckpointStore", "CronAgentRun"]);
        let errors = counters("reconcile_errors", "Passes that the API server has failed", errors);
        let causes = [
            Reason::TooLate,
            Reason::EarlierRunActive,
            Reason::Suspended,
            Reason::QuotaExceeded,
            Reason::RunRefused,
            Reason::NameTaken,
        ];
        let missed_ticks = Counters::with("reason", &causes.map(Reason::as_str));
        let missed_ticks =
            counters("missed_ticks", "Ticks of CronAgentRuns that have got no run", missed_ticks);
        let notifications = counters("notifications", "Tries to deliver a notification", Counters::default());
        for endpoint in &settings.notifications.endpoints {
            for outcome in ["delivered", "failed", "dropped"] {
                notifications.add(&[("endpoint", &endpoint.name), ("outcome", outcome)], 0.0);
            }
        }
        let (passes, recoveries) = (Histogram::new(PASS_BOUNDS), Histogram::new(RECOVERY_BOUNDS));
        registry.register("reconcile_seconds", "How long a pass over a run takes", passes.clone());
        let help = "From a disrupted attempt's last sign of life to the next running agent";
        registry.register("recovery_seconds", help, recoveries.clone());
        let commits = Arc::<Mutex<Latencies>>::default();
        let endpoints = settings.notifications.endpoints.iter().map(|it| it.name.clone()).collect();
        registry.register_collector(Box::new(StateCollector {
            caches,
            leading,
            endpoints,
            commits: commits.clone(),
        }));
        Self {
            registry,
            attempts,
            escalations,
            finished,
            usage,
            errors,
            notifications,
            missed_ticks,
            passes,
            commits,
            recoveries,
            counter_names: Mutex::new(USUAL_COUNTERS.map(String::from).into()),
            down_since: Mutex::default(),
        }
    }

    /// Encodes the metrics in Prometheus's text format, which every scraper and promtool read.
    pub fn encode(&self) -> Result<String, fmt::Error> {
        let mut encoded = String::new();
        text::encode_registry(&mut encoded, &self.registry)?;
        // The library writes OpenMetrics, whose HELP and TYPE lines name a counter without `_total`.
        let counters =
            encoded.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
        Ok(counters.fold(encoded.clone(), |text, name| {
            text.replace(&format!(" {name} "), &format!(" {name}_total "))
        }))
    }

    pub fn note_disruption(&self, uid: &str, silent_for: Duration) {
        let since = Instant::now().checked_sub(silent_for).unwrap_or_else(Instant::now);
        self.down_since.lock().entry(uid.to_owned()).or_insert(since);
    }

    pub fn forget(&self, uid: &str) -> Option<Instant> {
        self.down_since.lock().remove(uid)
    }

    /// Counts a change of status that has been stored.
    pub fn note_change(&self, uid: &str, old: &AgentRunStatus, new: &AgentRunStatus) {
        let reason = new.reason.as_deref().unwrap_or_default();
        match new.phase {
            Some(Phase::Running)
                if new.has_reason(Reason::AgentRunning)
                    && (old.phase, old.attempt) != (new.phase, new.attempt) =>
            {
                self.forget(uid).inspect(|since| self.recoveries.observe(since.elapsed().as_secs_f64()));
            }
            Some(Phase::Running | Phase::Recovering | Phase::Pending) => {}
            _ => drop(self.forget(uid)),
        }
        match new.phase {
            Some(Phase::Escalated) if (old.phase, &old.reason) != (new.phase, &new.reason) => {
                self.escalations.add(&[("reason", reason)], 1.0)
            }
            Some(phase) if phase.is_final() && old.phase != new.phase => {
                self.finished.add(&[("phase", &format!("{phase:?}"))], 1.0)
            }
            _ => {}
        }
        // The attempts and usage in an adopted journal were counted when they happened.
        if old.journal.is_none() {
            return;
        }
        let ended = |status: &AgentRunStatus| {
            status.attempts.iter().rfind(|it| it.ended_at.is_some()).map(|it| it.number)
        };
        for attempt in new.attempts.iter().filter(|it| it.ended_at.is_some() && Some(it.number) > ended(old))
        {
            self.attempts.add(&[("reason", attempt.reason.as_deref().unwrap_or_default())], 1.0);
        }
        for (counter, total) in new.spent.iter().flat_map(|spent| &spent.usage) {
            let before = old.spent.as_ref().and_then(|spent| spent.usage.get(counter)).unwrap_or(&0.0);
            self.usage.add(&[("counter", self.series_of(counter))], (total - before).max(0.0));
        }
    }

    /// The label value for a usage counter: its name, or "other" if the name is unusual or there are too
    /// many.
    fn series_of<'a>(&self, counter: &'a str) -> &'a str {
        let mut names = self.counter_names.lock();
        let is_plain = counter.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c));
        if is_plain && names.len() < MAX_COUNTERS {
            names.insert(counter.to_owned());
        }
        if names.contains(counter) { counter } else { "other" }
    }
}

/// The metrics that are computed at each scrape. A standby reports no runs, so that sums over replicas are
/// right.
struct StateCollector {
    caches: Arc<Caches>,
    leading: watch::Receiver<bool>,
    /// The names of the notification endpoints.
    endpoints: Vec<String>,
    commits: Arc<Mutex<Latencies>>,
}

impl fmt::Debug for StateCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateCollector").finish_non_exhaustive()
    }
}

fn gauge(
    encoder: &mut DescriptorEncoder,
    (name, help): (&str, &str),
    series: impl IntoIterator<Item = (Labels, i64)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series.into_iter().try_for_each(|(labels, value)| match labels.is_empty() {
        true => family.encode_gauge(&value),
        false => family.encode_family(&labels)?.encode_gauge(&value),
    })
}

impl Collector for StateCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let leads = *self.leading.borrow();
        let tally = |label, zeros: &mut dyn Iterator<Item = &str>| -> BTreeMap<Labels, i64> {
            zeros.filter(|_| leads).map(|value| (vec![(label, value.to_owned())], 0)).collect()
        };
        let mut runs = BTreeMap::new();
        let mut stores = tally("ready", &mut ["true", "false"].into_iter());
        let mut pending = tally("endpoint", &mut self.endpoints.iter().map(String::as_str));
        let (now, mut oldest) = (Timestamp::now(), 0);
        for cron in self.caches.crons.state() {
            let Guarded::Readable(cron) = &*cron else { continue };
            for endpoint in cron.status.iter().flat_map(|it| &it.notifications).flat_map(|it| &it.endpoints) {
                pending.entry(vec![("endpoint", endpoint.clone())]).and_modify(|count| *count += 1);
            }
        }
        let cached: Vec<Arc<_>> = if leads { self.caches.runs.state() } else { Vec::new() };
        for run in &cached {
            let RunSummary { phase, reason, awaits_approval_since, owed_to, .. } = &run.summary;
            let phase = phase.unwrap_or(Phase::Pending);
            *runs
                .entry(vec![("phase", format!("{phase:?}")), ("reason", reason.to_string())])
                .or_default() += 1;
            for endpoint in owed_to {
                pending.entry(vec![("endpoint", endpoint.clone())]).and_modify(|count| *count += 1);
            }
            oldest = oldest.max(awaits_approval_since.map_or(0, |since| now.duration_since(since).as_secs()));
        }
        for store in self.caches.stores.state().iter().filter(|_| leads) {
            *stores.entry(vec![("ready", store.readiness().is_ok().to_string())]).or_default() += 1;
        }
        gauge(&mut encoder, ("leader", "1 on the replica that leads."), [(vec![], leads.into())])?;
        gauge(&mut encoder, ("runs", "AgentRuns."), runs)?;
        gauge(&mut encoder, ("stores", "CheckpointStores."), stores)?;
        gauge(&mut encoder, ("notifications_pending", "Notifications that are not delivered yet."), pending)?;
        let help = "How long the run that has waited longest for an approval has waited.";
        gauge(&mut encoder, ("oldest_approval_seconds", help), leads.then_some((vec![], oldest)))?;

        let commits = self.commits.lock().clone();
        let buckets: Vec<_> = latency::BOUNDS.into_iter().chain([f64::MAX]).zip(commits.counts).collect();
        let count = commits.counts.iter().fold(0, |sum: u64, count| sum.saturating_add(*count));
        let help = "How long the store takes for one of a runtime's commits.";
        let mut histogram = encoder.encode_descriptor("commit_seconds", help, None, MetricType::Histogram)?;
        histogram.encode_histogram::<NoLabelSet>(commits.micros as f64 / 1e6, count, &buckets, None)
    }
}
