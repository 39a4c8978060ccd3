//! Splits a stream of server-sent events. The libraries for this give only an event's fields, and the gateway
//! must pass on its bytes as they came.

use bytes::{Bytes, BytesMut};

/// One event with the blank line that ends it.
#[derive(Debug, PartialEq)]
pub struct Event {
    pub raw: Bytes,
    /// Its `data` lines, joined. `None` if it has none, as a comment has not.
    pub data: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct EventSplitter {
    buffer: BytesMut,
    /// Where in the buffer the current line starts, and how far its end has been looked for.
    line: usize,
    scanned: usize,
    data: Option<Vec<u8>>,
    /// The last line ended with a carriage return, to which a line feed may yet be added.
    after_return: bool,
}

impl EventSplitter {
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// Ends the last event, which some servers leave without its blank line.
    pub fn close(&mut self) {
        if !self.buffer.trim_ascii().is_empty() {
            self.push(b"\n\n\n");
        }
    }

    /// The next event, if all of it has come.
    pub fn next_event(&mut self) -> Option<Event> {
        loop {
            if self.after_return && self.line < self.buffer.len() {
                self.line += usize::from(self.buffer[self.line] == b'\n');
                (self.scanned, self.after_return) = (self.line, false);
            }
            let Some(found) = memchr::memchr2(b'\n', b'\r', &self.buffer[self.scanned..]) else {
                self.scanned = self.buffer.len();
                return None;
            };
            let end = self.scanned + found;
            let (line, is_pair) = (&self.buffer[self.line..end], self.buffer[end..].starts_with(b"\r\n"));
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            let is_blank = line.is_empty();
            if let Some(value) = line.strip_prefix(b"data:") {
                self.data.iter_mut().for_each(|data| data.push(b'\n'));
                self.data.get_or_insert_default().extend(value.strip_prefix(b" ").unwrap_or(value));
            }
            self.after_return = self.buffer[end] == b'\r' && !is_pair;
            self.line = end + 1 + usize::from(is_pair);
            self.scanned = self.line;
            if is_blank {
                let raw = self.buffer.split_to(self.line).freeze();
                (self.line, self.scanned) = (0, 0);
                return Some(Event { raw, data: self.data.take() });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_wherever_the_stream_is_split_and_whatever_ends_its_lines() {
        for newline in ["\n", "\r\n", "\r"] {
            let stream =
                "\u{feff}data: a\ndata:b\n\n: comment\n\nevent: x\ndata: c\n\ndata: d".replace('\n', newline);
            for size in 1..stream.len() {
                let (mut splitter, mut data) = (EventSplitter::default(), Vec::new());
                for piece in stream.as_bytes().chunks(size).map(Some).chain([None]) {
                    match piece {
                        Some(piece) => splitter.push(piece),
                        None => splitter.close(),
                    }
                    data.extend(std::iter::from_fn(|| splitter.next_event()).filter_map(|event| event.data));
                }
                assert_eq!(data, [&b"a\nb"[..], b"c", b"d"], "{newline:?} in pieces of {size}");
            }
        }
    }
}
