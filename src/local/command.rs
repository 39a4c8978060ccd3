//! One `agentrun local`: from taking the run's lock to the exit code.

use std::{io::Write, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};

use super::{
    Folder, LocalRunRequest,
    driver::Driver,
    folder::{Lock, SavedRun},
    launch::Launch,
    questions::{self, Prompter},
    report::{self, say},
    store_location::StoreLocation,
};
use crate::{
    api::{
        AgentRun, AgentRunStatus, OnDelete, Phase, Reason, names::FINALIZER, read_spec, status_of,
        status_time,
    },
    handoff::Lineage,
    journal::{Journal, probe_folder},
    plan::JournalState,
    store,
    user_input::manifest,
    util::ambient::{Ambient, System},
};

const ESCALATED: u8 = 3;
const WAITING: u8 = 4;
/// How often to look for a decision or a typed answer.
pub(super) const TICK: Duration = Duration::from_millis(100);

pub struct Options {
    pub dir: Option<std::path::PathBuf>,
    pub store: Option<String>,
    pub no_wait: bool,
    pub fresh: bool,
}

pub async fn run(request: LocalRunRequest, options: Options) -> anyhow::Result<ExitCode> {
    let mut wanted = request.object()?;
    let folder = Folder::new(options.dir.clone(), wanted.run_id())?;
    match folder.load()?.map(|saved| saved.run) {
        Some(run) if let Some(lineage) = Lineage::of(&run) => {
            return edit_child(&folder, &request, &lineage).await;
        }
        // The command that runs a fork need not repeat what `fork` was given.
        Some(run) if run.spec.fork_from.is_some() && wanted.spec.fork_from.is_none() => {
            wanted.spec.fork_from = run.spec.fork_from;
            wanted.spec.input = request.input.clone().map(Into::into).or(run.spec.input);
        }
        _ => {}
    }
    wanted.spec.linger.take_if(|_| options.no_wait);
    let launch = Arc::new(Launch::new(&request, &wanted, &folder)?);
    launch.check()?;
    folder.create()?;
    let lock = Arc::new(folder.lock().await?);
    let saved = prepare(&folder, &lock, wanted, &options).await?;

    let was = saved.run.status.as_ref().and_then(|status| status.phase);
    if !was.is_some_and(Phase::is_final) {
        print_introduction(&folder, &launch, was.is_some());
    }
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut signalled = async || {
        tokio::select! {
            _ = terminate.recv() => 128 + 15,
            _ = interrupt.recv() => 128 + 2,
        }
    };
    let mut driver = Driver::open(&folder, lock, saved, Some(launch)).await?;
    let attempt_before = driver.status().attempt;
    let interrupted = tokio::select! {
        // The signal is checked first, since it may also be what has ended the agent.
        biased;
        code = signalled() => Some(code),
        ended = drive(&mut driver, options.no_wait) => ended.map(|()| None)?,
    };
    if let Some(code) = interrupted {
        if driver.tree().into_iter().any(Driver::is_busy) {
            say("stopping the agent; a second Ctrl-C kills it");
        }
        driver.interrupt();
        tokio::select! {
            ended = drive(&mut driver, true) => ended?,
            _ = signalled() => {}
        }
        if !driver.status().phase.is_some_and(Phase::is_final) {
            say("interrupted; run the same command again to resume");
            return Ok(ExitCode::from(code));
        }
    }
    if let Some(fault) = driver.fault.take() {
        return Err(fault);
    }
    let status = driver.status();
    if status.phase.is_some_and(Phase::is_final) && status.attempt == attempt_before && was == status.phase {
        say(&format!("the run {} had already finished; --fresh starts it again", folder.run_id));
    }
    let mid_line = driver.output.lock().mid_line;
    let outputs = driver.journal.whole_outputs(&status, &folder.path()).await?;
    conclude(&status, outputs, status.attempt == attempt_before, mid_line)
}

/// A child is run by its parent's command, so all that its own can do is to change its budget.
async fn edit_child(
    folder: &Folder,
    request: &LocalRunRequest,
    lineage: &Lineage,
) -> anyhow::Result<ExitCode> {
    let whose = format!("the run {} is a child of {}, whose command runs it", folder.run_id, lineage.parent);
    let is_budget =
        !request.set.is_empty() && request.set.iter().all(|(path, _)| path.starts_with("budget."));
    ensure!(is_budget, "{whose}; only its budget can be changed, with --set budget.PATH=VALUE");
    let _lock = folder.lock().await?;
    let mut saved = folder.load()?.context("the run is gone")?;
    let mut spec = serde_json::to_value(&saved.run.spec)?;
    request.set.iter().try_for_each(|(path, value)| manifest::set(&mut spec, path, value))?;
    saved.run.spec.budget = read_spec(spec).map_err(|why| anyhow!(why))?.budget;
    folder.save(&saved)?;
    say(&format!("the budget is changed; {whose}"));
    Ok(ExitCode::from(WAITING))
}

/// Does what `kubectl apply` would, after a `kubectl delete` if the run is to start afresh.
pub(super) async fn prepare(
    folder: &Folder,
    lock: &Arc<Lock>,
    wanted: AgentRun,
    options: &Options,
) -> anyhow::Result<SavedRun> {
    let mut earlier = folder.load()?;
    let store = match (&options.store, &earlier) {
        (Some(text), _) => StoreLocation::parse(text, folder.own_store()).await?,
        (None, Some(earlier)) => earlier.store.clone(),
        (None, None) => StoreLocation::Own,
    };
    // A deletion that was cut short is finished first.
    if let Some(old) = earlier.take_if(|it| options.fresh || it.run.metadata.deletion_timestamp.is_some()) {
        delete(folder, lock, old).await?;
    }
    let saved = match earlier {
        Some(mut saved) => {
            ensure!(
                saved.store.is_same_as(&store),
                "the run {} keeps its journal in {}; leave out --store, or choose another --run-id",
                folder.run_id,
                saved.store
            );
            let status = saved.run.status.clone().unwrap_or_default();
            let input = serde_json::to_value(&saved.run.spec.input)?;
            if !wanted.spec.has_input(&input) && !status.is_input_conflict() {
                ensure!(
                    !status.phase.is_some_and(Phase::is_final),
                    "InputConflict: the run {} has finished with another input. To run this input, give \
                     another --run-id, or --fresh",
                    folder.run_id
                );
                say("the input has changed, and what the run has recorded stays; --fresh starts it again");
            }
            if saved.run.spec != wanted.spec {
                saved.run.spec = wanted.spec;
                *saved.run.metadata.generation.get_or_insert(0) += 1;
            }
            SavedRun::new(store, saved.run)
        }
        None => {
            let opened = store.open(folder.own_store()).await?;
            if store != StoreLocation::Own {
                let scratch = probe_folder(store.prefix(), wanted.namespace_name());
                match store::probe(&*opened, &scratch, System.random_id()).await {
                    Err(error) if error.kind == store::ErrorKind::BucketNotFound => {
                        let noun =
                            if matches!(store, StoreLocation::Azure(_)) { "container" } else { "bucket" };
                        bail!("the {noun} of {store} does not exist; create it first")
                    }
                    other => other.with_context(|| format!("--store {store}"))?,
                }
            }
            if options.fresh {
                ensure_gone(&store.journal(opened, &wanted), &store, folder).await?;
            }
            SavedRun::new(store, wanted)
        }
    };
    folder.save(&saved).map(|()| saved)
}

async fn delete(folder: &Folder, lock: &Arc<Lock>, mut saved: SavedRun) -> anyhow::Result<()> {
    let has_children = status_of(&saved.run).children.is_some() || saved.run.spec.children.is_some();

    saved.run.spec.retention.on_delete = OnDelete::Delete;
    saved.run.metadata.deletion_timestamp = Some(status_time(Timestamp::now()));
    saved.run.metadata.finalizers = Some(vec![FINALIZER.into()]);
    let mut driver = Driver::open(folder, lock.clone(), saved, None).await?;
    folder.save(&driver.saved)?;
    for (_, child) in has_children.then(|| folder.children()).into_iter().flatten() {
        let own = folder.sibling(child.run.run_id());
        Box::pin(delete(&own, &Arc::new(own.lock().await?), child)).await?;
    }
    driver.pass().await?;
    ensure!(
        !driver.is_blocked(),
        "cannot delete the run's journal, as {} is unavailable",
        driver.saved.store
    );
    if let Err(refusal) = ensure_gone(&driver.journal, &driver.saved.store, folder).await {
        // Keep `run.json`, which is the only evidence that a journal was truncated or taken over.
        driver.saved.run.metadata.deletion_timestamp = None;
        folder.save(&driver.saved)?;
        return Err(refusal);
    }
    folder.forget()
}

async fn ensure_gone(journal: &Journal, store: &StoreLocation, folder: &Folder) -> anyhow::Result<()> {
    match JournalState::from(journal.head(None).await) {
        JournalState::Absent => Ok(()),
        JournalState::Read(head) if head.ledger.deleted => Ok(()),
        JournalState::Unavailable(notice) => bail!("{}", notice.message),
        _ => bail!(
            "{store} has a journal of {} that is damaged or was written from elsewhere, which --fresh does \
             not delete; choose another --run-id",
            folder.run_id
        ),
    }
}

fn print_introduction(folder: &Folder, launch: &Launch, resumes: bool) {
    say(&format!("{} the run {}", if resumes { "resuming" } else { "starting" }, folder.run_id));
    if !launch.ignored.is_empty() {
        say(&format!("only a cluster can give it {}", launch.ignored.join(", ")));
    }
    if launch.workspace.is_some() {
        say(&format!("its workspace, $AGENTRUN_WORKSPACE, is {}", folder.workspace().display()));
        if !launch.starts_in_workspace() {
            say("the agent starts outside it, so relative paths lead to your own files");
        }
    }
}

/// Drives the run until it finishes, is suspended, or escalates with nothing to ask at the terminal. With
/// `no_wait`, also returns when the run waits for an answer. Its children are driven as far as they go.
async fn drive(driver: &mut Driver, no_wait: bool) -> anyhow::Result<()> {
    let mut prompter = Prompter::new(!no_wait);
    loop {
        let wake = driver.pass().await?;
        if driver.starts_attempts() {
            prompter.poll(driver).await?;
        }
        if !prompter.is_active() && !driver.tree().into_iter().any(|driver| goes_on(driver, no_wait)) {
            return Ok(());
        }
        let wake = if driver.is_blocked() { wake } else { wake.map(|wake| wake.min(TICK)) };
        driver.until_changed(wake.unwrap_or(TICK)).await;
    }
}

/// Whether the run is worth staying for, its children apart.
fn goes_on(driver: &Driver, no_wait: bool) -> bool {
    let status = status_of(&driver.saved.run);
    match status.phase {
        _ if driver.is_busy() => true,
        _ if !driver.starts_attempts() => false,
        Some(Phase::Waiting) if waits_for_children(status) => status.next_attempt_at.is_some(),
        Some(Phase::Waiting) => !(no_wait && questions::needs_an_answer(status)),
        Some(Phase::Escalated | Phase::Suspended) => false,
        phase => !phase.is_some_and(Phase::is_final),
    }
}

pub(super) fn waits_for_children(status: &AgentRunStatus) -> bool {
    matches!(
        status.known_reason(),
        Some(Reason::AwaitingChildren | Reason::ChildEscalated | Reason::ChildRefused)
    )
}

/// Prints the run's last status and its outputs, and returns the exit code.
fn conclude(
    status: &AgentRunStatus,
    outputs: Option<String>,
    unchanged: bool,
    mid_line: bool,
) -> anyhow::Result<ExitCode> {
    if unchanged || status.phase != Some(Phase::Waiting) {
        report::print_final_status(status, unchanged);
    }
    if let Some(outputs) = outputs {
        let outputs = crate::util::text::printable_json(&outputs);
        match writeln!(std::io::stdout(), "{}{outputs}", if mid_line { "\n" } else { "" }) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                bail!("cannot print the outputs: {error}")
            }
            _ => {}
        }
    }
    Ok(match status.phase {
        Some(Phase::Succeeded) => ExitCode::SUCCESS,
        Some(Phase::Escalated) => ExitCode::from(ESCALATED),
        _ if status.has_reason(Reason::ChildEscalated) => ExitCode::from(ESCALATED),
        _ if status.has_reason(Reason::ChildRefused) => ExitCode::FAILURE,
        Some(Phase::Waiting | Phase::Suspended) => ExitCode::from(WAITING),
        _ => ExitCode::FAILURE,
    })
}
