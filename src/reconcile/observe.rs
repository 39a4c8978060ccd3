//! Gathers the observations that the plan needs, from the caches or afresh.

use std::{borrow::Borrow, ops::ControlFlow, time::Duration};

use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::ResourceExt;

use super::{
    cluster::{Cached, Cluster},
    family::cached_family,
    journal_actions,
    pass::Pass,
    run_lease,
};
use crate::{
    api::{
        AgentRun,
        names::{NAME_ANNOTATION, RUN_LABEL, UID_ANNOTATION},
        status_of,
    },
    journal::{Cause, EndReason},
    k8s::{ApiError, belongs_to},
    lease::heartbeat_of,
    plan::{AgentState, JournalState, LeaseState, Observed, PodView, stopped_by_kubelet},
    pod,
};

/// How long a pod may seem to be stuck behind a sidecar that has restarted, before it is replaced.
const UNPROBED_LIMIT: Duration = Duration::from_secs(20);

impl<C: Cluster> Pass<C> {
    /// Begins a pass from the caches alone, which is enough for a run that has nothing to do.
    pub async fn from_caches(cluster: C, run: AgentRun) -> Self {
        let Cached { store, lease, pods, mut decisions, queue } = cluster.cached(&run);
        // Timestamps have whole seconds. Within one, a lower resource version came first.
        decisions.sort_by_cached_key(|decision| {
            (
                decision.creation_timestamp(),
                decision.resource_version().map(|version| (version.len(), version)),
            )
        });
        let memory = cluster.memory();
        let head = memory.heads.lock().get(run.owner_id()).cloned();
        let seen = Observed {
            in_sight_for: memory.connectivity.since().map(|since| since.elapsed()).unwrap_or_default(),
            decisions,
            place: queue,
            family: cached_family(&cluster, &run),
            ..Observed::new(
                false,
                store,
                head.map_or(JournalState::Unread, JournalState::Read),
                LeaseState::Free,
            )
        };
        let mut pass = Self { cluster, run, seen, lease: None, journal: None };
        pass.note_lease(lease);
        pass.note_pods(&pods).await;
        pass
    }

    /// Reads the run's state from the API server and the store, and breaks if the run is gone. The journal is
    /// read last: the Lease's compare-and-swap then catches whatever has happened since the pods were listed.
    pub(super) async fn observe_afresh(&mut self) -> Result<ControlFlow<()>, ApiError> {
        let (name, lease_name) = (self.run.name_any(), self.run.lease_name());
        let (run, lease) =
            tokio::try_join!(self.cluster.get_run(&name), self.cluster.get_lease(&lease_name))?;
        match run {
            Some(run) if run.owner_id() == self.run.owner_id() => self.run = run,
            _ => return Ok(ControlFlow::Break(())),
        }
        let pods = self.cluster.list_pods(&lease_name).await?;
        self.note_lease(lease);
        self.note_pods(&pods).await;
        self.seen.place = self.cluster.queue_position(&self.run).await?;
        for cached in std::mem::take(&mut self.seen.decisions) {
            let decision = self.cluster.get_decision(&cached.name_any()).await?;
            self.seen.decisions.extend(decision.filter(|it| it.is_pending() && it.uid() == cached.uid()));
        }
        self.observe_parent().await?;
        self.read_journal().await;
        self.seen.live = true;
        Ok(ControlFlow::Continue(()))
    }

    /// Reads the journal's head. An existing journal is read even while its store is not Ready, since it may
    /// be needed to end an attempt.
    async fn read_journal(&mut self) {
        let opened = match (&self.seen.store, self.seen.known(&self.run)) {
            (Err(not_ready), None) => Err(not_ready.clone()),
            _ => self.cluster.open_journal(&self.run).await,
        };
        match opened {
            Ok(journal) => {
                journal_actions::read(&self.run, self.journal.insert(journal), &mut self.seen).await
            }
            Err(notice) => {
                (self.seen.journal, self.seen.input_differs) = (JournalState::Unavailable(notice), false)
            }
        }
    }

    pub(super) fn note_lease(&mut self, lease: Option<Lease>) {
        self.seen.lease = lease.as_ref().map_or(LeaseState::Free, |lease| self.lease_state(lease));
        self.lease = lease;
    }

    fn lease_state(&self, lease: &Lease) -> LeaseState {
        let (name, uid) = (lease.annotations().get(NAME_ANNOTATION), lease.annotations().get(UID_ANNOTATION));
        let (Some(name), Some(uid), true) = (name, uid, lease.labels().contains_key(RUN_LABEL)) else {
            return LeaseState::Foreign;
        };
        if uid == self.run.owner_id() {
            let (memory, key) = (self.cluster.memory(), lease.uid().unwrap_or_default());
            let silence = memory.stopwatches.unchanged_for(&key, heartbeat_of(lease), &memory.connectivity);
            LeaseState::Own(run_lease::view(lease, silence))
        } else if self.cluster.has_run(name, uid) {
            LeaseState::Taken { by: name.clone() }
        } else {
            LeaseState::Free
        }
    }

    /// Whether the Lease shows that all work of this pod's agent, which has exited, is committed.
    async fn has_caught_up(&self, pod: &PodView) -> bool {
        let lag_in = |lease: &Lease| {
            run_lease::view(lease, Duration::ZERO).report.filter(|report| report.attempt == pod.attempt)?.lag
        };
        let Some(lag) = self.lease.as_ref().and_then(lag_in) else { return false };
        let (exits, run) = (&self.cluster.memory().exits, self.run.owner_id());
        let noted = exits.lock().get(run).filter(|(attempt, _)| *attempt == pod.attempt).map(|(_, at)| *at);
        // The report after the one that is there at the exit may have been made before it. The next cannot.
        if lag.caught_up
            && (lag.is_over || noted.is_some_and(|at_exit| lag.renewals >= at_exit.saturating_add(2)))
        {
            return true;
        }
        if noted.is_none()
            && let Ok(Some(lease)) = self.cluster.get_lease(&self.run.lease_name()).await
            && let Some(now) = lag_in(&lease)
        {
            exits.lock().insert(run.to_owned(), (pod.attempt, now.renewals));
        }
        false
    }

    async fn note_pods(&mut self, pods: &[impl Borrow<Pod>]) {
        (self.seen.pods, self.seen.strangers) = (Vec::new(), Vec::new());
        for pod in pods {
            self.note_pod(pod.borrow()).await;
        }
    }

    pub(super) async fn note_pod(&mut self, pod: &Pod) {
        let (memory, mut view) = (self.cluster.memory(), pod::view::of(pod));
        if !belongs_to(&self.run, pod) {
            return self.seen.strangers.push(view);
        }
        if let Some(running) = pod::view::awaiting_flush(pod, &view)
            && !self.has_caught_up(&view).await
        {
            view.agent = running;
        }
        // The preStop hook marks a stop, unless it could not run, as on an overloaded node.
        let status = status_of(&self.run);
        let is_open =
            status.attempts.iter().all(|shown| shown.number != view.attempt.0 || shown.ended_at.is_none());
        if matches!(&view.agent, AgentState::Exited(exit) if exit.reason == EndReason::Completed)
            && is_open
            && pod::view::has_own_probe(pod)
            && self.cluster.has_stop_event(pod, &view.telling_container).await
        {
            view.agent = AgentState::Exited(Cause { exit_code: Some(0), ..stopped_by_kubelet() });
        }
        let is_starting = view.agent == AgentState::NotStarted && view.deleting.is_none();
        if let Some(node) = view.node.as_ref().filter(|_| is_starting) {
            let unprobed = pod::unprobed_sidecar(pod);
            // The time starts anew when a sidecar may have been left unprobed.
            let state = format!("{node} {}", unprobed.unwrap_or_default());
            let bound_for = memory.stopwatches.unchanged_for(&view.uid, state, &memory.connectivity);
            if let Some(sidecar) = unprobed.filter(|_| bound_for >= UNPROBED_LIMIT) {
                let why = format!(
                    "the kubelet started no more containers after the sidecar {sidecar} had restarted"
                );
                view.interruption.get_or_insert(Cause::new(EndReason::RuntimeStopped, why));
            }
            if pod.status.as_ref().is_none_or(|status| status.start_time.is_none()) {
                view.ignored_for = Some(bound_for);
            } else if !matches!(&self.seen.lease, LeaseState::Own(lease) if lease.report.is_some()) {
                self.cluster.diagnose_slow_start(pod, &mut view, bound_for).await;
            }
        }
        self.seen.pods.push(view);
    }
}
