//! A local run's children. Each has a folder and a driver of its own, which its parent's driver passes over.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
    time::Duration,
};

use anyhow::anyhow;
use futures::future::{BoxFuture, join_all};
use jiff::Timestamp;

use super::{Driver, Environment};
use crate::{
    api::{AgentRun, Phase, status_of, status_time},
    handoff::Lineage,
    journal::SlotNumber,
    local::{folder::SavedRun, launch::Launch},
    plan::{ChildView, ChildViews, ParentView},
    reconcile::journal_actions,
    util::ambient::{Ambient, Id, System},
};

/// A child, by the journal and the slot that spawned it.
type ChildId = (Id, SlotNumber);

#[derive(Default)]
pub struct Children {
    unfinished: BTreeMap<ChildId, (Lineage, Driver)>,
    pub(super) views: ChildViews,
}

impl Children {
    /// Passes over each unfinished child, and returns how soon the next pass is due. The future is boxed, since a
    /// child's pass has one of these in it.
    pub(super) fn pass<'a>(
        &'a mut self,
        parent: &'a ParentView,
    ) -> BoxFuture<'a, anyhow::Result<Option<Duration>>> {
        Box::pin(async move {
            let passes = self.unfinished.values_mut().map(|(lineage, child)| {
                child.obey(parent.order_for(lineage));
                child.pass()
            });
            let wakes = join_all(passes).await.into_iter().collect::<anyhow::Result<Vec<_>>>()?;
            self.unfinished.retain(|id, (lineage, child)| {
                self.views.insert(*id, Arc::new(ChildView::of(&child.saved.run, lineage)));
                !has_ended(&child.saved.run) || !child.children.is_idle() || child.is_busy()
            });
            Ok(wakes.into_iter().flatten().min())
        })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.unfinished.is_empty()
    }

    pub(super) fn drivers(&mut self) -> impl Iterator<Item = &mut Driver> {
        self.unfinished.values_mut().map(|(_, child)| child)
    }
}

fn has_ended(run: &AgentRun) -> bool {
    status_of(run).phase.is_some_and(Phase::is_final)
}

impl Driver {
    /// This run, and then the unfinished ones below it.
    pub fn tree(&self) -> Vec<&Self> {
        let below = self.children.unfinished.values().flat_map(|(_, child)| child.tree());
        std::iter::once(self).chain(below).collect()
    }

    /// Takes up the children that an earlier process has made from the journal `id`.
    pub(super) async fn adopt_children(&mut self, id: Id) -> anyhow::Result<()> {
        for (lineage, saved) in self.folder.children().into_iter().filter(|(it, _)| it.journal == id) {
            let child = (id, lineage.slot);
            let has_children_left =
                status_of(&saved.run).children.as_ref().is_some_and(|it| it.unfinished > 0);
            match self.children.views.entry(child) {
                Entry::Occupied(_) => {}
                Entry::Vacant(view) if has_ended(&saved.run) && !has_children_left => {
                    view.insert(Arc::new(ChildView::of(&saved.run, &lineage)));
                }
                Entry::Vacant(_) => self.open_child(child, saved.run).await?,
            }
        }
        Ok(())
    }

    /// Makes a child's folder, and drives it from the next pass on.
    pub(super) async fn create_child(&mut self, child: ChildId) -> anyhow::Result<()> {
        let mut run = self.wanted_child(child).await?;
        let metadata = &mut run.metadata;
        (metadata.uid, metadata.generation) = (Some(System.random_id().to_string()), Some(1));
        metadata.creation_timestamp = Some(status_time(self.environment.clock.now().max(Timestamp::now())));
        self.open_child(child, run).await
    }

    async fn wanted_child(&self, child: ChildId) -> anyhow::Result<AgentRun> {
        journal_actions::prepare_child(&self.saved.run, &self.journal, child)
            .await
            .map_err(|why| anyhow!(why))
    }

    async fn open_child(&mut self, child: ChildId, mut run: AgentRun) -> anyhow::Result<()> {
        let folder = self.folder.sibling(run.run_id());
        let mut launch = None;
        if let Some(own) = &self.launch {
            if run.status.is_some() {
                self.refresh(child, &mut run).await?;
            }
            let request = own.request.for_child(&mut run)?;
            launch = Some(Arc::new(Launch::new(&request, &run, &folder)?));
            launch.iter().try_for_each(|launch| launch.check())?;
        }
        let lineage = Lineage::of(&run).ok_or_else(|| anyhow!("{} is no child", folder.run_id))?;
        folder.create()?;
        let lock = Arc::new(folder.lock().await?);
        // A decision may have been applied since the run was read.
        run.status = folder.load()?.and_then(|saved| saved.run.status);
        let saved = SavedRun::new(self.saved.store.clone(), run);
        folder.save(&saved)?;
        let view = Arc::new(ChildView::of(&saved.run, &lineage));
        let driver = Self::open_in(self.environment.for_child(), &folder, lock, saved, launch).await?;
        self.children.views.insert(child, view);
        self.children.unfinished.insert(child, (lineage, driver));
        Ok(())
    }

    /// Gives a child what its parent's command now says, except for the budget that was reserved for it.
    async fn refresh(&self, child: ChildId, run: &mut AgentRun) -> anyhow::Result<()> {
        let budget = run.spec.budget.clone();
        run.spec = self.wanted_child(child).await?.spec;
        run.spec.budget = budget;
        *run.metadata.generation.get_or_insert(0) += 1;
        Ok(())
    }
}

impl Environment {
    /// A rehearsal watches and kills only the run that it has started.
    fn for_child(&self) -> Self {
        let store = self.store_of_children.clone().unwrap_or_else(|| self.store.clone());
        Self { store, interceptor: None, observer: None, ..self.clone() }
    }
}
