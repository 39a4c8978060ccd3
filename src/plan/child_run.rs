//! Builds a child's AgentRun. All of it comes from the parent's spec, but for what the spawn may choose: the input, a
//! listed template, and a part of the budget.

use std::time::Duration;

use jiff::Timestamp;
use kube::{ResourceExt, core::ObjectMeta};

use crate::{
    api::{
        AgentRun, AgentRunSpec, Budget, Children, DurationText, LocalRef, ToolRule, controlled_by,
        names::{LINEAGE_ANNOTATION, PARENT_LABEL, ROOT_LABEL},
    },
    handoff::Lineage,
    journal::{Allowance, Spawn},
    util::ambient::Id,
};

/// `journal` is the id of the parent's. The error says why the spec allows no such child.
pub fn child_run(parent: &AgentRun, journal: Id, spawn: &Spawn, now: Timestamp) -> Result<AgentRun, String> {
    let limits = parent.spec.children.as_ref().ok_or("spec.children has been removed")?;
    let input = serde_json::from_str::<serde_json::Value>(&spawn.input)
        .map_err(|error| format!("its input: {error}"))?;
    let mut spec = AgentRunSpec {
        input: (!input.is_null()).then(|| input.into()),
        run_id: Some(spawn.run_id.clone()),
        // Its journal is begun before it is created. See `Journal::begin_child`.
        resume_only: true,
        children: Some(Children { max_depth: limits.max_depth.saturating_sub(1), ..limits.clone() }),
        budget: budget_of_child(parent, &spawn.allowance, now),
        fork_from: None,
        suspend: false,
        outputs: None,
        ttl_after_finished: None,
        ..parent.spec.clone()
    };
    if let Some(name) = &spawn.template {
        limits.check_template(name)?;
        use_template(&mut spec, name);
    }

    let above = Lineage::of(parent);
    let lineage = Lineage {
        parent: parent.name_any(),
        parent_run_id: parent.run_id().to_owned(),
        journal,
        slot: spawn.child,
        key: spawn.key.clone(),
        depth: above.as_ref().map_or(1, |above| above.depth.saturating_add(1)),
        root: above.as_ref().map_or((parent.run_id().to_owned(), journal), |above| above.root.clone()),
        reserved: spawn.allowance.clone(),
    };
    let mut labels = parent.inheritable_labels();
    labels.extend([(PARENT_LABEL.into(), parent.label()), (ROOT_LABEL.into(), parent.root_label())]);
    let metadata = ObjectMeta {
        name: Some(spawn.run_id.clone()),
        namespace: parent.namespace(),
        labels: Some(labels),
        annotations: Some([(LINEAGE_ANNOTATION.into(), serde_json::json!(lineage).to_string())].into()),
        owner_references: controlled_by(parent),
        ..ObjectMeta::default()
    };
    Ok(AgentRun { metadata, spec, status: None })
}

fn budget_of_child(parent: &AgentRun, allowance: &Allowance, now: Timestamp) -> Budget {
    let (own, seconds) =
        (parent.spec.budget.clone(), |time: Duration| DurationText(format!("{:.3}s", time.as_secs_f64())));
    // A deadline counts from an object's creation, which is stored in whole seconds.
    let left = parent
        .deadline()
        .map(|deadline| Duration::from_secs((deadline.as_second() - now.as_second()).max(1) as u64));
    Budget {
        deadline: left.map(|left| DurationText(format!("{}s", left.as_secs()))),
        active_time: (allowance.active_ms > 0)
            .then(|| seconds(Duration::from_millis(allowance.active_ms)))
            .or(own.active_time.clone()),
        // A limit that the parent has got since the spawn holds for the child too.
        usage: own.usage.clone().into_iter().chain(allowance.usage.clone()).collect(),
        ..own
    }
}

/// Puts another agent in the spec, and drops what is particular to the parent's.
fn use_template(spec: &mut AgentRunSpec, name: &str) {
    (spec.template, spec.template_ref, spec.agent_container) =
        (None, Some(LocalRef { name: name.into() }), None);
    spec.resume_command.clear();
    // The tool rules stay, and some of them hold only in a run that is resumed.
    if let Some(gateway) = &mut spec.gateway {
        gateway.resume |= gateway.tools.iter().any(ToolRule::needs_resuming);
    }
}
