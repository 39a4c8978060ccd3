//! A deterministic simulation of the real plan, journal and runtime under faults. `docs/simulation.md`
//! tells what it covers, and `hack/simulate` runs it at length.

#![allow(clippy::unwrap_used)]
// Only the manifest that `hack/simulate` writes has the feature `released`.
#![allow(unexpected_cfgs)]

mod agent;
mod api_client;
mod batch;
mod bucket;
mod client;
mod cluster;
mod dice;
mod family;
mod fork;
mod history;
mod keys;
mod kubelet;
mod machine;
mod model;
mod nemesis;
mod network;
mod obstacle;
mod operator;
mod oracle;
mod person;
mod program;
mod provider;
mod queue;
#[cfg(feature = "released")]
mod released;
mod releases;
mod runtime;
mod sabotage;
mod schedule;
mod settings;
mod tally;
mod tool_loop;
mod world;

use batch::{Batch, only_theme, wanted_themes};
use history::play;
use sabotage::Sabotage;
use settings::{Settings, Theme};
use strum::VariantArray;
use world::Invariant;

const QUICK_BATCH: u64 = 150;
/// Until every kind of event has occurred, a batch goes on through this many seeds, in the themes that have the rest.
const LARGE_ENOUGH: u64 = 5_000;

/// Each once found a fault. A change to the simulation or to the product's requests gives a seed
/// another history, so each of those faults also has a test of its own.
const PAST_FINDS: &[u64] =
    &[173, 198, 357, 645, 774, 794, 805, 822, 1209, 1616, 2091, 8321, 14290, 16590, 17798, 56420, 95465];

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, and is {text:?}")))
}

#[test]
fn every_history_keeps_the_invariants_and_ends() {
    if let Some(seed) = setting("AGENTRUN_SIM_SEED") {
        let outcome = play(seed, None, true);
        println!("{}", outcome.trace.join("\n"));
        return assert_eq!(outcome.violation, None, "seed {seed}");
    }
    let first = setting("AGENTRUN_SIM_FIRST").unwrap_or_default();
    let (mut batch, mut next) =
        (Batch::default(), first + setting("AGENTRUN_SIM_COUNT").unwrap_or(QUICK_BATCH));
    batch.play(first..next, &wanted_themes());
    batch.assert_sound();
    if let Some(theme) = only_theme() {
        assert_ne!(batch.histories, 0, "none of these seeds has the theme {theme}");
        return println!("{}\n{} histories kept every invariant", batch.tally, batch.histories);
    }
    while !batch.tally.never().is_empty() && next < first + LARGE_ENOUGH {
        let themes: Vec<_> = batch.tally.never().into_iter().map(|(_, theme)| theme).collect();
        batch.play(next..next + 25, &themes);
        batch.assert_sound();
        next += 25;
    }
    println!("{}\n{} histories from seed {first} kept every invariant", batch.tally, batch.histories);
    assert_eq!(batch.tally.never(), [], "these never occurred");
}

#[test]
fn the_seeds_that_once_found_faults_find_none() {
    let mut batch = Batch::default();
    PAST_FINDS.iter().for_each(|seed| batch.play(*seed..seed + 1, Theme::VARIANTS));
    batch.assert_sound();
}

#[test]
fn a_seed_gives_the_same_trace_every_time_and_no_other_seed_does() {
    let mut before = Vec::new();
    // An agent that lingers has the most tasks waiting for one slot.
    let lingers = (0..).filter(|seed| Settings::of(*seed).spec["linger"] == "20s").take(2);
    let of_theme = |theme| (0..).find(|seed| Settings::of(*seed).theme == theme).unwrap();
    let others = (100..).filter(|seed| wanted_themes().contains(&Settings::of(*seed).theme));
    let others = others.take(setting("AGENTRUN_SIM_REPLAYS").unwrap_or(6) as usize);
    for seed in lingers.chain([Theme::Gateway, Theme::Lag].map(of_theme)).chain(others) {
        // Another thread has other keys for its hash maps, and other dice for tokio.
        let again = std::thread::spawn(move || play(seed, None, true));
        let (first, again) = (play(seed, None, true), again.join().unwrap());
        first
            .trace
            .iter()
            .zip(&again.trace)
            .for_each(|(first, again)| assert_eq!(first, again, "seed {seed}"));
        assert!(first == again && first.trace != before, "seed {seed}");
        assert_eq!(play(seed, None, false).tally, first.tally, "tracing changes the history of seed {seed}");
        before = first.trace;
    }
}

/// A missing safeguard can break several invariants. Its own must be among the first ones found, in a
/// history that is sound with it.
fn assert_found(sabotage: Sabotage, invariant: Invariant, symptom: &str) {
    let may_show = |seed: &u64| sabotage.may_show(&Settings::of(*seed));
    let found = (0..LARGE_ENOUGH)
        .filter(may_show)
        .filter_map(|seed| Some((seed, play(seed, Some(sabotage), false).violation?)));
    let mut found = found.take(40).inspect(|(seed, violation)| println!("seed {seed}: {violation:?}"));
    let found = found.find(|(_, (broken, what))| *broken == invariant && what.contains(symptom));
    let (seed, _) = found.unwrap_or_else(|| panic!("no history breaks {invariant:?}"));
    assert_eq!(play(seed, None, false).violation, None);
}

#[test]
fn without_the_fence_an_old_attempt_is_found_writing() {
    assert_found(Sabotage::Fence, Invariant::Fencing, "after it was fenced");
}

#[test]
fn without_write_ids_an_acknowledged_write_is_found_missing() {
    assert_found(Sabotage::WriteId, Invariant::Durability, "is acknowledged");
}

#[test]
fn without_the_intent_an_effect_is_found_unguarded() {
    assert_found(Sabotage::Intent, Invariant::NothingRepeated, "its intent is in no slot");
}

#[test]
fn without_the_count_of_a_tree_a_run_too_many_is_found() {
    assert_found(Sabotage::TreeCount, Invariant::TreeLimits, "of its tree");
}

#[test]
fn without_news_of_its_parent_a_child_is_found_running_on() {
    assert_found(Sabotage::ParentsEnd, Invariant::Children, "outlives its parent");
}

#[test]
fn a_result_that_the_child_did_not_give_is_found() {
    assert_found(Sabotage::ChildsResult, Invariant::Children, "its parent records");
}

#[test]
fn a_parent_that_keeps_its_place_is_found_deadlocked() {
    assert_found(Sabotage::Place, Invariant::Termination, "has not ended");
}

#[test]
fn a_fork_that_repeats_untold_is_found() {
    assert_found(Sabotage::Repeat, Invariant::Forks, "was told to repeat");
}

#[test]
fn a_message_out_of_turn_is_found() {
    assert_found(Sabotage::MessageNumber, Invariant::Messages, "as message");
}

#[test]
fn without_wait_for_a_pod_is_found_starting_early() {
    assert_found(Sabotage::WaitFor, Invariant::Messages, "waits for all");
}

#[test]
fn without_the_count_of_missed_ticks_one_is_found_lost() {
    assert_found(Sabotage::MissedCount, Invariant::Ticks, "got no run");
}

#[test]
fn without_the_settled_ticks_one_is_found_doubled() {
    assert_found(Sabotage::SettledTicks, Invariant::Ticks, "a second run");
}

#[test]
fn without_summer_time_a_tick_is_found_misplaced() {
    assert_found(Sabotage::SummerTime, Invariant::Ticks, "no tick is due");
}

#[test]
fn a_key_that_is_mounted_for_the_agent_is_found() {
    assert_found(Sabotage::Mounts, Invariant::NoKeys, "mounts");
}

#[test]
fn without_the_rule_for_a_once_tool_its_call_is_found_unguarded() {
    assert_found(Sabotage::OnceRule, Invariant::NothingRepeated, "its intent is in no slot");
}

#[test]
fn without_the_rule_for_an_approval_a_call_is_found_unapproved() {
    assert_found(Sabotage::ApprovalRule, Invariant::HonestResult, "nobody has approved");
}

#[test]
fn a_lag_beyond_the_limit_is_found() {
    assert_found(Sabotage::LagLimit, Invariant::Lag, "ahead of the store");
}

#[test]
fn an_agent_that_outlives_its_runtime_is_found_leaving_a_hole() {
    assert_found(Sabotage::OpenedFile, Invariant::Lag, "hole");
}

#[test]
fn without_the_wait_for_the_last_flush_a_success_is_found_lacking() {
    assert_found(Sabotage::LagsAnnotation, Invariant::Lag, "succeeds, and has lost");
}
