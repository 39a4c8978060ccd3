//! Holds a request that looks wrong, in case conversations that run beside it clear the doubt.

use std::time::Duration;

use serde_json::json;

use crate::{
    api::DecisionAction,
    gateway::{
        reply::Refusal,
        state::{Gateway, stop_entry},
        visits::Visits,
    },
    journal::{Escalation, History, Record},
    protocol::RawJson,
    runtime::plan_approval,
    util::ambient::Id,
};

/// How long nothing must happen before a doubt stands.
const QUIET: Duration = Duration::from_secs(5);

impl Gateway {
    /// Waits until `doubt` finds nothing, and returns what it last found if the agent falls quiet first. With
    /// `counts_calls`, a call that waits for its provider keeps the agent from being quiet.
    pub(in crate::gateway) async fn lasting_doubt<T>(
        &self,
        counts_calls: bool,
        mut doubt: impl FnMut(&History, &mut Visits) -> Option<T>,
    ) -> Option<T> {
        let mut changes = self.changed.subscribe();
        loop {
            let found = self.visit(&mut doubt)?;
            let is_quiet = tokio::time::timeout(QUIET, changes.changed()).await.is_err();
            if (is_quiet && !(counts_calls && self.admission.is_busy())) || self.ensure_open().is_err() {
                return Some(found);
            }
        }
    }

    /// Whether a person has let requests of this `kind` go on, though they cannot be checked.
    pub(super) fn is_let_through(&self, kind: Id) -> bool {
        let ((key, subject), context) = (question(kind), self.session.context());
        let decision = self.look(|history| plan_approval(history, &key, &subject, &context));
        matches!(decision, Ok(Ok(decision)) if decision.action == DecisionAction::Approve)
    }

    /// Stops the run as diverged, and asks whether requests of this `kind` may go on all the same.
    pub(super) async fn diverge_or_ask(&self, message: String, kind: Id) -> Refusal {
        let ((key, subject), context) = (question(kind), self.session.context());
        let plan = move |history: &History| {
            let Some(stop) =
                stop_entry((history, &context), &message, Some(Escalation::ReplayDiverged), None)
            else {
                return (Vec::new(), ());
            };
            let asks = plan_approval(history, &key, &subject, &context)
                .ok()
                .and_then(Result::err)
                .into_iter()
                .flatten();
            (asks.filter(|entry| matches!(entry.record, Record::Asked { .. })).chain([stop]).collect(), ())
        };
        self.session.decide("stop".into(), plan).await.map_or_else(Refusal::from, |()| self.stopped())
    }
}

/// The key and the subject of the approval that lets requests go on.
fn question(kind: Id) -> (String, RawJson) {
    let subject = json!("Send such requests to the model, though the agent may lack a part of its history");
    (format!("gateway:go-on/{}", kind.short(6)), RawJson::stored(subject.to_string()))
}
