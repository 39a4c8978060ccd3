//! A cluster's runs, with the connection chosen as kubectl chooses it.

use std::{
    fmt::Debug,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use futures::{Stream, StreamExt};
use k8s_openapi::{NamespaceResourceScope, api::authentication::v1::SelfSubjectReview};
use kube::{
    Api, Client, Config, Resource, ResourceExt,
    api::{ListParams, PostParams},
    config::{AuthInfo, KubeConfigOptions, Kubeconfig},
    runtime::{WatchStreamExt, watcher},
};
use serde::de::DeserializeOwned;

use super::kubeconfig;
use crate::{
    api::{AgentRun, Guarded, Phase, names::ROOT_LABEL, status_of},
    k8s::{self, ApiError, call},
    terminal,
    user_input::name::run_name,
    util::text,
};

const PAGE: u32 = 500;
const REWATCH_AFTER: Duration = Duration::from_secs(1);
/// The timeout of a watch, which bounds how long a silently dead connection goes unnoticed.
const WATCH_SECONDS: u32 = 60;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig's cluster
    #[arg(long, global = true)]
    cluster: Option<String>,
    /// The kubeconfig's user
    #[arg(long, global = true)]
    user: Option<String>,
    /// A bearer token, in place of the user's credentials
    #[arg(long, global = true)]
    token: Option<String>,
    /// A user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
    /// A group to impersonate
    #[arg(long, global = true, value_name = "GROUP", requires = "impersonate")]
    as_group: Vec<String>,
    /// Read journals with your own cloud credentials, and not the store's Secret
    #[arg(long, global = true)]
    pub own_credentials: bool,
    /// Reach the bucket here, and not at the store's endpoint
    #[arg(long, visible_alias = "store-endpoint", global = true, value_name = "URL")]
    pub s3_endpoint: Option<String>,
}

impl Connection {
    pub fn read_kubeconfig(&self) -> anyhow::Result<Kubeconfig> {
        kubeconfig::files::read(self.kubeconfig.as_deref())
    }

    /// The settings of the kubeconfig, or of the pod's own account if there is no kubeconfig at all.
    fn config(&self, file: Kubeconfig) -> anyhow::Result<Config> {
        let (context, cluster, user) = (self.context.clone(), self.cluster.clone(), self.user.clone());
        let is_chosen = self.kubeconfig.is_some() || [&context, &cluster, &user] != [&None; 3];
        let mut config = match is_chosen || !kubeconfig::files::is_empty(&file) {
            true => kubeconfig::of_context(file, KubeConfigOptions { context, cluster, user })
                .context("cannot use the kubeconfig")?,
            false => kubeconfig::of_pod()?,
        };
        self.override_user(&mut config.auth_info);
        kubeconfig::user::choose_credentials(&mut config.auth_info)?;
        kubeconfig::user::impersonate(&mut config)?;
        Ok(config)
    }

    /// Applies `--token`, `--as` and `--as-group`. What they leave unsaid of the kubeconfig's impersonation stays.
    fn override_user(&self, user: &mut AuthInfo) {
        if let Some(token) = &self.token {
            let AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, .. } =
                std::mem::take(user);
            let token = Some(token.clone().into());
            *user = AuthInfo {
                token,
                impersonate,
                impersonate_uid,
                impersonate_groups,
                impersonate_user_extra,
                ..Default::default()
            };
        }
        user.impersonate = self.impersonate.clone().or(user.impersonate.take());
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
    }
}

/// Which runs a command is about.
#[derive(Args, Clone, Default)]
pub struct Selection {
    /// In every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// With these labels, such as batch=nightly
    #[arg(short = 'l', long, value_name = "LABELS")]
    pub selector: Option<String>,
    /// With one of these reasons, such as FailureBudgetExhausted
    #[arg(long, value_delimiter = ',')]
    pub reason: Vec<String>,
    /// In one of these phases
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    pub phase: Vec<Phase>,
}

impl Selection {
    /// Whether `run` passes `--reason` and `--phase`. The API server applies the label selector.
    pub fn matches(&self, run: &AgentRun) -> bool {
        let status = status_of(run);
        let reason = status.reason.as_deref().unwrap_or_default();
        (self.reason.is_empty() || self.reason.iter().any(|wanted| wanted.eq_ignore_ascii_case(reason)))
            && (self.phase.is_empty() || self.phase.contains(&status.phase.unwrap_or(Phase::Pending)))
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub namespace: String,
    pub context: Option<String>,
    pub flags: Connection,
}

impl Cluster {
    pub async fn connect(flags: &Connection) -> anyhow::Result<Self> {
        let file = flags.read_kubeconfig()?;
        let context = flags.context.clone().or(file.current_context.clone());
        let config = flags.config(file)?;
        let namespace = flags.namespace.clone().unwrap_or(config.default_namespace.clone());
        run_name(&namespace).map_err(|_| anyhow!("{namespace:?} is not a namespace's name"))?;
        let exec = config.auth_info.exec.clone();
        let client = k8s::client(config).map_err(|error| kubeconfig::user::explain(error, exec.as_ref()))?;
        let cluster = Self { client, namespace, context, flags: flags.clone() };
        if let Some(exec) = exec {
            // The `kube` crate goes on with no credentials if the plugin gives none. Asking the API server is
            // quicker than running the plugin once more.
            let answer = cluster.user().await.unwrap_or_else(|error| error.to_string());
            ensure!(
                !answer.contains("system:anonymous"),
                "{} has given no credentials",
                kubeconfig::user::plugin_name(&exec)
            );
        }
        Ok(cluster)
    }

    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(
        &self,
        namespace: &str,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    fn runs(&self, selection: &Selection) -> Api<Guarded<AgentRun>> {
        if selection.all_namespaces { Api::all(self.client.clone()) } else { self.api(&self.namespace) }
    }

    /// The start of a command about a run in `namespace`, for the person to copy.
    pub fn command(&self, namespace: Option<&str>) -> String {
        // Without the connection flags, the command could reach another cluster or act as someone else.
        let flags = [
            ("--kubeconfig", self.flags.kubeconfig.as_deref().and_then(Path::to_str)),
            ("--context", self.flags.context.as_deref()),
            ("--cluster", self.flags.cluster.as_deref()),
            ("--user", self.flags.user.as_deref()),
            ("--as", self.flags.impersonate.as_deref()),
        ];
        let groups = self.flags.as_group.iter().map(|group| ("--as-group", Some(group.as_str())));
        let flags = flags.into_iter().chain(groups).chain([("-n", namespace)]);
        let words = flags.filter_map(|(flag, value)| Some(format!(" {flag} {}", text::shell_word(value?))));
        format!("kubectl agentrun{}", words.collect::<String>())
    }

    pub async fn run(&self, name: &str) -> anyhow::Result<AgentRun> {
        self.run_in(&self.namespace, name).await
    }

    pub async fn run_in(&self, namespace: &str, name: &str) -> anyhow::Result<AgentRun> {
        match call(self.api::<Guarded<AgentRun>>(namespace).get(name)).await.map_err(explain)? {
            Guarded::Readable(run) => Ok(run),
            Guarded::Unreadable { why, .. } => bail!("the AgentRun {name} cannot be read: {why}"),
        }
    }

    /// Lists the selected runs, by namespace and name. An unreadable run is left out, with a warning.
    pub async fn select(&self, selection: &Selection) -> anyhow::Result<Vec<AgentRun>> {
        let params = ListParams { label_selector: selection.selector.clone(), ..ListParams::default() };
        let mut runs = Vec::new();
        for run in list_all(&self.runs(selection), params).await.map_err(explain)? {
            match run {
                Guarded::Readable(run) => runs.extend(selection.matches(&run).then_some(run)),
                Guarded::Unreadable { ref why, .. } => {
                    terminal::note(&format!("warning: the AgentRun {} cannot be read: {why}", run.name_any()))
                }
            }
        }
        Ok(runs)
    }

    /// The children of the tree that `run` is in.
    pub async fn relatives(&self, run: &AgentRun) -> Result<Vec<AgentRun>, ApiError> {
        let labelled = ListParams::default().labels(&format!("{ROOT_LABEL}={}", run.root_label()));
        let listed = list_all(&self.api::<Guarded<AgentRun>>(run.namespace_name()), labelled).await?;
        Ok(listed.into_iter().filter_map(Guarded::readable).collect())
    }

    /// Watches the selected runs, or the one called `name`. The stream yields each error after a pause, and
    /// then tries again.
    pub fn watch(
        &self,
        selection: &Selection,
        name: Option<&str>,
    ) -> impl Stream<Item = Result<watcher::Event<Guarded<AgentRun>>, ApiError>> + Send + use<> {
        let config = watcher::Config {
            label_selector: selection.selector.clone(),
            field_selector: name.map(|name| format!("metadata.name={name}")),
            ..watcher::Config::default().timeout(WATCH_SECONDS)
        };
        let events = watcher(self.runs(selection), config).modify(|run| run.meta_mut().managed_fields = None);
        events.then(async |event| {
            use watcher::Error::{InitialListFailed, WatchStartFailed};
            if event.is_err() {
                tokio::time::sleep(REWATCH_AFTER).await;
            }
            event.map_err(|error| match error {
                InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status)) => {
                    ApiError::Refused(status)
                }
                other => ApiError::Failed(text::root_cause(&other)),
            })
        })
    }

    /// The user's name according to the API server, which the admission policy expects in a decision.
    pub async fn user(&self) -> anyhow::Result<String> {
        let reviews = Api::<SelfSubjectReview>::all(self.client.clone());
        let review = call(reviews.create(&PostParams::default(), &SelfSubjectReview::default())).await?;
        review
            .status
            .and_then(|status| status.user_info?.username)
            .context("the API server does not say who you are")
    }
}

pub async fn list_all<K: Clone + DeserializeOwned + Debug>(
    api: &Api<K>,
    params: ListParams,
) -> Result<Vec<K>, ApiError> {
    let (mut params, mut all) = (params.limit(PAGE), Vec::new());
    loop {
        let page = call(api.list(&params)).await?;
        all.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}

/// Replaces the API server's bare 404 for an unknown kind, which names no cause, with advice.
pub fn explain(error: ApiError) -> anyhow::Error {
    if error.code() == Some(404) && !error.to_string().contains('"') {
        return anyhow!(
            "this cluster does not know AgentRuns; install the chart, or run `kubectl agentrun doctor`"
        );
    }
    error.into()
}
