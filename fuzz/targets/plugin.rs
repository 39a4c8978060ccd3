//! Fuzz targets for the plugin's arguments, a store's host, and a line that is being completed.

use std::time::Duration;

use clap::CommandFactory;

use crate::{
    inspect::EventId,
    plugin::{Cli, bulk::period, completion::candidates},
    remote::tunnel::service_at,
    user_input::{labels::Selector, name::run_name},
};

pub fn arguments(bytes: &[u8]) -> Option<()> {
    let text = str::from_utf8(bytes).ok()?;
    if let Ok(id) = text.parse::<EventId>() {
        assert_eq!(id.to_string().parse(), Ok(id));
    }
    // An empty selector would select every run.
    assert!(text.parse::<Selector>().is_err() || !text.trim().is_empty());
    // A name goes into a URL's path, and names the folder of an export.
    let name = run_name(text).ok().inspect(|name| {
        assert!(text.ends_with(name) && !name.contains(['/', '?', '%']) && !name.starts_with(['.', '-']));
    });
    if let Some((service, _, _)) = service_at(text, "own") {
        assert_eq!(text.split('.').next(), Some(service));
    }
    let period = period(text).ok().inspect(|period| {
        assert!(!period.is_zero() && *period <= Duration::from_secs(86_400));
    });
    name.map(drop).or(period.map(drop))
}

pub fn completion(bytes: &[u8]) -> Option<()> {
    let line = str::from_utf8(bytes).ok()?;
    let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
    let (current, before) = words.split_last()?;
    let found = candidates(Cli::command(), before, current);
    assert!(found.known.iter().all(|word| word.starts_with('-') == current.starts_with('-')));
    found.connection.namespace.map(|namespace| assert!(line.contains(&namespace)))
}
