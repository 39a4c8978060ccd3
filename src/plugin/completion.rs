//! Shell completion, as a kubectl plugin or for the standalone `kubectl-agentrun` command.

use std::{
    ffi::OsString,
    process::ExitCode,
    sync::{Arc, OnceLock},
    time::Duration,
};

use clap::{Args, Command, FromArgMatches, ValueEnum};
use clap_complete::{
    Shell,
    engine::{self, ArgValueCandidates},
};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};

use super::exit::Outcome;
use crate::{
    remote::cluster::{Cluster, Connection, Selection, list_all},
    terminal,
};

/// The hidden verb that kubectl's plugin completion calls, with the words typed so far.
pub const VERB: &str = "__complete";
const LOOKUP_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Completion {
    /// With `kubectl`, save it on PATH as the executable kubectl_complete-agentrun. The others are for the command kubectl-agentrun
    #[arg(default_value = "kubectl")]
    shell: Target,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    Kubectl,
    Bash,
    Zsh,
    Fish,
}

impl Completion {
    pub fn run(self, mut root: Command) -> Outcome {
        let mut script = Vec::new();
        let shell = match self.shell {
            Target::Kubectl => {
                return terminal::line(&format!("#!/bin/sh\nexec kubectl-agentrun {VERB} \"$@\""))
                    .map(|()| ExitCode::SUCCESS);
            }
            Target::Bash => Shell::Bash,
            Target::Zsh => Shell::Zsh,
            Target::Fish => Shell::Fish,
        };
        clap_complete::generate(shell, &mut root, "kubectl-agentrun", &mut script);
        terminal::print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
    }
}

/// Where the candidates for an argument come from, if clap cannot know them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lookup {
    Runs,
    Namespaces,
    Contexts,
    /// File names, which the shell completes itself.
    Files,
}

/// What can follow the words of a command line, whose last is being typed.
pub struct Candidates {
    /// Verbs with their descriptions, flags, or the values of an enum.
    pub known: Vec<String>,
    pub lookup: Option<Lookup>,
    /// The connection flags among the typed words.
    pub connection: Connection,
}

/// Hooks each argument that needs a lookup, so that completing it stores its [`Lookup`] in `wanted`.
fn note_lookups(command: Command, wanted: &Arc<OnceLock<Lookup>>) -> Command {
    let names_a_new_run = command.get_name() == "submit";
    let command = command.mut_args(|arg| {
        let lookup = match arg.get_id().as_str() {
            "name" | "names" if !names_a_new_run => Lookup::Runs,
            "namespace" => Lookup::Namespaces,
            "context" => Lookup::Contexts,
            "file" | "folder" | "kubeconfig" => Lookup::Files,
            _ => return arg,
        };
        let wanted = wanted.clone();
        arg.add(ArgValueCandidates::new(move || {
            wanted.get_or_init(|| lookup);
            Vec::new()
        }))
    });
    command.mut_subcommands(|verb| note_lookups(verb, wanted))
}

pub fn candidates(root: Command, before: &[String], current: &str) -> Candidates {
    let typed = || ["kubectl-agentrun"].into_iter().chain(before.iter().map(String::as_str));
    let matches = root.clone().ignore_errors(true).try_get_matches_from(typed());
    let connection = matches.and_then(|matches| Connection::from_arg_matches(&matches)).unwrap_or_default();

    let (wanted, is_flag) = (Arc::default(), current.starts_with('-'));
    let words = typed().chain([current]).map(OsString::from).collect();
    let found = engine::complete(&mut note_lookups(root, &wanted), words, before.len() + 1, None);
    let known = found.unwrap_or_default().into_iter().filter_map(|candidate| {
        let word = candidate.get_value().to_str().filter(|word| word.starts_with('-') == is_flag)?;
        let help = candidate.get_help().filter(|_| !is_flag).map(|help| format!("\t{help}"));
        Some(format!("{word}{}", help.unwrap_or_default()))
    });
    Candidates { known: known.collect(), lookup: wanted.get().copied().filter(|_| !is_flag), connection }
}

/// Prints the candidates for the last word, and then Cobra's directive: 4 offers no files, and 0 does.
pub async fn complete(root: Command, words: &[String]) -> Outcome {
    let (current, before) = words.split_last().map_or(("", words), |(last, before)| (last.as_str(), before));
    let Candidates { known, lookup, connection } = candidates(root, before, current);
    let look_up = async {
        match lookup? {
            Lookup::Runs => run_names(&connection).await,
            Lookup::Namespaces => namespaces(&connection).await,
            Lookup::Contexts => {
                Some(connection.read_kubeconfig().ok()?.contexts.into_iter().map(|it| it.name).collect())
            }
            Lookup::Files => None,
        }
    };
    let found = tokio::time::timeout(LOOKUP_DEADLINE, look_up).await.ok().flatten().unwrap_or_default();
    let found = found.iter().filter(|name| name.starts_with(current));
    known.iter().chain(found).try_for_each(|candidate| terminal::line(candidate))?;
    terminal::line(if lookup == Some(Lookup::Files) { ":0" } else { ":4" }).map(|()| ExitCode::SUCCESS)
}

async fn namespaces(flags: &Connection) -> Option<Vec<String>> {
    let api = Api::<Namespace>::all(Cluster::connect(flags).await.ok()?.client);
    Some(list_all(&api, Default::default()).await.ok()?.iter().map(ResourceExt::name_any).collect())
}

async fn run_names(flags: &Connection) -> Option<Vec<String>> {
    let runs = Cluster::connect(flags).await.ok()?.select(&Selection::default()).await.ok()?;
    Some(runs.iter().map(ResourceExt::name_any).collect())
}
