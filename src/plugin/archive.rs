//! `verify` and `export`, which read a whole journal.

use std::{fs::Permissions, os::unix::fs::PermissionsExt, path::PathBuf, process::ExitCode};

use anyhow::{Context, ensure};
use clap::Subcommand;
use k8s_openapi::api::core::v1::PodTemplate;

use super::{
    exit::{Exit, Outcome},
    history::RunName,
};
use crate::{
    api::Template,
    journal::PRUNED,
    k8s::call,
    local::Export,
    remote::cluster::Cluster,
    terminal::{self, DataFormat},
    util::text,
};

#[derive(Subcommand)]
pub enum Verb {
    /// Read and check every object of a run's journal
    Verify {
        #[command(flatten)]
        of: RunName,
        #[arg(short, long)]
        output: Option<DataFormat>,
    },
    /// Write a run and its journal to a folder, unencrypted, for `agentrun local --replay`
    Export {
        #[command(flatten)]
        of: RunName,
        /// A folder that is new or empty [default: the run's name]
        folder: Option<PathBuf>,
    },
}

impl Verb {
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        match self {
            Self::Verify { of, output } => verify(cluster, &of, output).await,
            Self::Export { of, folder } => {
                export(cluster, &of, folder.unwrap_or(of.name.clone().into())).await
            }
        }
    }
}

async fn verify(cluster: &Cluster, of: &RunName, format: Option<DataFormat>) -> Outcome {
    let (name, run) = (&of.name, of.find(cluster).await?);
    let bucket = cluster.bucket_of(&run).await?;
    let (journal, known) = bucket.journal_of(&run)?;
    let audit = journal.verify(known, &std::env::temp_dir()).await.map_err(|error| bucket.explain(error))?;
    if let Some(pruned) = audit.problems.iter().find(|problem| problem.starts_with(PRUNED)) {
        anyhow::bail!("{pruned}");
    }
    let mut lines: Vec<_> = audit.problems.iter().map(|problem| format!("damaged: {problem}")).collect();
    lines.extend(audit.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.push(match audit.problems.len() {
        0 => format!(
            "The journal of {name} is whole: {} slots, {} packs, {} blobs.",
            audit.slots, audit.packs, audit.blobs
        ),
        _ => format!(
            "The journal of {name} is damaged. Restore those objects from the bucket's versions or a backup."
        ),
    });
    format
        .map_or_else(|| terminal::line(&text::printable(&lines.join("\n"))), |format| format.print(&audit))?;
    Ok(if audit.problems.is_empty() { ExitCode::SUCCESS } else { Exit::Unhealthy.into() })
}

async fn export(cluster: &Cluster, of: &RunName, folder: PathBuf) -> Outcome {
    let shown = folder.display();
    ensure!(
        std::fs::read_dir(&folder).ok().is_none_or(|mut entries| entries.next().is_none()),
        "{shown} is not empty"
    );
    let (name, mut run) = (&of.name, of.find(cluster).await?);
    let reader = cluster.reader(&run).await?;
    run.metadata.managed_fields = None;
    // Inline the PodTemplate, if the user may read it, so that the export shows what ran.
    if let Some(reference) = &run.spec.template_ref
        && let Ok(found) = call(cluster.api::<PodTemplate>(run.namespace_name()).get(&reference.name)).await
    {
        (run.spec.template, run.spec.template_ref) =
            (Some(Template(serde_json::to_value(found.template)?.into())), None);
    }
    std::fs::create_dir_all(&folder)
        .and_then(|()| std::fs::set_permissions(&folder, Permissions::from_mode(0o700)))
        .with_context(|| format!("cannot make {shown} a private folder"))?;
    let export = Export { folder: folder.clone(), run };
    reader.journal.copy_to(&reader.history, reader.history.head.slot, &export.journal()).await?;
    export.finish()?;
    let replay = format!("agentrun local --replay {}", text::shell_word(&folder.to_string_lossy()));
    terminal::line(&format!("Wrote {name} to {shown}, unencrypted. To replay it:\n  {replay} -- CMD..."))?;
    Ok(ExitCode::SUCCESS)
}
