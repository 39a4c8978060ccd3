//! Sends a decision, and waits for what comes of it.

use std::time::Duration;

use kube::{
    Resource, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::json;
use tokio::time::Instant;

use super::{
    cluster::{Cluster, status_of},
    exit::Exit,
};
use crate::{
    api::{
        AgentRun, AgentRunDecision, AgentRunDecisionSpec, AgentRunDecisionStatus, DecisionPhase, Phase,
        names::{RUN_LABEL, stem},
    },
    k8s::{ApiError, call},
    util::text,
};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const STATUS_LAG: Duration = Duration::from_secs(10);

/// Creates the AgentRunDecision. The run owns the object, so it is deleted with the run; the journal keeps
/// the decision.
pub async fn send(
    cluster: &Cluster,
    run: &AgentRun,
    spec: AgentRunDecisionSpec,
    dry_run: bool,
) -> Result<AgentRunDecision, ApiError> {
    let mut decision = AgentRunDecision { metadata: Default::default(), spec, status: None };
    let action = decision.spec.action.to_string().to_lowercase();
    decision.metadata.generate_name = Some(format!("{}-{action}-", stem(&run.name_any(), 40)));
    decision.metadata.owner_references = run.owner_ref(&()).map(|owner| vec![owner]);
    decision.labels_mut().insert(RUN_LABEL.into(), run.label());
    call(cluster.api(run.namespace_name()).create(&PostParams { dry_run, field_manager: None }, &decision))
        .await
}

/// Polls the decision until it is settled, and returns it. It is still Pending if `timeout` runs out.
pub async fn outcome(
    cluster: &Cluster,
    mut decision: AgentRunDecision,
    timeout: Duration,
) -> Result<AgentRunDecision, ApiError> {
    let decisions = cluster.api::<AgentRunDecision>(&decision.namespace().unwrap_or_default());
    let (deadline, mut pause) = (Instant::now() + timeout, FIRST_PAUSE);
    while decision.is_pending() && Instant::now() < deadline {
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
        match call(decisions.get(&decision.name_any())).await {
            Ok(now) => decision = now,
            Err(error) if matches!(error.code(), Some(401 | 403 | 404)) => return Err(error),
            Err(_) => {}
        }
    }
    if status(&decision).phase == DecisionPhase::Applied {
        let _ = tokio::time::timeout(STATUS_LAG, wait_for_status(cluster, &decision)).await;
    }
    Ok(decision)
}

/// Waits until the run's status reflects the decision. Before that, the next command would see the old
/// escalation and use the old token.
async fn wait_for_status(cluster: &Cluster, decision: &AgentRunDecision) {
    let (namespace, spec) = (decision.namespace().unwrap_or_default(), &decision.spec);
    while let Ok(run) = cluster.run_in(&namespace, &spec.run_ref.name).await {
        let status = status_of(&run);
        let is_offered = status.decision_token.as_ref() == Some(&spec.request)
            || status.pending.iter().any(|request| request.id == spec.request);
        if !is_offered || status.phase.is_some_and(Phase::is_final) {
            return;
        }
        tokio::time::sleep(FIRST_PAUSE * 2).await;
    }
}

pub fn status(decision: &AgentRunDecision) -> AgentRunDecisionStatus {
    decision.status.clone().unwrap_or_default()
}

pub async fn suspend(cluster: &Cluster, run: &AgentRun, suspend: bool) -> anyhow::Result<AgentRun> {
    let phase = status_of(run).phase.filter(|phase| phase.is_final());
    anyhow::ensure!(phase.is_none(), "the run {} has finished", run.name_any());
    let patch = Patch::Merge(json!({"metadata": {"uid": run.uid()}, "spec": {"suspend": suspend}}));
    // Flux reverts whatever a manager whose name begins with kubectl has set.
    let params = PatchParams { field_manager: Some("agentrun".into()), ..PatchParams::default() };
    Ok(call(cluster.api(run.namespace_name()).patch(&run.name_any(), &params, &patch)).await?)
}

/// A decision's outcome in words, and the exit code if the outcome is not a success.
pub fn verdict(decision: &AgentRunDecision, timeout: Duration) -> (String, Option<Exit>) {
    let (status, action) = (status(decision), decision.spec.action);
    match status.phase {
        DecisionPhase::Applied => (format!("{action} applied"), None),
        DecisionPhase::Refused => (
            format!("{action} refused as {}: {}", status.reason, text::printable(&status.message)),
            Some(Exit::Refused),
        ),
        DecisionPhase::Pending if timeout.is_zero() => {
            (format!("{action} sent as {}", decision.name_any()), None)
        }
        DecisionPhase::Pending => {
            let message = format!(
                "{action} is still pending as {}, and acts when the operator can take it up",
                decision.name_any()
            );
            (message, Some(Exit::TimedOut))
        }
    }
}
