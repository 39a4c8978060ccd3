//! The instructions in status messages, worded for a cluster or for local mode.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::{Audience, context::PlanContext};
use crate::{
    journal::{Escalation, Head, Request, RequestKind},
    util::text,
};

/// Matches the commands that this file puts into a message, and captures the verb of each.
const COMMANDS: &str = concat!(
    r"run `kubectl agentrun -n \S+ (\w+) [^`]*`, or create an AgentRunDecision with the action [\w ]+ and the request \w+(?:\.\w+)?",
    r"|run `agentrun local (\w+) [^`]*`(?:, or the same with reject|, with --value JSON if it has one| with --applied or --not-applied)?",
    r"|send a Retry decision or raise it: kubectl [^']*'[^']*'",
);

/// A status message for someone who has buttons and no terminal: each command is replaced by what it does.
pub fn without_commands(message: &str) -> String {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(COMMANDS).ok());
    let in_words = |found: &Captures| match found.get(1).or(found.get(2)).map(|verb| verb.as_str()) {
        Some("approve") => "approve or reject it",
        Some("signal") => "send the signal",
        Some("send") => "send one",
        Some("resolve") => "resolve it as applied or not applied",
        Some(_) => "retry the run",
        None => "retry the run or raise the budget.",
    };
    let (own, output) = message.split_at(message.find("\nLast output:").unwrap_or(message.len()));
    let own = PATTERN.as_ref().map_or(own.into(), |pattern| pattern.replace_all(own, in_words));
    own.replace("send a Retry decision", "retry the run") + output
}

impl PlanContext<'_> {
    /// Instructions for sending a decision: with the plugin's `verb` and `words`, or as an AgentRunDecision
    /// with one of `actions` and this `request`.
    fn cluster_instructions(self, (verb, words): (&str, &str), actions: &str, request: &str) -> String {
        let (namespace, name) =
            (self.run.namespace_name(), self.run.metadata.name.as_deref().unwrap_or_default());
        let command = format!("kubectl agentrun -n {namespace} {verb} {name} {words}");
        format!(
            "run `{}`, or create an AgentRunDecision with the action {actions} and the request {request}",
            command.trim_end()
        )
    }

    pub(super) fn how_to_answer(self, request: &Request) -> String {
        let id = &request.id;
        let word = text::shell_word(&request.key);
        let key = if request.key.starts_with('-') { id } else { &word };
        match (&self.seen.audience, request.kind) {
            (Audience::Cluster, RequestKind::Approval) => {
                self.cluster_instructions(("approve", id), "Approve or Reject", id)
            }
            (Audience::Cluster, RequestKind::Signal) => {
                self.cluster_instructions(("signal", id), "Signal", id)
            }
            (Audience::Cluster, RequestKind::Message) => {
                self.cluster_instructions(("send", &format!("--key={word} TEXT")), "Signal", id)
            }
            (Audience::Local(run), RequestKind::Message) => {
                format!("run `agentrun local send --key={word} TEXT {run}`")
            }
            (Audience::Cluster, _) => self.cluster_instructions(
                ("resolve", &format!("{id} --applied|--not-applied")),
                "MarkApplied or MarkNotApplied",
                id,
            ),
            (Audience::Local(run), RequestKind::Approval) => {
                format!("run `agentrun local approve {key} {run}`, or the same with reject")
            }
            (Audience::Local(run), RequestKind::Signal) => {
                format!("run `agentrun local signal {key} {run}`, with --value JSON if it has one")
            }
            (Audience::Local(run), _) => {
                format!("run `agentrun local resolve {key} {run}` with --applied or --not-applied")
            }
        }
    }

    pub(super) fn how_to_retry(self) -> String {
        match &self.seen.audience {
            Audience::Cluster => self.cluster_instructions(("retry", ""), "Retry", "status.decisionToken"),
            Audience::Local(run) => format!("run `agentrun local retry {run}`"),
        }
    }

    pub(super) fn how_to_raise(self, budget: &str, to: u32) -> String {
        let (namespace, name) =
            (self.run.namespace_name(), self.run.metadata.name.as_deref().unwrap_or_default());
        match self.seen.audience {
            Audience::Cluster => format!(
                "send a Retry decision or raise it: kubectl -n {namespace} patch agentrun {name} --type merge \
                 -p '{{\"spec\":{{\"budget\":{{\"{budget}\":{to}}}}}}}'"
            ),
            Audience::Local(_) => format!("{}, or add --set budget.{budget}={to}", self.how_to_retry()),
        }
    }

    /// Like [`Self::remedy`], and also for the reasons with which the gateway stops an attempt.
    pub(super) fn remedy_after(self, head: &Head, reason: Escalation) -> String {
        let attempt = head.ledger.last().map(|last| last.ending.attempt);
        let asked = head.ledger.pending.iter().find(|request| Some(request.attempt) == attempt);
        match (reason, asked) {
            (Escalation::ResourceBudgetExhausted, _) => "To go on, raise it.".into(),
            (Escalation::ReplayDiverged, Some(request)) => {
                format!("To send it to the model all the same, {}.", self.how_to_answer(request))
            }
            (Escalation::ReplayDiverged, None) => format!(
                "Edit spec.gateway or the agent, or remove the cause and {}. A rewind to 0 starts the conversation again.",
                self.how_to_retry()
            ),
            _ => self.remedy(reason),
        }
    }

    /// How to resume a run that is escalated for a reason other than a budget.
    pub(super) fn remedy(self, reason: Escalation) -> String {
        let then_edit = "then edit the spec or send a Retry decision.";
        let retry = self.how_to_retry();
        let is_local = matches!(self.seen.audience, Audience::Local(_));
        match reason {
            Escalation::CheckpointMissing | Escalation::CheckpointCorrupt
                if let Audience::Local(run) = &self.seen.audience =>
            {
                format!(
                    "Restore the journal's files, then run the same command again. If only a blob is damaged, \
                 `agentrun local rewind CHECKPOINT {run}` will do. To start afresh, give another --run-id."
                )
            }
            Escalation::CheckpointMissing | Escalation::CheckpointCorrupt => format!(
                "Restore the journal's objects, {then_edit} If only a blob is damaged, a Rewind to an earlier checkpoint \
                 will do. To start afresh, create a run with another runId."
            ),
            Escalation::CheckpointIncompatible => {
                format!("Put the key back or upgrade the operator, {then_edit}")
            }
            Escalation::Superseded if is_local => format!("To take the journal back, {retry}."),
            Escalation::Superseded => format!("Delete this object or, to take the journal back, {retry}."),
            _ if is_local => format!("Remove the cause, then {retry}."),
            Escalation::StartFailed => {
                format!("Remove the cause, then edit spec.template or spec.startTimeout, or {retry}.")
            }
            Escalation::OutputsMissing => {
                format!("Edit spec.template, spec.input or spec.outputs, or {retry}.")
            }
            _ => format!(
                "Remove the cause, then edit spec.template, spec.input or spec.failureRules, or {retry}."
            ),
        }
    }
}
