//! Many histories, on all processors.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use parking_lot::Mutex;
use strum::VariantArray;

use crate::{
    history::play,
    setting,
    settings::{Settings, Theme},
    tally::Tally,
    world::Invariant,
};

/// A batch stops early with this many failures.
const ENOUGH_FAILURES: u64 = 20;
const LINES_SHOWN: usize = 150;

/// The one theme to play, if the others are to be left out.
pub fn only_theme() -> Option<String> {
    std::env::var("AGENTRUN_SIM_THEME").ok()
}

pub fn wanted_themes() -> Vec<Theme> {
    let is_wanted = |theme: &Theme| only_theme().is_none_or(|only| only == format!("{theme:?}"));
    Theme::VARIANTS.iter().copied().filter(|theme| theme.is_built() && is_wanted(theme)).collect()
}

#[derive(Default)]
pub struct Batch {
    pub histories: u64,
    pub tally: Tally,
    failures: BTreeMap<u64, (Invariant, String)>,
}

impl Batch {
    /// Leaves out the seeds of other themes.
    pub fn play(&mut self, seeds: Range<u64>, themes: &[Theme]) {
        let is_wanted = |theme: Theme| theme.is_built() && themes.contains(&theme);
        let (next, batch) = (AtomicU64::new(seeds.start), Mutex::new(self));
        let enough = setting("AGENTRUN_SIM_FAILURES").unwrap_or(ENOUGH_FAILURES);
        let work = || {
            let all =
                std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|seed| *seed < seeds.end);
            for seed in all.filter(|seed| is_wanted(Settings::of(*seed).theme)) {
                let outcome = play(seed, None, false);
                let mut batch = batch.lock();
                batch.histories += 1;
                batch.tally.add(&outcome.tally);
                batch.failures.extend(outcome.violation.map(|violation| (seed, violation)));
                if batch.histories.is_multiple_of(10_000) {
                    println!("{} histories, {} failed", batch.histories, batch.failures.len());
                }
                if batch.failures.len() as u64 >= enough {
                    break;
                }
            }
        };
        let threads = thread::available_parallelism().map_or(1, usize::from);
        thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    }

    /// Shows how the first failure came about, by playing it again.
    pub fn assert_sound(&self) {
        let Some(first) = self.failures.keys().next() else { return };
        let trace = play(*first, None, true).trace;
        println!(
            "{}\n...\n{}\n",
            trace[0],
            trace[trace.len().saturating_sub(LINES_SHOWN).max(1)..].join("\n")
        );
        for (seed, (invariant, what)) in &self.failures {
            println!("seed {seed} breaks {invariant:?}: {what}");
        }
        panic!(
            "{} of {} histories failed. For the whole trace of the first: hack/simulate --seed {first}",
            self.failures.len(),
            self.histories
        );
    }
}
