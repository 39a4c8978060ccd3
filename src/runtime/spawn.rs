//! Decides the reply to a spawn, and what the child gets of its parent's budget. The decision is a pure function.

use super::{
    begin::{self, BeginDecision, StepCall},
    canonical,
    excerpt::excerpt,
    limits::{CallContext, usage_entry},
};
use crate::{
    api::{Children, ExactIntegers, names::dns_label},
    handoff::Assignment,
    journal::{
        Allowance, CHILD_KEY_PREFIX, Child, Effect, Entry, Escalation, Group, History, Outcome, Record,
        Spawn, Staged,
    },
    protocol::{CallError, ChildBudget, SpawnRequest, check_name},
    util::ambient::Id,
};

const LARGEST_INPUT: usize = 256 << 10;
const DEEPEST_INPUT: usize = 32;
const MAX_GROUPS: usize = 64;
/// How much of the key a child's name has. With its hash, a pod's name still holds all of it.
const KEY_IN_NAME: usize = 27;
/// Shares are rounded down to this, so that adding and taking them away is exact.
const SMALLEST_SHARE: f64 = 1e-6;

/// A [`SpawnRequest`] that has been checked.
pub struct SpawnCall {
    key: String,
    input: String,
    template: Option<String>,
    budget: ChildBudget,
    among: Option<u32>,
    group: Option<Group>,
    limits: Children,
    pub effect: StepCall,
    /// Whether this attempt has used the key with another input.
    pub reuses_key: bool,
}

pub enum SpawnDecision {
    /// The child with this run id has been spawned before.
    Known(String),
    New(String),
    Stop,
    Refused(String),
}

impl SpawnCall {
    /// `place` has the id of this call, and where the agent makes it.
    pub fn check(
        request: SpawnRequest,
        place: StepCall,
        assignment: &Assignment,
        history: &History,
    ) -> Result<Self, CallError> {
        let bad = CallError::BadRequest;

        request.group.iter().try_for_each(|group| check_name("group", group))?;
        let limits = assignment
            .children
            .clone()
            .ok_or_else(|| bad("the run may have no children; give it spec.children".into()))?;
        if let Some(name) = &request.template {
            check_name("template", name)?;
            limits.check_template(name).map_err(bad)?;
        }
        let budget = request.budget.unwrap_or_default();
        usage_entry(history, budget.usage.clone())?;
        let has_none = budget.usage.values().any(|amount| *amount < SMALLEST_SHARE)
            || budget.active_time.is_some_and(|time| time.0.as_millis() == 0);
        if has_none || [request.among, request.limit].contains(&Some(0)) {
            return Err(bad("budget, among and limit must be more than 0".into()));
        } else if request.group.is_some() && request.limit.is_none() {
            return Err(bad("group needs a limit".into()));
        }
        let input = request.input.unwrap_or_default();
        if input.size() > LARGEST_INPUT {
            return Err(CallError::TooLarge(format!(
                "input is over the limit of {} KiB",
                LARGEST_INPUT >> 10
            )));
        }
        let digest = canonical::digest("input", input.text(), DEEPEST_INPUT)?;
        serde_json::from_str::<serde_json::Value>(input.text())
            .map_err(|error| bad(format!("input cannot be put in a spec: {error}")))?;
        // The same limit holds in local mode, so that what works there works on a cluster.
        ExactIntegers::OnCluster
            .check(input.text())
            .map_err(|why| CallError::TooLarge(format!("input: {why}")))?;
        let what = Id::digest(&[&digest.0, request.template.as_deref().unwrap_or_default().as_bytes()]);
        let shown = excerpt(&input).filter(|_| !history.head.progress.sensitive);
        let group = Id::digest(&[request.group.unwrap_or_default().as_bytes()]);
        Ok(Self {
            effect: StepCall {
                key: format!("{CHILD_KEY_PREFIX}{}", request.key),
                input: what,
                excerpt: shown,
                ..place
            },
            key: request.key,
            input: input.text().to_owned(),
            template: request.template,
            among: request.among,
            group: request.limit.map(|limit| Group { id: group, limit }),
            budget,
            limits,
            reuses_key: false,
        })
    }

    /// Whether other runs of the tree may spawn too, so that the journal alone cannot count them.
    pub fn shares_its_tree(&self, assignment: &Assignment) -> bool {
        assignment.lineage.is_some() || self.limits.max_depth > 1
    }
}

/// `in_tree` is how many runs the tree has with this child, if they have been counted. `result` is the effect's.
pub fn plan(
    history: &History,
    call: &SpawnCall,
    (in_tree, result): (usize, &Staged),
    context: &CallContext,
) -> (Vec<Entry>, SpawnDecision) {
    let (effect, children) = (&call.effect.key, &history.head.ledger.children);
    let known = history.children.get(&call.key);
    if known.is_none() && history.effects.get(effect).is_some() {
        return (
            vec![],
            SpawnDecision::Refused(format!("the agent has an effect of its own with the key {effect:?}")),
        );
    }
    // What has become of a child of a fork's source matters only to a wait for it.
    let is_in_doubt =
        |it: &Effect| matches!(it.outcome, Outcome::Unknown { .. }) && it.intent.input == call.effect.input;
    if let Some(child) =
        known.filter(|child| child.is_left_behind && history.effects.get(effect).is_some_and(is_in_doubt))
    {
        return (vec![], SpawnDecision::Known(child.run_id.clone()));
    }
    let (mut entries, id) = match begin::plan(history, &call.effect, context) {
        (entries, BeginDecision::Go(_, id)) if !entries.is_empty() => (entries, id),
        (_, BeginDecision::Replay(result)) if known.is_some_and(|child| child.slot != result.0) => {
            return refuse_two_children(history, call, context);
        }
        (_, BeginDecision::Refused(why)) => return (vec![], SpawnDecision::Refused(why)),
        (entries, BeginDecision::Stop) => return (entries, SpawnDecision::Stop),
        _ => {
            return (
                vec![],
                SpawnDecision::Known(known.map(|child| child.run_id.clone()).unwrap_or_default()),
            );
        }
    };
    let is_in_state =
        |child: &Child| history.checkpoints.last().is_some_and(|last| last.state.0 > child.slot);
    if known.is_some_and(|earlier| !earlier.is_left_behind && (call.reuses_key || is_in_state(earlier))) {
        return refuse_two_children(history, call, context);
    }
    if children.open.len() >= MAX_GROUPS && children.open.iter().all(|(group, _)| *group != call.group) {
        return (
            vec![],
            SpawnDecision::Refused(format!(
                "too many groups have unfinished children; the limit is {MAX_GROUPS}"
            )),
        );
    }
    let max = call.limits.max;
    let allowance = match () {
        () if call.limits.max_depth == 0 => {
            Err("spec.children.maxDepth (0) allows this run no child".to_owned())
        }
        () if children.spawned >= max || in_tree > max as usize => {
            Err(format!("spec.children.max ({max}) is spent"))
        }
        () => reserve(history, call, context),
    };
    let allowance = match allowance {
        Ok(allowance) => allowance,
        Err(why) => {
            let why = format!("the child {:?} was not spawned: {why}", call.key);
            return (
                context.escalate(history, why, Escalation::ResourceBudgetExhausted).into_iter().collect(),
                SpawnDecision::Stop,
            );
        }
    };
    let stem = Some(dns_label(&call.key, KEY_IN_NAME)).filter(|stem| !stem.is_empty());
    let run_id = format!("{}-{}", stem.as_deref().unwrap_or("child"), id.short(8));
    let (key, run) = (effect.clone(), call.effect.run);
    entries.push(result.entry(|result| Record::Applied { key, run, result, closes: None, note: None }));
    let spawn = Spawn {
        child: history.head.slot.next(),
        key: call.key.clone(),
        run_id: run_id.clone(),
        input: call.input.clone(),
        template: call.template.clone(),
        allowance,
        group: call.group,
    };
    entries.push(Record::Spawned(Box::new(spawn)).into());
    (entries, SpawnDecision::New(run_id))
}

/// Stops an agent that may know of two children under one key. A wait names a child by its key alone, and would
/// be given the later one's result for both.
fn refuse_two_children(
    history: &History,
    call: &SpawnCall,
    context: &CallContext,
) -> (Vec<Entry>, SpawnDecision) {
    let why = format!(
        "the key {:?} would name two children, with different inputs. Give each child its own key, or fork the run from before the first and repeat {:?}",
        call.key, call.effect.key
    );
    (context.escalate(history, why, Escalation::PermanentFailure).into_iter().collect(), SpawnDecision::Stop)
}

/// The child's allowance: what the call asks for, and an equal share of each other budget. The error names a budget
/// that has too little left.
fn reserve(history: &History, call: &SpawnCall, context: &CallContext) -> Result<Allowance, String> {
    let (budget, children) = (&context.assignment.budget, &history.head.ledger.children);
    let taken = context.taken(history);
    // The parent keeps a share too.
    let shares = f64::from(call.among.unwrap_or(call.limits.max.saturating_sub(children.spawned))) + 1.0;
    let take = |field: &str, (limit, taken): (f64, f64), asked: Option<f64>, unit: f64| {
        let left = (limit - taken).max(0.0);
        let amount = asked.unwrap_or((left / shares / unit).floor() * unit);
        let fits = amount >= unit && amount <= left + unit / 2.0;
        let wanted = asked.map_or("a share".into(), |asked| asked.to_string());
        fits.then_some((amount * 1e6).round() / 1e6)
            .ok_or_else(|| format!("spec.budget.{field} has {:.6} left, and it needs {wanted}", left))
    };
    let asked_time = call.budget.active_time.map(|time| time.0.as_secs_f64());
    let mut usage = call.budget.usage.clone();
    for (counter, limit) in &budget.usage {
        let used = taken.usage.get(counter).copied().unwrap_or_default();
        let amount =
            take(&format!("usage.{counter}"), (*limit, used), usage.get(counter).copied(), SMALLEST_SHARE)?;
        usage.insert(counter.clone(), amount);
    }
    let seconds = match &budget.active_time {
        Some(limit) => {
            take("activeTime", (limit.get().as_secs_f64(), taken.active_ms as f64 / 1e3), asked_time, 1e-3)?
        }
        None => asked_time.unwrap_or_default(),
    };
    Ok(Allowance { usage, active_ms: (seconds * 1e3).round() as u64 })
}
