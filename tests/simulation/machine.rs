//! Machines and their processes, which can be paused, killed and cut off.

use std::{fmt, pin::pin, sync::Arc, time::Duration};

use agentrun::util::ambient::Id;
use jiff::SignedDuration;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::{releases::Release, world::World};

/// A condition that ends by itself.
#[derive(Default)]
pub struct Until(Mutex<Option<Instant>>);

impl Until {
    pub fn extend(&self, by: Duration) {
        let mut end = self.0.lock();
        *end = (*end).max(Some(Instant::now() + by));
    }

    fn end(&self) -> Option<Instant> {
        let end = *self.0.lock();
        end.filter(|end| Instant::now() < *end)
    }

    pub fn holds(&self) -> bool {
        self.end().is_some()
    }

    pub async fn over(&self) {
        while let Some(end) = self.end() {
            sleep_until(end).await;
        }
    }

    /// Runs `work`, which stands still whenever the condition holds.
    pub async fn pausing<T>(&self, work: impl Future<Output = T>) -> T {
        let (mut work, mut alarm) = (pin!(work), pin!(sleep_until(Instant::now())));
        std::future::poll_fn(|context| {
            if let Some(end) = self.end() {
                alarm.as_mut().reset(end);
                std::task::ready!(alarm.as_mut().poll(context));
            }
            work.as_mut().poll(context)
        })
        .await
    }
}

#[derive(Default)]
pub struct Machine {
    pub name: String,
    pub skew: Mutex<SignedDuration>,
    pub off: Until,
    pub paused: Until,
    pub cut_from_api: Until,
    pub cut_from_store: Until,
    boot: Mutex<CancellationToken>,
}

impl Machine {
    pub fn new(world: &World, name: String) -> Arc<Self> {
        let machine = Self { name, ..Self::default() };
        machine.set_clock(world);
        Arc::new(machine)
    }

    pub fn set_clock(&self, world: &World) {
        let most = world.settings.skew;
        *self.skew.lock() = SignedDuration::from_millis(world.dice.between(0, 2 * most) as i64 - most as i64);
    }

    pub fn cut_power(&self, time: Duration) {
        self.off.extend(time);
        std::mem::take(&mut *self.boot.lock()).cancel();
    }

    pub fn sees_api(&self, world: &World) -> bool {
        ![&self.off, &self.paused, &self.cut_from_api, &world.api_outage].iter().any(|it| it.holds())
    }

    pub async fn until_it_sees_api(&self, world: &World) {
        while !self.sees_api(world) {
            for obstacle in [&self.off, &self.paused, &self.cut_from_api, &world.api_outage] {
                obstacle.over().await;
            }
        }
    }

    pub fn start(self: &Arc<Self>, name: String, pod: Option<Arc<Tenant>>) -> Process {
        Process { name: name.into(), machine: self.clone(), life: self.boot.lock().child_token(), pod }
    }
}

/// A pod, as its processes and the oracle know it.
pub struct Tenant {
    pub uid: String,
    pub owner: String,
    pub attempt: u32,
    pub journal: Id,
    pub release: Release,
    /// Cancelled to kill the agent.
    pub agent: CancellationToken,
    pub agent_paused: Until,
}

#[derive(Clone)]
pub struct Process {
    pub name: Arc<str>,
    pub machine: Arc<Machine>,
    /// Cancelled when it dies.
    pub life: CancellationToken,
    pub pod: Option<Arc<Tenant>>,
}

impl Process {
    /// The product spawns tasks of its own, which nothing here can pause or kill. They are held at
    /// this point instead, before each request and each reply: for ever, if their process is dead.
    pub async fn awake(&self) {
        self.machine.paused.over().await;
        if self.life.is_cancelled() {
            std::future::pending().await
        }
    }

    /// `None` if the process dies first.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.life.cancelled() => None,
            done = self.machine.paused.pausing(work) => Some(done),
        }
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
