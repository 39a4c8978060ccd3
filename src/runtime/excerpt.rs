//! Short quotations of an agent's data, for a person to read in a status.

use crate::{protocol::RawJson, util::text};

pub const LONGEST_MESSAGE: usize = 1000;
pub const LONGEST_EXCERPT: usize = 256;

/// The start of some JSON, made printable. A string is shown without its quotes.
pub fn excerpt(json: &RawJson) -> Option<String> {
    let string = serde_json::from_str::<String>(json.text()).ok();
    Some(text::printable(&text::head(string.as_deref().unwrap_or(json.text()), LONGEST_EXCERPT)))
        .filter(|text| !text.is_empty())
}
