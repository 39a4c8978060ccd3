//! Each child is made once and keeps within its tree's limits, and its parent gets the result that it gave.

use std::collections::{BTreeMap, BTreeSet};

use agentrun::{
    api::{AgentRun, AgentRunSpec, AgentRunStatus, Phase, Reason},
    journal::{CHILD_KEY_PREFIX, ChildEnd, Known, Record, Spawn, Until, Usage, Verdict},
    util::ambient::Id,
};
use serde_json::{Value, json};

use super::{Book, Oracle};
use crate::{
    machine::Tenant,
    program::{COST, COUNTER},
    tally::Event,
    world::Invariant::{Children, QuietWaiting, TreeLimits},
};

/// Shares are rounded.
const ROUNDING: f64 = 1e-3;

/// What the oracles of all runs know together.
#[derive(Default)]
pub struct Kin {
    /// By run id.
    children: BTreeMap<String, Child>,
    /// What each journal's own agents have used, with the journal of its root.
    usage: BTreeMap<Id, (Id, f64)>,
    /// The highest limits that a person has given a root.
    max: u32,
    max_depth: u32,
    budget: f64,
}

struct Child {
    spawn: Spawn,
    /// The journals of its parent and its root.
    parent: Id,
    root: Id,
    depth: u32,
    objects: u32,
    /// The journal that its agents run on, once one has.
    journal: Option<Id>,
    outputs: Value,
    /// Each final phase that it has shown. A cancel that is only in a status goes with the object.
    results: Vec<Phase>,
    /// Its parent has ended, or has asked to have it cancelled.
    is_unwanted: bool,
}

/// One journal's children.
#[derive(Clone, Default)]
pub(super) struct Brood {
    /// The run id of each, by its key.
    spawned: BTreeMap<String, String>,
    /// Those of a fork's source that had not ended.
    left_behind: BTreeMap<String, String>,
    /// In the order of their slots.
    ends: Vec<ChildEnd>,
}

fn amount(usage: &Usage) -> f64 {
    usage.get(COUNTER).copied().unwrap_or_default()
}

fn outputs(text: Option<&str>) -> Value {
    text.map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

impl Kin {
    pub fn allow(&mut self, spec: &AgentRunSpec) {
        let Some(children) = &spec.children else { return };
        (self.max, self.max_depth) = (self.max.max(children.max), children.max_depth);
        self.budget = self.budget.max(amount(&spec.budget.usage));
    }

    fn of(&self, parent: Id) -> impl Iterator<Item = &Child> {
        self.children.values().filter(move |child| child.parent == parent)
    }

    fn own_usage(&self, journal: Id) -> f64 {
        self.usage.get(&journal).map_or(0.0, |(_, used)| *used)
    }

    fn budget_of(&self, name: &str) -> f64 {
        self.children.get(name).map_or(self.budget, |child| amount(&child.spawn.allowance.usage))
    }
}

impl Brood {
    fn end_of(&self, run_id: &str) -> Option<&ChildEnd> {
        self.ends.iter().find(|end| end.run_id == run_id)
    }

    /// The keys of the effects whose children have not ended.
    pub(super) fn open(&self) -> impl Iterator<Item = String> {
        let open = self.spawned.iter().filter(|(_, run_id)| self.end_of(run_id).is_none());
        open.map(|(key, _)| format!("{CHILD_KEY_PREFIX}{key}"))
    }

    pub(super) fn for_a_fork(&self, repeat: &BTreeSet<String>) -> Self {
        let kept = self
            .spawned
            .clone()
            .into_iter()
            .filter(|(key, _)| !repeat.contains(&format!("{CHILD_KEY_PREFIX}{key}")));
        let (spawned, left_behind) = kept.partition(|(_, run_id)| self.end_of(run_id).is_some());
        Self { spawned, left_behind, ends: self.ends.clone() }
    }
}

impl Oracle {
    pub(super) fn enter_for_children(&self, book: &mut Book, id: Id, record: &Record) {
        let kin = &mut *self.world.kin.lock();
        match record {
            Record::Spawned(spawn) => self.enter_spawn(kin, &mut book.brood, id, spawn),
            Record::ChildrenEnded(ends) => {
                ends.iter().for_each(|end| self.enter_end(kin, &mut book.brood, end))
            }
            Record::Bind(_) => self.enter_start(kin, id),
            Record::Usage(usage) if !self.world.settings.spec["children"].is_null() => {
                self.enter_usage(kin, id, amount(usage))
            }
            Record::Verdict(Verdict::Complete { outputs: given })
                if let Some(own) = kin.children.get_mut(&self.name) =>
            {
                own.outputs = outputs(given.as_deref());
            }
            Record::Asked { request, .. } if let Some(awaited) = &request.children => {
                let cancels = matches!(awaited.until, Until::Race | Until::Cancelled);
                for child in kin.children.values_mut().filter(|child| child.parent == id) {
                    child.is_unwanted |= cancels && awaited.open.contains(child.spawn.child);
                }
            }
            Record::Stop(stop) if stop.message.contains("maxDepth") => {
                self.world.count(Event::StoppedAtMaxDepth)
            }
            Record::Stop(stop) if stop.message.contains("children.max") => {
                self.world.count(Event::StoppedAtMax)
            }
            Record::Stop(stop) if stop.message.contains("budget.usage") => {
                self.world.count(Event::StoppedAtBudget)
            }
            _ => {}
        }
    }

    fn enter_spawn(&self, kin: &mut Kin, brood: &mut Brood, id: Id, spawn: &Spawn) {
        let (key, run_id) = (&spawn.key, &spawn.run_id);
        let is_new = brood.spawned.insert(key.clone(), run_id.clone()).is_none();
        self.require(is_new && !kin.children.contains_key(run_id), Children, || {
            format!("{key} is spawned twice")
        });

        let (root, depth) = kin.children.get(&self.name).map_or((id, 1), |own| (own.root, own.depth + 1));
        let in_tree = 1 + kin.children.values().filter(|child| child.root == root).count() as u32;
        self.require(in_tree <= kin.max && depth <= kin.max_depth, TreeLimits, || {
            format!("{run_id} is run {in_tree} of its tree, at depth {depth}")
        });
        let charge = |child: &Child| {
            brood
                .end_of(&child.spawn.run_id)
                .map_or(amount(&child.spawn.allowance.usage), |end| amount(&end.used.usage))
        };
        let left = kin.budget_of(&self.name) - kin.own_usage(id) - kin.of(id).map(charge).sum::<f64>();
        let share = amount(&spawn.allowance.usage);
        self.require(share > 0.0 && share <= left + ROUNDING, TreeLimits, || {
            format!("{run_id} gets {share} of the budget, which has {left} left")
        });

        self.world.count(if depth == 1 { Event::ChildSpawned } else { Event::GrandchildSpawned });
        if spawn.group.is_some_and(|group| brood.open().count() > group.limit as usize) {
            self.world.count(Event::HeldByGroupLimit);
        }
        let child = Child {
            spawn: spawn.clone(),
            parent: id,
            root,
            depth,
            objects: 0,
            journal: None,
            outputs: Value::Null,
            results: Vec::new(),
            is_unwanted: false,
        };
        kin.children.insert(run_id.clone(), child);
    }

    fn enter_start(&self, kin: &mut Kin, id: Id) {
        let Some(own) = kin.children.get_mut(&self.name) else { return };
        let is_same = *own.journal.get_or_insert(id) == id;
        self.require(is_same, Children, || format!("{} starts again, on another journal", self.name));
        let (parent, Some(group)) = (own.parent, own.spawn.group) else { return };
        let at_work =
            kin.of(parent).filter(|child| child.journal.is_some() && child.results.is_empty()).count();
        self.require(at_work <= group.limit as usize, TreeLimits, || {
            format!("with {}, {at_work} children are at work, and the limit is {}", self.name, group.limit)
        });
    }

    /// Each agent here has one call in flight at a time.
    fn enter_usage(&self, kin: &mut Kin, id: Id, cost: f64) {
        let (before, budget) = (kin.own_usage(id), kin.budget_of(&self.name));
        self.require(before < budget, TreeLimits, || {
            format!("{} goes on, with {before} of {budget} used", self.name)
        });
        let root = kin.children.get(&self.name).map_or(id, |own| own.root);
        kin.usage.insert(id, (root, before + cost));
        let over: f64 = kin.usage.values().filter(|(of, _)| *of == root).map(|(_, used)| used - COST).sum();
        self.require(over <= kin.budget, TreeLimits, || {
            format!("before its last calls, the tree has used {over}")
        });
    }

    fn enter_end(&self, kin: &Kin, brood: &mut Brood, end: &ChildEnd) {
        let (run_id, child) = (&end.run_id, &kin.children[&end.run_id]);
        self.require(brood.end_of(run_id).is_none(), Children, || format!("{run_id} ends twice"));
        let is_true = end.child == child.spawn.child
            && child.results.contains(&end.phase)
            && (end.phase != Phase::Succeeded || outputs(end.outputs.as_deref()) == child.outputs);
        self.require(is_true, Children, || {
            format!("{run_id} is {:?} with {}, and its parent records {end:?}", child.results, child.outputs)
        });
        if let Some(journal) = child.journal.filter(|_| end.phase == Phase::Succeeded) {
            let (charged, used) = (amount(&end.used.usage), kin.own_usage(journal));
            self.require(charged >= used, TreeLimits, || {
                format!("{run_id} has used {used}, and costs {charged}")
            });
        } else if end.phase == Phase::Failed {
            self.world.count(Event::ChildFailed);
        }
        brood.ends.push(end.clone());
    }

    /// Its spec is its parent's, but for its input and its shares.
    pub fn child_created(&self, run: &AgentRun) {
        let kin = &mut *self.world.kin.lock();
        let (own, spec) = (kin.children.get_mut(&self.name).unwrap(), &run.spec);
        let limits = spec.children.as_ref().unwrap();
        let fits = spec.budget.usage == own.spawn.allowance.usage
            && limits.max <= kin.max
            && limits.max_depth + own.depth == kin.max_depth
            && json!(spec.template) == self.world.settings.spec["template"];
        self.require(fits, TreeLimits, || format!("{} is given {}", self.name, json!(spec)));
        self.require(json!(spec.input) == outputs(Some(&own.spawn.input)), Children, || {
            format!("{} is given the input {}", self.name, json!(spec.input))
        });
        own.objects += 1;
        if own.objects > 1 && own.journal.is_some() {
            self.world.count(Event::ChildCreatedAgain);
        }
    }

    pub(super) fn cancelled_by_parent(&self) {
        let is_unwanted = self.world.kin.lock().children[&self.name].is_unwanted;
        self.require(is_unwanted, Children, || {
            format!("{} is cancelled, and its parent wants it", self.name)
        });
        self.world.count(Event::CancelledWithParent);
    }

    pub(super) fn show_for_children(&self, old: Option<&AgentRunStatus>, new: &AgentRunStatus) {
        let journal = new.journal.as_ref().map(|shown| Known::from(shown).id);
        if new.cancelled_by.as_ref().is_some_and(|cancel| !self.requests.contains_key(&cancel.uid)) {
            self.cancelled_by_parent();
        }
        if let Some(result) = new.phase.filter(|phase| phase.is_final()) {
            for child in self.world.kin.lock().children.values_mut() {
                child.is_unwanted |= Some(child.parent) == journal;
                child.results.extend((child.spawn.run_id == self.name).then_some(result));
            }
        }
        match new.known_reason().filter(|_| old.is_none_or(|old| old.reason != new.reason)) {
            Some(Reason::ChildEscalated) => self.world.count(Event::ChildEscalated),
            Some(Reason::Queued) => self.world.count(Event::QueuedBehindKin),
            Some(Reason::AwaitingChildren) if self.world.settings.spec["linger"].is_null() => {
                let ended = journal.map_or(0, |id| self.books[&id].ended);
                self.require(new.attempt.unwrap_or_default() <= ended, QuietWaiting, || {
                    format!("{} waits for its children in a pod", self.name)
                });
            }
            _ => {}
        }
    }

    pub fn spawn_acknowledged(&self, pod: &Tenant, key: &str, run_id: &Value) {
        let brood = &self.books[&pod.journal].brood;
        let spawned = brood.spawned.get(key).or(brood.left_behind.get(key));
        self.require(json!(spawned) == *run_id || !self.is_current(pod), Children, || {
            format!("{} is told that {key} is {run_id}; the slots have {spawned:?}", pod.uid)
        });
    }

    pub fn joined(&self, pod: &Tenant, (keys, until): (&[String], Until), given: &[Value]) {
        let Some(Book { brood, .. }) = self.book_of(pod) else { return };
        let place =
            |key: &String| brood.ends.iter().position(|end| Some(&end.run_id) == brood.spawned.get(key));
        let mut ended: Vec<_> = keys.iter().filter_map(|key| Some((place(key)?, key))).collect();
        let is_over = match until {
            Until::First => !ended.is_empty(),
            Until::Race => !ended.is_empty() && brood.open().next().is_none(),
            Until::All | Until::Cancelled => ended.len() == keys.len(),
        };
        if matches!(until, Until::First | Until::Race) {
            ended = ended.into_iter().min().into_iter().collect();
        }
        let due = ended.into_iter().map(|(place, key)| {
            let end = &brood.ends[place];
            json!([key, end.run_id, end.phase, outputs(end.outputs.as_deref())])
        });
        let given = given.iter().map(|it| json!([it["key"], it["runId"], it["phase"], it["outputs"]]));
        let (due, given) = (Value::from_iter(due), Value::from_iter(given));
        self.require(is_over && due == given, Children, || {
            format!("{} waits until {until:?} and is given {given}; the slots have {due}", pod.uid)
        });
        self.world.count(match until {
            Until::All => Event::JoinedAll,
            Until::First => Event::JoinedFirst,
            Until::Race => Event::JoinedRace,
            Until::Cancelled => Event::JoinedCancelled,
        });
    }

    pub(super) fn check_children_have_ended(&self, book: &Book) {
        let open: Vec<_> = book.brood.open().collect();
        self.require(open.is_empty(), Children, || format!("{} has succeeded before {open:?}", self.name));
    }
}
