//! The verbs with which a person steers a run.

use std::process::ExitCode;

use anyhow::{anyhow, bail};
use clap::{Args, Subcommand};

use super::{
    bulk::Bulk,
    exit::{Outcome, verdict},
    flags::{DryRun, Waiting},
    watch,
};
use crate::{
    api::{AgentRun, AgentRunDecisionSpec, DecisionAction, DecisionPhase, ExactIntegers, Phase, status_of},
    inspect::verbs::table,
    remote::{cluster::Cluster, decision},
    terminal,
    user_input::{
        decision::{Answer, Choice, EffectOutcomeArgs, Order},
        name::run_name,
    },
    util::text,
};

/// The least length of a subject that the run's status has cut short.
const CUT_SUBJECT: usize = 250;

#[derive(Subcommand)]
pub enum Verb {
    /// Approve what a run asks
    Approve(AnswerArgs),
    /// Reject what a run asks
    Reject(AnswerArgs),
    /// Send a signal, also before the run waits for it
    Signal(AnswerArgs),
    /// Say whether an effect in doubt has happened
    Resolve {
        #[command(flatten)]
        answering: AnswerArgs,
        #[command(flatten)]
        finding: EffectOutcomeArgs,
    },
    /// Refill the budgets of escalated runs
    Retry(Bulk),
    /// Go back to a checkpoint, after listing the effects since
    Rewind(Rewind),
    /// Stop a run's agent, and start none until it is resumed
    Suspend(Target),
    /// Let a suspended run go on
    Resume(Target),
    /// End runs
    Cancel(Bulk),
}

#[derive(Args)]
pub struct Target {
    #[arg(value_parser = run_name)]
    name: String,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(Args)]
pub struct AnswerArgs {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    answer: Answer,
}

#[derive(Args)]
pub struct Rewind {
    #[command(flatten)]
    target: Target,
    /// The checkpoint's number, or 0 for the beginning
    #[arg(required_unless_present = "to")]
    checkpoint: Option<u64>,
    /// The checkpoint's number, given as a flag
    #[arg(long, value_name = "CHECKPOINT", conflicts_with = "checkpoint")]
    to: Option<u64>,
    /// Do not ask, whatever effects it crosses or if the journal cannot be read
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    dry: DryRun,
    /// Kept in the journal
    #[arg(long)]
    comment: Option<String>,
}

impl Verb {
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        let (AnswerArgs { target, answer }, action) = match self {
            Self::Approve(answering) => (answering, DecisionAction::Approve),
            Self::Reject(answering) => (answering, DecisionAction::Reject),
            Self::Signal(answering) => (answering, DecisionAction::Signal),
            Self::Resolve { answering, finding } => (answering, finding.action()),
            Self::Retry(bulk) => return bulk.run(cluster, DecisionAction::Retry).await,
            Self::Cancel(bulk) => return bulk.run(cluster, DecisionAction::Cancel).await,
            Self::Rewind(rewind) => return rewind.run(cluster).await,
            Self::Suspend(target) => return target.suspend(cluster, true).await,
            Self::Resume(target) => return target.suspend(cluster, false).await,
        };
        target.decide(cluster, &cluster.run(&target.name).await?, answer.to(action), None).await
    }
}

impl Target {
    async fn spec(
        &self,
        cluster: &Cluster,
        run: &AgentRun,
        choice: Choice,
    ) -> anyhow::Result<AgentRunDecisionSpec> {
        if let Some(value) = &choice.value {
            ExactIntegers::OnCluster.check(&value.to_string()).map_err(|why| anyhow!("the value: {why}"))?;
        }
        choice.spec(run, cluster.user().await?).map_err(|why| anyhow!("{}: {why}", self.name))
    }

    async fn decide(
        &self,
        cluster: &Cluster,
        run: &AgentRun,
        choice: Choice,
        effects_seen: Option<u64>,
    ) -> Outcome {
        let spec = self.spec(cluster, run, choice).await?;
        let answered = status_of(run).pending.iter().find(|request| request.id == spec.request);
        let early = spec.key.clone();
        let sent = decision::send(cluster, run, Order { spec, id: None, effects_seen }, false).await?;
        if let Some(request) = answered {
            let subject =
                request.subject.as_ref().map(|subject| format!(": {}", terminal::cell(subject, 1024)));
            terminal::note(&format!("{} {:?}{}", request.kind, request.key, subject.unwrap_or_default()));
            if request
                .subject
                .as_ref()
                .is_some_and(|subject| subject.len() >= CUT_SUBJECT && subject.ends_with("..."))
            {
                terminal::note(&format!(
                    "warning: that is only its start; `show {} {}` prints all of it",
                    self.name,
                    text::shell_word(&request.key)
                ));
            }
        }
        let decision = decision::outcome(cluster, sent, self.waiting.timeout).await?;
        if let Some(key) = early.filter(|_| decision::status(&decision).phase == DecisionPhase::Applied) {
            terminal::note(&format!(
                "The run did not wait for {key:?} yet. The signal is kept until it does."
            ));
        }
        let (message, exit) = verdict(&decision, self.waiting.timeout);
        match (self.waiting.output, exit) {
            (Some(format), _) => format.print(&decision)?,
            (None, None) => terminal::line(&format!("{}: {message}", self.name))?,
            (None, Some(_)) => terminal::note(&format!("error: {}: {message}", self.name)),
        }
        Ok(exit.map_or(ExitCode::SUCCESS, Into::into))
    }

    async fn suspend(&self, cluster: &Cluster, suspend: bool) -> Outcome {
        let patched =
            decision::edit(cluster, &cluster.run(&self.name).await?, serde_json::json!({"suspend": suspend}))
                .await?;
        let done = |run: &AgentRun| {
            let is_settled = |phase: Phase| phase.is_final() || (phase == Phase::Suspended) == suspend;
            self.waiting.timeout.is_zero()
                || (run.metadata.generation >= patched.metadata.generation
                    && watch::is_observed(run)
                    && status_of(run).phase.is_some_and(is_settled))
        };
        let wait = async {
            let run = watch::until(cluster, &patched, done, |_| Ok(())).await?;
            let phase = status_of(&run).phase.unwrap_or(Phase::Pending);
            let message =
                format!("{}: {}, and is {phase:?}", self.name, if suspend { "suspended" } else { "resumed" });
            self.waiting.output.map_or_else(|| terminal::line(&message), |format| format.print(&run))?;
            Ok(ExitCode::SUCCESS)
        };
        watch::within(Some(self.waiting.timeout), wait).await
    }
}

impl Rewind {
    async fn run(self, cluster: &Cluster) -> Outcome {
        let (run, number) =
            (cluster.run(&self.target.name).await?, self.checkpoint.or(self.to).unwrap_or_default());
        let mut effects_seen = None;
        let needs_confirmation = match cluster.reader(&run).await {
            Ok(reader) => {
                // --yes agrees to whatever is crossed. Without it, only what is listed may be.
                effects_seen = (!self.yes).then(|| reader.history.head.effects_mark());
                let effects = reader.effects_since(number)?;
                match effects.len() {
                    0 => terminal::note(&format!("No effect has happened since checkpoint {number}.")),
                    _ => {
                        let message = "These effects stay as they are, and are replayed if the agent asks for them again:";
                        let listing = format!("{message}\n{}", table(&effects));
                        if self.target.waiting.output.is_some() {
                            terminal::note(&listing)
                        } else {
                            terminal::print(&listing)?
                        }
                    }
                }
                !effects.is_empty()
            }
            Err(error) if self.yes => {
                terminal::note(&format!("warning: cannot list the effects that this crosses: {error:#}"));
                false
            }
            Err(error) => {
                return Err(
                    error.context("cannot list the effects that this crosses; --yes rewinds all the same")
                );
            }
        };
        let choice =
            Choice { checkpoint: Some(number), comment: self.comment, ..Choice::new(DecisionAction::Rewind) };
        if self.dry.is_set() {
            if !self.dry.is_local() {
                decision::send(cluster, &run, self.target.spec(cluster, &run, choice).await?.into(), true)
                    .await?;
            }
            terminal::note(&format!(
                "{}: would rewind to checkpoint {number}{}",
                self.target.name,
                self.dry.suffix()
            ));
            return Ok(ExitCode::SUCCESS);
        }
        if needs_confirmation
            && !self.yes
            && !terminal::confirm(
                &format!("Rewind {} to checkpoint {number}?", self.target.name),
                "the rewind crosses effects",
            )?
        {
            bail!("nothing was rewound");
        }
        self.target.decide(cluster, &run, choice, effects_seen).await
    }
}
