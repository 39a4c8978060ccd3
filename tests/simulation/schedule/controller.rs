//! An operator's controller of schedules. It makes the requests of `src/operator/cron_controller.rs`, and each
//! step is decided by the product.

use std::{sync::Arc, time::Duration};

use agentrun::{
    api::{AgentRun, status_time},
    schedule::{Step, decide},
    util::ambient::Ambient,
};
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::api::Api;
use crate::{
    cluster::{CONFLICT, NOT_FOUND, Reply},
    network::{Access, Link},
    operator::Replica,
    world::{Clock, Site},
};

const LONGEST_REST: Duration = Duration::from_secs(300);
/// Longer than the product's, so that an hour's outage takes few requests.
const AFTER_ERROR: Duration = Duration::from_secs(20);

struct Controller {
    link: Link,
    api: Arc<Api>,
    replica: Arc<Replica>,
}

pub async fn keep_running(site: Arc<Site>, api: Arc<Api>, replica: Arc<Replica>) {
    let (machine, watch) = (&replica.machine, Arc::new(Notify::new()));
    api.watches.lock().push(watch.clone());
    loop {
        machine.until_it_sees_api(&site.world).await;
        let link = Link { site: site.clone(), process: machine.start(machine.name.clone(), None) };
        let controller = Controller { link, api: api.clone(), replica: replica.clone() };
        controller.link.process.run(controller.live(&watch)).await;
    }
}

impl Controller {
    async fn live(&self, watch: &Notify) {
        loop {
            if !self.replica.leads.holds() {
                sleep(AFTER_ERROR).await;
                continue;
            }
            let rest = self.pass().await.unwrap_or(Some(AFTER_ERROR));
            if timeout(rest.unwrap_or(Duration::MAX), watch.notified()).await.is_ok() {
                sleep(self.link.site.world.dice.millis(256, 4_000)).await;
            }
        }
    }

    fn now(&self) -> Timestamp {
        Clock(self.link.site.world.clone(), self.replica.machine.clone()).now()
    }

    async fn ask<T: Send>(
        &self,
        (access, what): (Access, &str),
        serve: impl Fn(&Arc<Api>) -> Reply<T> + Send + Sync + 'static,
    ) -> Reply<T> {
        let api = self.api.clone();
        self.link.ask_api(access, what, move |_| serve(&api)).await
    }

    /// Returns when the next is due, unless something changes.
    async fn pass(&self) -> Reply<Option<Duration>> {
        let began = Instant::now();
        let mut cron =
            self.ask((Access::Read, "get the schedule"), |api| Ok(api.cron.lock().clone())).await?;
        let mut runs = self.ask((Access::Read, "list its runs"), |api| Ok(api.runs())).await?;
        loop {
            match decide(&cron, &runs, None, self.now()) {
                _ if !self.replica.leads.holds() => return Ok(Some(AFTER_ERROR)),
                Step::Create(run) => runs.push(self.create(*run, began).await?),
                Step::Replace(run, _) | Step::Prune(run) => {
                    let uid = run.owner_id().to_owned();
                    let run = runs.iter_mut().find(|run| run.owner_id() == uid).unwrap();
                    run.metadata.deletion_timestamp = Some(status_time(self.now()));
                    let delete = move |api: &Arc<Api>| {
                        api.delete_run(&uid);
                        Ok(())
                    };
                    self.ask((Access::Write, "delete a run"), delete).await?;
                }
                Step::Save(status) => {
                    let save = move |api: &Arc<Api>| api.write_status(&cron, (*status).clone(), began);
                    cron = self.ask((Access::Write, "write the schedule's status"), save).await?;
                }
                Step::Rest(wake) => {
                    let rest = |wake: Timestamp| {
                        Duration::try_from(wake.duration_since(self.now())).unwrap_or_default()
                    };
                    return Ok(wake.map(|wake| rest(wake).min(LONGEST_REST)));
                }
            }
        }
    }

    async fn create(&self, run: AgentRun, began: Instant) -> Reply<AgentRun> {
        let name = run.name_any();
        match self.ask((Access::Write, "create a run"), move |api| api.create_run(run.clone(), began)).await {
            Err(CONFLICT) => {
                let find = move |api: &Arc<Api>| {
                    api.runs().into_iter().find(|run| run.name_any() == name).ok_or(NOT_FOUND)
                };
                self.ask((Access::Read, "get a run"), find).await
            }
            other => other,
        }
    }
}
