//! Sends a decision, and waits for what comes of it.

use std::time::Duration;

use kube::{
    Resource, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::cluster::Cluster;
use crate::{
    api::{
        AgentRun, AgentRunDecision, AgentRunDecisionStatus, DecisionPhase, Phase,
        names::{RUN_LABEL, stem},
        status_of,
    },
    k8s::{ApiError, call},
    user_input::decision::Order,
};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const STATUS_LAG: Duration = Duration::from_secs(10);

/// Creates the AgentRunDecision. The run owns the object, so it is deleted with the run; the journal keeps
/// the decision.
pub async fn send(
    cluster: &Cluster,
    run: &AgentRun,
    order: Order,
    dry_run: bool,
) -> Result<AgentRunDecision, ApiError> {
    let (id, mut decision) = (order.id, order.into_object());
    let action = decision.spec.action.to_string().to_lowercase();
    let prefix = format!("{}-{action}-", stem(&run.name_any(), 40));
    match id {
        Some(id) => decision.metadata.name = Some(prefix + &id.short(8)),
        None => decision.metadata.generate_name = Some(prefix),
    }
    decision.metadata.owner_references = run.owner_ref(&()).map(|owner| vec![owner]);
    decision.labels_mut().insert(RUN_LABEL.into(), run.label());
    let decisions = cluster.api::<AgentRunDecision>(run.namespace_name());
    match call(decisions.create(&PostParams { dry_run, field_manager: None }, &decision)).await {
        // It has been sent before, and the reply was lost.
        Err(error) if error.code() == Some(409) && id.is_some() => {
            Some(call(decisions.get(&decision.name_any())).await?)
                .filter(|sent| sent.spec.by == decision.spec.by)
                .ok_or(error)
        }
        created => created,
    }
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

/// Merges `fields` into the spec of a run that has not finished.
pub async fn edit(cluster: &Cluster, run: &AgentRun, fields: Value) -> anyhow::Result<AgentRun> {
    let phase = status_of(run).phase.filter(|phase| phase.is_final());
    anyhow::ensure!(phase.is_none(), "the run {} has finished", run.name_any());
    let patch = Patch::Merge(json!({"metadata": {"uid": run.uid()}, "spec": fields}));
    // Flux reverts whatever a manager whose name begins with kubectl has set.
    let params = PatchParams { field_manager: Some("agentrun".into()), ..PatchParams::default() };
    Ok(call(cluster.api(run.namespace_name()).patch(&run.name_any(), &params, &patch)).await?)
}
