//! What the gateway needs of a session: commits that save the workspace, and the effects, approvals and stops
//! that the protocol has too.

use std::sync::Arc;

use super::Session;
use crate::{
    handoff::Assignment,
    journal::{Annotation, Decision, Entry, History, InputText, Usage},
    protocol::{CallError, RawJson, WaitKind, WaitRequest},
    runtime::{
        begin::{self, Planned, StepCall},
        excerpt::excerpt,
        limits::CallContext,
        step_details::annotate_effect,
        waits::{self, Staying, WaitCall, WaitDecision},
    },
    util::ambient::Id,
};

/// Plans an effect of the kind `once`. `effect` is its key, a digest that tells its occurrences apart, and the id
/// of this try. `subject` describes it.
pub(crate) fn plan_once(
    history: &History,
    effect: (&str, Id, Id),
    subject: &RawJson,
    context: &CallContext,
) -> Planned {
    let call = StepCall::once(effect, excerpt(subject).filter(|_| !history.head.progress.sensitive));
    let (mut entries, decision) = begin::plan(history, &call, context);
    if !history.head.progress.sensitive {
        let input = || Some(InputText::new(subject.text()).whole());
        annotate_effect(&mut entries, || Annotation { input: input(), ..Annotation::default() });
    }
    (entries, decision)
}

/// The decision on an approval, or else the entries that ask for it and stop the attempt.
pub(crate) fn plan_approval(
    history: &History,
    key: &str,
    subject: &RawJson,
    context: &CallContext,
) -> Result<Result<Arc<Decision>, Vec<Entry>>, CallError> {
    let request = WaitRequest {
        subject: Some(subject.clone()),
        sensitive: Some(history.head.progress.sensitive),
        ..WaitRequest::new(WaitKind::Approval, key)
    };
    match waits::plan(history, &WaitCall::check(request)?, Staying::No, context) {
        (_, WaitDecision::Answered(decision)) => Ok(Ok(decision)),
        (_, WaitDecision::Refused(why)) => Err(why),
        (asks, _) => Ok(Err(asks)),
    }
}

impl Session {
    pub(crate) fn assignment(&self) -> &Assignment {
        &self.assignment
    }

    /// Whether the workspace's changes since its last save hold one text of each group.
    pub(crate) async fn changes_mention(&self, groups: &[Vec<String>]) -> bool {
        self.files.changes_mention(groups).await
    }

    /// Marks work that may go on for a while after a stop, as a step may.
    pub(crate) fn set_under_way(&self, work: Id, is_under_way: bool) {
        if is_under_way { self.activity.step_begun(work) } else { self.activity.step_ended(work) }
    }

    /// Notes the usage of an answer that the agent has got, so that its own report of it adds nothing.
    pub(crate) fn note_metered(&self, usage: &Usage) {
        self.metered.add(usage);
    }

    /// The saved files that have since been changed or deleted.
    pub(crate) async fn altered_files(&self) -> Vec<String> {
        self.files.compare().await
    }
}
