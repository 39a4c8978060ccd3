//! The API server's objects for one run: resource versions, finalizers, graceful deletion and
//! garbage collection.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use agentrun::{
    api::{AgentRun, AgentRunDecision, names::UID_ANNOTATION, status_time},
    lease::Leases,
};
use async_trait::async_trait;
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Resource, ResourceExt, core::Status};
use parking_lot::Mutex;
use strum::EnumCount;
use tokio::{sync::Notify, time::sleep};

use crate::{
    network::{Access, Link, Trouble},
    tally::Service,
    world::{NAMESPACE, Site, say},
};

pub const GRACE: Duration = Duration::from_secs(10);
pub const NOT_FOUND: Trouble = Trouble::Refused(404);
pub const CONFLICT: Trouble = Trouble::Refused(409);

pub type Reply<T> = Result<T, Trouble>;

#[derive(Clone, Copy, PartialEq, strum::VariantArray, EnumCount)]
pub enum Kind {
    Run,
    Pods,
    Lease,
    Decisions,
    Store,
    Queue,
}

/// What the API server has, or what an operator's caches have of it.
#[derive(Clone, Default)]
pub struct Objects {
    pub run: Option<Arc<AgentRun>>,
    pub pods: BTreeMap<String, Arc<Pod>>,
    pub leases: BTreeMap<String, Arc<Lease>>,
    pub decisions: Vec<Arc<AgentRunDecision>>,
    pub store_is_unready: bool,
    /// The UIDs of the runs that have a place under the concurrency key.
    pub holders: BTreeSet<String>,
    /// The UIDs of the runs whose runtimes have a token.
    pub identities: BTreeSet<String>,
    /// For each kind, the resource version of its last change.
    pub versions: [u64; Kind::COUNT],
}

#[derive(Default)]
pub struct Cluster {
    pub objects: Mutex<Objects>,
    changed: [Notify; Kind::COUNT],
}

pub fn owner_of(object: &impl Resource) -> &str {
    object.annotations().get(UID_ANNOTATION).map_or("", String::as_str)
}

impl Cluster {
    pub fn run(&self) -> Option<Arc<AgentRun>> {
        self.objects.lock().run.clone()
    }

    /// `change` is given the next resource version. If it fails, it must have changed nothing.
    pub fn write<T>(&self, kind: Kind, change: impl FnOnce(&mut Objects, String) -> Reply<T>) -> Reply<T> {
        let mut objects = self.objects.lock();
        let version = objects.versions.iter().max().unwrap() + 1;
        let reply = change(&mut objects, version.to_string())?;
        objects.versions[kind as usize] = version;
        self.changed[kind as usize].notify_waiters();
        Ok(reply)
    }

    pub async fn until(&self, kind: Kind, holds: impl Fn(&Objects) -> bool) {
        while !holds(&self.objects.lock()) {
            self.changed[kind as usize].notified().await;
        }
    }
}

impl Site {
    pub fn store_run(&self, mut run: AgentRun) -> Reply<Arc<AgentRun>> {
        self.cluster.write(Kind::Run, |objects, version| {
            if objects.run.is_some() {
                return Err(CONFLICT);
            }
            run.metadata.namespace = Some(NAMESPACE.into());
            run.metadata.uid = Some(format!("{}.{version}", self.name));
            (run.metadata.generation, run.metadata.resource_version) = (Some(1), Some(version));
            run.metadata.creation_timestamp = Some(status_time(self.world.now()));
            Ok(objects.run.insert(Arc::new(run)).clone())
        })
    }

    /// `None` if there is no run, or it is being deleted already.
    pub fn delete_run(self: &Arc<Self>) -> Option<Arc<AgentRun>> {
        self.cluster.run().filter(|run| run.metadata.deletion_timestamp.is_none())?;
        let deleted = Some(status_time(self.world.now()));
        self.update_run(None, |run| run.metadata.deletion_timestamp = deleted).ok()
    }

    /// With `seen`, it is a compare-and-swap.
    pub fn update_run(
        self: &Arc<Self>,
        seen: Option<&ObjectMeta>,
        change: impl FnOnce(&mut AgentRun),
    ) -> Reply<Arc<AgentRun>> {
        self.cluster.write(Kind::Run, |objects, version| {
            let old = objects.run.as_ref().ok_or(NOT_FOUND)?;
            if seen.is_some_and(|seen| seen.resource_version != old.metadata.resource_version) {
                return Err(CONFLICT);
            }
            let mut run = AgentRun::clone(old);
            change(&mut run);
            run.metadata.resource_version = Some(version);
            let run = Arc::new(run);
            let gone = run.metadata.deletion_timestamp.is_some() && run.finalizers().is_empty();
            objects.run = (!gone).then(|| run.clone());
            if gone {
                say!(self.world, "api", "the run {} is gone", run.owner_id());
                let pending = objects.decisions.iter().filter(|decision| decision.is_pending());
                self.oracle.lock().outlived_their_run.extend(pending.filter_map(|decision| decision.uid()));
                self.collect_garbage();
            }
            Ok(run)
        })
    }

    /// Creates the Lease if it has no resource version.
    pub fn write_lease(self: &Arc<Self>, lease: &Lease) -> Reply<Arc<Lease>> {
        self.cluster.write(Kind::Lease, |objects, version| {
            let uid = match (objects.leases.get(&lease.name_any()), &lease.metadata.resource_version) {
                (None, None) => Some(format!("lease-{version}")),
                (None, Some(_)) => return Err(NOT_FOUND),
                (Some(old), seen) if *seen == old.metadata.resource_version => old.uid(),
                (Some(_), _) => return Err(CONFLICT),
            };
            let mut lease = lease.clone();
            (lease.metadata.uid, lease.metadata.resource_version) = (uid, Some(version));
            if objects.run.as_ref().is_none_or(|run| run.owner_id() != owner_of(&lease)) {
                self.collect_garbage();
            }
            let lease = Arc::new(lease);
            objects.leases.insert(lease.name_any(), lease.clone());
            Ok(lease)
        })
    }

    /// Returns the pod, unless it is gone at once.
    pub fn delete_pod(&self, name: &str, uid: &str, force: bool) -> Reply<Option<Arc<Pod>>> {
        self.cluster.write(Kind::Pods, |objects, _| {
            let pod = objects.pods.get_mut(name).ok_or(NOT_FOUND)?;
            if pod.metadata.uid.as_deref() != Some(uid) {
                return Err(CONFLICT);
            }
            let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
            if force || matches!(phase, Some("Succeeded" | "Failed")) {
                objects.pods.remove(name);
                return Ok(None);
            }
            Arc::make_mut(pod)
                .metadata
                .deletion_timestamp
                .get_or_insert(status_time(self.world.now() + GRACE));
            Ok(Some(pod.clone()))
        })
    }

    /// Soon, deletes whatever has no owner.
    pub fn collect_garbage(self: &Arc<Self>) {
        let site = self.clone();
        tokio::spawn(async move {
            sleep(site.world.dice.millis(10, 4_000)).await;
            let objects = site.cluster.objects.lock().clone();
            let owner = objects.run.as_ref().map_or("", |run| run.owner_id());
            for pod in objects.pods.values().filter(|pod| owner_of(&***pod) != owner) {
                let _ = site.delete_pod(&pod.name_any(), &pod.uid().unwrap(), false);
            }
            let _ = site.cluster.write(Kind::Lease, |objects, _| {
                objects.leases.retain(|_, lease| owner_of(&**lease) == owner);
                objects.identities.retain(|uid| uid == owner);
                Ok(())
            });
            site.collect_children(owner);
            site.world.free_places_of_deleted_runs();
        });
    }
}

impl Link {
    pub async fn ask_api<T: Send>(
        &self,
        access: Access,
        what: &str,
        serve: impl Fn(&Link) -> Reply<T> + Send + Sync + 'static,
    ) -> Reply<T> {
        self.exchange((Service::Api, access), what, serve).await?
    }

    fn authenticate(&self) -> Reply<()> {
        let owner = &self.process.pod.as_ref().unwrap().owner;
        self.site.cluster.objects.lock().identities.contains(owner).then_some(()).ok_or(Trouble::Refused(401))
    }
}

fn for_kube(reply: Reply<Arc<Lease>>) -> kube::Result<Lease> {
    reply.map(Arc::unwrap_or_clone).map_err(|trouble| match trouble {
        Trouble::Refused(code) => kube::Error::Api(Status::failure("refused", "").with_code(code).boxed()),
        Trouble::Silence => kube::Error::Service("no answer".into()),
    })
}

#[async_trait]
impl Leases for Link {
    async fn read(&self, name: &str) -> kube::Result<Lease> {
        let name = name.to_owned();
        let serve = move |link: &Link| {
            link.authenticate()?;
            link.site.cluster.objects.lock().leases.get(&name).cloned().ok_or(NOT_FOUND)
        };
        for_kube(self.ask_api(Access::Read, "get the Lease", serve).await)
    }

    async fn swap(&self, _: &str, lease: Lease) -> kube::Result<Lease> {
        let serve = move |link: &Link| {
            let reply = link.authenticate().and_then(|()| link.site.write_lease(&lease));
            say!(link.site.world, link.process, "renews the Lease: {:?}", reply.as_ref().map(drop));
            reply
        };
        for_kube(self.ask_api(Access::Write, "renew the Lease", serve).await)
    }
}
