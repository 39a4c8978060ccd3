//! One request and its reply, and all that can happen to them.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::{
    machine::Process,
    nemesis,
    settings::Theme,
    tally::{Mishap, Service},
    world::{Site, say},
};

/// When a caller gives up, unless the product's own deadline comes first.
const DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// The request may have been carried out, or may yet be.
    Silence,
    Refused(u16),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// One process's way to the services.
#[derive(Clone)]
pub struct Link {
    pub site: Arc<Site>,
    pub process: Process,
}

impl Link {
    pub fn mishap(&self, service: Service, what: &str) -> Option<Mishap> {
        let world = &self.site.world;
        // Payments are few, and their unknown outcomes are what matters most.
        let chance = world.settings.mishap_chance + if service == Service::Provider { 30 } else { 0 };
        if !self.site.is_stormy() || !world.dice.percent(chance) {
            return None;
        }
        let possible: Vec<_> = world.settings.mishaps.iter().filter(|(of, _)| *of == service).collect();
        let (_, mishap) = *(!possible.is_empty()).then(|| world.dice.pick(&possible))?;
        world.tally.lock().mishaps[service as usize][mishap as usize] += 1;
        say!(world, self.process, "! {mishap:?}: {service:?} {what}");
        Some(mishap)
    }

    fn is_cut_from(&self, service: Service) -> bool {
        let machine = &self.process.machine;
        match service {
            Service::Api => machine.cut_from_api.holds() || self.site.world.api_outage.holds(),
            Service::Store => {
                machine.cut_from_store.holds() || self.site.store_outage.holds() || self.is_obstructed()
            }
            Service::Runtime | Service::Provider => false,
        }
    }

    async fn travel(&self) {
        let world = &self.site.world;
        // Even latency is what lets a writer win every race.
        let least = if world.settings.theme == Theme::Runaway { world.settings.latency / 2 } else { 1 };
        sleep(Duration::from_millis(world.dice.between(least, world.settings.latency))).await;
    }

    /// `serve` is what the service does when the request gets there, be it never, late or twice.
    pub async fn exchange<T: Send>(
        &self,
        (service, access): (Service, Access),
        what: &str,
        serve: impl Fn(&Link) -> T + Send + Sync + 'static,
    ) -> Result<T, Trouble> {
        self.process.awake().await;
        let outcome = self.deliver((service, access), what, serve).await;
        match outcome {
            // A connection is either refused or left hanging.
            Err(Trouble::Silence) if self.site.world.dice.percent(60) => sleep(DEADLINE).await,
            _ => self.travel().await,
        }
        self.process.awake().await;
        outcome
    }

    async fn deliver<T: Send>(
        &self,
        (service, access): (Service, Access),
        what: &str,
        serve: impl Fn(&Link) -> T + Send + Sync + 'static,
    ) -> Result<T, Trouble> {
        if access == Access::Write {
            self.travel().await;
        }
        if self.is_cut_from(service) {
            return Err(Trouble::Silence);
        }
        let mishap = self.mishap(service, what);
        let reply = match mishap {
            Some(Mishap::LostRequest | Mishap::LateRequest) => Err(Trouble::Silence),
            Some(Mishap::Conflict409) => Err(Trouble::Refused(409)),
            // A proxy may say this of a request that it has passed on.
            Some(Mishap::Unavailable503) if self.site.world.dice.percent(70) => Err(Trouble::Refused(503)),
            _ => Ok(serve(self)),
        };
        if access == Access::Write && reply.is_ok() {
            nemesis::after_write(self);
        }
        match mishap {
            Some(Mishap::LateRequest | Mishap::Repeated) if access == Access::Write => {
                let (link, what, delay) = (self.clone(), what.to_owned(), self.site.world.a_while());
                tokio::spawn(async move {
                    sleep(delay).await;
                    say!(link.site.world, link.process, "! arrives {delay:?} late: {service:?} {what}");
                    serve(&link);
                });
                reply
            }
            Some(Mishap::LostReply) => Err(Trouble::Silence),
            Some(Mishap::Unavailable503) => Err(Trouble::Refused(503)),
            Some(Mishap::LateReply) => {
                sleep(self.site.world.dice.millis(200, DEADLINE.as_millis() as u64)).await;
                reply
            }
            _ => reply,
        }
    }
}
