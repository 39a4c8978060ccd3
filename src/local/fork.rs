//! `agentrun local fork`: a new run in the same folder and store, which starts from another's checkpoint.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;

use super::{Folder, driver::Driver, folder::SavedRun, report::say, request::applied};
use crate::{
    api::{AgentRun, names::stem, read_spec},
    inspect::verbs::confirm_fork,
    journal::{Forking, SlotNumber},
    user_input::fork::{AgentChanges, ForkArgs},
    util::ambient::{Ambient, System},
};

/// Shows what the fork crosses, makes it, and says how to run it.
pub async fn fork(
    source: &Folder,
    fork: &ForkArgs,
    run_id: Option<&str>,
    is_agreed: bool,
) -> anyhow::Result<()> {
    let run = source.load()?.context("the run is gone")?.run;
    ensure!(confirm_fork(&source.reader().await?, fork, is_agreed)?, "nothing was forked");
    let made = create(source, run_id, fork.spec(&run, &AgentChanges::default())?).await?;
    let flags = source.sibling(made.run_id()).flags();
    say(&format!(
        "forked as {}; run it with the source's whole `agentrun local` command, but with {flags}",
        made.run_id()
    ));
    crate::terminal::line(made.run_id())
}

/// Makes the journal and the folder of the fork that `spec` describes. It starts no agent.
pub(super) async fn create(
    source: &Folder,
    run_id: Option<&str>,
    mut spec: Value,
) -> anyhow::Result<AgentRun> {
    let SavedRun { store, run: original, .. } = source.load()?.context("the run is gone")?;
    let generated = || format!("{}-fork-{}", stem(&source.run_id, 40), System.random_id().short(3));
    spec["runId"] = run_id.map_or_else(generated, str::to_owned).into();
    let run = applied(read_spec(spec).map_err(|why| anyhow!(why))?, original.namespace_name());
    let folder = source.sibling(run.run_id());
    folder.create()?;
    let lock = Arc::new(folder.lock().await?);
    let journal = store.journal(store.open(folder.own_store()).await?, &run);
    let is_new = folder.load()?.is_none() && journal.head(None).await?.is_none();
    ensure!(is_new, "there is a run {} already; choose another id for the fork", folder.run_id);
    match journal
        .fork(&run, run.spec.fork_from.as_ref().context("it has no forkFrom")?, SlotNumber(0))
        .await?
    {
        Forking::Done => {}
        Forking::SourceIsRunning => bail!("the run {} has a running agent", source.run_id),
        Forking::Refused(why) => bail!("the fork cannot be made: {why}"),
    }
    let saved = SavedRun::new(store, run);
    folder.save(&saved)?;
    let mut driver = Driver::open(&folder, lock, saved, None).await?;
    driver.pass().await.map(|_| driver.saved.run)
}
