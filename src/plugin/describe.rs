//! The `describe` command, which needs only the AgentRun and not its journal.

use std::{fmt::Write, process::ExitCode};

use clap::Args;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::{exit::Outcome, history::RunName};
use crate::{
    api::{AgentRun, Phase, Reason, format_duration, status_of},
    handoff::Lineage,
    inspect::retry_cannot_help,
    journal::OutputsPlaceholder,
    remote::cluster::Cluster,
    terminal::{self, Colour, DataFormat, cell, indent, paint},
    util::{pretty_json, text},
};

#[derive(Args)]
pub struct Describe {
    #[command(flatten)]
    of: RunName,
    /// Print the object, and the next commands
    #[arg(short, long)]
    output: Option<DataFormat>,
}

impl Describe {
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        let mut run = self.of.find(cluster).await?;
        run.metadata.managed_fields = None;
        let history =
            format!("{} history --past {}", cluster.command(Some(run.namespace_name())), run.run_id());
        let next = if self.of.past { vec![history] } else { next_commands(cluster, &run) };
        match self.output {
            Some(format) => format.print(&serde_json::json!({"run": run, "next": next}))?,
            None => terminal::print(&describe(&run, &next)?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(run: &AgentRun, next: &[String]) -> Result<String, std::fmt::Error> {
    let (status, budget) = (status_of(run), &run.spec.budget);
    let (phase, spent) = (status.phase.unwrap_or(Phase::Pending), status.spent.clone().unwrap_or_default());
    let since = status.since().map(|since| format!(", for {}", terminal::age(since))).unwrap_or_default();
    let when = |time: &Time| terminal::clock(time.0, "%F %T");
    let limited = |used: String, limit: Option<String>| {
        limit.map_or(used.clone(), |limit| format!("{used} of {limit}"))
    };
    let counters = spent.usage.keys().chain(budget.usage.keys()).collect::<std::collections::BTreeSet<_>>();
    let usage = counters.into_iter().map(|counter| {
        let used = spent.usage.get(counter).unwrap_or(&0.0).to_string();
        format!("{} {}", cell(counter, 63), limited(used, budget.usage.get(counter).map(f64::to_string)))
    });
    let queues = status
        .messages
        .iter()
        .map(|it| format!("{}: {} accepted, {} taken", cell(&it.key, 512), it.accepted, it.taken));
    let facts = [
        ("Name", Some(run.name_any())),
        ("Namespace", Some(run.namespace_name().to_owned())),
        ("Run id", Some(run.run_id().to_owned())),
        ("Parent", Lineage::of(run).map(|it| format!("{}, under the key {}", it.parent, cell(&it.key, 512)))),
        (
            "Forked from",
            run.spec.fork_from.as_ref().map(|it| format!("{}, at checkpoint {}", it.run_id, it.checkpoint)),
        ),
        ("Created", run.metadata.creation_timestamp.as_ref().map(when)),
        (
            "Phase",
            Some(format!(
                "{} ({}){since}",
                paint(Colour::of(phase), &format!("{phase:?}")),
                cell(status.reason.as_deref().unwrap_or(Reason::New.as_str()), 64)
            )),
        ),
        ("Last step", status.step.as_ref().map(|step| cell(step, 512))),
        (
            "Checkpoint",
            status
                .last_checkpoint
                .as_ref()
                .map(|it| format!("{} ({}) at {}", it.number, cell(&it.step, 512), when(&it.time))),
        ),
        ("Next attempt", status.next_attempt_at.as_ref().map(when)),
        ("Queue", run.spec.concurrency.as_ref().map(|it| format!("{}, {} at a time", it.key, it.limit))),
        (
            "Retries",
            Some(format!(
                "{} of {} failures, {} of {} disruptions, {} of {} deferrals",
                spent.failures,
                budget.failures,
                spent.disruptions,
                budget.disruptions,
                spent.deferrals,
                budget.deferrals
            )),
        ),
        (
            "Active time",
            status
                .spent
                .as_ref()
                .map(|it| limited(it.active_time.clone(), budget.active_time.clone().map(|it| it.0))),
        ),
        ("Deadline", run.deadline().map(|deadline| when(&Time(deadline)))),
        ("Usage", Some(usage.collect::<Vec<_>>().join(", ")).filter(|usage| !usage.is_empty())),
        ("Children", status.children.as_ref().map(ToString::to_string)),
        ("Messages", Some(queues.collect::<Vec<_>>().join("; ")).filter(|queues| !queues.is_empty())),
    ];
    let mut out = String::new();
    for (name, fact) in facts.iter().filter_map(|(name, fact)| Some((name, fact.as_ref()?))) {
        writeln!(out, "{:14}{fact}", format!("{name}:"))?;
    }
    let mut section = |title: &str, body: String| match body.is_empty() {
        true => Ok(()),
        false => write!(out, "\n{}\n{body}", paint(Some(Colour::Bold), title)),
    };
    let unseen = "No operator has seen this run yet.";
    section("What happened", indent(status.message.as_deref().unwrap_or(unseen), 2))?;

    let attempts = status.attempts.iter().map(|attempt| {
        let lasted = attempt.started_at.as_ref().zip(attempt.ended_at.as_ref());
        let cells = [
            Some(attempt.number.to_string()),
            attempt.started_at.as_ref().map(when),
            lasted.map(|(from, to)| format_duration(terminal::between(from.0, to.0))),
            attempt.node.clone(),
            attempt.resumed_from.map(|number| format!("checkpoint {number}")),
            attempt.reason.clone(),
            attempt.charge.clone(),
            attempt.message.clone(),
        ];
        (cells.map(|text| text.map_or("-".into(), |text| cell(&text, 120))).into(), None)
    });
    let heading =
        terminal::heading(&["#", "STARTED", "LASTED", "NODE", "FROM", "ENDED", "CHARGE", "MESSAGE"]);
    let attempts: Vec<_> =
        (!status.attempts.is_empty()).then_some(heading).into_iter().chain(attempts).collect();
    section("Attempts", indent(&terminal::table(&attempts), 2))?;

    let pending = status.pending.iter().map(|request| {
        let until =
            request.until.as_ref().map(|until| format!(", until {}", when(until))).unwrap_or_default();
        let asked = indent(&format!("{} {:?} ({}){until}", request.kind, request.key, request.id), 2);
        asked + &indent(request.subject.as_deref().unwrap_or_default(), 4)
    });
    section("Pending", pending.collect())?;
    let owed = status
        .notifications
        .iter()
        .map(|owed| format!("  {} to {}\n", owed.event, owed.endpoints.join(", ")));
    section("Notifications not delivered yet", owed.collect())?;
    let outputs =
        status.outputs.as_ref().map(|outputs| text::printable_json(&pretty_json::indent(outputs.text())));
    section("Outputs", indent(&outputs.unwrap_or_default(), 2))?;
    section("Next", indent(&next.join("\n"), 2))?;
    Ok(out)
}

/// The commands that the user may want to run next, the most likely first.
pub fn next_commands(cluster: &Cluster, run: &AgentRun) -> Vec<String> {
    let (status, name) = (status_of(run), run.name_any());
    let plugin = cluster.command(Some(run.namespace_name()));
    let verb = |verb: &str, rest: &str| format!("{plugin} {verb} {name} {rest}").trim_end().to_owned();
    let kubectl = plugin.replacen(" agentrun", "", 1);
    let mut next = Vec::new();
    for request in status.pending.iter().filter(|_| !status.phase.is_some_and(Phase::is_final)) {
        let id = &request.id;
        next.extend(match request.kind.as_str() {
            "approval" => vec![verb("request", id), verb("approve", id), verb("reject", id)],
            "signal" => vec![verb("signal", &format!("{id} --value JSON"))],
            "message" => vec![
                verb("messages", ""),
                verb("send", &format!("--key={} TEXT", text::shell_word(&request.key))),
            ],
            "children" => vec![verb("tree", "")],
            "sleep" => vec![],
            _ => vec![
                verb("request", id),
                verb("resolve", &format!("{id} --applied")),
                verb("resolve", &format!("{id} --not-applied")),
            ],
        });
    }
    let edit = format!("{kubectl} edit agentrun {name}");
    next.extend(match status.phase {
        None => vec![format!("{plugin} doctor")],
        Some(Phase::Escalated) => match status.known_reason() {
            Some(Reason::ResourceBudgetExhausted | Reason::CheckpointIncompatible) => {
                vec![edit, verb("cancel", "")]
            }
            Some(Reason::CheckpointMissing | Reason::ForkRefused) if retry_cannot_help(run) => {
                vec![format!("{kubectl} delete agentrun {name}")]
            }
            Some(Reason::CheckpointMissing | Reason::CheckpointCorrupt) => {
                vec![verb("verify", ""), verb("cancel", "")]
            }
            Some(Reason::StartFailed) => vec![edit, verb("retry", "")],
            Some(Reason::InputConflict) => vec![edit, format!("{kubectl} delete agentrun {name}")],
            Some(Reason::Superseded) => vec![verb("history", ""), verb("retry", "")],
            _ if retry_cannot_help(run) => vec![verb("history", "")],
            _ => vec![verb("retry", ""), verb("logs", ""), verb("history", "")],
        },
        Some(Phase::Suspended) => vec![verb("resume", "")],
        Some(Phase::Waiting) if !next.is_empty() => vec![],
        Some(Phase::Running) => vec![verb("logs", "-f"), verb("watch", "")],
        Some(Phase::Failed) => vec![verb("logs", ""), verb("history", "")],
        Some(Phase::Succeeded) if OutputsPlaceholder::in_status(status).is_some() => {
            vec![verb("outputs", ""), verb("history", "")]
        }
        Some(Phase::Succeeded | Phase::Cancelled) => vec![verb("history", "")],
        _ if status.message.as_ref().is_some_and(|message| message.contains("CheckpointStore")) => {
            vec![format!("{plugin} doctor"), verb("watch", "")]
        }
        _ => vec![verb("watch", "")],
    });
    next
}
