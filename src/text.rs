//! Text from outside: its encodings, and bounds for what ends up in a status, an Event or the journal.

use std::{borrow::Cow, error::Error};

use encoding_rs::{Encoding, UTF_8};
use icu_properties::{
    CodePointMapData, CodePointSetData,
    props::{DefaultIgnorableCodePoint, GeneralCategory},
};

pub const OUTPUT_LINES: usize = 20;
pub const OUTPUT_BYTES: usize = 2048;

/// What [`decode`] takes, for an error.
pub const ENCODINGS: &str = "UTF-8, or UTF-16 with a byte order mark";

/// Drops a byte order mark, and converts the UTF-16 that Windows PowerShell's `>` writes. Other
/// bytes are not checked, for callers whose parser does that anyway.
pub fn as_utf8(bytes: &[u8]) -> Option<Cow<'_, [u8]>> {
    match Encoding::for_bom(bytes) {
        Some((encoding, mark)) if encoding != UTF_8 => encoding
            .decode_without_bom_handling_and_without_replacement(&bytes[mark..])
            .map(|text| Cow::Owned(text.into_owned().into_bytes())),
        found => Some(Cow::Borrowed(&bytes[found.map_or(0, |(_, mark)| mark)..])),
    }
}

/// The text of a file, however it was saved. NULs are what UTF-32, or UTF-16 with no mark, turns into.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let text = match as_utf8(bytes)? {
        Cow::Borrowed(bytes) => Cow::Borrowed(str::from_utf8(bytes).ok()?),
        Cow::Owned(bytes) => Cow::Owned(String::from_utf8(bytes).ok()?),
    };
    (!text.contains('\0')).then_some(text)
}

/// An entry of a Secret, without what `echo`, an editor and `--from-file` leave around it.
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

/// An agent's text as a person is shown it: harmless to a terminal, and with nothing hidden.
pub fn printable(text: &str) -> String {
    spell_out_invisible(&text.replace("\r\n", "\n").replace(is_unsafe, "\u{fffd}"))
}

fn needs_an_escape(c: char) -> bool {
    is_unsafe(c) || is_invisible(c)
}

/// The same JSON value, with escapes where [`printable`] would replace.
pub fn printable_json(json: &str) -> String {
    let escape = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    replace_with(json, needs_an_escape, escape)
}

/// The same for a reader of YAML, which takes JSON but not its surrogate pairs.
pub fn printable_json_as_yaml(json: &str) -> String {
    replace_with(json, needs_an_escape, |c| match u32::from(c) {
        code @ ..=0xffff => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    })
}

/// What is kept of a failed agent's output.
pub fn last_lines(output: &[u8]) -> String {
    let output = printable(&String::from_utf8_lossy(output));
    let output = output.trim_end();
    let start = output.rmatch_indices('\n').nth(OUTPUT_LINES - 1).map_or(0, |(at, _)| at + 1);
    tail(&output[start..], OUTPUT_BYTES)
}

/// Valid JSON on several lines, with its keys in their order and its numbers as they are written.
pub fn indent_json(json: &str) -> String {
    /// Deeper levels are indented no further, or the text would grow with the square of its depth.
    const DEEPEST: usize = 32;
    let mut out = String::with_capacity(json.len() * 2);
    let (mut depth, mut in_string, mut escaped, mut just_opened) = (0_usize, false, false, false);
    let new_line = |out: &mut String, depth: usize| out.extend(["\n", &"  ".repeat(depth.min(DEEPEST))]);
    for c in json.chars() {
        if in_string {
            (in_string, escaped) = (escaped || c != '"', !escaped && c == '\\');
            out.push(c);
            continue;
        }
        if c.is_ascii_whitespace() {
            continue;
        }
        let closes = matches!(c, '}' | ']');
        depth = depth.saturating_sub(closes.into());
        if std::mem::take(&mut just_opened) != closes {
            new_line(&mut out, depth);
        }
        out.push(c);
        match c {
            '{' | '[' => (depth, just_opened) = (depth + 1, true),
            ',' => new_line(&mut out, depth),
            ':' => out.push(' '),
            '"' => in_string = true,
            _ => {}
        }
    }
    out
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(head("ééééé", 8), "éé...");
        assert_eq!(tail("abééééé", 8), "...éé");
    }

    #[test]
    fn indented_json_keeps_its_order_numbers_and_strings() {
        let json = r#"{"b":[1e400, {}],"a" : "x\",{ y\\"}"#;
        assert_eq!(
            indent_json(json),
            "{\n  \"b\": [\n    1e400,\n    {}\n  ],\n  \"a\": \"x\\\",{ y\\\\\"\n}"
        );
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
