//! `agentrun rehearse`: runs an agent, then again with a kill at each commit, and reports what differs.
//!
//! | Module | Job |
//! |---|---|
//! | `run`, `driving` | Make one run, with local mode's own driver. `answers` and `clock` get it past its waits |
//! | `commits`, `calls`, `model_calls`, `files` | Watch that run from outside, and write its `trace` |
//! | `resumes` | Finds where a run's attempts contradict each other |
//! | `facts` | Finds where a killed run differs from runs with no kill |
//! | `test`, `script` | `agentrun test`, which makes one such run, with crashes at named steps |
//!
//! A kill point is a slot of the journal, whatever wrote it. So only `calls` and its `fields` know the agent
//! protocol, and only `model_calls` the gateway.

mod advice;
mod answers;
mod calls;
mod clock;
mod commits;
mod driving;
mod facts;
mod fields;
mod files;
mod kill;
mod model_calls;
mod options;
mod report;
mod resumes;
mod run;
mod script;
mod test;
mod trace;

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use anyhow::{anyhow, ensure};
use tokio::time::Instant;

use self::{
    facts::{Baseline, Facts},
    report::{Difference, Report, Topic},
    run::{Outcome, Runner},
    trace::{Kind, Trace},
};
use super::{LocalRunRequest, report::say};
use crate::util::{process, text};

pub use answers::{Answer, Answers, KeyPattern};
pub use kill::{Kill, Selection};
pub use options::Options;
pub use script::Moment;
pub use test::test;

const DIFFERENT: u8 = 3;
/// How often a difference between runs must recur, each time beside a new run with no kill, before it is
/// reported. A branch on a coin toss is then mistaken for a fault about once in a thousand trials.
const CONFIRMATIONS: usize = 4;
/// The number of confirmations once a difference has been reported, so that the rehearsal fails anyway.
const LATER_CONFIRMATIONS: usize = 2;

struct Rehearsal {
    runner: Runner,
    report: Report,
    first: Trace,
    baseline: Baseline,
    /// How many trials ended before they came to their kill.
    short_trials: usize,
    /// The effects that a kill has cut short.
    guessed: BTreeSet<String>,
}

pub async fn rehearse(request: LocalRunRequest, options: Options) -> anyhow::Result<ExitCode> {
    let interrupted = process::termination()?;
    let runner = Runner::new(request, options)?;
    say("warning: a rehearsal runs the agent many times, and its effects really happen each time");
    if runner.options.dir.is_some() {
        say(&format!("the runs are kept in {}", runner.runs_folder().display()));
    }
    tokio::select! {
        code = async { Rehearsal::begin(runner).await?.try_kills().await } => code,
        () = interrupted => {
            say("interrupted; the rehearsal is not complete");
            Ok(ExitCode::from(130))
        }
    }
}

impl Rehearsal {
    /// Makes the first run.
    async fn begin(mut runner: Runner) -> anyhow::Result<Self> {
        say("the first run, with no kill");
        let began = Instant::now();
        let Outcome { trace, facts, cut_short } = runner.run(None).await?;
        let seconds = 10 * began.elapsed().as_secs() + 60;
        runner.options.timeout.get_or_insert(Duration::from_secs(seconds));
        for root in cut_short {
            let (root, most) = (root.display(), files::MAX_ENTRIES);
            say(&format!(
                "warning: only the top {most} entries of {root} are watched; --ignore-file makes room"
            ));
        }
        runner.tape.end_first_run();
        let mut report = Report::new(runner.options.ignored_outputs.clone());
        resumes::check(&trace, None).into_iter().for_each(|difference| report.add(difference, None));
        let first = facts.map_err(|why| anyhow!("the first run did not succeed: {why}"))?;
        if !trace.records_anything() {
            let what = "the agent records no step, effect, checkpoint or wait, so any kill makes it do all of its \
                        work again.";
            let advice = "Put its work in steps and its side effects in effects, save checkpoints, or set gateway.resume.";
            report.add(
                Difference {
                    topic: Topic(Kind::Run, String::new()),
                    what: what.into(),
                    advice: advice.into(),
                },
                None,
            );
        }
        let baseline = Baseline { first, later: Vec::new() };
        Ok(Self { runner, report, first: trace, baseline, short_trials: 0, guessed: BTreeSet::new() })
    }

    async fn try_kills(mut self) -> anyhow::Result<ExitCode> {
        let (commits, selection) = (self.first.commits, &self.runner.options.selection);
        let (kills, points) = (selection.choose(commits)?, kill::all(commits).len());
        let how = match selection {
            Selection::Sample { size, seed } => format!(", chosen by --sample {size} --seed {seed}"),
            _ => String::new(),
        };
        say(&format!("it made {commits} commits; trying {} of {points} kills{how}", kills.len()));
        clock::next_second().await;
        for (number, kill) in (1..).zip(&kills) {
            say(&format!("trial {number} of {}: --kill {kill}", kills.len()));
            self.try_kill(*kill).await?;
        }
        self.print_warnings();
        let found = match self.report.count() {
            0 => "No difference".into(),
            1 => "1 difference".into(),
            count => format!("{count} differences"),
        };
        let (tried, runs) = (kills.len(), self.runner.runs);
        report::print(&format!(
            "{found} after {tried} of {points} kills{how}. The agent was run {runs} times."
        ));
        Ok(if self.report.count() == 0 { ExitCode::SUCCESS } else { ExitCode::from(DIFFERENT) })
    }

    /// Runs one trial, and reports the differences from the baseline that repeated runs confirm.
    async fn try_kill(&mut self, kill: Kill) -> anyhow::Result<()> {
        let rounds = if self.report.count() == 0 { CONFIRMATIONS } else { LATER_CONFIRMATIONS };
        let Some((trace, facts)) = self.killed_run(kill).await? else { return Ok(()) };
        self.short_trials += usize::from(trace.killed.as_ref().is_some_and(|(actual, _)| *actual != kill));
        let mut suspects = self.baseline.suspects(&facts);
        suspects.retain(|fact| fact.is_wanted_by(&self.report) && !fact.is_excused_by(&trace));
        for round in 0..rounds {
            if suspects.is_empty() {
                return Ok(());
            } else if round == 0 {
                say("  it differs from the first run; running both ways again to rule out chance");
            }
            self.plain_run().await?;
            self.baseline.narrow(&mut suspects, &facts);
            if self.baseline.is_unsettled(&suspects) {
                self.plain_run().await?;
                self.baseline.narrow(&mut suspects, &facts);
            }
            if !suspects.is_empty() {
                let Some((_, again)) = self.killed_run(kill).await? else { return Ok(()) };
                self.baseline.narrow(&mut suspects, &again);
            }
        }
        for fact in suspects {
            if fact.is_wanted_by(&self.report) {
                self.report.add(self.baseline.difference(&fact, &facts), trace.killed.as_ref());
            }
        }
        Ok(())
    }

    async fn plain_run(&mut self) -> anyhow::Result<()> {
        let facts = self.runner.run(None).await?.facts;
        self.baseline.later.push(facts.map_err(cannot_repeat)?);
        Ok(())
    }

    /// Makes a run with `kill`, and reports where its attempts contradict each other. `None` if the run did
    /// not succeed.
    async fn killed_run(&mut self, kill: Kill) -> anyhow::Result<Option<(Trace, Facts)>> {
        let Outcome { trace, facts, .. } = self.runner.run(Some(kill)).await?;
        self.guessed.extend(trace.guessed.iter().cloned());
        let differences = resumes::check(&trace, Some(&self.first));
        let is_explained = differences.iter().any(|it| !matches!(it.topic.0, Kind::Output | Kind::File));
        ensure!(trace.killed.is_some() || facts.is_err(), "the run ended with no commit to kill it at");
        differences.into_iter().for_each(|difference| self.report.add(difference, trace.killed.as_ref()));
        match (facts, &trace.killed) {
            (Ok(facts), _) => return Ok(Some((trace, facts))),
            (Err(why), None) => return Err(cannot_repeat(why)),
            (Err(_), Some(_)) if is_explained => {}
            (Err(why), Some(killed)) => {
                let topic = Topic::of_shape(Kind::Run, why.lines().next().unwrap_or_default());
                if self.report.wants(&topic) {
                    // The cause may be what earlier runs have left behind, and not the kill.
                    self.plain_run().await?;
                }
                let what = format!("the run does not succeed: {why}");
                let advice = "The agent must be able to go on from its input, its last checkpoint, its workspace and \
                              the results of its steps, whatever the killed attempt has left behind. --verbose shows \
                              its output.";
                self.report.add(Difference { topic, what, advice: advice.into() }, Some(killed));
            }
        }
        Ok(None)
    }

    /// Warns of whatever could not be rehearsed or compared as it was asked for.
    fn print_warnings(&self) {
        if self.short_trials > 0 {
            say(&format!(
                "warning: {} trials had fewer commits than the first run, and were killed at their end instead. \
                 If the first run changed what the agent finds, put that back with --reset CMD",
                self.short_trials
            ));
        }
        for key in &self.guessed {
            let word = text::shell_word(key);
            say(&format!(
                "warning: a kill cut the effect {key:?} short, so files and the ledger were not compared there. It was run again, \
                 unless --applied {word} says otherwise"
            ));
        }
        if let Some(key) = self.first.dated.as_ref().filter(|_| !clock::mentions_today(self.runner.input())) {
            say(&format!(
                "warning: {key:?} has today's date in its key or input. If that comes from the clock, it will not \
                 replay after midnight; read the date inside a step"
            ));
        }
        if let paid @ 1.. = self.runner.tape.later_answers() {
            say(&format!(
                "warning: {paid} requests of later runs differed from those of the first, and went to the provider"
            ));
        }
        for name in &self.runner.foreign_files {
            say(&format!("warning: {name:?} changes with no agent running, so it was not compared"));
        }
        for flag in self.runner.options.answers.unused() {
            say(&format!("warning: nothing was answered by {flag}"));
        }
    }
}

fn cannot_repeat(why: String) -> anyhow::Error {
    anyhow!(
        "a later run did not succeed, with no kill: {why}\nEach run starts from the beginning. If one leaves \
         something behind that stops the next, undo that with --reset CMD"
    )
}
