//! What a person does to a CronAgentRun.

use anyhow::ensure;
use kube::{
    ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
};
use serde_json::json;

use super::cluster::{Cluster, explain, list_all};
use crate::{
    api::{AgentRun, ConcurrencyPolicy, CronAgentRun, Guarded, names::CRON_LABEL},
    k8s::call,
    schedule,
};

impl Cluster {
    /// The schedules of one namespace, or of all. One that cannot be read is left out.
    pub async fn schedules(&self, namespace: Option<&str>) -> anyhow::Result<Vec<CronAgentRun>> {
        let all =
            namespace.map_or_else(|| kube::Api::all(self.client.clone()), |namespace| self.api(namespace));
        let listed = list_all::<Guarded<CronAgentRun>>(&all, ListParams::default()).await?;
        Ok(listed.into_iter().filter_map(Guarded::readable).collect())
    }

    /// A run of the schedule for now, which is not created yet. Unless `force` is set, this fails if the concurrency
    /// policy speaks against one.
    pub async fn manual_run(&self, namespace: &str, name: &str, force: bool) -> anyhow::Result<AgentRun> {
        let cron = call(self.api::<CronAgentRun>(namespace).get(name)).await.map_err(explain)?;
        let policy = cron.spec.concurrency_policy;
        if policy != ConcurrencyPolicy::Allow && !force {
            let own = list_all(
                &self.api::<AgentRun>(namespace),
                ListParams::default().labels(&format!("{CRON_LABEL}={name}")),
            )
            .await?;
            let active = own.iter().find(|run| schedule::is_of(&cron, *run) && schedule::is_active(run));
            let name = active.map(ResourceExt::name_any).unwrap_or_default();
            ensure!(
                active.is_none(),
                "the run {name} has not finished, and the policy is {policy:?}; cancel it, or use --force"
            );
        }
        Ok(schedule::manual_run(&cron))
    }

    pub async fn create_run(&self, run: &AgentRun, dry_run: bool) -> anyhow::Result<AgentRun> {
        let (runs, params) =
            (self.api::<AgentRun>(run.namespace_name()), PostParams { dry_run, ..PostParams::default() });
        let mut created = call(runs.create(&params, run)).await?;
        created.metadata.managed_fields = None;
        Ok(created)
    }

    pub async fn suspend_schedule(&self, namespace: &str, name: &str, suspend: bool) -> anyhow::Result<()> {
        let params = PatchParams { field_manager: Some("agentrun".into()), ..PatchParams::default() };
        let patch = Patch::Merge(json!({"spec": {"suspend": suspend}}));
        Ok(call(self.api::<CronAgentRun>(namespace).patch(name, &params, &patch)).await.map(drop)?)
    }
}
