//! The JSON of a slot, in format 1 and in format 2.
//!
//! In format 1 a record is its kind and its fields, and a reader must know every kind. Format 2 puts each
//! record in a frame, which lets a reader step over one from a later release.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Annotation, Damage, Ledger, Progress, Record, UnknownRecord, format::FIRST_VERSION};

/// The JSON part of one commit. `R` is a record, or a frame around one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Body<R = Record> {
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    pub at: Timestamp,
    pub records: Vec<R>,
    pub progress: Progress,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ledger: Option<Ledger>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub annotations: Vec<Annotation>,
}

impl Body {
    /// The oldest format that can hold all of the body's records, and its ledger.
    pub fn version(&self) -> u16 {
        self.records
            .iter()
            .map(Record::version)
            .chain(self.ledger.as_ref().map(Ledger::version))
            .max()
            .unwrap_or(FIRST_VERSION)
    }

    /// Serializes the body as JSON, in the format of [`Body::version`].
    pub fn encode(&self) -> serde_json::Result<Vec<u8>> {
        if self.version() == FIRST_VERSION {
            return serde_json::to_vec(self);
        }
        let records = self.records.iter().map(frame).collect::<Result<_, _>>()?;
        serde_json::to_vec(&Body {
            at: self.at,
            records,
            progress: self.progress.clone(),
            ledger: self.ledger.clone(),
            annotations: self.annotations.clone(),
        })
    }

    /// Reads the JSON of the object `key`, whose header states `version`.
    pub fn decode(key: &str, version: u16, json: &[u8]) -> Result<Self, Damage> {
        if version <= FIRST_VERSION {
            return serde_json::from_slice(json)
                .map_err(|error| Damage::corrupt(key, format_args!("has unreadable records: {error}")));
        }
        // The checksum is valid, so JSON that cannot be read here was written by a later release.
        let Body { at, records, progress, ledger, annotations } =
            serde_json::from_slice::<Body<UnknownRecord>>(json)
                .map_err(|error| Damage::incompatible(key, format_args!("needs a later release: {error}")))?;
        let records = records.into_iter().map(|frame| unframe(key, frame)).collect::<Result<_, _>>()?;
        Ok(Self { at, records, progress, ledger, annotations })
    }
}

/// Wraps a record in its format 2 frame.
fn frame(record: &Record) -> serde_json::Result<UnknownRecord> {
    if let Record::Unknown(unknown) = record {
        return Ok((**unknown).clone());
    }
    // In format 1, a record without fields is its kind, and any other is an object with its kind as the only key.
    let (kind, body) = match serde_json::to_value(record)? {
        Value::Object(tagged) => tagged.into_iter().next().unwrap_or_default(),
        kind => (serde_json::from_value(kind)?, Value::Null),
    };
    Ok(UnknownRecord { kind, inline: record.inline_len(), skippable: record.is_skippable(), body })
}

/// Reads the record in a format 2 frame. An unreadable record is an error unless the frame is skippable.
fn unframe(key: &str, frame: UnknownRecord) -> Result<Record, Damage> {
    let kind = crate::util::text::head(&frame.kind, 100);
    match Record::deserialize(json!({&frame.kind: frame.body})) {
        Ok(record) if record.inline_len() == frame.inline => Ok(record),
        Ok(_) => {
            Err(Damage::corrupt(key, format_args!("gives a record {kind:?} the wrong share of its bytes")))
        }
        Err(_) if frame.skippable => Ok(Record::Unknown(Box::new(frame))),
        Err(_) => Err(Damage::incompatible(
            key,
            format_args!("has a record {kind:?} of a later release, which this one may not skip"),
        )),
    }
}
