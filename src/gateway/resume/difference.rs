//! Says where a request differs from the recorded one that was expected.

use serde_json::Value;

use crate::{
    gateway::{
        reply::Refusal,
        state::{Call, Gateway},
        wire::Request,
    },
    journal::TurnId,
    util::{json_diff, text},
};

/// How much of two texts is shown before and after the first character in which they differ.
const AROUND: (usize, usize) = (30, 60);

/// What two requests first differ in, and each one's JSON there.
fn first_part(old: &Request, new: &Request) -> (String, [Value; 2]) {
    let parsed = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap_or_default();
    let same = old.units.iter().zip(&new.units).take_while(|(old, new)| old.history == new.history).count();
    if old.history() != new.history() && old.history_at(0) == new.history_at(0) {
        let unit = |request: &Request| -> Value {
            let items = request.units.get(same).map_or(0..0, |unit| unit.items.clone());
            // Of an exchange, only the results count.
            let start = request.results_in(items.clone()).next().map_or(items.start, |(first, _)| first);
            request.written(start..items.end).map(|item| parsed(item.as_bytes())).collect()
        };
        let has_results =
            new.units.get(same).is_some_and(|unit| new.results_in(unit.items.clone()).next().is_some());
        let what = if has_results { "a tool's result in message" } else { "message" };
        return (format!("{what} {}", new.items_in(same) + 1), [old, new].map(unit));
    }
    let system = |request: &Request| -> Value {
        request.system.iter().map(|at| parsed(&request.body[at.clone()])).collect()
    };
    match [old, new].map(system) {
        prompts if prompts[0] != prompts[1] => ("the system prompt".into(), prompts),
        _ => ("the request".into(), [old, new].map(|request| request.settings.clone())),
    }
}

/// The parts of two texts around their first difference.
fn around_difference(old: &str, new: &str) -> [String; 2] {
    let same = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
    let start = old.floor_char_boundary(same.saturating_sub(AROUND.0));
    let cut = if start > 0 { "..." } else { "" };
    [old, new]
        .map(|whole| format!("{cut}{}", text::head(whole.get(start..).unwrap_or(whole), AROUND.0 + AROUND.1)))
}

impl Gateway {
    /// Compares the call's request with the unvisited turn that is most like it, or else with `expected`.
    pub(super) async fn first_difference(
        &self,
        call: &Call<'_>,
        expected: TurnId,
    ) -> Result<String, Refusal> {
        let new = &call.request;
        let nearest = self.visit(|history, visits| {
            let mut alike = history.turns.with_history(new.history());
            alike.find(|turn| visits.unvisited.contains_key(&turn.at)).map_or(expected, |turn| turn.id())
        });
        let (part, [old, new]) = first_part(&*self.read_request(nearest).await?, new);
        let (old, new) = (json_diff::leaves(&old), json_diff::leaves(&new));
        let path = old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)).min();
        let advice = "Keep dates, random ids and other things that vary out of prompts and the results of stateful tools";
        Ok(match path.filter(|_| !self.is_sensitive()) {
            None => format!("{part} differs. {advice}"),
            Some(path) => {
                let [old, new] = [&old, &new].map(|leaves| leaves.get(path).map_or("absent", String::as_str));
                let [old, new] = around_difference(old, new);
                let name = path.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
                let name = if name.is_empty() { "the text".into() } else { text::head(name, 100) };
                format!("in {part}, {name} was {old}, and is now {new}. {advice}")
            }
        })
    }
}
