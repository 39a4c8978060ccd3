//! Fuzz targets for the journal's formats. They add valid checksums, since no mutated input would pass one.

use std::{collections::HashMap, sync::Arc};

use bytes::BufMut;
use serde_json::{Value, json};

use super::support::{Repeatable, block_on};
use crate::{
    journal::{
        Commit, Error, History, Journal, Keyring, Known, Record, SlotNumber, ValueId,
        format::{self, HEADER_LEN, Header, Kind},
        layout, load, snapshot,
    },
    store::MemoryStore,
    util::ambient::Id,
};

/// The longest value that a target reads. Longer ones are valid, but would only slow the fuzzer.
const LONGEST_READ: usize = 1 << 18;

fn sealed(covered: &[u8]) -> Vec<u8> {
    [covered, &format::checksum(covered)].concat()
}

fn header(kind: Kind) -> Header {
    Header::new(kind, Id::default(), 1, Id::default())
}

/// The input is a stored object without its checksum.
pub fn envelope(bytes: &[u8]) -> Option<()> {
    let keyring = Keyring::from_entries([("key".into(), vec![b'7'; 64])].into()).unwrap();
    for keyring in [None, Some(&keyring)] {
        let object = format::encode(&header(Kind::Blob), bytes, keyring).unwrap();
        assert_eq!(format::decode("key", &object, keyring).unwrap().1, bytes);
    }
    let object = sealed(bytes);
    if let Ok((forged, _)) = format::decode("key", &object, Some(&keyring)) {
        assert_eq!(forged.kind, Kind::Stub, "only a stub is read without the key's proof");
    }
    let (header, content) = format::decode("key", &object, None).ok()?;
    assert!(content.len() <= format::MAX_CONTENT);
    let again = format::encode(&header, &content, None).unwrap();
    assert_eq!(again[6..HEADER_LEN], bytes[6..HEADER_LEN]);
    Some(())
}

/// The input is the content of a pack of two slots.
pub fn pack(bytes: &[u8]) -> Option<()> {
    let object = format::encode(&header(Kind::Pack), bytes, None).unwrap();
    let mut rest = bytes;
    for (number, slot) in (1..).zip(load::unpack("key", &(1..=2), &object, None).ok()?) {
        let frame = slot.frame();
        assert_eq!(slot.number(), SlotNumber(number));
        assert_eq!(frame[8..], rest[8..frame.len()]);
        rest = &rest[frame.len()..];
    }
    Some(())
}

/// The input is an old value and a new one, with a NUL between them.
pub fn delta(bytes: &[u8]) -> Option<()> {
    let (old, new) = bytes.split_at(bytes.iter().position(|byte| *byte == 0)?);
    let mut end = 0;
    for range in crate::journal::delta::shared_ranges(old, &new[1..]) {
        assert!(range.at >= end && range.len > 0);
        end = range.at + range.len;
        assert_eq!(new[1..][range.at..end], old[range.from..][..range.len]);
    }
    (end > 0).then_some(())
}

/// The input is a Secret of encryption keys, with a `NAME=VALUE` on each line.
pub fn keyring(bytes: &[u8]) -> Option<()> {
    let entries = bytes.split(|byte| *byte == b'\n').filter_map(|line| {
        let (name, value) = line.split_at(line.iter().position(|byte| *byte == b'=')?);
        Some((String::from_utf8_lossy(name).into_owned(), value[1..].to_vec()))
    });
    let keyring = Keyring::from_entries(entries.collect()).ok()?;
    let secret = keyring.seal(None, b"header", bytes).unwrap();
    assert!(keyring.unseal(b"header", &secret).is_ok_and(|(_, content)| content == bytes));
    assert!(keyring.unseal(b"another", &secret).is_err());
    assert!(keyring.unseal(b"header", &[&secret[..8], bytes].concat()).is_err());
    Some(())
}

/// The input is a name in a bucket's listing. It may parse only if the journal would write that exact name.
pub fn names(bytes: &[u8]) -> Option<()> {
    let (name, keys) = (str::from_utf8(bytes).ok()?, layout::Keys::new("", "", ""));
    let key = match (layout::number_in(name), layout::slots_in_pack(name)) {
        (Some(folder), _) if name.ends_with('/') => keys.slot_folder(folder),
        (Some(slot), _) => keys.slot(SlotNumber(slot)),
        (_, slots) => keys.pack(Id::default(), &slots?),
    };
    assert!(key.ends_with(&format!("/{name}")), "{key}");
    Some(())
}

/// The input is a journal, with a slot on each line: its JSON, a tab, and its inline bytes.
pub fn slots(bytes: &[u8]) -> Option<()> {
    block_on(check(slots_in(bytes)))
}

fn slots_in(bytes: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let lines = bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).map(|line| {
        let mut parts = line.splitn(2, |byte| *byte == b'\t');
        (parts.next().unwrap_or_default().to_vec(), parts.next().unwrap_or_default().to_vec())
    });
    lines.collect()
}

/// The input is a line of edits, and then a journal as for [`slots`]. Its snapshot is read whole, and with the edits,
/// each of which is two bytes of position and a new byte.
pub fn snapshot(bytes: &[u8]) -> Option<()> {
    let _ = snapshot::decode("key", bytes);
    let (edits, slots) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n')?);
    let (_, history) = block_on(loaded(&slots_in(slots)))?;
    let mut encoded = snapshot::encode(&history).unwrap();
    let whole = snapshot::decode("key", &encoded).unwrap();
    assert_eq!((&whole.head, snapshot::encode(&whole).unwrap().len()), (&history.head, encoded.len()));
    for [high, low, byte] in edits.as_chunks().0 {
        let at = usize::from(u16::from_be_bytes([*high, *low])) % encoded.len();
        encoded[at] = *byte;
    }
    if let Ok(mut edited) = snapshot::decode("key", &encoded) {
        edited.saves_to_apply();
        edited.recent_results().count();
        edited.take_dead_blobs();
    }
    Some(())
}

/// The input is a chain of delta-encoded values, separated by the byte 255. Each has a byte for its base, one
/// for its length, and three for each range that it shares with the base.
pub fn value(bytes: &[u8]) -> Option<()> {
    let records = bytes.split(|byte| *byte == 255).map_while(|value| {
        let ([base, len], shared) = value.split_first_chunk()?;
        let base = base.checked_sub(1).map(|position| (1, position));
        Some(json!({"put": {"key": "a", "value": {"len": len, "base": base, "shared": shared.as_chunks::<3>().0}}}))
    });
    let records: Vec<_> = records.collect();
    let body = json!({"at": 0, "records": records, "progress": {}, "ledger": {"first": 1}});
    let inline = (0..251).cycle().take(4096).collect();
    block_on(check(vec![(body.to_string().into(), inline)]))
}

async fn loaded(slots: &[(Vec<u8>, Vec<u8>)]) -> Option<(Journal, History)> {
    let journal =
        Journal::new(Arc::new(MemoryStore::default()), Arc::new(Repeatable::default()), "", "a", "b");
    for (number, (json, inline)) in (1..).zip(slots) {
        let mut content = Vec::new();
        content.put_u32(json.len() as u32);
        content.extend(json.iter().chain(inline));
        let object = format::encode(&Header { number, ledger: 1, ..header(Kind::Slot) }, &content, None);
        journal.store.put(&journal.keys.slot(SlotNumber(number)), object.unwrap()).await.unwrap();
    }
    let (known, scratch) = (Known { id: Id::default(), slot: SlotNumber(1) }, std::env::temp_dir());
    let history = journal.load(known, &scratch).await;
    let history = history.inspect_err(|error| assert!(matches!(error, Error::Damaged(_)), "{error}")).ok()?;
    assert_eq!(history.head.slot.0, slots.len() as u64, "a journal is read to its end");
    Some((journal, history))
}

async fn check(slots: Vec<(Vec<u8>, Vec<u8>)>) -> Option<()> {
    let (journal, mut history) = loaded(&slots).await?;
    check_values(&journal, &history, &slots).await;

    // The operator must be able to append to any journal that loads. Append the journal's own records again.
    let records: Vec<Record> = history.written().flat_map(|written| written.unwrap().records).collect();
    history.take_dead_blobs();
    let mut head = history.head;
    for record in records.into_iter().filter(|record| record.value().is_none()).take(8) {
        let Ok(Commit::Won(next)) = journal.append(&head, record).await else {
            panic!("a free slot was lost")
        };
        head = next;
    }
    Some(())
}

/// Compares each value with what the plainest reading of `docs/journal.md` makes of it.
async fn check_values(journal: &Journal, history: &History, slots: &[(Vec<u8>, Vec<u8>)]) {
    let mut built: HashMap<ValueId, Vec<u8>> = HashMap::new();
    for written in history.written().map(Result::unwrap) {
        let mut inline = slots[written.slot.0 as usize - 1].1.iter().copied();
        for (position, record) in (0..).zip(&written.records) {
            let (Some(stored), id) = (record.value(), ValueId(written.slot, position)) else { continue };
            if stored.len > LONGEST_READ {
                return;
            }
            let read = journal.read(history, id).await;
            if !stored.blobs.is_empty() {
                return assert!(matches!(read, Err(Error::Damaged(_))), "no blob exists");
            }
            let fields: Value = json!(stored);
            let base: Option<ValueId> = serde_json::from_value(fields["base"].clone()).unwrap();
            let shared: Option<Vec<[usize; 3]>> = serde_json::from_value(fields["shared"].clone()).unwrap();
            let mut expected = Vec::new();
            for [at, from, len] in shared.unwrap_or_default() {
                expected.extend(inline.by_ref().take(at - expected.len()));
                expected.extend(&base.map_or(&[][..], |base| &built[&base])[from..from + len]);
            }
            expected.extend(inline.by_ref().take(stored.len - expected.len()));
            assert_eq!(read.unwrap(), expected);
            built.insert(id, expected);
        }
    }
}
