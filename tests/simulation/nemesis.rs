//! Brings about the faults: at random times, and right after writes.

use std::{sync::Arc, time::Duration};

use agentrun::{
    api::{AgentRunDecisionSpec, DecisionAction},
    schedule::is_active,
    store::Store,
};
use kube::ResourceExt;
use tokio::time::sleep;

use crate::{
    bucket::at_once,
    cluster::Kind,
    machine::{Machine, Process},
    network::Link,
    operator::Replica,
    settings::Theme,
    tally::{Event, Fault},
    world::{Site, say},
};

const OF_OPERATORS: &[Fault] = &[Fault::OperatorCrash, Fault::OperatorPause];
const OF_PODS: &[Fault] = &[
    Fault::RuntimeCrash,
    Fault::AgentCrash,
    Fault::PowerCut,
    Fault::NodePause,
    Fault::AgentPause,
    Fault::CutFromBoth,
];

fn note(site: &Site, fault: Fault, detail: std::fmt::Arguments) {
    site.world.tally.lock().faults[fault as usize] += 1;
    say!(site.world, "nemesis", "! {fault:?} {detail}");
}

/// The write has happened, and its writer has not heard so yet.
pub fn after_write(link: &Link) {
    let (site, world) = (&link.site, &link.site.world);
    if site.is_stormy() && world.dice.percent(world.settings.after_write_chance) {
        let fault = world.dice.pick(if link.process.pod.is_some() { OF_PODS } else { OF_OPERATORS });
        if world.settings.faults.contains(&fault) {
            world.count(Event::FaultAfterWrite);
            hit_process(site, fault, &link.process);
        }
    }
}

/// An agent gets far ahead of the store only while the store does not answer.
pub fn before_burst(link: &Link) {
    let (site, world) = (&link.site, &link.site.world);
    if world.settings.theme == Theme::Lag && site.is_stormy() && world.dice.percent(30) {
        hit_machine(site, Fault::CutFromStore, &link.process.machine);
    }
}

fn hit_process(site: &Site, fault: Fault, process: &Process) {
    match (fault, &process.pod) {
        (Fault::RuntimeCrash, Some(pod)) => {
            let runtimes = site.runtimes.lock();
            let own = runtimes.iter().filter(|it| it.pod.as_ref().is_some_and(|it| it.uid == pod.uid));
            own.for_each(|runtime| runtime.life.cancel());
        }
        (Fault::AgentCrash, Some(pod)) => pod.agent.cancel(),
        (Fault::AgentPause, Some(pod)) => pod.agent_paused.extend(site.world.a_while()),
        _ => return hit_machine(site, fault, &process.machine),
    }
    note(site, fault, format_args!("of {process}"));
}

fn hit_machine(site: &Site, fault: Fault, machine: &Machine) {
    let time = site.world.a_while();
    match fault {
        Fault::OperatorCrash | Fault::PowerCut => machine.cut_power(time),
        Fault::OperatorPause | Fault::NodePause => machine.paused.extend(time),
        Fault::ClockJump => machine.set_clock(&site.world),
        Fault::CutFromApi => machine.cut_from_api.extend(time),
        Fault::CutFromStore => machine.cut_from_store.extend(time),
        Fault::CutFromBoth => {
            [&machine.cut_from_api, &machine.cut_from_store].iter().for_each(|it| it.extend(time))
        }
        _ => unreachable!("{fault:?} is no fault of a machine"),
    }
    note(site, fault, format_args!("of {} for {time:?}", machine.name));
}

pub async fn rage(site: Arc<Site>, replicas: [Arc<Replica>; 2]) {
    let (world, settings) = (&site.world, &site.world.settings);
    while !settings.faults.is_empty() {
        let gap = Duration::from_millis(world.dice.between(1, settings.gap));
        sleep(gap).await;
        if !world.storm.holds() {
            break;
        }
        strike(&victim(&site), &replicas, world.dice.pick(&settings.faults));
        if settings.theme == Theme::Outages {
            for outage in [&world.api_outage, &*site.store_outage] {
                outage.over().await;
            }
        }
    }
}

/// The first run, or one of its relatives that has not ended.
fn victim(first: &Arc<Site>) -> Arc<Site> {
    let mut sites = first.world.sites();
    sites.retain(|site| !site.is_spared() && site.cluster.run().is_some_and(|run| is_active(&run)));
    sites.push(first.clone());
    first.world.dice.pick(&sites)
}

/// Does nothing if there is nothing to hit.
fn strike(site: &Arc<Site>, replicas: &[Arc<Replica>; 2], fault: Fault) -> Option<()> {
    let (world, dice) = (&site.world, &site.world.dice);
    let runtime = site.runtimes.lock().iter().rfind(|runtime| !runtime.life.is_cancelled()).cloned();
    let operator = &replicas[usize::from(dice.percent(25))].machine;
    match fault {
        Fault::OperatorCrash | Fault::OperatorPause => hit_machine(site, fault, operator),
        Fault::RuntimeCrash | Fault::AgentCrash | Fault::AgentPause => hit_process(site, fault, &runtime?),
        Fault::ClockJump | Fault::CutFromApi | Fault::CutFromStore | Fault::CutFromBoth
            if match world.settings.theme {
                Theme::Schedule => true,
                Theme::Runaway | Theme::Neighbour => false,
                _ => dice.percent(30),
            } =>
        {
            hit_machine(site, fault, operator);
        }
        Fault::PowerCut
        | Fault::NodePause
        | Fault::ClockJump
        | Fault::CutFromApi
        | Fault::CutFromStore
        | Fault::CutFromBoth => {
            hit_machine(site, fault, &runtime.map_or_else(|| dice.pick(&site.nodes), |it| it.machine));
        }
        Fault::ApiOutage | Fault::StoreOutage | Fault::SecondLeader => {
            let time = world.a_while();
            match fault {
                Fault::ApiOutage => world.api_outage.extend(time),
                Fault::StoreOutage => site.store_outage.extend(time),
                _ => replicas[1].leads.extend(time),
            }
            note(site, fault, format_args!("for {time:?}"));
            if fault == Fault::StoreOutage {
                let delay = Duration::from_secs(dice.pick(&[0, 25]));
                tokio::spawn(show_store_as_unready(site.clone(), delay));
            }
        }
        Fault::PodDeleted | Fault::PodForcedOut => {
            let pod = site.cluster.objects.lock().pods.values().next_back()?.clone();
            site.delete_pod(&pod.name_any(), &pod.uid()?, fault == Fault::PodForcedOut).ok()?;
            note(site, fault, format_args!("{:?}", pod.uid()));
        }
        Fault::JournalWiped | Fault::SlotCorrupted => damage(site, fault)?,
        _ => meddle(site, fault)?,
    }
    Some(())
}

/// As the operator's check of the CheckpointStore would. It misses an outage shorter than `delay`.
pub async fn show_store_as_unready(site: Arc<Site>, delay: Duration) {
    let show = |unready| site.world.write_shared(Kind::Store, |objects| objects.store_is_unready = unready);
    sleep(delay).await;
    while site.store_outage.holds() {
        show(true);
        site.store_outage.over().await;
        sleep(Duration::from_secs(2)).await;
    }
    show(false);
}

/// What people do to a run, whether or not it asks.
fn meddle(site: &Arc<Site>, fault: Fault) -> Option<()> {
    let (dice, run) = (&site.world.dice, site.cluster.run()?);
    let status = run.status.as_ref();
    let token = status.and_then(|status| status.decision_token.as_deref());
    match fault {
        Fault::Suspension => site.suspend(true),
        Fault::Deletion => {
            site.delete_run()?;
            // A child is created again by its parent.
            if site.parent().is_none() && dice.percent(85) {
                tokio::spawn(recreate(site.clone()));
            }
        }
        Fault::Cancel => site.submit(site.decision(DecisionAction::Cancel, token?)),
        Fault::EarlySignal => site.submit(site.early_signal(token?)),
        Fault::Rewind => {
            let last = status?.last_checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.number);
            let checkpoint = Some(dice.between(0, last + 1));
            site.submit(AgentRunDecisionSpec { checkpoint, ..site.decision(DecisionAction::Rewind, token?) });
        }
        // An old decision, as Git would apply it again; or the same request with another answer.
        Fault::StrayDecision => {
            let earlier = site.cluster.objects.lock().decisions.clone();
            let mut spec = (!earlier.is_empty()).then(|| dice.pick(&earlier))?.spec.clone();
            if dice.percent(30) {
                let action =
                    dice.pick(&[DecisionAction::Approve, DecisionAction::Reject, DecisionAction::Retry]);
                spec = site.decision(action, &spec.request);
            }
            site.submit(spec);
        }
        _ => return None,
    }
    note(site, fault, format_args!("of {}", site.name));
    Some(())
}

async fn recreate(site: Arc<Site>) {
    site.cluster.until(Kind::Run, |objects| objects.run.is_none()).await;
    let delay = site.world.dice.millis(1, 8_000);
    site.world.unrest.extend(2 * delay);
    sleep(delay).await;
    site.world.count(Event::Recreated);
    site.create_run(&site.world.settings.spec);
}

/// The status is the witness of a journal, so only one that it knows of is damaged.
fn damage(site: &Site, fault: Fault) -> Option<()> {
    site.cluster.run()?.status.as_ref()?.journal.as_ref()?;
    let (bucket, mut oracle) = (&site.world.bucket, site.oracle.lock());
    let objects = bucket.objects();
    if fault == Fault::JournalWiped {
        objects.keys().for_each(|key| at_once(bucket.delete(key)));
        (oracle.wiped, site.provider.lock().excused) = (true, true);
        note(site, fault, format_args!(""));
    } else {
        let slots: Vec<_> = objects.iter().filter(|(key, _)| key.contains("/slots/")).collect();
        let (key, object) = (!slots.is_empty()).then(|| site.world.dice.pick(&slots))?;
        at_once(bucket.put(key, object.slice(..object.len() / 2)));
        note(site, fault, format_args!("{key}"));
    }
    oracle.damaged = true;
    Some(())
}
