//! Carries out the plan's actions on the journal, in the same way for everything that drives a run.

use futures::future::try_join_all;

use crate::{
    api::{AgentRun, Phase},
    handoff::Assignment,
    journal::{
        self, Allowance, Attempt, ChildEnd, Forking, Head, Journal, Known, LogCopy, LogTail, Next, Record,
        SlotNumber, Summary,
    },
    plan::{self, Action, JournalState, Observed},
    telemetry,
    util::{ambient::Id, text},
};

/// Carries out a `Begin`, an `Append` or a `Purge`, and notes the result or the failure in `seen`.
pub async fn on_journal(action: Action, run: &AgentRun, journal: &Journal, seen: &mut Observed) {
    let end: journal::Result<Option<Head>> = match (action, &seen.journal) {
        (Action::Begin { after }, _) if let Some(from) = &run.spec.fork_from => {
            match journal.fork(run, from, after).await {
                Ok(Forking::Done) => journal.head(None).await,
                Ok(obstacle) => return seen.forking = Some(obstacle),
                Err(error) => Err(error),
            }
        }
        (Action::Purge, JournalState::Absent) => {
            let purged = journal.discard_fork(run).await;
            seen.purged = purged.is_ok();
            purged.map(|()| None)
        }
        (Action::Append { record: Record::ChildrenEnded(ends), .. }, JournalState::Read(head)) => {
            let first = ends.first().map(|end| end.child).unwrap_or_default();
            let end = record_ends(journal, head, ends).await;
            seen.decisions_outrun +=
                u32::from(matches!(&end, Ok(Some(after)) if after.ledger.children.is_open(first)));
            end
        }
        (Action::Begin { after }, _) => {
            let claim = Record::Claim { owner: run.owner_id().to_owned(), ending: None };
            journal.advance(&Head::empty(journal.ambient().random_id(), after), claim, false).await
        }
        (Action::Append { record, mark }, JournalState::Read(head)) => {
            let decision = match &record {
                Record::Decided(decision) | Record::Message(decision) => Some(decision.clone()),
                _ => None,
            };
            let end = journal.advance(head, record, mark).await;
            if let Ok(Some(after)) = &end {
                let applied = decision.as_deref().filter(|it| after.ledger.decided.contains(&it.uid));
                seen.decisions_outrun += u32::from(decision.is_some() && applied.is_none());
                telemetry::record_changes(run, (head, after), applied);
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
    if let Ok(Some(after)) = &end {
        summarise(run, journal, &seen.journal, after).await;
    }
    seen.journal = end.into();
    compare_input(run, journal, seen).await;
}

/// Appends children's ends, each completed from the child's own journal. A status respells the outputs, and lacks
/// some of what was used.
async fn record_ends(journal: &Journal, head: &Head, ends: Vec<ChildEnd>) -> journal::Result<Option<Head>> {
    let completed = ends.into_iter().map(|mut end| async move {
        let Some((id, slot)) = end.journal else { return Ok(end) };
        let Head { ledger, progress, .. } =
            match journal.sibling(&end.run_id).head_as_of(Known { id, slot }).await {
                // It has been deleted or damaged since it ended, and its status is all that is left.
                Err(journal::Error::Damaged(_)) => return Ok(end),
                read => read?,
            };
        if let Some(Next::Succeed { outputs }) =
            ledger.last().map(|last| &last.ending.next).filter(|_| end.phase == Phase::Succeeded)
        {
            end.outputs.clone_from(outputs);
        }
        end.used = Allowance { usage: progress.usage, active_ms: ledger.active_ms };
        end.used.add(&ledger.children.used);
        end.released.subtract(&ledger.children.reserved);
        journal::Result::Ok(end)
    });
    journal.advance(head, Record::ChildrenEnded(try_join_all(completed).await?), false).await
}

/// The AgentRun of a child, whose journal is then ready for it. The error says why the child cannot be created.
pub async fn prepare_child(
    parent: &AgentRun,
    journal: &Journal,
    (id, child): (Id, SlotNumber),
) -> Result<AgentRun, String> {
    let spawn =
        journal.read_spawn(id, child).await.map_err(|error| format!("a child cannot be created: {error}"))?;
    let refused = |why: String| format!("the child {:?} cannot be created: {why}", spawn.key);
    let run = plan::child_run(parent, id, &spawn, journal.ambient().now()).map_err(refused)?;
    journal.begin_child(id, &spawn.run_id).await.map(|()| run).map_err(|error| refused(error.to_string()))
}

/// Writes the journal's summary when the run has just taken the journal or finished it. A failure does not
/// hold the run up: without a summary, it is still listed under its run id.
async fn summarise(run: &AgentRun, journal: &Journal, before: &JournalState, after: &Head) {
    let state = |head: &Head| (head.id, head.ledger.owner.clone(), head.ledger.is_finished());
    let is_unchanged = matches!(before, JournalState::Read(before) if state(before) == state(after));
    if !is_unchanged
        && after.ledger.owner == run.owner_id()
        && !after.ledger.deleted
        && let Err(error) = journal.write_summary(&Summary::of(run, after)).await
    {
        tracing::warn!(%error, "cannot write the journal's summary");
    }
}

/// Keeps the log of an attempt that is ending, and notes its last lines in `seen`. A failure loses only the log.
pub async fn keep_log(journal: &Journal, attempt: Attempt, log: &LogTail, seen: &mut Observed) {
    seen.output = Some(text::last_lines(&log.to_vec()));
    if let JournalState::Read(head) = &seen.journal
        && !log.is_empty()
        && let Err(error) = journal.write_log(head.id, attempt, LogCopy::Final, log).await
    {
        tracing::warn!(%error, "cannot keep the agent's log");
    }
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
