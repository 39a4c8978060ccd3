//! The index of parents and children, and which of them a change of a run wakes.

use std::{collections::HashMap, sync::Arc};

use kube::{ResourceExt, runtime::watcher::Event};
use parking_lot::Mutex;

use super::caches::WatchedRun;
use crate::{
    api::{AgentRun, Guarded},
    handoff::Lineage,
    journal::SlotNumber,
    plan::{ChildView, ChildViews, ParentView},
    util::ambient::Id,
};

/// A namespace and a name.
type Name = (String, String);

#[derive(Default)]
struct Brood {
    /// Each child, by its name.
    children: HashMap<String, ((Id, SlotNumber), Arc<ChildView>)>,
    /// The parent as it was when its children were last woken.
    parent: Option<ParentView>,
}

#[derive(Default)]
struct Index {
    broods: HashMap<Name, Brood>,
    parent_of: HashMap<Name, String>,
}

#[derive(Default)]
pub struct Families {
    index: Mutex<Index>,
    /// The index that a relist is building. It takes the other's place when the cache of runs does the same.
    relisted: Mutex<Index>,
}

impl Index {
    /// Notes a run, or that it is gone. Returns the names of the runs in its namespace that should have a pass.
    fn note(&mut self, name: &Name, run: Option<&AgentRun>) -> Vec<String> {
        let mut woken = Vec::new();
        if let Some(brood) = self.broods.get_mut(name) {
            let view = Some(ParentView::of(run));
            if std::mem::replace(&mut brood.parent, view.clone()) != view {
                woken.extend(
                    brood
                        .children
                        .iter()
                        .filter(|(_, (_, view))| view.end.is_none())
                        .map(|(name, _)| name.clone()),
                );
            }
        }
        let new = run.and_then(|run| {
            Lineage::of(run).map(|lineage| (Arc::new(ChildView::of(run, &lineage)), lineage))
        });
        let old_parent = self.parent_of.remove(name).map(|parent| (name.0.clone(), parent));
        let old =
            old_parent.as_ref().and_then(|parent| self.broods.get_mut(parent)?.children.remove(&name.1));
        if let Some((view, Lineage { parent, journal, slot, .. })) = new {
            // The parent has no need to hear of a child that it has just created.
            woken.extend((*view != *old.map(|(_, old)| old).unwrap_or_default()).then(|| parent.clone()));
            self.broods
                .entry((name.0.clone(), parent.clone()))
                .or_default()
                .children
                .insert(name.1.clone(), ((journal, slot), view));
            self.parent_of.insert(name.clone(), parent);
        } else {
            woken.extend(old_parent.iter().map(|(_, parent)| parent.clone()));
        }
        if let Some(parent) =
            old_parent.filter(|parent| self.broods.get(parent).is_some_and(|it| it.children.is_empty()))
        {
            self.broods.remove(&parent);
        }
        woken
    }
}

impl Families {
    pub fn children_of(&self, namespace: &str, parent: &str) -> ChildViews {
        let index = self.index.lock();
        let brood = index.broods.get(&(namespace.to_owned(), parent.to_owned()));
        brood.into_iter().flat_map(|brood| brood.children.values().cloned()).collect()
    }

    /// Takes an event of the watch of runs, and returns the runs to wake.
    pub fn apply(&self, event: &Event<WatchedRun>) -> Vec<Name> {
        let note = |index: &Mutex<Index>, run: &WatchedRun, exists: bool| {
            let name = (run.namespace().unwrap_or_default(), run.name_any());
            let readable = if let Guarded::Readable(run) = run { Some(run) } else { None };
            let woken = index.lock().note(&name, readable.filter(|_| exists));
            woken.into_iter().map(|woken| (name.0.clone(), woken)).collect()
        };
        match event {
            Event::Apply(run) => note(&self.index, run, true),
            Event::Delete(run) => note(&self.index, run, false),
            Event::Init => {
                *self.relisted.lock() = Index::default();
                Vec::new()
            }
            Event::InitApply(run) => {
                note(&self.relisted, run, true);
                Vec::new()
            }
            // Anything may have happened while the watch was down.
            Event::InitDone => {
                let mut index = self.index.lock();
                let old = std::mem::replace(&mut *index, std::mem::take(&mut self.relisted.lock()));
                old.broods
                    .into_keys()
                    .chain(index.broods.keys().chain(index.parent_of.keys()).cloned())
                    .collect()
            }
        }
    }
}
