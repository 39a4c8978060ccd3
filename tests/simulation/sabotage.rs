//! Safeguards that a test takes out, from outside the product, to see them missed.

use std::time::Duration;

use agentrun::api::{AgentRun, Phase, ToolKind};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    program::{self, Op},
    settings::{Settings, Theme},
    tally::Fault,
    world::World,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// The store lets a runtime write over a claim.
    Fence,
    /// Every write has the same id.
    WriteId,
    /// The store acknowledges a slot of intents, and does not keep it.
    Intent,
    /// The store lists no run of a tree.
    TreeCount,
    /// A child never learns that its parent is cancelled.
    ParentsEnd,
    /// A parent sees its failed children as succeeded.
    ChildsResult,
    /// A parent keeps its place in the queue while it waits.
    Place,
    /// A fork's spec is stored with every effect to be repeated.
    Repeat,
    /// The runtime is asked for the first message each time.
    MessageNumber,
    /// A spec is stored without `waitFor`.
    WaitFor,
    /// A schedule's status is stored without its count of missed ticks.
    MissedCount,
    /// A schedule's status is forgotten, and with it the ticks whose runs have been pruned.
    SettledTicks,
    /// A schedule is stored with a zone that has no summer time.
    SummerTime,
    /// A pod is stored with the runtime's mounts in the agent's container too.
    Mounts,
    /// A spec is stored with every tool as `repeatable`.
    OnceRule,
    /// A spec is stored with no tool that needs an approval.
    ApprovalRule,
    /// A spec is stored with a `maxLag` of a minute.
    LagLimit,
    /// A runtime that restarts finds no sign that it has had an agent.
    OpenedFile,
    /// A pod is stored without the annotation that makes the operator wait for its flush.
    LagsAnnotation,
}

impl Sabotage {
    /// Whether a history is worth playing to see it missed.
    pub fn may_show(self, settings: &Settings) -> bool {
        let (theme, spec) = (settings.theme, &settings.spec);
        let fan = program::fan_of(&settings.program).filter(|_| theme == Theme::Children);
        match self {
            Self::Fence => {
                let may_stall =
                    [Fault::NodePause, Fault::CutFromBoth].iter().all(|it| settings.faults.contains(it));
                theme == Theme::Storm && may_stall && settings.longest >= 20_000
            }
            Self::OnceRule | Self::ApprovalRule => theme == Theme::Gateway,
            Self::LagLimit => theme == Theme::Lag && settings.max_lag < Some(Duration::from_secs(1)),
            Self::OpenedFile => {
                theme == Theme::Lag
                    && settings.faults.contains(&Fault::RuntimeCrash)
                    && settings.after_write_chance > 2
            }
            Self::LagsAnnotation => {
                theme == Theme::Lag
                    && settings.storm.as_secs() > 35
                    && matches!(settings.program.last(), Some(Op::Burst(_)))
            }
            Self::WriteId | Self::Intent | Self::Mounts => theme == Theme::Storm,
            Self::TreeCount => fan.is_some_and(|fan| fan.nesting > 0) && spec["children"]["max"] == 3,
            Self::ParentsEnd => fan.is_some_and(|fan| fan.doomed),
            Self::ChildsResult => fan.is_some(),
            Self::Place => fan.is_some() && spec["concurrency"]["limit"] == 1,
            Self::Repeat => theme == Theme::Fork,
            Self::MessageNumber | Self::WaitFor => theme == Theme::Conversation,
            Self::MissedCount | Self::SettledTicks | Self::SummerTime => theme == Theme::Schedule,
        }
    }
}

impl World {
    /// What the API server stores of a new run.
    pub fn as_stored(&self, mut run: AgentRun) -> AgentRun {
        match (self.sabotage, &mut run.spec.fork_from) {
            (Some(Sabotage::Repeat), Some(from)) => from.repeat = vec!["*".into()],
            (Some(Sabotage::WaitFor), _) => run.spec.wait_for = None,
            (Some(Sabotage::LagLimit), _) => {
                run.spec.durability = serde_json::from_value(json!({"maxLag": "1m"})).unwrap();
            }
            _ => {}
        }
        for rule in run.spec.gateway.iter_mut().flat_map(|gateway| &mut gateway.tools) {
            match self.sabotage {
                Some(Sabotage::OnceRule) => rule.kind = ToolKind::Repeatable,
                Some(Sabotage::ApprovalRule) => (rule.approval, rule.on_reject) = Default::default(),
                _ => {}
            }
        }
        run
    }

    /// What the API server stores of a new pod.
    pub fn as_admitted(&self, mut pod: Pod) -> Pod {
        if let Some(spec) = pod.spec.as_mut().filter(|_| self.suffers(Sabotage::Mounts)) {
            spec.containers[0].volume_mounts =
                spec.init_containers.as_ref().unwrap()[0].volume_mounts.clone();
        }
        if self.suffers(Sabotage::LagsAnnotation) {
            pod.annotations_mut().remove("agentrun.dev/lags");
        }
        pod
    }

    /// What the passes of a run's parent and children see of it.
    pub fn as_seen_by_kin(&self, run: &AgentRun) -> AgentRun {
        let mut run = run.clone();
        if let Some(phase) = run.status.as_mut().and_then(|status| status.phase.as_mut()) {
            *phase = match (self.sabotage, *phase) {
                (Some(Sabotage::ParentsEnd), Phase::Cancelled) if run.metadata.owner_references.is_none() => {
                    Phase::Running
                }
                (Some(Sabotage::ChildsResult), Phase::Failed) => Phase::Succeeded,
                (_, phase) => phase,
            };
        }
        run
    }
}
