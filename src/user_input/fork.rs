//! A fork as a person asks for it: of `kubectl agentrun`, of `agentrun local` or in the web view.

use anyhow::{Context, ensure};
use clap::Args;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::manifest::{self, json_argument, pair_argument};
use crate::api::{AgentRun, ForkFrom, names::stem};

#[derive(Args, Clone, Default)]
#[group(skip)]
pub struct ForkArgs {
    /// The checkpoint's number, or 0 for the beginning
    pub checkpoint: u64,
    /// Another input [default: the source's]
    #[arg(long, value_name = "JSON|@FILE", value_parser = json_argument, allow_hyphen_values = true)]
    pub input: Option<Value>,
    /// Let an effect since the checkpoint happen again, under a new idempotency key; a * at the end is any text
    #[arg(long, value_name = "KEY")]
    pub repeat: Vec<String>,
    /// Fork it although its agent is running
    #[arg(long)]
    pub allow_running: bool,
}

/// The changes to a fork's agent, which only a cluster runs from its spec.
#[derive(Args, Clone, Default)]
#[group(skip)]
pub struct AgentChanges {
    /// Another image for the agent
    #[arg(long)]
    pub image: Option<String>,
    /// A variable for the agent, such as the one that names its model
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = pair_argument)]
    pub env: Vec<(String, String)>,
    /// Any field of the spec, such as budget.usage.costUsd=5
    #[arg(long, value_name = "PATH=VALUE", value_parser = pair_argument)]
    pub set: Vec<(String, String)>,
}

/// Escapes `$`, since the text has been through the user's shell and a kubelet would expand it again.
pub fn escape_dollars(text: &str) -> String {
    text.replace('$', "$$")
}

/// The manifest of a fork with this spec. Without a name, the API server makes one from the source's.
pub fn manifest_of_fork(source: &AgentRun, name: Option<&str>, spec: Value) -> Value {
    let mut metadata = json!({"namespace": source.namespace_name(), "labels": source.inheritable_labels()});
    match name {
        Some(name) => metadata["name"] = name.into(),
        None => metadata["generateName"] = format!("{}-fork-", stem(&source.name_any(), 32)).into(),
    }
    json!({"apiVersion": AgentRun::api_version(&()), "kind": "AgentRun", "metadata": metadata, "spec": spec})
}

impl ForkArgs {
    /// The fork's spec: its source's, with these changes.
    pub fn spec(&self, source: &AgentRun, changes: &AgentChanges) -> anyhow::Result<Value> {
        let mut spec = source.spec.clone();
        (spec.run_id, spec.resume_only, spec.suspend) = (None, false, false);
        spec.fork_from = Some(ForkFrom {
            run_id: source.run_id().to_owned(),
            checkpoint: self.checkpoint,
            repeat: self.repeat.clone(),
            allow_running: self.allow_running.then_some(true),
        });
        spec.input = self.input.clone().map(Into::into).or(spec.input);
        let mut spec = serde_json::to_value(spec)?;
        for (path, value) in &changes.set {
            manifest::set(&mut spec, path, value)?;
        }
        changes.apply(&mut spec).map(|()| spec)
    }
}

impl AgentChanges {
    fn apply(&self, spec: &mut Value) -> anyhow::Result<()> {
        let is_wanted = self.image.is_some() || !self.env.is_empty();
        if !spec["templateRef"].is_null() {
            ensure!(
                !is_wanted,
                "the source has a templateRef; for another image or variable, set templateRef.name to another PodTemplate"
            );
            return Ok(());
        } else if spec["template"].is_null() {
            ensure!(
                self.image.is_some(),
                "the store keeps no template of the source; give an image, or set templateRef.name"
            );
            spec["template"] = json!({"spec": {"containers": [{"name": "agent"}]}});
        }
        let named = spec["agentContainer"].clone();
        let containers =
            spec.pointer_mut("/template/spec/containers").and_then(Value::as_array_mut).into_iter().flatten();
        let agent = containers
            .filter_map(Value::as_object_mut)
            .find(|it| named.is_null() || it.get("name") == Some(&named));
        let agent = agent.context("the template has no container for the agent")?;
        agent.extend(self.image.iter().map(|image| ("image".to_owned(), json!(image))));
        for (name, value) in &self.env {
            let variables = agent
                .entry("env")
                .or_insert(json!([]))
                .as_array_mut()
                .context("the agent's env is no list")?;
            let variable = json!({"name": name, "value": escape_dollars(value)});
            // It keeps its place, since a later variable may refer to it.
            match variables.iter_mut().rfind(|own| own["name"] == **name) {
                Some(own) => *own = variable,
                None => variables.push(variable),
            }
        }
        Ok(())
    }
}
