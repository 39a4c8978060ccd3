//! Makes an AgentRun from the command line.

use std::{path::PathBuf, sync::OnceLock};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::{
    api::{AgentRun, AgentRunSpec, LocalRef, ProviderApi, names::dns_label, read_spec, status_time},
    user_input::manifest,
    util::ambient::{Ambient, Id, System},
};

/// The file extensions that identify a script among the arguments. A derived run id is named after it.
const SCRIPTS: [&str; 8] = [".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl", ".jar"];

/// The arguments of `agentrun local`, before they become an AgentRun.
#[derive(Clone, Default)]
pub struct LocalRunRequest {
    pub file: Option<PathBuf>,
    /// The agent's command, which replaces the manifest's unless it is empty.
    pub command: Vec<String>,
    pub run_id: Option<String>,
    pub input: Option<Value>,
    pub set: Vec<(String, String)>,
    pub env: Vec<(String, String)>,
    pub workspace: Option<PathBuf>,
    /// The providers whose address and key are in the caller's usual variables.
    pub providers: Vec<ProviderApi>,
    /// The objects of `file`, which may be a pipe that can be read only once.
    pub manifest: OnceLock<manifest::Objects>,
}

impl LocalRunRequest {
    pub fn run_id(&self) -> anyhow::Result<String> {
        Ok(self.object()?.run_id().to_owned())
    }

    pub(super) fn objects(&self) -> anyhow::Result<Option<&manifest::Objects>> {
        if let (Some(file), None) = (&self.file, self.manifest.get()) {
            let _ = self.manifest.set(manifest::Objects::read(file)?);
        }
        Ok(self.manifest.get())
    }

    /// Builds the AgentRun, as if it had just been applied to a cluster.
    pub(super) fn object(&self) -> anyhow::Result<AgentRun> {
        let given = match self.objects()? {
            Some(objects) => with_template(objects, !self.command.is_empty())?,
            // Local runs are interactive, so their default backoff is shorter.
            None => json!({"spec": {
                "template": bare_template(),
                "backoff": {"initial": "1s", "max": "30s"},
            }}),
        };
        let mut spec = given["spec"].as_object().context("the AgentRun has no spec")?.clone();
        spec.extend(self.input.clone().map(|input| ("input".into(), input)));
        if self.workspace.is_some() && spec.get("workspace").is_none_or(Value::is_null) {
            spec.insert("workspace".into(), json!({"path": "/workspace"}));
        }
        let mut spec = Value::Object(spec);
        if !self.providers.is_empty() {
            let mut names = spec["gateway"]["providers"].as_array().cloned().unwrap_or_default();
            for provider in self.providers.iter().map(|api| json!({"name": api.short_name()})) {
                names.extend(Some(provider).filter(|provider| !names.contains(provider)));
            }
            manifest::set(&mut spec, "gateway.providers", &Value::from(names).to_string())?;
        }
        for (path, value) in &self.set {
            manifest::set(&mut spec, path, value)?;
        }
        if let Some(run_id) = &self.run_id {
            spec["runId"] = run_id.as_str().into();
        } else if spec["runId"].is_null() {
            let metadata = &given["metadata"];
            let name = metadata["name"].as_str().or(metadata["generateName"].as_str());
            // A derived id does not depend on the manifest, so two unnamed manifests would be one run.
            ensure!(
                name.is_some() || self.file.is_none(),
                "the AgentRun has no metadata.name; give --run-id"
            );
            spec["runId"] = name.map_or_else(|| self.derived_id(&spec["input"]), id_from_name).into();
        }
        let mut spec = read_spec(spec).map_err(|why| match &self.file {
            Some(file) => anyhow!("{}: {why}", file.display()),
            None => anyhow!(why),
        })?;
        // A local run never expires, since `run.json` is the only way to a finished run's outputs.
        spec.ttl_after_finished = None;
        // Local runs are not coordinated, so a concurrency limit cannot apply.
        spec.concurrency = None;
        if let Some(own) = spec.template.as_mut().filter(|_| !self.command.is_empty()) {
            // Put the command in the template, so that changing it ends an escalation as a template edit
            // does.
            let mut template = own.0.value()?;
            template["metadata"] = json!({"annotations": {"agentrun.dev/command": self.command.join(" ")}});
            own.0 = template.into();
        }
        let namespace = given["metadata"]["namespace"].as_str().map_or("default".into(), id_from_name);
        Ok(applied(spec, &namespace))
    }

    /// The request for a child of this run. A PodTemplate that the child names is put into its spec.
    pub(super) fn for_child(&self, child: &mut AgentRun) -> anyhow::Result<Self> {
        let Some(LocalRef { name }) = child.spec.template_ref.take() else { return Ok(self.clone()) };
        let object = self.objects()?.and_then(|objects| objects.named("PodTemplate", &name));
        let object =
            object.with_context(|| format!("the PodTemplate {name} is not in the file of -f; add it"))?;
        child.spec.template = Some(serde_json::from_value(object["template"].clone())?);
        Ok(Self { command: Vec::new(), ..self.clone() })
    }

    /// The default run id: the same command with the same input in the same directory is the same run. The id
    /// must not depend on which files exist, or an agent that creates one would start again from nothing.
    fn derived_id(&self, input: &Value) -> String {
        let directory = std::env::current_dir().unwrap_or_default();
        let what = json!([self.command, input, directory.to_string_lossy()]).to_string();
        let is_script = |word: &str| {
            !word.contains(char::is_whitespace) && SCRIPTS.iter().any(|ending| word.ends_with(*ending))
        };
        let script = self.command.iter().find(|word| is_script(word.as_str()));
        let program = script.or(self.command.first()).map(PathBuf::from).unwrap_or_default();
        with_digest(&program.file_stem().unwrap_or_default().to_string_lossy(), &what)
    }
}

/// The AgentRun with this spec, with the metadata that an API server would give it now.
pub(super) fn applied(spec: AgentRunSpec, namespace: &str) -> AgentRun {
    let metadata = ObjectMeta {
        name: spec.run_id.clone(),
        namespace: Some(namespace.to_owned()),
        uid: Some(System.random_id().to_string()),
        generation: Some(1),
        creation_timestamp: Some(status_time(Timestamp::now())),
        ..ObjectMeta::default()
    };
    AgentRun { metadata, spec, status: None }
}

/// The file's AgentRun, with the PodTemplate that it refers to put in its place.
fn with_template(objects: &manifest::Objects, has_command: bool) -> anyhow::Result<Value> {
    let mut run = objects.run()?;
    if let Some(name) =
        run["spec"]["templateRef"]["name"].as_str().filter(|_| run["spec"]["template"].is_null())
    {
        let found = objects.named("PodTemplate", name).map(|object| object["template"].clone());
        let missing =
            || format!("the PodTemplate {name} is not in the file; add it, or give a command after --");
        run["spec"]["template"] = found.or_else(|| has_command.then(bare_template)).with_context(missing)?;
        run["spec"]["templateRef"] = Value::Null;
    }
    Ok(run)
}

/// A minimal pod template, for an agent that is given only as a command.
pub(super) fn bare_template() -> Value {
    json!({"spec": {"containers": [{"name": "agent", "image": "local"}]}})
}

/// Makes a valid run id from an object's name, which may have dots and be too long for one.
fn id_from_name(name: &str) -> String {
    if dns_label(name, 63) == name && !name.is_empty() { name.to_owned() } else { with_digest(name, name) }
}

fn with_digest(name: &str, digested: &str) -> String {
    let name = Some(dns_label(name, 40)).filter(|name| !name.is_empty()).unwrap_or("run".into());
    format!("{name}-{}", Id::digest(&[digested.as_bytes()]).short(4))
}
