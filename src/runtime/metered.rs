//! Keeps a model call from being counted twice, by the gateway and by a client library that reports it too.

use parking_lot::Mutex;

use crate::journal::Usage;

/// The usage of the answers that the gateway has given this attempt's agent, and that it has not reported.
#[derive(Default)]
pub struct Metered(Mutex<Usage>);

impl Metered {
    pub fn add(&self, usage: &Usage) {
        let mut unreported = self.0.lock();
        for (counter, amount) in usage {
            *unreported.entry(counter.clone()).or_default() += amount;
        }
    }

    /// The part of a client's report that the gateway has not counted.
    pub fn subtract_from(&self, mut reported: Usage) -> Usage {
        // A cost with no tokens is that of something else, such as a paid search.
        if !reported
            .keys()
            .any(|counter| ["tokens", "inputTokens", "outputTokens"].contains(&counter.as_str()))
        {
            return reported;
        }
        let mut unreported = self.0.lock();
        for (counter, amount) in reported.iter_mut().filter(|(_, amount)| **amount > 0.0) {
            if let Some(counted) = unreported.get_mut(counter) {
                let both = counted.min(*amount);
                (*counted, *amount) = (*counted - both, *amount - both);
            }
        }
        reported
    }
}
