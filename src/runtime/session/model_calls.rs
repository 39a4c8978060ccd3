//! What the gateway needs of a session: commits that save the workspace, and the effects, approvals and stops
//! that the protocol has too.

use std::sync::Arc;

use super::{
    Session,
    saving::Saving,
    waits::{self, WaitCall, WaitDecision},
};
use crate::{
    handoff::Assignment,
    journal::{Annotation, Caller, Decision, EffectKind, Entry, History, InputText, Usage},
    protocol::{CallError, RawJson, WaitKind, WaitRequest},
    runtime::{
        begin::{self, Planned, StepCall},
        excerpt::excerpt,
        limits::CallContext,
        step_details::annotate_effect,
    },
    util::ambient::Id,
};

/// Plans an effect of the kind `once`. `input` tells its occurrences apart, and `subject` describes it.
pub(crate) fn plan_once(
    history: &History,
    (key, input, run): (&str, Id, Id),
    subject: &RawJson,
    context: &CallContext,
) -> Planned {
    let call = StepCall {
        key: key.to_owned(),
        input,
        excerpt: excerpt(subject).filter(|_| !history.head.progress.sensitive),
        run,
        effect: Some(EffectKind::Once),
        timeout: None,
        idempotent_for: None,
        max_age: None,
        uses: Vec::new(),
        caller: Caller::default(),
        answers: Vec::new(),
        follows: Vec::new(),
        outruns: None,
        declined: None,
    };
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
        key: key.to_owned(),
        kind: WaitKind::Approval,
        subject: Some(subject.clone()),
        details: None,
        duration: None,
        timeout: None,
        sensitive: Some(history.head.progress.sensitive),
    };
    match waits::plan(history, &WaitCall::check(request)?, context) {
        (_, WaitDecision::Answered(decision)) => Ok(Ok(decision)),
        (_, WaitDecision::TooMany) => Err(waits::too_many()),
        (asks, _) => Ok(Err(asks)),
    }
}

impl Session {
    pub(crate) fn assignment(&self) -> &Assignment {
        &self.assignment
    }

    /// Commits the gateway's work, with a save of the workspace if `saves` is set.
    pub(crate) async fn commit_model_call<T: Send + 'static>(
        &self,
        saves: bool,
        subject: String,
        plan: impl Fn(&History) -> (Vec<Entry>, T) + Send + Sync + 'static,
    ) -> Result<T, CallError> {
        self.commit_saving(if saves { Saving::Work } else { Saving::WorkAlone }, subject, plan).await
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
