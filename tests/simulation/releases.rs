//! Upgrades from release 423e92d, and rollbacks to it. An operator starts as the installed release, and a pod
//! keeps the runtime of the operator that made it.

use std::{sync::Arc, time::Duration};

use agentrun::api::AgentRun;
use async_trait::async_trait;
use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::sleep;

#[cfg(feature = "released")]
pub use crate::released::{earlier_operator, earlier_sidecar};
use crate::{
    api_client::ApiClient,
    operator::Replica,
    tally::Event,
    world::{Site, say},
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Release {
    #[default]
    Present,
    Earlier,
}

impl Release {
    pub fn image(self) -> &'static str {
        match self {
            Self::Present => "agentrun",
            Self::Earlier => "agentrun:423e92d",
        }
    }

    pub fn of_image(image: &str) -> Self {
        if image == Self::Earlier.image() { Self::Earlier } else { Self::Present }
    }
}

/// A process of the earlier release's operator, but for its watches.
#[async_trait]
pub trait EarlierOperator: Send + Sync {
    fn note_contact(&self, in_contact: bool);
    fn note_lease(&self, lease: &Lease);
    fn forget_journals(&self);
    /// Returns how soon it asks to be woken.
    async fn pass(&self, client: ApiClient<'_>, run: &AgentRun) -> Option<Duration>;
}

#[cfg(not(feature = "released"))]
pub fn earlier_operator(_pod_settings: &serde_json::Value) -> Box<dyn EarlierOperator> {
    panic!("only hack/simulate builds the earlier release")
}

#[cfg(not(feature = "released"))]
pub fn earlier_sidecar(_scratch: std::path::PathBuf) -> Box<dyn crate::runtime::Sidecar> {
    panic!("only hack/simulate builds the earlier release")
}

/// Installs one release now, and the other one after each while, until the storm is over.
pub fn alternate(site: &Arc<Site>, replicas: &[Arc<Replica>; 2]) {
    let (site, replicas) = (site.clone(), replicas.clone());
    *site.world.installed.lock() = site.world.dice.pick(&[Release::Earlier, Release::Present]);
    tokio::spawn(async move {
        loop {
            sleep(site.world.dice.millis(1_024, 30_000)).await;
            if !site.world.storm.holds() {
                break;
            }
            switch(&site);
            // One replica after the other, so that each release may have a leader for a while.
            for replica in &replicas {
                replica.machine.cut_power(site.world.dice.millis(16, 2_000));
                sleep(site.world.dice.millis(16, 4_000)).await;
            }
        }
    });
}

fn switch(site: &Site) {
    let (world, old) = (&site.world, *site.world.installed.lock());
    let (new, switched, outlived) = match old {
        Release::Earlier => (Release::Present, Event::Upgraded, Event::PodOutlivedUpgrade),
        Release::Present => (Release::Earlier, Event::RolledBack, Event::PodOutlivedRollback),
    };
    say!(world, "person", "installs the {new:?} release");
    *world.installed.lock() = new;
    world.count(switched);
    let runtimes = site.runtimes.lock();
    if runtimes.iter().any(|it| !it.life.is_cancelled() && it.pod.as_ref().unwrap().release == old) {
        world.count(outlived);
    }
}
