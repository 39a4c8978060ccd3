//! A decision as a person gives it, to `kubectl agentrun` or to `agentrun local`.

use clap::Args;
use kube::ResourceExt;
use serde_json::Value;

use super::manifest::value_argument;
use crate::{
    api::{
        AgentRun, AgentRunDecision, AgentRunDecisionSpec, DecisionAction, LocalRef,
        names::EFFECTS_SEEN_ANNOTATION, status_of,
    },
    util::ambient::Id,
};

#[derive(Args)]
pub struct Answer {
    /// The request's key or id, if there is more than one
    key: Option<String>,
    /// What the agent gets
    #[arg(long, value_name = "JSON|@FILE", value_parser = value_argument, allow_hyphen_values = true)]
    value: Option<Value>,
    /// Kept in the journal, and handed to the agent with an answer
    #[arg(long)]
    comment: Option<String>,
}

impl Answer {
    pub fn to(self, action: DecisionAction) -> Choice {
        Choice { request: self.key, value: self.value, comment: self.comment, ..Choice::new(action) }
    }
}

/// A message, for a run that takes a queue of them.
#[derive(Args)]
#[group(skip)]
pub struct MessageArgs {
    /// The message, which the agent gets as a string
    #[arg(required_unless_present = "value")]
    text: Option<String>,
    /// Any JSON, in place of the text
    #[arg(long, value_name = "JSON|@FILE", value_parser = value_argument, allow_hyphen_values = true, conflicts_with = "text")]
    value: Option<Value>,
    /// The queue's key, if the run has more than one or has not waited for a message yet
    #[arg(long)]
    key: Option<String>,
    /// Any text. The same message with the same id is accepted only once, so it is safe to send again
    #[arg(long)]
    id: Option<String>,
    /// Wait until the agent has dealt with it, and print its reply
    #[arg(short, long)]
    pub wait: bool,
    /// Print the reply also if the run is sensitive
    #[arg(long, requires = "wait")]
    pub show_sensitive: bool,
}

impl MessageArgs {
    /// The decision, and a warning if its queue is new to a run that has others.
    pub fn order(&self, run: &AgentRun, by: String) -> Result<(Order, Option<String>), String> {
        let status = status_of(run);
        let key = status.queue_for(self.key.as_deref())?;
        let keys: Vec<_> = status.messages.iter().map(|queue| &queue.key).collect();
        let warning = (!keys.is_empty() && !keys.contains(&&key))
            .then(|| format!("warning: the run has not asked for {key:?} so far; its queues are {keys:?}"));
        let spec = AgentRunDecisionSpec {
            run_ref: LocalRef { name: run.name_any() },
            action: DecisionAction::Signal,
            request: AgentRunDecisionSpec::MESSAGE.into(),
            value: self.value.clone().or(self.text.clone().map(Value::String)).map(Into::into),
            key: Some(key),
            comment: None,
            checkpoint: None,
            by,
        };
        Ok((Order::with_id(spec, run, self.id.as_deref(), None), warning))
    }
}

/// What a person has found out about an effect.
#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct EffectOutcomeArgs {
    /// It has happened, and --value is its result
    #[arg(long)]
    applied: bool,
    /// It has not, and may be performed
    #[arg(long)]
    not_applied: bool,
}

impl EffectOutcomeArgs {
    pub fn action(&self) -> DecisionAction {
        if self.applied { DecisionAction::MarkApplied } else { DecisionAction::MarkNotApplied }
    }
}

/// A decision as given on the command line, before it is matched to one of the run's requests.
#[derive(Clone)]
pub struct Choice {
    pub action: DecisionAction,
    /// The key or the id of the request that the decision answers.
    pub request: Option<String>,
    pub value: Option<Value>,
    pub comment: Option<String>,
    pub checkpoint: Option<u64>,
}

impl Choice {
    pub fn new(action: DecisionAction) -> Self {
        Self { action, request: None, value: None, comment: None, checkpoint: None }
    }

    /// Builds the AgentRunDecision's spec, finding its request in the run's current status.
    pub fn spec(self, run: &AgentRun, by: String) -> Result<AgentRunDecisionSpec, String> {
        let status = run.status.clone().unwrap_or_default();
        let request = status.request_for(self.action, self.request.as_deref())?;
        let is_early =
            self.action == DecisionAction::Signal && status.decision_token.as_ref() == Some(&request);
        Ok(AgentRunDecisionSpec {
            run_ref: LocalRef { name: run.name_any() },
            action: self.action,
            request,
            by,
            comment: self.comment,
            value: self.value.map(Into::into),
            checkpoint: self.checkpoint,
            key: self.request.filter(|_| is_early),
        })
    }
}

/// A decision that is ready to be sent.
#[derive(Clone)]
pub struct Order {
    pub spec: AgentRunDecisionSpec,
    /// Makes the decision the same one however often it is sent.
    pub id: Option<Id>,
    /// For a rewind: the journal's count of effects when they were listed. It is refused if that has changed.
    pub effects_seen: Option<u64>,
}

impl From<AgentRunDecisionSpec> for Order {
    fn from(spec: AgentRunDecisionSpec) -> Self {
        Self { spec, id: None, effects_seen: None }
    }
}

impl Order {
    /// `id` is any text of the sender's. The order's own covers the whole decision too, so that another one with
    /// the same text is not taken for it.
    pub fn with_id(
        spec: AgentRunDecisionSpec,
        run: &AgentRun,
        id: Option<&str>,
        effects_seen: Option<u64>,
    ) -> Self {
        let whole = serde_json::to_vec(&(&spec, effects_seen)).unwrap_or_default();
        Self {
            id: id.map(|id| Id::digest(&[run.owner_id().as_bytes(), id.as_bytes(), &whole])),
            spec,
            effects_seen,
        }
    }

    /// The AgentRunDecision, with no name yet.
    pub fn into_object(self) -> AgentRunDecision {
        let mut decision = AgentRunDecision { metadata: Default::default(), spec: self.spec, status: None };
        if let Some(seen) = self.effects_seen {
            decision.annotations_mut().insert(EFFECTS_SEEN_ANNOTATION.into(), seen.to_string());
        }
        decision
    }
}
