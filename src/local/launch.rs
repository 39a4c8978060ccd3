//! Turns the agent's container into a command for this machine.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec};
use regex_lite::{Captures, Regex};
use tokio::process::Command;

use super::{Folder, LocalRunRequest, providers::LocalProviders};
use crate::{
    api::AgentRun,
    handoff::{self, BIN_FOLDER, GatewayAssignment, WORKSPACE_VARIABLE},
    journal::Attempt,
    util::ambient::{Ambient, System},
    workspace::Exclusions,
};

/// The default termination grace period, as for a pod.
const GRACE_SECONDS: i64 = 30;

/// Everything that is needed to start the agent as a local process, in any attempt.
pub struct Launch {
    /// What was asked for, which also holds for the run's children.
    pub request: LocalRunRequest,
    agent: Container,
    /// The command from the command line, if any. It is used verbatim, with no expansion.
    command: Vec<String>,
    resume_command: Vec<String>,
    overrides: BTreeMap<String, String>,
    /// Paths in a pod, each with the local path that replaces it.
    moved: Vec<(String, String)>,
    folder: Folder,
    /// The path of this program. It is read once, since after an upgrade the system names a deleted file.
    pub binary: PathBuf,
    pub workspace: Option<LocalWorkspace>,
    pub grace: Duration,
    pub providers: LocalProviders,
    pub gateway: Option<GatewayAssignment>,
    /// The gateway's path. It is random, since other users of the machine can reach the port.
    pub gateway_path: String,
    /// What the manifest asks for that only a cluster can give.
    pub ignored: Vec<String>,
}

pub struct LocalWorkspace {
    /// The folder to copy into a new workspace. The user must name it, since all of it goes to the store.
    pub seed: Option<PathBuf>,
    pub exclude: Vec<String>,
}

impl Launch {
    pub fn new(request: &LocalRunRequest, run: &AgentRun, folder: &Folder) -> anyhow::Result<Self> {
        let pod = run.spec.own_template().map_err(|why| anyhow!(why))?.spec.unwrap_or_default();
        let wanted = run.spec.agent_container.as_ref();
        let agent = pod.containers.iter().find(|container| wanted.is_none_or(|name| *name == container.name));
        let agent = agent.context("spec.agentContainer names none of the template's containers")?.clone();
        ensure!(
            !request.command.is_empty() || agent.command.as_ref().is_some_and(|command| !command.is_empty()),
            "the container {} has no command, and local mode cannot run its image; give one after --",
            agent.name
        );
        let here = |path: PathBuf| path.to_string_lossy().into_owned();
        let mut moved = vec![(BIN_FOLDER.to_owned(), here(folder.path().join("bin")))];
        let mut workspace = None;
        if let Some(asked) = &run.spec.workspace {
            Exclusions::new(&asked.exclude).context("spec.workspace.exclude")?;
            let path = asked.path.trim_end_matches('/');
            if let Some(seed) = &request.workspace {
                ensure!(seed.is_dir(), "--workspace {} is not a folder", seed.display());
                ensure!(!folder.is_home_of(seed), "--workspace {} may not be within --dir", seed.display());
            }
            workspace =
                Some(LocalWorkspace { seed: request.workspace.clone(), exclude: asked.exclude.clone() });
            moved.push((path.to_owned(), here(folder.workspace())));
        }
        let providers = LocalProviders::find(request, run)?;
        let gateway = GatewayAssignment::of(run, providers.specs());
        for (gateway, variable) in
            gateway.iter().flat_map(|it| agent.env.iter().flatten().map(move |own| (it, own)))
        {
            gateway.check_variable(&variable.name, variable.value.as_deref()).map_err(|why| anyhow!(why))?;
        }
        let grace = pod.termination_grace_period_seconds.unwrap_or(GRACE_SECONDS).clamp(0, 86_400);
        Ok(Self {
            request: request.clone(),
            ignored: ignored(&pod, &agent, request),
            agent,
            command: request.command.clone(),
            resume_command: run.spec.resume_command.clone(),
            providers,
            gateway,
            gateway_path: format!("{}/{}", handoff::GATEWAY_PATH, System.random_id()),
            overrides: request.env.iter().cloned().collect(),
            moved,
            folder: folder.clone(),
            binary: std::env::current_exe().context("cannot find the agentrun binary")?,
            workspace,
            grace: Duration::from_secs(grace.unsigned_abs()),
        })
    }

    /// Checks that the agent's program exists, so that a command which can never start fails before anything
    /// is recorded.
    pub fn check(&self) -> anyhow::Result<()> {
        let command = self.command("", Attempt(1), false)?;
        let command = command.as_std();
        let program = Path::new(command.get_program());
        if program.components().count() > 1 || program.starts_with(self.folder.path()) {
            // The program may be in the workspace, which has not been restored yet.
            let elsewhere = command.get_current_dir().is_some() || program.starts_with(self.folder.path());
            ensure!(elsewhere || is_program(program), "{} is not an executable file", program.display());
            return Ok(());
        }
        let path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| path);
        let mut folders = std::env::split_paths(path.unwrap_or_default());
        ensure!(
            program == Path::new("agentrun") || folders.any(|folder| is_program(&folder.join(program))),
            "there is no command {program:?} on PATH"
        );
        Ok(())
    }

    /// Whether relative paths lead the agent to the workspace, rather than to the person's own files.
    pub fn starts_in_workspace(&self) -> bool {
        let directory = self.agent.working_dir.as_deref().and_then(|written| self.relocate(written).ok());
        directory.is_some_and(|directory| Path::new(&directory).starts_with(self.folder.workspace()))
    }

    /// The agent's command, which is `spec.resumeCommand` if `resumes` is set.
    pub fn command(&self, url: &str, attempt: Attempt, resumes: bool) -> anyhow::Result<Command> {
        let mut env = BTreeMap::from([
            ("AGENTRUN_URL".to_owned(), url.to_owned()),
            ("AGENTRUN_RUN_ID".into(), self.folder.run_id.clone()),
            ("AGENTRUN_ATTEMPT".into(), attempt.to_string()),
        ]);
        if self.workspace.is_some() {
            env.insert(WORKSPACE_VARIABLE.into(), self.folder.workspace().to_string_lossy().into());
        }
        env.extend(self.overrides.clone());
        env.retain(|name, _| !self.providers.key_variables.contains(name));
        if let Some(gateway) = &self.gateway {
            let ours = gateway.variables(&format!("{url}{}", self.gateway_path));
            env.extend(ours.into_iter().map(|(name, value)| (name.into(), value)));
        }
        for variable in self.agent.env.iter().flatten().filter(|it| !self.overrides.contains_key(&it.name)) {
            let value = self.value_of(variable, &env)?;
            env.extend(value.map(|value| (variable.name.clone(), value)));
        }
        if self.gateway.is_some() {
            let bypass =
                handoff::no_proxy_variables(|name| env.get(name).cloned().or(std::env::var(name).ok()));
            env.extend(bypass.into_iter().map(|(name, value)| (name.into(), value)));
        }
        let written = self.agent.command.iter().chain(&self.agent.args).flatten();
        let words = match &self.command[..] {
            _ if resumes => self
                .resume_command
                .iter()
                .map(|word| self.translate(word, &env))
                .collect::<anyhow::Result<_>>()?,
            [] => written.map(|word| self.translate(word, &env)).collect::<anyhow::Result<_>>()?,
            given => given.to_vec(),
        };
        let (program, arguments) = words.split_first().context("there is no command")?;
        let mut command = Command::new(program);
        // If local mode runs inside another run, the agent must not inherit that run's workspace.
        command.args(arguments).env_remove(WORKSPACE_VARIABLE);
        for name in &self.providers.key_variables {
            command.env_remove(name);
        }
        if std::env::var_os("PYTHONUNBUFFERED").is_none() {
            // The agent's output goes through a pipe, which Python would buffer.
            command.env("PYTHONUNBUFFERED", "1");
        }
        if self.workspace.is_some() {
            // Otherwise git, in a workspace with no repository, would find the user's own above it.
            command.env("GIT_CEILING_DIRECTORIES", self.folder.path());
        }
        let mut path = OsString::from(self.folder.path().join("bin"));
        path.push(":");
        path.push(
            env.get("PATH").map(Into::into).or(std::env::var_os("PATH")).unwrap_or("/usr/bin:/bin".into()),
        );
        command.envs(&env).env("PATH", path);
        if let Some(written) = &self.agent.working_dir {
            let directory = PathBuf::from(self.relocate(written)?);
            // The manifest's working directory applies if it is in the workspace, or if it exists here and
            // the command is the manifest's. Otherwise it is taken for a folder of the image.
            if directory.starts_with(self.folder.workspace())
                || (self.command.is_empty() && directory.is_dir())
            {
                command.current_dir(&directory).env("PWD", directory);
            }
        }
        Ok(command)
    }

    fn value_of(&self, variable: &EnvVar, env: &BTreeMap<String, String>) -> anyhow::Result<Option<String>> {
        let (name, Some(source)) = (&variable.name, &variable.value_from) else {
            return self.translate(variable.value.as_deref().unwrap_or_default(), env).map(Some);
        };
        let from_secret = source.secret_key_ref.as_ref().map(|key| key.optional);
        let optional = from_secret.or(source.config_map_key_ref.as_ref().map(|key| key.optional));
        match (std::env::var(name), optional) {
            (Ok(value), _) => Ok(Some(value)),
            (_, None | Some(Some(true))) => Ok(None),
            _ => bail!(
                "the manifest takes {name} from the cluster; set it in the environment, or with -e {name}=..."
            ),
        }
    }

    /// Maps the pod's paths in `text` to local ones, then expands `$(NAME)` and `$$` as a kubelet does.
    pub(crate) fn translate(&self, text: &str, env: &BTreeMap<String, String>) -> anyhow::Result<String> {
        let expand = |found: &Captures| match found.get(1) {
            Some(name) => env.get(name.as_str()).cloned().unwrap_or_else(|| found[0].to_owned()),
            None => "$".into(),
        };
        // The text may be a script, where `rm -r /repo/build` must not become `rm -r /home/a b/...`.
        let (relocated, own) = (self.relocate(text)?, self.folder.path());
        let is_plain = |c: char| !c.is_ascii() || c.is_ascii_alphanumeric() || "-_./@+,".contains(c);
        ensure!(
            relocated == text || own.to_string_lossy().chars().all(is_plain),
            "the manifest names a path that moves into {own:?}, which a shell would split or expand; \
             choose a --dir with no spaces or special characters"
        );
        Ok(Regex::new(r"\$\$|\$\(([^)]*)\)")?.replace_all(&relocated, expand).into_owned())
    }

    /// Replaces the pod's paths in `text` with their local equivalents.
    fn relocate(&self, text: &str) -> anyhow::Result<String> {
        // Whole paths only: with /repo moved, /repository and http://host/repo stay.
        let paths = Regex::new(r"[-\w.~}$)]*(/[-\w.]*)+")?;
        let relocated = paths.replace_all(text, |found: &Captures| {
            let moved = self.moved.iter().find_map(|(from, to)| {
                let rest =
                    found[0].strip_prefix(from).filter(|rest| rest.is_empty() || rest.starts_with('/'));
                rest.map(|rest| format!("{to}{rest}"))
            });
            moved.unwrap_or_else(|| found[0].to_owned())
        });
        Ok(relocated.into_owned())
    }
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The containers, variables and volumes of the manifest that local mode cannot provide.
fn ignored(pod: &PodSpec, agent: &Container, request: &LocalRunRequest) -> Vec<String> {
    let others =
        pod.init_containers.iter().flatten().chain(&pod.containers).filter(|it| it.name != agent.name);
    let required = agent.env_from.iter().flatten().flat_map(|source| {
        let secret = source.secret_ref.as_ref().map(|it| (&it.name, it.optional));
        secret.or(source.config_map_ref.as_ref().map(|it| (&it.name, it.optional)))
    });
    let required = required.filter(|(_, optional)| *optional != Some(true));
    let given =
        |name: &&String| pod.volumes.iter().flatten().any(|it| it.name == **name && it.empty_dir.is_none());
    let mounts = agent.volume_mounts.iter().flatten().map(|mount| &mount.name).filter(given);
    let is_missing = |variable: &&EnvVar| {
        let source = variable.value_from.as_ref();
        source.is_some_and(|it| it.secret_key_ref.is_none() && it.config_map_key_ref.is_none())
            && std::env::var_os(&variable.name).is_none()
            && request.env.iter().all(|(name, _)| *name != variable.name)
    };
    let variables = agent.env.iter().flatten().filter(is_missing);
    (others.map(|container| format!("the container {}", container.name)))
        .chain(required.map(|(name, _)| format!("the variables of {name}")))
        .chain(variables.map(|variable| format!("the variable {}", variable.name)))
        .chain(mounts.map(|name| format!("the volume {name}")))
        .collect()
}
