//! A run with the runs below it, and what they have used in all.

use std::collections::HashMap;

use kube::ResourceExt;
use serde::Serialize;

use crate::{
    api::{AgentRun, Phase, status_of},
    handoff::Lineage,
    journal::{Known, SlotNumber, Usage, add_usage},
    terminal::{self, Colour, cell},
    util::{ambient::Id, text},
};

/// Deeper than any tree. It ends a cycle of annotations that someone has written.
const DEEPEST: usize = 16;

/// `tree -o json` prints these, so fields may be added and none may change.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tree {
    pub name: String,
    /// The key that it was spawned with.
    pub key: Option<String>,
    pub phase: Phase,
    pub reason: Option<String>,
    /// The run's own counters.
    pub usage: Usage,
    /// The same, with all the runs below it.
    pub total: Usage,
    /// How many of its children have no AgentRun: they wait for their turn, or have been deleted.
    pub unlisted: u32,
    pub children: Vec<Tree>,
}

type ByParent<'a> = HashMap<Id, Vec<(SlotNumber, String, &'a AgentRun)>>;

impl Tree {
    /// `others` must have the runs below `top`, and may have any more.
    pub fn of(top: &AgentRun, others: &[AgentRun]) -> Self {
        let mut by_parent = ByParent::new();
        for (Lineage { journal, slot, key, .. }, run) in
            others.iter().filter_map(|run| Some((Lineage::of(run)?, run)))
        {
            by_parent.entry(journal).or_default().push((slot, key, run));
        }
        by_parent.values_mut().for_each(|children| children.sort_by_key(|(slot, ..)| *slot));
        Self::grow(top, Lineage::of(top).map(|lineage| lineage.key), &mut by_parent, DEEPEST)
    }

    fn grow(run: &AgentRun, key: Option<String>, by_parent: &mut ByParent, depth: usize) -> Self {
        let status = status_of(run);
        let journal = status.journal.as_ref().filter(|_| depth > 0).map(|shown| Known::from(shown).id);
        let below = journal.and_then(|journal| by_parent.remove(&journal)).unwrap_or_default();
        let children: Vec<_> =
            below.into_iter().map(|(_, key, run)| Self::grow(run, Some(key), by_parent, depth - 1)).collect();
        let (counts, usage) =
            (status.children.clone().unwrap_or_default(), status.spent.clone().unwrap_or_default().usage);
        // A child that has ended may be gone, or may not be in its parent's counters yet. So there are two sums,
        // and neither is ever too high.
        let (mut listed, mut total) = (Usage::new(), counts.usage);
        for child in &children {
            add_usage(&mut listed, &child.total, 1.0);
            if !child.phase.is_final() {
                add_usage(&mut total, &child.total, 1.0);
            }
        }
        for (counter, amount) in listed {
            total.entry(counter).and_modify(|total| *total = total.max(amount)).or_insert(amount);
        }
        add_usage(&mut total, &usage, 1.0);
        Self {
            name: run.name_any(),
            key: key.as_deref().map(text::printable),
            phase: status.phase.unwrap_or(Phase::Pending),
            reason: status.reason.clone(),
            unlisted: counts.spawned.saturating_sub(children.len() as u32),
            usage,
            total,
            children,
        }
    }

    /// Prints the tree as data, or as a table.
    pub fn print(&self, format: Option<terminal::DataFormat>) -> anyhow::Result<()> {
        let mut rows = vec![terminal::heading(&["NAME", "KEY", "PHASE", "REASON", "USAGE", "TOTAL"])];
        self.add_rows(0, &mut rows);
        format.map_or_else(|| terminal::print(&terminal::table(&rows)), |format| format.print(self))
    }

    fn add_rows(&self, depth: usize, rows: &mut Vec<terminal::Row>) {
        let indented = |depth: usize, text: &str| format!("{}{text}", "  ".repeat(depth));
        let cells = [
            indented(depth, &self.name),
            cell(self.key.as_deref().unwrap_or_default(), 60),
            format!("{:?}", self.phase),
            cell(self.reason.as_deref().unwrap_or_default(), 64),
            terminal::usage(&self.usage),
            terminal::usage(&self.total),
        ];
        rows.push((
            cells.map(|cell| if cell.is_empty() { "-".into() } else { cell }).into(),
            Colour::of(self.phase).map(|colour| (2, colour)),
        ));
        self.children.iter().for_each(|child| child.add_rows(depth + 1, rows));
        if self.unlisted > 0 {
            rows.push((
                vec![indented(depth + 1, &format!("({} more, with no AgentRun)", self.unlisted))],
                None,
            ));
        }
    }
}
