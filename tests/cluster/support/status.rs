//! A run's status at one moment.

use std::ops::Index;

use serde_json::Value;

use super::{list, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spent {
    pub failures: u64,
    pub disruptions: u64,
    pub deferrals: u64,
}

impl Spent {
    pub const NOTHING: Self = Self { failures: 0, disruptions: 0, deferrals: 0 };

    pub fn failures(failures: u64) -> Self {
        Self { failures, ..Self::NOTHING }
    }

    pub fn disruptions(disruptions: u64) -> Self {
        Self { disruptions, ..Self::NOTHING }
    }
}

pub struct Status(pub(super) Value);

impl Status {
    pub fn phase(&self) -> &str {
        text(&self["phase"])
    }

    pub fn reason(&self) -> &str {
        text(&self["reason"])
    }

    pub fn message(&self) -> &str {
        text(&self["message"])
    }

    pub fn spent(&self) -> Spent {
        let count = |budget: &str| self["spent"][budget].as_u64().unwrap_or_default();
        Spent {
            failures: count("failures"),
            disruptions: count("disruptions"),
            deferrals: count("deferrals"),
        }
    }

    pub fn attempts(&self) -> &[Value] {
        list(&self["attempts"])
    }

    pub fn last_attempt(&self) -> &Value {
        self.attempts().last().unwrap()
    }

    /// How each attempt ended, oldest first.
    pub fn endings(&self) -> Vec<&str> {
        self.attempts().iter().map(|attempt| text(&attempt["reason"])).collect()
    }

    /// The entry of `pending` for `key`.
    #[track_caller]
    pub fn pending(&self, key: &str) -> &Value {
        let found = list(&self["pending"]).iter().find(|request| request["key"] == key);
        found.unwrap_or_else(|| panic!("{key} is not pending in {}", self.0))
    }

    /// The id of the pending request for `key`.
    #[track_caller]
    pub fn request(&self, key: &str) -> &str {
        text(&self.pending(key)["id"])
    }

    /// The types of the conditions that are true, sorted.
    pub fn true_conditions(&self) -> Vec<&str> {
        let holding = list(&self["conditions"]).iter().filter(|condition| condition["status"] == "True");
        let mut types: Vec<_> = holding.map(|condition| text(&condition["type"])).collect();
        types.sort_unstable();
        types
    }
}

impl Index<&str> for Status {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        &self.0[field]
    }
}
