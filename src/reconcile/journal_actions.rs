//! Carries out the plan's actions on the journal, in the same way for everything that drives a run.

use crate::{
    api::AgentRun,
    handoff::Assignment,
    journal::{self, Head, Journal, Record},
    plan::{self, Action, JournalState, Observed},
};

/// Carries out a `Begin`, an `Append` or a `Purge`, and notes the result or the failure in `seen`.
pub async fn on_journal(action: Action, run: &AgentRun, journal: &Journal, seen: &mut Observed) {
    let end: journal::Result<Option<Head>> = match (action, &seen.journal) {
        (Action::Begin { after }, _) => {
            let claim = Record::Claim { owner: run.owner_id().to_owned(), ending: None };
            journal.advance(&Head::empty(journal.ambient().random_id(), after), claim, false).await
        }
        (Action::Append { record, mark }, JournalState::Read(head)) => {
            let decision = match &record {
                Record::Decided(decision) => Some(decision.uid.clone()),
                _ => None,
            };
            let end = journal.advance(head, record, mark).await;
            if let (Some(uid), Ok(Some(head))) = (decision, &end) {
                seen.decisions_outrun += u32::from(!head.ledger.decided.contains(&uid));
            }
            end
        }
        (Action::Purge, JournalState::Read(head)) => {
            let purged = journal.purge(head).await;
            seen.purged = purged.is_ok();
            purged.map(|()| Some(head.clone()))
        }
        _ => return,
    };
    seen.journal = end.into();
    compare_input(run, journal, seen).await;
}

/// Notes whether the journal's input differs from the run's. Call this after each read of the journal.
async fn compare_input(run: &AgentRun, journal: &Journal, seen: &mut Observed) {
    seen.input_differs = false;
    if let JournalState::Read(head) = &seen.journal
        && plan::input_matters(run, head)
    {
        match journal.latest_input(head).await {
            Ok(given) => seen.input_differs = given.is_some_and(|given| !run.spec.has_input(&given)),
            Err(error) => seen.journal = Err(error).into(),
        }
    }
}

/// Reads the end of the journal into `seen`.
pub async fn read(run: &AgentRun, journal: &Journal, seen: &mut Observed) {
    seen.journal = journal.head(seen.known(run)).await.into();
    compare_input(run, journal, seen).await;
}

/// The assignment of the journal's current attempt. If the journal cannot be used, this returns `None` and
/// `seen` has the reason.
pub async fn assign(run: &AgentRun, journal: &Journal, seen: &mut Observed) -> Option<Assignment> {
    let JournalState::Read(head) = &seen.journal else { return None };
    Assignment::prepare(run, journal, head).await.map_err(|error| seen.journal = Err(error).into()).ok()
}
