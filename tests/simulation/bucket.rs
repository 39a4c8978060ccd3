//! The store as one process sees it. The oracle is shown each slot at the moment that it is created.

use std::sync::Arc;

use agentrun::{
    journal::Record,
    store::{Creation, ErrorKind, Result, Store, StoreError},
};
use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;

use crate::{
    network::{Access, Link},
    obstacle::Verb,
    sabotage::Sabotage,
    tally::{Event, Service},
    world::{Invariant, Origin, Site, say},
};

/// The store in memory never waits and never fails.
pub fn at_once<T>(request: impl Future<Output = Result<T>>) -> T {
    request.now_or_never().unwrap().unwrap()
}

fn slot_in(key: &str) -> Option<u64> {
    key.contains("/slots/").then(|| key.rsplit('/').next()?.parse().ok())?
}

impl Site {
    fn owns(&self, key: &str) -> bool {
        self.oracle.lock().roots.iter().any(|root| key.starts_with(root))
    }
}

impl Link {
    /// The run whose folder has this key.
    fn owner_of(&self, key: &str) -> Option<Arc<Site>> {
        self.site.world.sites().into_iter().find(|site| site.owns(key))
    }

    /// Beyond a run's own folder, the operator reads its source and its children and begins those, and
    /// its runtime counts its tree.
    fn check_reach(&self, verb: Verb, key: &str) {
        let (site, reads) = (&self.site, matches!(verb, Verb::Get | Verb::List));
        let (invariant, may) = match &site.origin {
            _ if site.owns(key) => return,
            Origin::ForkOf(source) if source.owns(key) => {
                (Invariant::Forks, reads && self.process.pod.is_none())
            }
            _ if self.process.pod.is_some() => {
                let root = std::iter::successors(Some(site), |site| site.parent()).last().unwrap();
                (Invariant::Isolation, root.owns(key) && key.contains("/tree/"))
            }
            _ => {
                let begins = verb == Verb::Create && slot_in(key) == Some(1);
                (
                    Invariant::Isolation,
                    (reads || begins) && site.children().iter().any(|child| child.owns(key)),
                )
            }
        };
        site.world.require(may, invariant, || format!("{} reaches for {key} to {verb:?} it", self.process));
    }

    async fn ask_store<T: Send>(
        &self,
        verb: Verb,
        key: &str,
        serve: impl Fn(&Link, &str) -> T + Send + Sync + 'static,
    ) -> Result<T> {
        self.check_reach(verb, key);
        if let Some(denial) = self.denial(verb) {
            return Err(denial);
        }
        let access = if matches!(verb, Verb::Get | Verb::List) { Access::Read } else { Access::Write };
        let owned = key.to_owned();
        let reply = self.exchange((Service::Store, access), key, move |link| serve(link, &owned)).await;
        reply.map_err(|trouble| StoreError::new(ErrorKind::Unavailable, format!("{trouble:?}")))
    }

    fn create_slot(&self, key: &str, number: u64, object: &Bytes) -> Creation {
        let site = self.owner_of(key).unwrap_or_else(|| self.site.clone());
        let (world, mut oracle) = (&site.world, site.oracle.lock());
        let holds_only = |object: &Bytes, kind: fn(&Record) -> bool| {
            oracle.read(number, object).is_some_and(|(_, slot)| slot.records.iter().all(kind))
        };
        match at_once(world.bucket.get(key)) {
            Some(there)
                if world.suffers(Sabotage::Fence)
                    && self.process.pod.is_some()
                    && holds_only(&there, |record| matches!(record, Record::Claim { .. })) => {}
            Some(there) => {
                say!(world, self.process, "finds slot {number} taken");
                match &self.process.pod {
                    _ if there == object => world.count(Event::OwnWriteFound),
                    Some(pod) if !oracle.is_current(pod) => world.count(Event::FencedWrite),
                    Some(_) => {}
                    None => world.count(Event::OperatorLostSlot),
                }
                return Creation::Exists;
            }
            None if world.suffers(Sabotage::Intent)
                && holds_only(object, |record| matches!(record, Record::Intent(_))) =>
            {
                return Creation::Created;
            }
            None => {}
        }
        at_once(world.bucket.put(key, object.clone()));
        let records = oracle.slot_created(&self.process, (key, number), object);
        drop(oracle);
        for record in &records {
            if let Record::Spawned(spawn) = record {
                site.expect_child(spawn);
            }
        }
        Creation::Created
    }
}

#[async_trait]
impl Store for Link {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let serve = |link: &Link, key: &str| {
            if key.contains("/packs/") {
                let is_snapshot = key.contains("/snapshot.");
                if !is_snapshot {
                    link.site.world.count(Event::PackRead);
                }
                link.process.pod.iter().for_each(|pod| link.site.oracle.lock().copy_read(pod, is_snapshot));
            }
            at_once(link.site.world.bucket.get(key))
        };
        self.ask_store(Verb::Get, key, serve).await
    }

    async fn create(&self, key: &str, object: Bytes) -> Result<Creation> {
        let serve = move |link: &Link, key: &str| match slot_in(key) {
            Some(number) => link.create_slot(key, number, &object),
            None => {
                say!(link.site.world, link.process, "creates {key}");
                at_once(link.site.world.bucket.create(key, object.clone()))
            }
        };
        self.ask_store(Verb::Create, key, serve).await
    }

    async fn put(&self, key: &str, object: Bytes) -> Result<()> {
        let serve = move |link: &Link, key: &str| {
            say!(link.site.world, link.process, "puts {key}");
            if key.contains("/packs/") && !key.contains("/snapshot.") {
                link.site.world.count(Event::PackWritten);
            }
            at_once(link.site.world.bucket.put(key, object.clone()));
        };
        self.ask_store(Verb::Put, key, serve).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        let serve = |link: &Link, key: &str| {
            say!(link.site.world, link.process, "deletes {key}");
            if link.process.pod.is_some() && key.contains("/blobs/") {
                link.site.world.count(Event::BlobPruned);
            }
            at_once(link.site.world.bucket.delete(key));
        };
        self.ask_store(Verb::Delete, key, serve).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        if self.site.world.suffers(Sabotage::TreeCount) && folder.ends_with("/tree/") {
            return Ok(Vec::new());
        }
        self.ask_store(Verb::List, folder, |link, folder| at_once(link.site.world.bucket.list(folder))).await
    }
}
