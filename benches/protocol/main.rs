//! Measures the agent protocol against the bare store, over 10,000 steps. Run it with `make bench`.
//!
//! The arguments `steps`, `checkpoints` and `parallel` choose among its parts.

#![allow(clippy::unwrap_used)]

mod link;
mod run;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/cluster/support/mod.rs"]
mod support;
#[path = "../table/mod.rs"]
mod table;
mod text;

use std::{
    process::ExitCode,
    sync::Barrier,
    thread,
    time::{Duration, Instant},
};

use link::Link;
use run::{Agent, Run};
use serde::Deserialize;
use serde_json::value::RawValue;
use support::{Bucket, cluster::setting};
use table::{Row, Target};

const STEPS: usize = 10_000;
const DELAY: Duration = Duration::from_millis(30);
const REPETITIONS: usize = 5;
/// The steps of a new run, around its 100th, that a long one is compared with.
const YOUNG_STEPS: usize = 200;
const PARALLEL: usize = 64;
const ROUNDS: usize = 30;

struct Bench {
    name: String,
    bucket: Bucket,
    endpoint: String,
    texts: Vec<String>,
    rows: Vec<Row>,
}

type Part = fn(&mut Bench);

fn main() -> ExitCode {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let name = format!("protocol-{:08x}", rand::random::<u32>());
    let (bucket, endpoint) = (Bucket::of(&name), setting("S3_ENDPOINT"));
    bucket.create();
    let mut bench = Bench { name, bucket, endpoint, texts: text::slices(STEPS), rows: Vec::new() };
    let parts: [(&str, Part); 3] =
        [("steps", Bench::steps), ("parallel", Bench::parallel), ("checkpoints", Bench::checkpoints)];
    assert!(chosen.iter().all(|word| parts.iter().any(|(name, _)| name == word)), "no such part: {chosen:?}");
    for (_, part) in parts.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name))
    {
        part(&mut bench);
    }
    table::print(&bench.rows)
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1e3
}

fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() as f64 * share) as usize]
}

impl Bench {
    fn row(&mut self, what: impl Into<String>, target: Target, unit: &'static str, samples: &[f64]) {
        self.rows.push(Row::new(what, target, unit, samples.to_vec()));
    }

    /// Steps and bare PUTs take turns, so that both meet the same load.
    fn steps(&mut self) {
        let run = Run::new(&self.name, "steps");
        let attempt = run.start(&self.endpoint);
        let (agent, mut steps, mut puts, mut stored) = (attempt.agent(), vec![], vec![], vec![]);
        for (number, text) in self.texts.iter().enumerate() {
            steps.push(milliseconds(|| agent.step(number, text)));
            puts.push(self.bare_put(number, text));
            stored.extend(self.stored_at(&run, number + 1));
        }
        for (what, times) in [("A bare conditional PUT", &puts), ("A step", &steps)] {
            self.row(format!("{what}, p50"), Target::None, "ms", &[quantile(times, 0.5)]);
            self.row(format!("{what}, p99"), Target::None, "ms", &[quantile(times, 0.99)]);
        }
        let ratio = quantile(&steps, 0.5) / quantile(&puts, 0.5);
        self.row("A step over a bare PUT, p50", Target::AtMost(1.2), "times", &[ratio]);
        self.note_stored("steps", &stored);
        self.empty_calls(&agent);
        drop(attempt);

        self.resumes("steps", &run, |agent| agent.replay(STEPS));
        self.old_against_young(&run);
    }

    /// The least that a step can add to its PUT: two calls to a runtime that has to be woken.
    fn empty_calls(&mut self, agent: &Agent) {
        let (mut calls, mut puts) = (vec![], vec![]);
        for (number, text) in self.texts[..STEPS / 10].iter().enumerate() {
            calls.push(milliseconds(|| (0..2).for_each(|_| drop(agent.post("/v1/heartbeat", "{}")))));
            puts.push(self.bare_put(STEPS + number, text));
        }
        let (calls, puts) = (quantile(&calls, 0.5), quantile(&puts, 0.5));
        self.row("Two calls that do nothing, p50", Target::None, "ms", &[calls]);
        self.row("Those and a bare PUT over the PUT alone", Target::None, "times", &[1.0 + calls / puts]);
    }

    fn bare_put(&self, number: usize, text: &str) -> f64 {
        let key = format!("default/bare/slots/{:08}/{number:012}", number / 256);
        milliseconds(|| self.bucket.create_object(&key, &text.as_bytes()[..1024]))
    }

    /// Equal times would give a ratio over 1 every other time, so the target is put to the lower end
    /// of the median's 99% confidence interval.
    fn old_against_young(&mut self, old: &Run) {
        let (old, mut ratios) = (old.start(&self.endpoint), Vec::new());
        let old_agent = old.agent();
        for repetition in 0..REPETITIONS {
            let run = Run::new(&self.name, format!("young-{repetition}"));
            let young = run.start(&self.endpoint);
            let young_agent = young.agent();
            for text in &self.texts[..YOUNG_STEPS] {
                let step = |agent: &Agent| milliseconds(|| agent.step(STEPS + ratios.len(), text));
                // Each goes first in turn.
                let ratio = match ratios.len() % 2 {
                    0 => step(&old_agent) / step(&young_agent),
                    _ => step(&young_agent).recip() * step(&old_agent),
                };
                ratios.push(ratio);
            }
        }
        let what = "A step past the 10,000th over one near the 100th";
        self.row(format!("{what}, p50"), Target::None, "times", &[quantile(&ratios, 0.5)]);
        let low = quantile(&ratios, 0.5 - 2.576 * 0.5 / (ratios.len() as f64).sqrt());
        self.row(format!("{what}, lower bound"), Target::AtMost(1.0), "times", &[low]);
    }

    fn checkpoints(&mut self) {
        let run = Run::new(&self.name, "checkpoints");
        let attempt = run.start(&self.endpoint);
        let (agent, mut stored) = (attempt.agent(), vec![]);
        let mut body = String::from(r#"{"step":"turn","state":["#);
        for (number, text) in self.texts.iter().enumerate() {
            body.extend([text, "]}"]);
            agent.post("/v1/checkpoints", &body);
            body.replace_range(body.len() - 2.., ",");
            stored.extend(self.stored_at(&run, number + 1));
        }
        self.note_stored("checkpoints", &stored);
        drop(attempt);

        #[derive(Deserialize)]
        struct About<'a> {
            #[serde(borrow)]
            checkpoint: Checkpoint<'a>,
        }
        #[derive(Deserialize)]
        struct Checkpoint<'a> {
            #[serde(borrow)]
            state: Vec<&'a RawValue>,
        }
        self.resumes("checkpoints", &run, |agent| {
            let reply = agent.get("/v1/run");
            let state = serde_json::from_slice::<About>(&reply).unwrap().checkpoint.state;
            state.into_iter().map(|text| text.get().into()).collect()
        });
    }

    fn stored_at(&self, run: &Run, steps: usize) -> Option<f64> {
        let folder = || format!("default/{}/", run.id);
        [STEPS / 10, STEPS].contains(&steps).then(|| self.bucket.bytes_under(&folder()) as f64 / 1e6)
    }

    fn note_stored(&mut self, by: &str, stored: &[f64]) {
        assert!(stored[0] > 0.0, "nothing was found in the bucket");
        self.row(format!("Stored by 1,000 {by}"), Target::AtMost(2.5), "MB", &stored[..1]);
        self.row(
            format!("Stored by 10,000 {by}, over that"),
            Target::AtMost(11.0),
            "times",
            &[stored[1] / stored[0]],
        );
    }

    /// The time begins with the runtime's opening of the journal. The count also has the takeover's requests.
    fn resumes(&mut self, by: &str, run: &Run, state: impl Fn(&Agent) -> Vec<String>) {
        let link = Link::to(&self.endpoint, DELAY);
        let (mut opened, mut times, mut counts) = (vec![], vec![], vec![]);
        for _ in 0..REPETITIONS {
            let attempt = run.start(&link.endpoint);
            let started = Instant::now();
            let state = state(&attempt.agent());
            let ended = Instant::now();
            drop(attempt);
            assert!(state == self.texts, "the run {} did not resume with what it had", run.id);
            let requests = link.take_requests();
            let claim =
                requests.iter().position(|(_, line)| line.starts_with("PUT") && line.contains("/slots/"));
            let (began, _) = requests[claim.unwrap() + 1];
            opened.push((started - began).as_secs_f64());
            times.push((ended - began).as_secs_f64());
            counts.push(requests.len() as f64);
        }
        let what = format!("Resuming from 10,000 {by}");
        self.row(what.clone(), Target::AtMost(150.0), "requests", &counts);
        self.row(format!("{what}, 30 ms a request"), Target::AtMost(1.0), "s", &times);
        self.row("Of which before the agent starts", Target::None, "s", &opened);
    }

    fn parallel(&mut self) {
        let link = Link::to(&self.endpoint, DELAY);
        let throughput = |repetition, agents: usize| {
            let run = Run::new(&self.name, format!("parallel-{repetition}-{agents}"));
            let (attempt, start) = (run.start(&link.endpoint), Barrier::new(agents + 1));
            let work = |own: usize| {
                let agent = attempt.agent();
                start.wait();
                (own * ROUNDS..(own + 1) * ROUNDS).for_each(|number| agent.step(number, &self.texts[number]));
            };
            let began = thread::scope(|scope| {
                (0..agents).for_each(|own| drop(scope.spawn(move || work(own))));
                start.wait();
                Instant::now()
            });
            (agents * ROUNDS) as f64 / began.elapsed().as_secs_f64()
        };
        let ratios: Vec<f64> = (0..REPETITIONS)
            .map(|repetition| throughput(repetition, PARALLEL) / throughput(repetition, 1))
            .collect();
        self.row(
            "Throughput of 64 parallel steps over one, 30 ms a request",
            Target::AtLeast(30.0),
            "times",
            &ratios,
        );
    }
}
