//! The sites of a run's children, and their objects at the API server.

use std::sync::Arc;

use agentrun::{
    api::AgentRun,
    journal::{Spawn, Until},
};
use kube::ResourceExt;

use crate::{
    cluster::Reply,
    person, program,
    tally::Event,
    world::{Origin, Site, folder_of, say},
};

impl Site {
    /// A child has a site from its spawn on, since its journal is begun before its object is created.
    pub fn expect_child(self: &Arc<Self>, spawn: &Spawn) {
        let mut fan = program::fan_of(&self.program).unwrap();
        // A fork may spawn a race's winner last, when an endless loser would have the group's only place.
        if matches!(self.origin, Origin::ForkOf(_)) && (fan.until, fan.limit) == (Until::Race, Some(1)) {
            fan.until = Until::All;
        }
        let program = fan.program(&self.world.dice, spawn.input.parse().unwrap());
        say!(self.world, spawn.run_id, "is to do {program:?}");
        let child = self.world.add_site(&spawn.run_id, Origin::ChildOf(self.clone()), program);
        child.oracle.lock().roots.push(folder_of(&spawn.run_id));
        tokio::spawn(person::attend(child));
    }

    pub fn children(&self) -> Vec<Arc<Site>> {
        let mut sites = self.world.sites();
        sites.retain(|site| site.parent().is_some_and(|parent| parent.name == self.name));
        sites
    }

    pub fn create_child(self: &Arc<Self>, wanted: &AgentRun) -> Reply<Arc<AgentRun>> {
        let child = self.world.site(&wanted.name_any()).unwrap();
        let run = child.store_run(wanted.clone()).inspect_err(|_| self.world.count(Event::ChildExisted))?;
        say!(self.world, "api", "the child {} is created", run.owner_id());
        child.oracle.lock().child_created(&run);
        if self.cluster.run().is_none_or(|parent| !is_owned_by(&run, parent.owner_id())) {
            self.collect_garbage();
        }
        Ok(run)
    }

    /// Deletes the children of any object but the one with this UID.
    pub fn collect_children(&self, owner: &str) {
        for child in self.children() {
            if child.cluster.run().is_some_and(|run| !is_owned_by(&run, owner))
                && child.delete_run().is_some()
            {
                say!(self.world, "api", "{} is deleted with its parent", child.name);
                self.world.count(Event::DeletedWithParent);
            }
        }
    }
}

fn is_owned_by(child: &AgentRun, uid: &str) -> bool {
    child.owner_references().iter().any(|owner| owner.uid == uid)
}
