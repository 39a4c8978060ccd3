//! Which request a person means by a decision.

use super::{AgentRunStatus, DecisionAction, PendingRequest};
use crate::text;

impl PendingRequest {
    pub fn is_answered_by(&self, action: DecisionAction) -> bool {
        use DecisionAction::*;
        matches!(
            (self.kind.as_str(), action),
            ("approval", Approve | Reject)
                | ("signal", Signal)
                | ("unknownEffect" | "divergedEffect", MarkApplied | MarkNotApplied)
        )
    }

    /// By its id, or by its key: as the agent wrote it, or with its invisible characters spelled out.
    pub fn is_named(&self, name: &str) -> bool {
        name == self.id || text::printable(name) == text::printable(&self.key)
    }

    pub fn needs_a_person(&self) -> bool {
        self.kind != "sleep"
    }
}

impl AgentRunStatus {
    /// The `request` of a decision. `named` is a pending request's key or id, and may be left out
    /// if the action fits only one.
    pub fn request_for(&self, action: DecisionAction, named: Option<&str>) -> Result<String, String> {
        use DecisionAction::*;
        let token = || self.decision_token.clone().ok_or("the run has no status yet".to_owned());
        let fitting: Vec<_> = self.pending.iter().filter(|request| request.is_answered_by(action)).collect();
        let is_meant = |request: &&&PendingRequest| named.is_none_or(|name| request.is_named(name));
        let meant: Vec<_> = fitting.iter().filter(is_meant).collect();
        let keys = fitting.iter().map(|request| format!("{:?}", request.key)).collect::<Vec<_>>().join(", ");
        let what = match action {
            Retry | Rewind | Cancel => return token(),
            Signal if meant.is_empty() && named.is_some() => return token(),
            Signal => "signal",
            Approve | Reject => "approval",
            MarkApplied | MarkNotApplied => "effect in doubt",
        };
        match (&meant[..], named) {
            ([only], _) => Ok(only.id.clone()),
            ([], _) if fitting.is_empty() => {
                let phase = self.phase.map_or("new".into(), |phase| format!("{phase:?}"));
                Err(format!("the run is {phase}, and has no pending {what}"))
            }
            ([], Some(named)) => Err(format!("the run has no pending {what} {named:?}; it has {keys}")),
            _ => Err(format!("the run has more than one pending {what}; name one of {keys}")),
        }
    }
}
