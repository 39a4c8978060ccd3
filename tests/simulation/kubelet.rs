//! A pod on its node: the real sidecar, the agent, their probes and restarts, and the pod's status.

use std::{path::PathBuf, sync::Arc, time::Duration};

use agentrun::{
    api::status_time,
    handoff::{HALTED_EXIT_CODE, OPENED_FILE, SidecarConfig},
    pod::RUNTIME_CONTAINER,
    util::ambient::Ambient,
};
use k8s_openapi::{
    api::core::v1::{
        Container, ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStatus, Pod,
        PodStatus,
    },
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::{
    agent::Agent,
    cluster::{CONFLICT, GRACE, Kind, NOT_FOUND, Objects, Reply},
    keys,
    machine::{Machine, Process, Tenant},
    network::Link,
    releases::Release,
    runtime::{Launch, Port, Runtime},
    sabotage::Sabotage,
    tally::Event,
    world::{Clock, Site, say},
};

const SECOND: Duration = Duration::from_secs(1);
const KILLED: i32 = 137;

struct Kubelet {
    site: Arc<Site>,
    node: Arc<Machine>,
    name: String,
    tenant: Arc<Tenant>,
    /// What the operator has told the runtime, as JSON.
    config: String,
    /// Of the agent's liveness probe.
    failure_threshold: i32,
    port: Port,
    /// The runtime's and the agent's, as they are on the node. The API server hears of them later.
    containers: Mutex<[ContainerStatus; 2]>,
    changed: Notify,
}

const RUNTIME: usize = 0;
const AGENT: usize = 1;

fn config_of(runtime: &Container) -> String {
    let variable = runtime.env.iter().flatten().find(|variable| variable.name == "AGENTRUN_SIDECAR");
    variable.unwrap().value.clone().unwrap()
}

/// Stores the pod and binds it. The scheduler picks any node, a dead one too.
pub fn create_pod(link: &Link, wanted: &Pod) -> Reply<Arc<Pod>> {
    let runtime = &wanted.spec.as_ref().unwrap().init_containers.as_ref().unwrap()[0];
    let (site, name, config) = (&link.site, wanted.name_any(), config_of(runtime));
    let SidecarConfig { assignment, .. } = serde_json::from_str(&config).unwrap();
    let node = site.world.dice.pick(&site.nodes);
    let pod = site.cluster.write(Kind::Pods, |objects, version| {
        if objects.pods.contains_key(&name) {
            return Err(CONFLICT);
        }
        let mut pod = site.world.as_admitted(wanted.clone());
        pod.metadata.uid = Some(format!("{}-pod-{}.{version}", site.name, assignment.attempt));
        let spec = pod.spec.as_mut().unwrap();
        spec.termination_grace_period_seconds = Some(GRACE.as_secs() as i64);
        spec.node_name = Some(node.name.clone());
        if objects.run.as_ref().is_none_or(|present| present.owner_id() != assignment.owner) {
            site.collect_garbage();
        }
        Ok(objects.pods.entry(name.clone()).or_insert(Arc::new(pod)).clone())
    })?;
    keys::check_pod(&site.world, &pod);
    let liveness = pod.spec.as_ref().unwrap().containers[0].liveness_probe.as_ref().unwrap();
    let failure_threshold = liveness.failure_threshold.unwrap();
    let tenant = Arc::new(Tenant {
        uid: pod.uid().unwrap(),
        owner: assignment.owner.clone(),
        attempt: assignment.attempt.0,
        journal: assignment.journal.id,
        release: Release::of_image(runtime.image.as_deref().unwrap()),
        agent: Default::default(),
        agent_paused: Default::default(),
    });
    say!(site.world, "api", "{} is bound to {}", tenant.uid, node.name);
    let containers =
        [RUNTIME_CONTAINER, "agent"].map(|name| ContainerStatus { name: name.into(), ..Default::default() });
    let (site, containers) = (site.clone(), Mutex::new(containers));
    tokio::spawn(
        Kubelet {
            site,
            node,
            name,
            tenant,
            config,
            failure_threshold,
            port: Port::default(),
            containers,
            changed: Notify::new(),
        }
        .tend(),
    );
    Ok(pod)
}

fn exit_of(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.state.as_ref()?.terminated.as_ref()
}

impl Kubelet {
    async fn tend(self) {
        let world = &self.site.world;
        sleep(world.dice.millis(20, 1_000)).await;
        self.node.until_it_sees_api(world).await;
        if !self.is_deleted(&self.site.cluster.objects.lock()) {
            self.site.oracle.lock().running_pods += 1;
            let boot = self.node.start(self.tenant.uid.clone(), None);
            self.changed.notify_one();
            let work = async {
                tokio::select! {
                    biased;
                    () = self.report() => unreachable!(),
                    code = self.run_containers() => code,
                }
            };
            let code = boot.run(work).await;
            self.port.lock().take().iter().for_each(|runtime| runtime.process().life.cancel());
            self.site.oracle.lock().running_pods -= 1;
            if let Some(code) = code {
                self.exited(RUNTIME, code, None);
            } else {
                self.node.off.over().await;
                self.exited(RUNTIME, 255, Some("Unknown"));
                self.exited(AGENT, 255, Some("Unknown"));
            }
        }
        self.node.until_it_sees_api(world).await;
        self.publish(true);
    }

    /// Returns the exit code of the runtime, which is stopped last.
    async fn run_containers(&self) -> i32 {
        tokio::select! {
            biased;
            () = self.keep_runtime_running() => {}
            () = self.run_agent() => {}
        }
        let Some(runtime) = self.port.lock().clone() else { return 0 };
        let stopped = timeout(GRACE, runtime.process().run(runtime.sidecar.stop())).await;
        stopped.ok().flatten().map_or(KILLED, i32::from)
    }

    fn is_deleted(&self, objects: &Objects) -> bool {
        let pod =
            objects.pods.get(&self.name).filter(|pod| pod.metadata.uid.as_ref() == Some(&self.tenant.uid));
        pod.is_none_or(|pod| pod.metadata.deletion_timestamp.is_some())
    }

    async fn report(&self) {
        loop {
            self.changed.notified().await;
            sleep(self.site.world.dice.millis(5, 1_000)).await;
            self.node.until_it_sees_api(&self.site.world).await;
            self.publish(false);
        }
    }

    fn publish(&self, over: bool) {
        let [runtime, agent] = self.containers.lock().clone();
        let phase = match exit_of(&agent) {
            Some(exit) if over && exit.exit_code == 0 => "Succeeded",
            Some(_) if over => "Failed",
            // A kubelet that is back from a restart neither starts such a pod again nor fails it.
            None if agent.state.is_none() => "Pending",
            _ => "Running",
        };
        let _ = self.site.cluster.write(Kind::Pods, |objects, _| {
            let deleted = self.is_deleted(objects);
            let pod = objects.pods.get_mut(&self.name);
            let pod =
                pod.filter(|pod| pod.metadata.uid.as_ref() == Some(&self.tenant.uid)).ok_or(NOT_FOUND)?;
            Arc::make_mut(pod).status = Some(PodStatus {
                phase: Some(phase.into()),
                start_time: self.time(),
                init_container_statuses: Some(vec![runtime]),
                container_statuses: Some(vec![agent]),
                ..PodStatus::default()
            });
            if over && deleted {
                objects.pods.remove(&self.name);
            }
            Ok(())
        });
    }

    fn clock(&self) -> Clock {
        Clock(self.site.world.clone(), self.node.clone())
    }

    fn time(&self) -> Option<Time> {
        Some(status_time(self.clock().now()))
    }

    fn started(&self, which: usize) -> Process {
        let name = format!("{}/{}", self.tenant.uid, ["runtime", "agent"][which]);
        say!(self.site.world, name, "starts");
        let running = Some(ContainerStateRunning { started_at: self.time() });
        let container = &mut self.containers.lock()[which];
        container.last_state =
            container.state.replace(ContainerState { running, ..ContainerState::default() });
        container.restart_count += i32::from(container.last_state.is_some());
        self.changed.notify_one();
        self.node.start(name, Some(self.tenant.clone()))
    }

    /// Does nothing to a container that is not running.
    fn exited(&self, which: usize, exit_code: i32, reason: Option<&str>) {
        let container = &mut self.containers.lock()[which];
        let Some(state) = &mut container.state else { return };
        let Some(running) = state.running.take() else { return };
        say!(
            self.site.world,
            self.tenant.uid,
            "the container {} has exited with {exit_code}",
            container.name
        );
        state.terminated = Some(ContainerStateTerminated {
            exit_code,
            reason: reason.map(str::to_owned),
            started_at: running.started_at,
            finished_at: self.time(),
            ..ContainerStateTerminated::default()
        });
        self.changed.notify_one();
    }

    async fn keep_runtime_running(&self) {
        let (world, tenant) = (&self.site.world, &self.tenant);
        let scratch: PathBuf = world.scratch.path().join(&tenant.uid);
        std::fs::create_dir(&scratch).unwrap();
        for restarts in 0_u32.. {
            if world.suffers(Sabotage::OpenedFile) {
                let _ = std::fs::remove_file(scratch.join(OPENED_FILE));
            }
            let process = self.started(RUNTIME);
            self.site.runtimes.lock().push(process.clone());
            let link = Link { site: self.site.clone(), process: process.clone() };
            let runtime = Arc::new(Runtime::new(&link, scratch.clone()));
            *self.port.lock() = Some(runtime.clone());
            let launch = Launch { link, clock: self.clock(), config: &self.config, pod: &self.name };
            let ended = process.run(runtime.sidecar.live(launch)).await;
            runtime.process().life.cancel();
            *self.port.lock() = None;
            say!(world, runtime.process(), "ends: {ended:?}");
            if matches!(ended, Some(Ok(HALTED_EXIT_CODE))) {
                world.count(Event::RuntimeHalted);
            }
            self.exited(RUNTIME, ended.map_or(KILLED, |ended| ended.map_or(1, i32::from)), None);
            // The first restart is at once, and the kubelet backs off from the others.
            sleep(world.dice.millis(100, 1_500) + 10 * SECOND * restarts.min(3)).await;
        }
    }

    async fn deletion(&self) {
        self.site.cluster.until(Kind::Pods, |objects| self.is_deleted(objects)).await;
        self.node.until_it_sees_api(&self.site.world).await;
    }

    async fn startup_probe(&self) {
        loop {
            sleep(SECOND / 4).await;
            let runtime = self.port.lock().clone();
            if let Some(runtime) = runtime
                && runtime.process().run(runtime.sidecar.is_ready()).await == Some(true)
            {
                return;
            }
        }
    }

    async fn liveness_probe_fails(&self) {
        let mut failures = 0;
        while failures < self.failure_threshold {
            sleep(SECOND).await;
            let passes = self.port.lock().as_ref().is_some_and(|runtime| runtime.sidecar.agent_may_run());
            failures = if passes { 0 } else { failures + 1 };
        }
    }

    async fn run_agent(&self) {
        let world = &self.site.world;
        tokio::select! {
            biased;
            () = self.deletion() => return,
            () = self.startup_probe() => {}
        }
        let agent =
            Agent::new(Link { site: self.site.clone(), process: self.started(AGENT) }, self.port.clone());
        let terminated = async {
            tokio::select! {
                biased;
                () = self.deletion() => self.port.lock().iter().for_each(|runtime| runtime.sidecar.drain()),
                () = self.liveness_probe_fails() => {}
            }
            sleep(world.dice.millis(10, GRACE.as_millis() as u64)).await;
        };
        let code = tokio::select! {
            biased;
            () = self.tenant.agent.cancelled() => {
                self.site.oracle.lock().agent_failed(&self.tenant);
                KILLED
            }
            () = terminated => agent.code_when_interrupted(),
            code = self.tenant.agent_paused.pausing(agent.run()) => code,
        };
        self.exited(AGENT, code, None);
        sleep(world.dice.millis(10, 2_000)).await;
    }
}
