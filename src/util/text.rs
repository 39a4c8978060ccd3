//! Text from outside: its encodings, and bounds for what ends up in a status, an Event or the journal.

use std::{borrow::Cow, error::Error};

use icu_properties::{
    CodePointMapData, CodePointSetData,
    props::{DefaultIgnorableCodePoint, GeneralCategory},
};

pub const OUTPUT_LINES: usize = 20;
pub const OUTPUT_BYTES: usize = 2048;

/// The encodings that [`decode`] accepts, worded for an error message.
pub const ENCODINGS: &str = "UTF-8, or UTF-16 with a byte order mark";

/// The one place where bytes become text. `None` if they are in none of [`ENCODINGS`].
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // UTF-32, and UTF-16 with no byte order mark, decode without an error into text that is full of NULs.
    (!is_malformed && !text.contains('\0')).then_some(text)
}

/// Decodes a Secret's entry, without the whitespace that `echo`, an editor and `--from-file` leave around it.
pub fn secret(bytes: &[u8]) -> Option<String> {
    Some(decode(bytes)?.trim().to_owned()).filter(|text| !text.is_empty())
}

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

/// Control and bidirectional characters, with which an agent's text could drive a terminal or reorder a line.
fn is_unsafe(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Characters that Unicode gives no glyph, with which text could be hidden from an approver.
fn is_invisible(c: char) -> bool {
    use GeneralCategory::{Format, LineSeparator, ParagraphSeparator};
    !c.is_ascii()
        && (matches!(
            CodePointMapData::<GeneralCategory>::new().get(c),
            Format | LineSeparator | ParagraphSeparator
        ) || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c))
}

fn replace_with(
    text: &str,
    is_replaced: impl Fn(char) -> bool,
    replacement: impl Fn(char) -> String,
) -> String {
    let mut replaced = String::with_capacity(text.len());
    for c in text.chars() {
        if is_replaced(c) { replaced.push_str(&replacement(c)) } else { replaced.push(c) }
    }
    replaced
}

/// Writes each invisible character like `[U+200B]`. Control characters stay, for text that has colours.
pub fn spell_out_invisible(text: &str) -> String {
    replace_with(text, is_invisible, |c| format!("[U+{:04X}]", u32::from(c)))
}

/// Makes agent text safe to display: it cannot control a terminal, and hides no characters.
pub fn printable(text: &str) -> String {
    spell_out_invisible(&text.replace("\r\n", "\n").replace(is_unsafe, "\u{fffd}"))
}

fn needs_an_escape(c: char) -> bool {
    is_unsafe(c) || is_invisible(c)
}

/// Escapes the characters in `json` that [`printable`] would replace. The JSON value stays the same.
pub fn printable_json(json: &str) -> String {
    let escape = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    replace_with(json, needs_an_escape, escape)
}

/// Like [`printable_json`], but with YAML's escapes: YAML accepts JSON, but not its surrogate pairs.
pub fn printable_json_as_yaml(json: &str) -> String {
    replace_with(json, needs_an_escape, |c| match u32::from(c) {
        code @ ..=0xffff => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    })
}

/// The printable tail of a failed agent's output, within `OUTPUT_LINES` and `OUTPUT_BYTES`.
pub fn last_lines(output: &[u8]) -> String {
    // Far more than is kept, as trailing blank lines do not count.
    let output = &output[output.len().saturating_sub(32 * OUTPUT_BYTES)..];
    let output = printable(&String::from_utf8_lossy(output));
    let output = output.trim_end();
    let start = output.rmatch_indices('\n').nth(OUTPUT_LINES - 1).map_or(0, |(at, _)| at + 1);
    tail(&output[start..], OUTPUT_BYTES)
}

/// `text` as one word of a command that a person may paste into a shell.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@%+,".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The innermost cause, which is the one that a person can act on.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let mut cause = error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string()
}

/// Quotes the first few of `names`, and counts the rest.
pub fn some_of(names: &[String]) -> String {
    const MAX_NAMED: usize = 5;
    const LONGEST_NAME: usize = 200;
    let quoted = names.iter().take(MAX_NAMED).map(|name| format!("{:?}", head(name, LONGEST_NAME)));
    let more = (names.len() > MAX_NAMED).then(|| format!("{} more", names.len() - MAX_NAMED));
    quoted.chain(more).collect::<Vec<_>>().join(", ")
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

    #[test]
    fn invisible_characters_are_spelled_out() {
        let formats = [0xad, 0x600, 0x61c, 0x200b, 0x200d, 0x2060, 0xfeff, 0xfff9, 0x1d173, 0xe0041];
        let (separators, ignorable) = ([0x2028, 0x2029], [0x34f, 0x115f, 0x3164, 0xfe0f, 0xffa0, 0xe0100]);
        for code in formats.into_iter().chain(separators).chain(ignorable) {
            let text = format!("a{}b", char::from_u32(code).unwrap_or_default());
            assert_eq!(printable(&text), format!("a[U+{code:04X}]b"));
            let json = printable_json(&serde_json::json!(text).to_string());
            assert!(json.is_ascii(), "{json}");
            assert_eq!(serde_json::from_str::<String>(&json).ok().as_ref(), Some(&text));
            let yaml = printable_json_as_yaml(&serde_json::json!([text]).to_string());
            assert_eq!(serde_saphyr::from_str::<Vec<String>>(&yaml).ok(), Some(vec![text]));
        }
    }

    #[test]
    fn visible_text_of_any_script_stays_as_it_is() {
        let text = "e\u{301} 10\u{a0}€\tשלום مرحبا 한글 नमस्ते 👍🏽\n";
        assert_eq!((printable(text), printable_json(text)), (text.into(), text.into()));
    }
}
