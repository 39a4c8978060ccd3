//! `submit`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{bail, ensure};
use clap::{ArgGroup, Args};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{
    exit::Outcome,
    flags::DryRun,
    watch::{self, ProgressPrinter},
};
use crate::{
    api::{AgentRun, ExactIntegers, parse_duration},
    remote::{cluster::Cluster, submission::Submission},
    terminal::{self, DataFormat},
    user_input::{
        fork::escape_dollars,
        manifest::{self, json_argument, pair_argument},
        name::run_name,
    },
};

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true))]
pub struct Submit {
    /// The run's name [default: the manifest's, or a generated one]
    #[arg(value_parser = run_name)]
    name: Option<String>,
    /// A manifest; only its AgentRun is created
    #[arg(short, long, visible_alias = "filename", group = "source")]
    file: Option<PathBuf>,
    /// The agent's image
    #[arg(long, group = "source")]
    image: Option<String>,
    /// A PodTemplate
    #[arg(long, group = "source", value_name = "NAME")]
    template_ref: Option<String>,
    /// The run's input
    #[arg(long, value_name = "JSON|@FILE", value_parser = json_argument, allow_hyphen_values = true)]
    input: Option<Value>,
    /// spec.runId, with which a run that is submitted again resumes or reports its result
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    /// A variable for the agent
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = pair_argument, conflicts_with_all = ["file", "template_ref"])]
    env: Vec<(String, String)>,
    /// Labels for the run
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = pair_argument, value_delimiter = ',')]
    labels: Vec<(String, String)>,
    /// Any field of the spec, such as concurrency.limit=5
    #[arg(long, value_name = "PATH=VALUE", value_parser = pair_argument)]
    set: Vec<(String, String)>,
    /// Show its progress until it ends or escalates, and print its outputs
    #[arg(short, long, conflicts_with = "dry_run")]
    wait: bool,
    /// Stop waiting after this long; the run goes on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "wait")]
    timeout: Option<Duration>,
    #[command(flatten)]
    dry: DryRun,
    /// Print the object
    #[arg(short, long)]
    output: Option<DataFormat>,
    /// The command to run in the image
    #[arg(last = true, value_name = "CMD", conflicts_with_all = ["file", "template_ref"])]
    command: Vec<String>,
}

impl Submit {
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        let object = self.object(cluster)?;
        let input = object["spec"]["input"].to_string();
        ExactIntegers::OnCluster.check(&input).map_err(|why| anyhow::anyhow!("spec.input: {why}"))?;
        if self.dry.is_local() {
            return self.output.unwrap_or(DataFormat::Yaml).print(&object).map(|()| ExitCode::SUCCESS);
        }
        let mut first_released = object["spec"].clone();
        if self.image.is_some() {
            first_released =
                self.spec_over(json!({"template": self.template(escape_dollars_as_first_released)}))?;
        }
        let submission =
            Submission { cluster, object, first_released, dry_run: self.dry.is_set(), may_delete: true };
        let (mut run, what) = submission.create_or_join().await?;
        let message = format!("agentrun.agentrun.dev/{} {what}{}", run.name_any(), self.dry.suffix());
        if !self.wait {
            run.metadata.managed_fields = None;
            self.output.map_or_else(|| terminal::line(&message), |format| format.print(&run))?;
            return Ok(ExitCode::SUCCESS);
        }
        terminal::note(&message);
        let mut progress = ProgressPrinter::default();
        let on_update = |run: &AgentRun| {
            progress.update(run).iter().for_each(|line| terminal::note(line));
            Ok(())
        };
        let wait = async {
            // A result counts only once the operator has seen that it is of the spec's input.
            let is_current =
                |run: &AgentRun| watch::is_observed(run) || run.metadata.deletion_timestamp.is_some();
            let run = watch::until(cluster, &run, |run| watch::is_settled(run) && is_current(run), on_update)
                .await?;
            match self.output {
                Some(format) => format.print(&run)?,
                None => super::outputs::print(cluster, &run).await?,
            }
            Ok(watch::conclude(cluster, &run))
        };
        watch::within(self.timeout, wait).await
    }

    fn object(&self, cluster: &Cluster) -> anyhow::Result<Value> {
        let mut object = json!({"apiVersion": AgentRun::api_version(&()), "kind": "AgentRun", "spec": {}});
        match (&self.file, &self.template_ref) {
            (Some(file), _) => object = manifest::Objects::read(file)?.run()?,
            (_, Some(name)) => object["spec"]["templateRef"] = json!({"name": name}),
            _ => object["spec"]["template"] = self.template(escape_dollars),
        }
        let is_map = |path| object.pointer(path).is_none_or(|it| it.is_object() || it.is_null());
        ensure!(
            ["/spec", "/metadata", "/metadata/labels"].into_iter().all(is_map),
            "spec, metadata and labels must have fields"
        );
        object["spec"] = self.spec_over(object["spec"].take())?;
        let metadata = &mut object["metadata"];
        match self.name.as_ref().or(self.run_id.as_ref().filter(|_| metadata["name"].is_null())) {
            Some(name) => metadata["name"] = json!(name),
            None if metadata["name"].is_null() && metadata["generateName"].is_null() => {
                metadata["generateName"] = json!("run-")
            }
            None => {}
        }
        for (name, value) in &self.labels {
            metadata["labels"][name] = json!(value);
        }
        match (metadata["namespace"].as_str(), &cluster.flags.namespace) {
            (Some(own), Some(asked)) if own != asked => {
                bail!("the manifest's namespace is {own}, and not {asked}")
            }
            (Some(_), _) => {}
            (None, _) => metadata["namespace"] = json!(cluster.namespace),
        }
        Ok(object)
    }

    /// `spec`, with the fields that flags set.
    fn spec_over(&self, mut spec: Value) -> anyhow::Result<Value> {
        if let Some(input) = &self.input {
            spec["input"] = input.clone();
        }
        if let Some(run_id) = &self.run_id {
            spec["runId"] = json!(run_id);
        }
        for (path, value) in &self.set {
            manifest::set(&mut spec, path, value)?;
        }
        Ok(spec)
    }

    fn template(&self, literal: fn(&str) -> String) -> Value {
        let mut container = json!({"name": "agent", "image": self.image});
        if !self.command.is_empty() {
            container["command"] = self.command.iter().map(|word| literal(word)).collect();
        }
        if !self.env.is_empty() {
            container["env"] =
                self.env.iter().map(|(name, value)| json!({"name": name, "value": literal(value)})).collect();
        }
        json!({"spec": {"containers": [container]}})
    }
}

/// Escapes `$` as release 0.1 did, so that a submission still joins the runs which that release created.
fn escape_dollars_as_first_released(text: &str) -> String {
    text.replace("$$", "$$$$").replace("$(", "$$(")
}
