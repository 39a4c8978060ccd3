//! Safeguards that a test takes out, from outside the product, to see them missed.

use agentrun::api::{AgentRun, Phase};

use crate::{
    program,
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
            Self::WriteId | Self::Intent => theme == Theme::Storm,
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
            _ => {}
        }
        run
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
