//! Runs an agent once against the journal of an export or of a local run, which stays as it is.

use std::{
    ops::Bound::Unbounded,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use anyhow::{Context, bail, ensure};
use tokio::sync::Notify;

use super::{
    Export, Folder, LocalRunRequest,
    attempt::{Attempt, AttemptConfig},
    launch::Launch,
    replay_server::ReplayServer,
    report::say,
    store_location::StoreLocation,
};
use crate::{
    api::{AgentRun, Budget, DecisionAction, Phase, status_of},
    handoff::Assignment,
    journal::{
        Cause, Decision, EndReason, Ending, Head, History, Journal, Ledger, Next, OUTPUTS_KEY,
        OutputsPlaceholder, Record, SlotNumber, Verdict,
    },
    plan::AgentState,
    store::RetryingStore,
    util::{process, text},
};

const DIVERGED: u8 = 3;
const STOPPED: u8 = 4;

pub struct Replay {
    pub folder: PathBuf,
    pub from: Option<u64>,
    pub step: bool,
}

/// The run that `--replay` names, and its journal: an export, a local run's folder, or a local run's id.
async fn find(named: &Path, dir: Option<PathBuf>) -> anyhow::Result<(AgentRun, Journal)> {
    let folder = match named.canonicalize() {
        // Only a local run has decisions beside it.
        Ok(path) if path.join("decisions").is_dir() => Folder::find(
            path.ancestors().nth(2).map(Into::into),
            path.file_name().and_then(|id| id.to_str()),
        )?,
        Ok(path) if path.join("runs").is_dir() => Folder::find(Some(path), None)?,
        Ok(path) if path.join("run.json").exists() => {
            return Export::open(named).map(|it| (it.run.clone(), it.journal()));
        }
        _ => Folder::find(dir, named.to_str())
            .with_context(|| format!("{} is not a whole export, nor a local run", named.display()))?,
    };
    let (run, bucket) = folder.open().await?;
    let journal = bucket.journal(run.run_id());
    Ok((run, journal))
}

pub async fn replay(request: LocalRunRequest, options: Replay) -> anyhow::Result<ExitCode> {
    replay_in(None, request, options).await
}

/// Like [`replay`], with the folder of all runs in which a run's id is looked up.
pub async fn replay_in(
    dir: Option<PathBuf>,
    request: LocalRunRequest,
    options: Replay,
) -> anyhow::Result<ExitCode> {
    let interrupted = process::termination()?;
    let (recorded, journal) = find(&options.folder, dir).await?;
    let known = recorded
        .status
        .as_ref()
        .and_then(|status| status.journal.as_ref())
        .context("the run has no journal")?;
    let scratch = tempfile::Builder::new().prefix("agentrun-replay-").tempdir()?;
    let history = journal.load(known.into(), scratch.path()).await?;

    ensure!(
        recorded.spec.gateway.is_none(),
        "the run uses the gateway, so a replay would call its model and run its tools again. \
         `transcript` shows what it did"
    );

    let mut run = recorded.clone();
    // Reset the budget, so that what the original run spent does not stop the replay.
    (run.spec.budget, run.spec.progress_timeout) = (Budget::default(), None);
    run.spec.input = request.input.clone().map(Into::into).or(run.spec.input);
    run.spec.template = Some(serde_json::from_value(template_of(&recorded))?);
    run.spec.agent_container = None;
    run.spec.resume_command.clear();
    (run.spec.linger, run.spec.durability) = (None, None);
    let folder = Folder::new(Some(scratch.path().into()), run.run_id())?;
    let launch = Arc::new(Launch::new(&request, &run, &folder)?);
    launch.check()?;
    folder.create()?;
    let lock = folder.try_lock()?.context("the scratch folder is in use")?;

    // Start from the beginning by default only if the run has no files and no keyed values. A replayed step
    // writes no files, and a framework would redo the work that it keeps in values, outside any step.
    let is_all_in_steps = history.files.is_empty()
        && history.keyed.range(Unbounded, Unbounded).all(|(key, _)| key == OUTPUTS_KEY);
    let from = options.from.or(is_all_in_steps.then_some(0));
    let store = Arc::new(RetryingStore::new(StoreLocation::Own.open(folder.own_store()).await?));
    let copy = StoreLocation::Own.journal(store.clone(), &run);
    let head = prepare_scratch_journal(&journal, &history, &copy, from).await?;
    say(&match from {
        Some(0) => "replaying from the beginning".into(),
        Some(number) => format!("replaying from checkpoint {number}"),
        None => "replaying from where the run would resume, as it has values or a workspace; --from chooses a checkpoint".into(),
    });

    let server = Arc::new(ReplayServer::new(journal.clone(), history, options.step)?);
    let (state_changed, output) = (Arc::new(Notify::new()), Arc::<parking_lot::Mutex<_>>::default());
    let assignment =
        Assignment { owner: head.ledger.owner.clone(), ..Assignment::prepare(&run, &copy, &head).await? };
    let config = AttemptConfig {
        folder,
        lock: lock.0,
        launch,
        store,
        journals: (copy.clone(), copy.clone()),
        assignment,
        output: output.clone(),
        state_changed: state_changed.clone(),
        interceptor: Some(server.clone().interceptor()),
        observer: None,
    };
    let attempt = Attempt::start(config, &run);
    let ended = async {
        while attempt.view().active {
            state_changed.notified().await;
        }
    };
    tokio::select! {
        () = ended => {}
        () = interrupted => return Ok(ExitCode::from(130)),
    }
    attempt.take_fault().map_or(Ok(()), Err)?;
    let head = copy.head(None).await?.context("the scratch journal is gone")?;
    let mut ledger = Ledger::clone(&head.ledger);
    if let Some(Verdict::Complete { outputs: Some(outputs) }) = &mut ledger.verdict
        && let Some(placeholder) = OutputsPlaceholder::parse(outputs)
    {
        *outputs = copy.read_outputs(&placeholder, head.known(), scratch.path()).await?;
    }
    if let Some(Verdict::Complete { outputs }) = &ledger.verdict {
        if outputs_differ(&journal, &recorded, outputs.as_deref(), scratch.path()).await? {
            say("warning: the outputs differ from those of the recorded run");
        }
        let skipped = server.skipped_effects()?;
        if from == Some(0) && !skipped.is_empty() {
            say(&format!(
                "warning: the agent has not asked for these recorded effects: {}",
                text::some_of(&skipped)
            ));
        }
    }
    let mid_line = output.lock().mid_line;
    conclude(&server, &attempt, &ledger, mid_line)
}

/// Whether the recorded run succeeded with other outputs than this JSON text. No outputs count as `null`.
async fn outputs_differ(
    journal: &Journal,
    recorded: &AgentRun,
    outputs: Option<&str>,
    scratch: &Path,
) -> anyhow::Result<bool> {
    let (status, now) = (status_of(recorded), outputs.unwrap_or("null"));
    let before = journal.whole_outputs(status, scratch).await?;
    // A status spells its outputs anew, so 1.0 may have become 1.
    let is_same = before.as_deref().unwrap_or("null") == now
        || status
            .outputs
            .as_ref()
            .is_some_and(|before| serde_json::from_str(now).is_ok_and(|now| before.is_same_as(&now)));
    Ok(status.phase == Some(Phase::Succeeded) && !is_same)
}

/// The pod template for a replay. It takes no command and no variable from the export, so that the run's
/// author cannot choose what runs on this machine. Only the agent's working directory is kept, so that an
/// agent which starts in its workspace does so here too.
fn template_of(run: &AgentRun) -> serde_json::Value {
    let containers =
        run.spec.own_template().ok().and_then(|own| own.spec).map(|pod| pod.containers).unwrap_or_default();
    let is_agent = |name: &String| run.spec.agent_container.as_ref().is_none_or(|agent| agent == name);
    let directory = containers.into_iter().find(|it| is_agent(&it.name)).and_then(|it| it.working_dir);
    let mut template = super::request::bare_template();
    template["spec"]["containers"][0]["workingDir"] = directory.filter(|it| !it.contains("..")).into();
    template
}

/// Copies the journal, and makes it ready for a new attempt from a checkpoint or from its end.
async fn prepare_scratch_journal(
    source: &Journal,
    history: &History,
    copy: &Journal,
    from: Option<u64>,
) -> anyhow::Result<Head> {
    let mut last = history.head.slot;
    // Nothing can be written after a Cancel, so the copy ends just before it.
    for written in history.written().rev().take_while(|_| history.head.ledger.cancelled.is_some()) {
        let written = written?;
        if written.slot >= history.head.ledger.own_first()
            && written
                .records
                .iter()
                .any(|it| matches!(it, Record::Decided(it) if it.action == DecisionAction::Cancel))
        {
            last = SlotNumber(written.slot.0.saturating_sub(1));
        }
    }
    source.copy_to(history, last, copy).await?;
    let mut head = copy.head(None).await?.context("the journal is empty")?;
    let cause = Cause::new(EndReason::Rewound, "the run is being replayed");
    let ending = Ending::uncharged(head.ledger.attempt, cause, Next::Retry { after_ms: None });
    let claim = Record::Claim { owner: head.ledger.owner.clone(), ending: Some(ending.into()) };
    let mut records: Vec<_> = head.ledger.bound.is_some().then_some(claim).into_iter().collect();
    if let Some(number) = from {
        ensure!(
            head.ledger.can_rewind_to(number, &head.progress),
            "checkpoint {number} was never written, or has been pruned or rewound over"
        );
        let rewind = Decision { checkpoint: Some(number), ..Decision::own(DecisionAction::Rewind, "replay") };
        records.push(Record::Decided(Box::new(rewind)));
    }
    for record in records {
        head = copy.advance(&head, record, false).await?.context("the scratch journal is gone")?;
    }
    Ok(head)
}

/// Prints how the replay ended, and returns the exit code.
fn conclude(
    server: &ReplayServer,
    attempt: &Attempt,
    ledger: &Ledger,
    mid_line: bool,
) -> anyhow::Result<ExitCode> {
    let (view, counters) = (attempt.view(), &server.counters);
    let AgentState::Exited(exit) = view.agent else {
        bail!(view.interruption.map_or("the agent did not start".into(), |cause| cause.message));
    };
    let (how, code) = match (&ledger.verdict, &ledger.stop) {
        _ if counters.stopped.load(Relaxed) => ("it stopped before an effect".into(), STOPPED),
        (_, Some(stop)) => (format!("it stopped, as {}", stop.message), STOPPED),
        (Some(Verdict::Fail { message, .. }), _) if message.trim().is_empty() => {
            ("the agent reported a failure".into(), 1)
        }
        (Some(Verdict::Fail { message, .. }), _) => (format!("the agent reported: {message}"), 1),
        (Some(Verdict::Complete { outputs }), _) => {
            let line =
                |outputs| format!("{}{}\n", if mid_line { "\n" } else { "" }, text::printable_json(outputs));
            let _ = std::io::Write::write_all(
                &mut std::io::stdout(),
                outputs.as_deref().map(line).unwrap_or_default().as_bytes(),
            );
            ("the agent completed the run".into(), 0)
        }
        (None, None) => (exit.message, (exit.reason != EndReason::Completed).into()),
    };
    let (replayed, diverged) = (counters.replayed.load(Relaxed), counters.diverged.load(Relaxed));
    say(&format!("{replayed} replayed, {diverged} diverged; {how}"));
    Ok(ExitCode::from(if diverged > 0 { DIVERGED } else { code }))
}
