//! The agent container's preStop hook. The kubelet runs it before each stop of the container, also
//! for a failed probe, which nothing else in a pod's status tells from an agent that has finished.

use std::{
    fs::OpenOptions,
    io::Write,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::{Context, bail};
use clap::Args;
use k8s_openapi::{
    api::core::v1::{HTTPGetAction, LifecycleHandler},
    apimachinery::pkg::util::intstr::IntOrString,
};
use ureq::tls::TlsConfig;

use crate::handoff::{POD_IP_VARIABLE, STOPPED_MARK};

const RUNTIME_DEADLINE: Duration = Duration::from_secs(1);
/// The timeout of an `httpGet` hook. In nearly every pod the grace period is shorter, and the kubelet ends
/// the hook then.
const HOOK_DEADLINE: Duration = Duration::from_secs(3600);

#[derive(Args)]
pub struct PreStop {
    /// The container's terminationMessagePath
    #[arg(long)]
    message_path: PathBuf,
    /// The URL at which the runtime is told
    #[arg(long)]
    tell: String,
    /// The template's own preStop handler, as JSON
    #[arg(long, value_parser = |json: &str| serde_json::from_str::<Box<LifecycleHandler>>(json))]
    then: Option<Box<LifecycleHandler>>,
}

impl PreStop {
    /// The stop is noted twice, since the agent may overwrite its termination message and the
    /// runtime may be down.
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let file = OpenOptions::new().append(true).open(&self.message_path);
        if let Err(error) = file.and_then(|mut file| writeln!(file, "{STOPPED_MARK}")) {
            eprintln!("agentrun: cannot write to {}: {error}", self.message_path.display());
        }
        if let Err(error) = client(RUNTIME_DEADLINE).get(&self.tell).call() {
            eprintln!("agentrun: cannot tell the runtime: {error}");
        }
        match self.then.map(|handler| *handler) {
            None => {}
            Some(LifecycleHandler { exec: Some(exec), .. }) => {
                let command = exec.command.unwrap_or_default();
                let (program, arguments) =
                    command.split_first().context("the preStop hook has no command")?;
                let error = Command::new(program).args(arguments).exec();
                bail!("cannot run {program:?}: {error}");
            }
            Some(LifecycleHandler { http_get: Some(action), .. }) => get(action)?,
            Some(LifecycleHandler { sleep: Some(sleep), .. }) => {
                std::thread::sleep(Duration::from_secs(sleep.seconds.try_into().unwrap_or_default()));
            }
            Some(_) => bail!("the preStop hook has none of exec, httpGet and sleep"),
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// An HTTP client that, like the kubelet's, verifies no certificate and accepts any status code.
fn client(deadline: Duration) -> ureq::Agent {
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let tls =
        TlsConfig::builder().disable_verification(true).unversioned_rustls_crypto_provider(provider.into());
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    config.timeout_global(Some(deadline)).tls_config(tls.build()).build().into()
}

fn get(action: HTTPGetAction) -> anyhow::Result<()> {
    let IntOrString::Int(port) = action.port else {
        bail!("the port of the preStop hook is none of the container's");
    };
    let host = action.host.filter(|host| !host.is_empty()).or_else(|| std::env::var(POD_IP_VARIABLE).ok());
    let host = host.with_context(|| format!("{POD_IP_VARIABLE} is not set"))?;
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let scheme = action.scheme.map_or("http".into(), |scheme| scheme.to_lowercase());
    let url = format!("{scheme}://{host}:{port}/{}", action.path.unwrap_or_default().trim_start_matches('/'));
    let mut request = client(HOOK_DEADLINE).get(&url);
    for header in action.http_headers.into_iter().flatten() {
        request = request.header(header.name, header.value);
    }
    request.call().map(drop).with_context(|| format!("cannot get {url}"))
}
