//! What the operator and the runtime tell each other. Pods outlive an upgrade of the operator, so
//! a field added here needs a default.

mod gateway;
mod lineage;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    api::{AgentRun, Budget, Children, S3Spec},
    journal::{self, Attempt, Damage, Head, Journal, Known, Progress, SlotNumber},
    util::{ambient::Id, latency::Latencies},
};

pub use crate::deprecated::handoff::*;
pub use gateway::*;
pub use lineage::Lineage;

/// The port of the agent's protocol, on loopback.
pub const AGENT_PORT: u16 = 7420;
/// The port of the kubelet's probes, on the pod's address.
pub const PROBE_PORT: u16 = 7421;
/// The path, on `PROBE_PORT`, of the liveness probe that the operator gives the agent.
pub const LIVENESS_PATH: &str = "/agent-may-run";
/// The path, on `PROBE_PORT`, at which the agent's preStop hook notifies the runtime.
/// The journal's id follows.
pub const AGENT_STOPPED_PATH: &str = "/agent-stopped";
/// The text that the preStop hook adds to the agent's termination message.
pub const STOPPED_MARK: &str = "agentrun: stopped by the kubelet";
/// The variable that gives the preStop hook the pod's address, if the template's own hook is an httpGet.
pub const POD_IP_VARIABLE: &str = "AGENTRUN_POD_IP";

/// The variable that tells an agent where its workspace is.
pub const WORKSPACE_VARIABLE: &str = "AGENTRUN_WORKSPACE";

/// The folder of programs that the runtime shares with the agent, read-only.
pub const BIN_FOLDER: &str = "/agentrun/bin";
/// The agent's `agentrun` has only the verbs. A POST to this path, on `AGENT_PORT`, puts the whole program here.
pub const WHOLE_PROGRAM_PATH: &str = "/whole-program";
pub const WHOLE_PROGRAM: &str = "/agentrun/bin/whole/agentrun";
/// The scratch, token, keys, CA and keyring folders are mounted only in the runtime's container.
pub const SCRATCH_FOLDER: &str = "/agentrun/scratch";
pub const TOKEN_FOLDER: &str = "/agentrun/token";
pub const KEYS_FOLDER: &str = "/agentrun/keys";
pub const CA_FOLDER: &str = "/agentrun/ca";
pub const CA_FILE: &str = "ca.crt";
pub const KEYRING_FOLDER: &str = "/agentrun/keyring";
/// The folder shared by the runtime and the container that reads and writes the workspace.
pub const LINK_FOLDER: &str = "/agentrun/link";
pub const LINK_SOCKET: &str = "/agentrun/link/socket";

/// The socket at which the runtime's postStart hook waits.
pub const GATE_SOCKET: &str = "/agentrun/scratch/gate";
/// A file in the scratch folder, which marks that the attempt is bound and that its agent may have started.
pub const OPENED_FILE: &str = "opened";

/// The code that the runtime exits with before it has its agent stopped for a reason that the operator may
/// not know. The pod's status then shows the halt ahead of the agent's exit, with no network call.
pub const HALTED_EXIT_CODE: u8 = 76;

/// The annotation of the Lease that holds a [`Report`].
pub const REPORT_ANNOTATION: &str = "agentrun.dev/report";

/// How often a run's Lease is renewed. Renewals are most of what a running run costs etcd, so that is only every
/// half of the duration where this still leaves 7.5 s for retries, and down to every third otherwise.
pub fn renewal_period(duration: Duration) -> Duration {
    duration.saturating_sub(Duration::from_millis(7500)).clamp(duration / 3, duration / 2)
}

/// What one attempt is to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub run_id: String,
    /// The UID of the AgentRun.
    pub owner: String,
    pub attempt: Attempt,
    pub journal: Known,
    /// Whether `journal.slot` was the last slot, and no process of this attempt has opened the journal since.
    #[serde(default)]
    pub at_end: bool,
    /// The blob that holds `spec.input`, which may be too large for a pod's environment.
    pub input: Option<Id>,
    pub budget: Budget,
    /// When budget.deadline is reached.
    #[serde(default)]
    pub deadline: Option<jiff::Timestamp>,
    #[serde(default)]
    pub progress_timeout_ms: Option<u64>,
    #[serde(default)]
    pub state_version: String,
    #[serde(default)]
    pub keep_checkpoints: Option<u32>,
    /// Whether each commit saves a workspace.
    #[serde(default)]
    pub workspace: bool,
    /// Whether the spec requires outputs, so that the run may go on after a `complete` that lacks one.
    #[serde(default)]
    pub requires_outputs: bool,
    /// The driver adds this, once it has found the run's providers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway: Option<GatewayAssignment>,
    /// Whether the agent is started with `spec.resumeCommand`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uses_resume_command: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub children: Option<Children>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lineage: Option<Lineage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linger_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_lag_ms: Option<u64>,
    /// Whether the attempt holds a place under `spec.concurrency`, which the run's children may need.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub holds_a_place: bool,
    /// Whether an API server will store the outputs. The sidecar sets this itself.
    #[serde(skip)]
    pub on_cluster: bool,
}

impl Assignment {
    /// Builds the assignment for the journal's current attempt, and stores the run's input for it to read.
    pub async fn prepare(run: &AgentRun, journal: &Journal, head: &Head) -> journal::Result<Self> {
        let input = journal.write_input(head, run).await?;
        Ok(Self {
            run_id: run.run_id().to_owned(),
            owner: run.owner_id().to_owned(),
            attempt: head.ledger.attempt,
            journal: head.known(),
            at_end: true,
            input,
            budget: run.spec.budget.clone(),
            deadline: run.deadline(),
            progress_timeout_ms: run
                .spec
                .progress_timeout
                .as_ref()
                .map(|limit| limit.get().as_millis() as u64),
            state_version: run.spec.state_version.clone().unwrap_or_default(),
            keep_checkpoints: run.spec.retention.keep_checkpoints,
            workspace: run.spec.workspace.is_some(),
            requires_outputs: run.spec.outputs.as_ref().is_some_and(|outputs| !outputs.required.is_empty()),
            gateway: None,
            uses_resume_command: !run.spec.resume_command.is_empty() && has_progress(run, head),
            children: run.spec.children.clone(),
            lineage: Lineage::of(run),
            linger_ms: Some(run.spec.linger().as_millis() as u64).filter(|linger| *linger > 0),
            max_lag_ms: Some(run.spec.max_lag().as_millis() as u64).filter(|lag| *lag > 0),
            holds_a_place: run.spec.concurrency.is_some(),
            on_cluster: false,
        })
    }
}

/// Whether an agent's own resume would find anything to go on from. A model's answer counts as a step, but an
/// agent that keeps its conversation in files has nothing until those have been saved.
fn has_progress(run: &AgentRun, Head { progress, ledger, .. }: &Head) -> bool {
    let has_steps = run.spec.gateway.is_none() && progress.steps > 0 && ledger.rewinds.is_empty();
    progress.conversation || progress.checkpoint.is_some() || has_steps
}

/// The runtime's settings in a pod.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SidecarConfig {
    pub assignment: Assignment,
    pub namespace: String,
    pub lease: String,
    pub lease_duration_ms: u64,
    /// For a store on another cloud this has only the prefix, and the runtime gets its `Backend` apart.
    pub s3: S3Spec,
    #[serde(default)]
    pub encrypted: bool,
}

/// Whose log the runtime copies to the store while the agent runs, and how often.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogSettings {
    pub container: String,
    pub interval_ms: u64,
}

/// What the runtime reports to the operator with each renewal of its Lease.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    pub attempt: Attempt,
    /// The highest slot that the runtime knows of.
    pub slot: SlotNumber,
    /// The journal's progress. Absent until the journal is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// The last slot that has changed the ledger, if the attempt may spawn or wait without ending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger_slot: Option<SlotNumber>,
    /// Why calls are waiting for the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<crate::api::Notice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<Damage>,
    /// How long outages of the store have held the attempt up, in whole seconds.
    pub paused_ms: u64,
    /// The agent has made no call for spec.progressTimeout.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hung: bool,
    /// The agent has given its verdict or been told to stop, and has not exited.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lingering: bool,
    /// The kubelet has begun to stop the agent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub agent_stopped: bool,
    /// Only under `spec.durability.maxLag`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lag: Option<LagReport>,
    #[serde(skip_serializing_if = "Latencies::is_empty")]
    pub commits: Latencies,
}

/// Whether a runtime holds work that it has acknowledged and not committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LagReport {
    pub caught_up: bool,
    /// The attempt has a verdict or has been stopped, so that nothing more can lag.
    pub is_over: bool,
    /// How many renewals had succeeded when the report was made. It dates the report with no clock.
    pub renewals: u64,
}
