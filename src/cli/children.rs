//! The in-pod verbs that spawn children and wait for them.

use std::process::ExitCode;

use anyhow::Context;
use clap::Subcommand;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    client::{Client, argument_or_input, counter, json, print, unless_stopped},
    step::enclosing_step,
};
use crate::{api::Phase, journal::Usage, protocol::MAX_ITEMS_KEPT, util::text};

#[derive(Subcommand)]
pub enum Verb {
    /// Start a child run, once however often this is called; print its run id
    Spawn {
        key: String,
        /// The child's input, or - to read it from standard input
        #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
        input: Option<String>,
        /// A PodTemplate that spec.children.templates lists [default: the run's own template]
        #[arg(long, value_name = "NAME")]
        template: Option<String>,
        /// What to reserve of a counter of spec.budget.usage; may be repeated [default: an equal share]
        #[arg(long, value_name = "NAME=NUMBER", value_parser = counter)]
        budget: Vec<(String, f64)>,
        /// What to reserve of spec.budget.activeTime [default: an equal share]
        #[arg(long, value_name = "DURATION")]
        active_time: Option<String>,
        /// How many children are still to share the budget, this one included [default: all that may follow]
        #[arg(long, value_name = "COUNT")]
        among: Option<u32>,
        /// Start it only once fewer than this many earlier children of its group are unfinished
        #[arg(long, value_name = "COUNT")]
        limit: Option<u32>,
        /// The group that --limit is for
        #[arg(long, value_name = "NAME", requires = "limit")]
        group: Option<String>,
    },
    /// Wait for children with no pod; print a line of JSON for each, and exit with 1 unless they have succeeded
    Join {
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<String>,
        /// Wait only for the first to end, and print that one
        #[arg(long)]
        first: bool,
        /// Cancel those that have not ended: at once, or with --first after the first has
        #[arg(long)]
        cancel: bool,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spawned {
    run_id: String,
}

#[derive(Deserialize)]
struct Joined<'a> {
    #[serde(borrow)]
    children: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Ended {
    key: String,
    phase: Phase,
    message: String,
}

impl Verb {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let client = Client::from_env()?;
        match self {
            Self::Spawn { key, input, template, budget, active_time, among, limit, group } => {
                let input = argument_or_input(input)?;
                let budget = json!({"usage": Usage::from_iter(budget), "activeTime": active_time});
                let fields = json!({"key": key, "template": template, "budget": budget, "among": among, "limit": limit, "group": group, "within": enclosing_step()});
                let reply = unless_stopped(client.post_with(
                    "/v1/children",
                    &fields,
                    &[("input", &json("--input", &input)?)],
                )?)?;
                print(format!("{}\n", serde_json::from_slice::<Spawned>(&reply)?.run_id).as_bytes())?;
                Ok(ExitCode::SUCCESS)
            }
            Self::Join { keys, first, cancel } => join(&client, &keys, first, cancel),
        }
    }
}

fn join(client: &Client, keys: &[String], first: bool, cancel: bool) -> anyhow::Result<ExitCode> {
    let until = match (first, cancel) {
        (false, false) => "all",
        (true, false) => "first",
        (true, true) => "race",
        (false, true) => "cancelled",
    };
    // One wait takes only so many keys. Nothing is printed until all are over.
    let at_once = if first { keys.len() } else { MAX_ITEMS_KEPT - 1 };
    let wait = |keys: &[String]| {
        let request = json!({"kind": "children", "key": keys.first(), "children": keys, "until": until});
        unless_stopped(client.post_with("/v1/waits", &request, &[])?)
    };
    let replies = keys.chunks(at_once).map(wait).collect::<anyhow::Result<Vec<_>>>()?;
    let mut code = ExitCode::SUCCESS;
    for reply in &replies {
        for child in serde_json::from_slice::<Joined>(reply).context("the runtime's reply")?.children {
            // JSON has line breaks only as white space.
            print(format!("{}\n", child.get().replace(['\n', '\r'], " ")).as_bytes())?;
            let Ended { key, phase, message } = serde_json::from_str(child.get())?;
            if phase != Phase::Succeeded && until != "cancelled" {
                eprintln!(
                    "agentrun: {}",
                    text::printable(&format!("the child {key:?} is {phase:?}: {message}"))
                );
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}
