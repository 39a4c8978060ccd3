//! Observes a run's parent and children in a cluster, and creates the children.

use std::sync::Arc;

use futures::future::join_all;
use kube::ResourceExt;

use super::{apply::refusal, cluster::Cluster, journal_actions, pass::Pass};
use crate::{
    api::AgentRun,
    handoff::Lineage,
    journal::{Journal, SlotNumber},
    k8s::ApiError,
    plan::{ChildView, Family, JournalState, ParentView},
    util::ambient::Id,
};

pub(super) fn cached_family(cluster: &impl Cluster, run: &AgentRun) -> Family {
    let order = Lineage::of(run).map(|lineage| cluster.cached_parent(&lineage.parent).order_for(&lineage));
    Family {
        order: order.unwrap_or_default(),
        children: cluster.cached_children(&run.name_any()),
        obstacle: None,
    }
}

impl<C: Cluster> Pass<C> {
    /// Reads the parent afresh, so that no child starts after its parent has ended. Children's views stay cached.
    pub(super) async fn observe_parent(&mut self) -> Result<(), ApiError> {
        if let Some(lineage) = Lineage::of(&self.run) {
            let parent = self.cluster.get_run(&lineage.parent).await?;
            self.seen.family.order = ParentView::of(parent.as_ref()).order_for(&lineage);
        }
        Ok(())
    }

    pub(super) async fn create_children(&mut self, slots: Vec<SlotNumber>) -> Result<(), ApiError> {
        let (Some(journal), JournalState::Read(head)) = (&self.journal, &self.seen.journal) else {
            return Ok(());
        };
        let children: Vec<_> = slots.into_iter().map(|slot| (head.id, slot)).collect();
        let created = join_all(children.iter().map(|child| self.create_child(journal, *child))).await;
        for (child, created) in children.into_iter().zip(created) {
            match created? {
                Ok(view) => drop(self.seen.family.children.insert(child, Arc::new(view))),
                Err(why) => drop(self.seen.family.obstacle.get_or_insert(why)),
            }
        }
        Ok(())
    }

    /// The inner error is an obstacle to show.
    async fn create_child(
        &self,
        journal: &Journal,
        child: (Id, SlotNumber),
    ) -> Result<Result<ChildView, String>, ApiError> {
        let wanted = match journal_actions::prepare_child(&self.run, journal, child).await {
            Ok(wanted) => wanted,
            Err(why) => return Ok(Err(why)),
        };
        let name = wanted.name_any();
        let run = match self.cluster.create_run(&wanted).await {
            // An earlier request has got through, and the caches do not show it yet.
            Err(error) if error.code() == Some(409) => self.cluster.get_run(&name).await?.ok_or(error)?,
            Err(error) => {
                let why = refusal(&error).ok_or(error)?.message;
                return Ok(Err(format!("the child {name} cannot be created: {why}")));
            }
            Ok(created) => created,
        };
        let is_ours = |lineage: &Lineage| {
            (lineage.journal, lineage.slot) == child && lineage.parent == self.run.name_any()
        };
        let view = Lineage::of(&run).filter(is_ours).map(|lineage| ChildView::of(&run, &lineage));
        Ok(view.ok_or_else(|| format!("a run that is not this one's child has the name {name}")))
    }
}
