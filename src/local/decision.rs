//! A person's decision about a local run.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{Folder, driver::Driver, report::say};
use crate::{
    api::{
        AgentRun, AgentRunDecision, AgentRunDecisionStatus, DecisionAction, DecisionPhase, Phase, Reason,
        status_of,
    },
    handoff::Lineage,
    inspect::verbs::print_reply,
    user_input::decision::{Choice, MessageArgs, Order},
    util::ambient::{Ambient, System},
};

const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// How long to wait for a decision to be applied. This exceeds the agent's default grace period, which a
/// Cancel may have to wait for.
const DECISION_TIMEOUT: Duration = Duration::from_secs(60);

/// The name of the person at this machine.
pub(super) fn user() -> String {
    let user = ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    user.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}

/// Writes the decision to the run's folder, where the run's driver picks it up.
pub(super) fn send(choice: Choice, run: &AgentRun, folder: &Folder) -> anyhow::Result<AgentRunDecision> {
    send_order(choice.spec(run, user()).map_err(|why| anyhow!(why))?.into(), folder)
}

/// A decision with the UID of one that the journal has is confirmed, and not applied again.
fn send_order(order: Order, folder: &Folder) -> anyhow::Result<AgentRunDecision> {
    let (uid, mut decision) = (order.id.unwrap_or_else(|| System.random_id()), order.into_object());
    // The name starts with the time, so that decisions sort by age.
    decision.metadata.name = Some(format!("{:017}-{}", Timestamp::now().as_microsecond(), uid.short(4)));
    decision.metadata.uid = Some(uid.to_string());
    folder.save_decision(&decision).map(|()| decision)
}

/// The outcome of a decision, or `None` while it is pending. A settled decision's file is removed.
pub(super) fn outcome(sent: &AgentRunDecision, folder: &Folder) -> Option<anyhow::Result<String>> {
    let stored = folder.decisions().into_iter().find(|decision| decision.metadata.name == sent.metadata.name);
    let Some(stored) = stored else { return Some(Err(anyhow!("the run was started afresh"))) };
    let status = stored.status.filter(|status| status.phase != DecisionPhase::Pending)?;
    folder.remove_decision(sent);
    Some(match status.phase {
        DecisionPhase::Applied => Ok(format!("applied: {}", status.message)),
        _ => Err(Refusal { reason: status.reason, message: status.message }.into()),
    })
}

#[derive(Debug, thiserror::Error)]
#[error("refused as {reason}: {message}")]
struct Refusal {
    reason: String,
    message: String,
}

/// Whether the decision was refused for an outdated token. A superseded run does not count, although it
/// refuses every token with the same reason.
fn is_outdated(error: &anyhow::Error, run: &AgentRun) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.reason == Reason::UnknownRequest.as_str())
        && !run.status.as_ref().is_some_and(|status| status.has_reason(Reason::Superseded))
}

/// Sends the decision that `send` makes of the run, and returns it with its outcome, if it has one in time.
/// If no process drives the run, this one does so for the decision, and starts no agent.
async fn settle(
    folder: &Folder,
    send: impl Fn(&AgentRun) -> anyhow::Result<AgentRunDecision>,
) -> anyhow::Result<(AgentRunDecision, Option<anyhow::Result<String>>)> {
    let load = || folder.load()?.context("the run is gone");
    let (mut sent, mut driver) = (None::<AgentRunDecision>, None::<Driver>);
    let deadline = Instant::now() + DECISION_TIMEOUT;
    loop {
        if driver.is_none()
            && let Some(lock) = folder.try_lock()?
        {
            driver = Some(Driver::open(folder, Arc::new(lock), load()?, None).await?);
        }
        // Reconcile before choosing the request too, since a killed driver leaves a stale status.
        if let Some(driver) = &mut driver {
            driver.pass().await?;
        }
        let Some(decision) = sent.clone() else {
            sent = Some(send(&load()?.run)?);
            continue;
        };
        let outcome = outcome(&decision, folder);
        if outcome.is_some() || Instant::now() > deadline {
            return Ok((decision, outcome));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Sends a decision, and returns once it is applied.
pub async fn decide(folder: &Folder, choice: Choice) -> anyhow::Result<()> {
    let load = || folder.load()?.context("the run is gone");
    let deadline = Instant::now() + DECISION_TIMEOUT;
    loop {
        let (decision, outcome) = settle(folder, |run| send(choice.clone(), run, folder)).await?;
        // An early signal and a Cancel mean the same whatever has been decided meanwhile, so they can be sent
        // again if another decision has changed the token.
        let may_repeat = decision.spec.key.is_some() || decision.spec.action == DecisionAction::Cancel;
        match outcome {
            Some(Err(error))
                if may_repeat && is_outdated(&error, &load()?.run) && Instant::now() < deadline =>
            {
                continue;
            }
            Some(settled) => say(&settled?),
            None => return Err(not_taken_up()),
        }
        if let Some(key) = &decision.spec.key {
            say(&format!("the run was not waiting for the signal {key:?}, and keeps it for later"));
        }
        say_if_idle(folder)?;
        return Ok(());
    }
}

fn not_taken_up() -> anyhow::Error {
    anyhow!("the decision has not been taken up in {}s; it stays pending", DECISION_TIMEOUT.as_secs())
}

/// Says so if an unfinished run has no driver, and returns whether that is so.
fn say_if_idle(folder: &Folder) -> anyhow::Result<bool> {
    let run = folder.load()?.context("the run is gone")?.run;
    let is_idle = folder.holder().is_none() && !status_of(&run).phase.is_some_and(Phase::is_final);
    match Lineage::of(&run) {
        _ if !is_idle => {}
        Some(lineage) => {
            say(&format!("nothing drives the run; run the command of {} again to go on", lineage.root.0))
        }
        None => say("nothing drives the run; run its `agentrun local` command again to go on"),
    }
    Ok(is_idle)
}

/// Sends a message, and returns once it is accepted, or with `--wait` once the agent has dealt with it.
pub async fn send_message(folder: &Folder, message: &MessageArgs) -> anyhow::Result<()> {
    let send = |run: &AgentRun| {
        let (order, warning) = message.order(run, user()).map_err(|why| anyhow!(why))?;
        warning.iter().for_each(|warning| say(warning));
        send_order(order, folder)
    };
    let (sent, outcome) = settle(folder, send).await?;
    let accepted = outcome.ok_or_else(not_taken_up)??;
    if !message.wait {
        say(&accepted);
        return say_if_idle(folder).map(drop);
    }
    ensure!(!say_if_idle(folder)?, "the message is accepted, and has no reply yet");
    let (key, uid) = (sent.spec.key.unwrap_or_default(), sent.metadata.uid.unwrap_or_default());
    print_reply(folder.reader().await?, (&key, &uid), message.show_sensitive).await
}

/// Sends a decision exactly as it is given, and returns what has come of it.
pub(super) async fn carry_out(folder: &Folder, order: Order) -> anyhow::Result<AgentRunDecisionStatus> {
    let (phase, reason, message) = match settle(folder, |_| send_order(order.clone(), folder)).await?.1 {
        None => return Ok(AgentRunDecisionStatus::default()),
        Some(Ok(message)) => (DecisionPhase::Applied, Reason::Applied.to_string(), message),
        Some(Err(error)) => {
            let Refusal { reason, message } = error.downcast()?;
            (DecisionPhase::Refused, reason, message)
        }
    };
    Ok(AgentRunDecisionStatus { phase, reason, message })
}
