//! Stores a step's input as its difference from a recent one, and puts it together again. An agent sends
//! nearly the same conversation to step after step.

use std::{collections::VecDeque, sync::Arc};

use super::{
    Damage, History, InputText, RecordedInput, Result, SlotNumber,
    delta::{self, Shared},
    step_input::{RECENT_INPUTS, id_of},
};

/// A shorter input is stored whole, and no other builds on it.
const SHORTEST_SHARED: usize = 128;
/// The most slots that must be read to put one input together.
const MAX_DEPTH: u32 = 128;

/// Stores inputs as differences. It remembers the latest ones with their ids, newest first.
#[derive(Default)]
pub struct InputEncoder(VecDeque<(u64, Arc<str>)>);

impl InputEncoder {
    /// Describes `input` for the next slot of `history`. Only an input that is committed can be its base.
    pub fn encode(&mut self, history: &History, input: &InputText) -> RecordedInput {
        let text = &*input.text;
        if text.len() < SHORTEST_SHARED {
            return input.whole();
        }
        let id = id_of(text);
        let mut recorded = RecordedInput { id: Some(id), omitted: input.omitted, ..RecordedInput::default() };
        let committed = self.0.iter().rev().filter_map(|(id, earlier)| {
            let (_, slot, depth) = history.recent_inputs.iter().rfind(|(known, ..)| known == id)?;
            Some((*slot, *id, *depth, earlier.as_bytes()))
        });
        let closest = committed.max_by_key(|(.., earlier)| delta::likeness(earlier, text.as_bytes()));
        if let Some((slot, base, depth, earlier)) = closest.filter(|(_, _, depth, _)| *depth < MAX_DEPTH) {
            let ranges = delta::shared_ranges(earlier, text.as_bytes());
            recorded.shared = ranges.into_iter().map(|range| whole_characters(range, text)).collect();
            if !recorded.shared.is_empty() {
                (recorded.base, recorded.depth) = (Some((slot, base)), depth + 1);
            }
        }
        let mut covered = 0;
        for range in &recorded.shared {
            recorded.text.push_str(&text[covered..range.at]);
            covered = range.at + range.len;
        }
        recorded.text.push_str(&text[covered..]);
        self.0.retain(|(other, _)| *other != id);
        self.0.push_front((id, input.text.clone()));
        self.0.truncate(RECENT_INPUTS);
        recorded
    }
}

/// Narrows a range so that it cuts no character of `text`.
fn whole_characters(range: Shared, text: &str) -> Shared {
    let (at, end) = (text.ceil_char_boundary(range.at), text.floor_char_boundary(range.at + range.len));
    Shared { at, from: range.from + at - range.at, len: end - at }
}

impl History {
    /// The text of an input that `slot` holds.
    pub fn input_text(&self, slot: SlotNumber, input: &RecordedInput) -> Result<String> {
        let broken =
            || Damage::corrupt(&format!("of slot {slot}"), "has an input that cannot be put together");
        let (mut bases, mut next) = (Vec::new(), input.base);
        while let Some((slot, id)) = next {
            let mut inputs = self.written_at(slot)?.annotations.into_iter().filter_map(|it| it.input);
            let base = inputs.find(|base| base.id == Some(id)).filter(|_| bases.len() < MAX_DEPTH as usize);
            let base = base.ok_or_else(broken)?;
            next = base.base;
            bases.push(base);
        }
        let text = bases.iter().rev().chain([input]).try_fold(String::new(), |base, it| it.apply_to(&base));
        Ok(text.ok_or_else(broken)?)
    }
}
