//! JSON strings of any size, written and read with no copy beside the result.
//!
//! serde_json unescapes a whole string into a buffer and then copies that, so a 200 MiB output would take
//! 600 MiB. Here it does the same work on pieces of 64 KiB.

use std::io;

/// How much of a string's JSON is decoded at a time.
const PIECE: usize = 64 << 10;

/// The length of `text` as a JSON string, which is up to six times its own.
pub fn quoted_len(text: &str) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, text).map_or(usize::MAX, |()| counter.0)
}

/// Passes the text of a JSON string to `take` in pieces. `None` if `json` is no
/// string, or `take` returns `None`.
pub fn unquote(json: &str, mut take: impl FnMut(&str) -> Option<()>) -> Option<()> {
    let mut rest = json.strip_prefix('"')?.strip_suffix('"')?;
    while !rest.is_empty() {
        // A cut inside a character, an escape or a surrogate pair does not decode, so try the next offsets.
        let (end, text) = (PIECE..PIECE + 12).find_map(|end| {
            let piece = rest.get(..end.min(rest.len()))?;
            Some((piece.len(), serde_json::from_str::<String>(&format!("\"{piece}\"")).ok()?))
        })?;
        take(&text)?;
        rest = &rest[end..];
    }
    Some(())
}

/// Decodes a JSON string that holds base64, and passes its bytes to `take` in pieces.
/// `None` if it is invalid.
pub fn unquote_base64(json: &str, mut take: impl FnMut(&[u8])) -> Option<()> {
    use base64::{Engine, prelude::BASE64_STANDARD};
    let (mut pending, mut padded) = (Vec::new(), false);
    unquote(json, |text| {
        pending.extend_from_slice(text.as_bytes());
        let whole = pending.len() / 4 * 4;
        take(&BASE64_STANDARD.decode(&pending[..whole]).ok().filter(|_| !padded)?);
        padded = pending[..whole].ends_with(b"=");
        pending.drain(..whole);
        Some(())
    })?;
    pending.is_empty().then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_reads_back_wherever_it_is_cut() {
        let tail = r#"\ud83d\ude00\\\"é😀\u0000\\"#;
        for before in PIECE - tail.len()..=PIECE {
            let (json, mut text) = (format!("\"{}{tail}\"", "x".repeat(before)), String::new());
            let read = unquote(&json, |piece| {
                text.push_str(piece);
                Some(())
            });
            assert_eq!(read.map(|()| text), serde_json::from_str::<String>(&json).ok());
        }
        assert_eq!(unquote(r#""\ud800""#, |_| Some(())), None);
    }

    #[test]
    fn base64_may_be_escaped_but_not_go_on_after_its_padding() {
        let mut bytes = Vec::<u8>::new();
        unquote_base64(&format!("\"{}AA==\"", r"\/".repeat(PIECE)), |part| bytes.extend(part)).unwrap();
        assert_eq!(bytes, [vec![255; PIECE / 4 * 3], vec![0]].concat());
        for bad in [format!("\"{}AA==AAAA\"", "A".repeat(PIECE - 4)), r#""AAA""#.into(), "7".into()] {
            assert_eq!(unquote_base64(&bad, |_| ()), None);
        }
    }
}
