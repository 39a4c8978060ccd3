//! Makes the request that the provider is to get from the one that the agent has sent.

use std::{borrow::Cow, sync::Arc};

use serde_json::Value;

use crate::{
    gateway::{
        reply::Refusal,
        state::{Call, Gateway, NewTurn, Source},
        visits::Link,
        wire::{Answer, Request, Role, json},
    },
    journal::TurnId,
};

/// The items that give an answer, and the results of all its calls: the `given` ones, and the agent's `own`.
fn exchange(answer: &Answer, given: &[(usize, Value)], own: Vec<Value>, echoes: bool) -> Vec<String> {
    let dialect = answer.dialect();
    let given = given
        .iter()
        .filter_map(|(at, result)| Some(dialect.result_item(answer.calls.get(*at)?, result.clone())));
    let results = dialect.arrange_results(given.chain(own).collect(), &answer.calls);
    let echo = if echoes { answer.echo() } else { Vec::new() };
    echo.into_iter().chain(results.iter().map(Value::to_string)).collect()
}

impl Gateway {
    fn rewrite(&self, call: &Call<'_>, body: Option<bytes::Bytes>) -> Result<Arc<Request>, Refusal> {
        let body =
            body.ok_or_else(|| Refusal::new("the skipped turns cannot be put back into the request"))?;
        self.parse(call.provider, call.view.api, body).map(Arc::new)
    }

    /// Puts back what the agent's history lacks. The agent's own items are kept wherever it has them, since they
    /// carry its present system prompt and cache marks.
    pub(in crate::gateway) async fn splice(&self, call: &mut Call<'_>, link: &Link) -> Result<(), Refusal> {
        let (view, answer) = (call.view.clone(), &link.answer);
        let is_final = answer.call_ids.is_empty();
        if (!answer.is_spliced && answer.given.is_empty())
            || (is_final && self.visits.lock().drops_tool_calls)
        {
            return Ok(());
        }
        let earlier = if answer.is_spliced { self.read_request(answer.turn).await? } else { view.clone() };
        let units = if answer.is_spliced { earlier.units.len() } else { link.units };
        let shared = view.units[..link.units]
            .iter()
            .zip(&earlier.units)
            .take_while(|(a, b)| a.history == b.history)
            .count();
        let skipped =
            earlier.written(earlier.items_in(shared)..earlier.items_in(units)).map(json::without_cache_marks);
        let mut items: Vec<Cow<str>> =
            view.written(0..view.items_in(shared)).map(Cow::from).chain(skipped).collect();
        let mut rest = view.items_in(link.units);
        if !answer.given.is_empty() {
            let exchanged = link.exchanged_items(&view);
            let own = view.written(exchanged.clone()).zip(&view.items[exchanged.clone()]);
            let own = own.filter(|(_, (_, item))| item.role == Role::User);
            let own = own.filter_map(|(written, _)| serde_json::from_str(written).ok()).collect();
            let whole = self.read_answer(answer.turn).await?;
            items.extend(exchange(&whole, &answer.given, own, !view.is_linked()).into_iter().map(Cow::from));
            rest = exchanged.end;
        }
        items.extend(view.written(rest..view.items.len()).map(Cow::from));
        let spliced = self.rewrite(call, view.with_items(items))?;

        // An agent that keeps only final answers in its history has lost nothing by a skip.
        let is_recorded = |request| self.look(|history| !self.recorded_as(history, request).is_empty());
        if is_final && !is_recorded(&spliced) && is_recorded(&view) {
            self.visits.lock().drops_tool_calls = true;
        } else {
            call.request = spliced;
        }
        Ok(())
    }

    /// Goes on from an answer whose calls all have `given` results, as the agent would have.
    pub(in crate::gateway) async fn go_on_from(
        &self,
        call: &mut Call<'_>,
        (turn, answer): (TurnId, &Answer),
        given: &[(usize, Value)],
    ) -> Result<Source, Refusal> {
        let earlier = if call.is_picked_up { call.request.clone() } else { self.read_request(turn).await? };
        let added = exchange(answer, given, Vec::new(), !earlier.is_linked());
        let body = match answer.stored_ids().first().filter(|_| earlier.is_linked()) {
            Some(id) => earlier.with_items(added).and_then(|body| {
                let id = Value::from(&**id).to_string();
                json::edit(str::from_utf8(&body).ok()?, &[("previous_response_id", Some(&id))])
                    .map(Into::into)
            }),
            None => earlier
                .with_items(earlier.written(0..earlier.items.len()).chain(added.iter().map(String::as_str))),
        };
        (call.request, call.is_picked_up) = (self.rewrite(call, body)?, false);
        self.visits.lock().has_skipped = true;
        Ok(match self.claim_recorded(call).await? {
            Some(next) => Source::Recorded(next),
            None => {
                let given = given.iter().map(|(position, _)| (turn, *position)).collect();
                Source::New(NewTurn { id: self.new_turn_id(), parent: Some(turn), follows: true, given })
            }
        })
    }
}
