//! Bounds for text that comes from outside and ends up in a status, an Event or the journal.

use std::error::Error;

/// The start of `text`, in at most `limit` bytes.
pub fn head(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit.saturating_sub(3))])
}

/// The end of `text`, in at most `limit` bytes.
pub fn tail(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("...{}", &text[text.ceil_char_boundary(text.len() - limit.saturating_sub(3))..])
}

/// Replaces control characters, with which an agent's output could drive a person's terminal.
pub fn printable(text: &str) -> String {
    text.replace("\r\n", "\n").replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

/// The innermost cause, which is the one that a person can act on.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let mut cause = error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(head("ééééé", 8), "éé...");
        assert_eq!(tail("abééééé", 8), "...éé");
    }

    #[test]
    fn escape_sequences_are_defused() {
        assert_eq!(printable("a\x1b[2J\r\nb"), "a\u{fffd}[2J\nb");
    }
}
