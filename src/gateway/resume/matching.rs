//! Finds the recorded turn for a request, or decides whether it may be a new one.

use crate::{
    api::ToolKind,
    gateway::{
        reply::Refusal,
        state::{Call, Gateway, Mode, NewTurn, Source},
        visits::{Link, Visits, Waiting},
        wire::{Request, Role, json},
    },
    journal::{History, ModelApi, Turn, TurnId},
};

/// Why a request that the journal lacks may not go to the provider.
enum Doubt {
    /// Rule 3: this recorded turn has not been asked for.
    Unvisited(TurnId),
    /// Rule 4: it may be made from a history that lacks turns.
    Unspliced,
}

const TWINS: &str = "two recorded requests are the same and have led to tool calls, so their conversations cannot be \
                     told apart. Give each conversation a prompt of its own";
const UNSPLICED: &str = "the agent has been spared tool calls that had finished, and now sends a request that they \
                         cannot be put back into. If it is made from the agent's history, as a summary is, it lacks them";

impl Gateway {
    /// The recorded turns that are the same request, oldest first.
    pub(super) fn recorded_as<'a>(&self, history: &'a History, request: &Request) -> Vec<&'a Turn> {
        let (identity, attempt) = (request.identity(), history.head.ledger.attempt);
        let same =
            history.turns.with_history(request.history()).filter(|turn| turn.request.identity() == identity);
        same.filter(|turn| self.mode == Mode::Replay || turn.attempt == attempt).collect()
    }

    /// Claims the recorded turn for the call's request. A try that failed, or whose answer never arrived, has
    /// left its turn unclaimed, so that a retry is the same turn (rule 7).
    pub(super) async fn claim_recorded(&self, call: &mut Call<'_>) -> Result<Option<TurnId>, Refusal> {
        let claimed = self.visit(|history, visits| {
            let same = self.recorded_as(history, &call.request);
            let free = || same.iter().filter(|turn| !visits.claimed.contains(&turn.id()));
            let Some(turn) = free().find(|turn| turn.answer.is_some()).or(free().next()).copied() else {
                return Ok(None);
            };
            let are_twins = same.iter().filter(|turn| turn.answer.is_some()).count() > 1
                && same.iter().any(|turn| !turn.calls().is_empty());
            if are_twins && turn.attempt != history.head.ledger.attempt {
                return Err(TWINS);
            }
            visits.claim(turn.id(), turn.at);
            Ok(Some(turn.id()))
        });
        match claimed {
            Ok(turn) => {
                call.path.extend(turn);
                self.note_change();
                Ok(turn)
            }
            Err(why) => Err(self.diverge(why.into()).await),
        }
    }

    /// Decides where the answer to the call's request comes from.
    pub(in crate::gateway) async fn source_of(
        &self,
        call: &mut Call<'_>,
        link: Option<&Link>,
    ) -> Result<Source, Refusal> {
        if self.mode == Mode::OwnResume
            && let Some(turn) = self.pick_up(call).await?
        {
            return Ok(Source::Recorded(turn));
        }
        if let Some(turn) = self.claim_recorded(call).await? {
            return Ok(Source::Recorded(turn));
        }
        if self.mode == Mode::Replay && call.view.api != ModelApi::Embeddings {
            self.refuse_if_in_doubt(call, link).await?;
        }
        let is_same_api = |link: &Link| {
            let parent = |history: &History| Some(history.turns.get(link.answer.turn)?.request.clone());
            self.look(parent)
                .is_some_and(|parent| parent.api == call.view.api && parent.provider == call.provider.name)
        };
        let given =
            link.iter().flat_map(|link| link.answer.given.iter().map(|(at, _)| (link.answer.turn, *at)));
        Ok(Source::New(NewTurn {
            id: self.new_turn_id(),
            parent: link.map(|link| link.answer.turn),
            follows: link.is_some_and(|link| link.is_all_of(&call.view) && is_same_api(link)),
            given: given.collect(),
        }))
    }

    async fn refuse_if_in_doubt(&self, call: &Call<'_>, link: Option<&Link>) -> Result<(), Refusal> {
        let view = &call.view;
        let may_be_unspliced =
            link.is_none() && self.visits.lock().has_skipped && !self.is_let_through(view.setup);
        let drops_a_spliced_history = call.results.iter().any(|(result, _)| result.is_spliced);
        let doubt = self.lasting_doubt(true, |history, visits| {
            let unspliced =
                may_be_unspliced && (drops_a_spliced_history || !is_independent(history, visits, view));
            passed_over(history, visits, link).map(Doubt::Unvisited).or(unspliced.then_some(Doubt::Unspliced))
        });
        match doubt.await {
            None => Ok(()),
            Some(Doubt::Unvisited(turn)) => {
                let difference = self.first_difference(call, turn).await?;
                let message =
                    format!("the resumed agent sends another request than it did before: {difference}");
                Err(self.diverge(message).await)
            }
            Some(Doubt::Unspliced) => Err(self.diverge_or_ask(UNSPLICED.into(), view.setup).await),
        }
    }
}

/// The recorded turn that a new request would pass over. Going on from the end of a recorded conversation passes
/// over nothing, unless the agent then began another conversation that it has not come back to.
fn passed_over(history: &History, visits: &Visits, link: Option<&Link>) -> Option<TurnId> {
    let Some(parent) = link.and_then(|link| history.turns.get(link.answer.turn)) else {
        return visits.unvisited.values().next().copied();
    };
    let is_unvisited =
        |id: &&TurnId| history.turns.get(**id).is_some_and(|turn| visits.unvisited.contains_key(&turn.at));
    let mut later = visits.unvisited.range(parent.at..).map(|(_, turn)| turn);
    let is_opening = |id: &&TurnId| history.turns.get(**id).is_some_and(|turn| turn.request.parent.is_none());
    let next =
        parent.children.iter().find(is_unvisited).or_else(|| parent.results.values().find(is_unvisited));
    next.or_else(|| later.find(is_opening)).copied()
}

/// Whether a request that goes on from no answer is sure enough to owe nothing to the turns that were skipped.
fn is_independent(history: &History, visits: &Visits, request: &Request) -> bool {
    let (stateful, others): (Vec<_>, Vec<_>) =
        visits.waiting.iter().partition(|call| call.kind == Some(ToolKind::Stateful));
    if others.iter().any(|call| call.is_spliced) {
        return false;
    }
    let prompts = request.written(0..request.items.len()).zip(&request.items);
    let prompts = prompts.filter(|(_, (_, item))| item.role == Role::User).map(|(written, _)| {
        let message: serde_json::Value = serde_json::from_str(written).unwrap_or_default();
        json::text_of(if message.is_string() { &message } else { &message["content"] }).into_owned()
    });
    let prompts = prompts.collect::<Vec<_>>().join("\n");
    let has_quote = |text: &str| visits.quotes.iter().any(|quote| text.contains(quote));

    // A sub-agent gets its prompt from its call's arguments, and adds nothing of its caller's history.
    if !stateful.is_empty() {
        let is_given_by = |call: &&Waiting| {
            let parts = call.texts.iter().fold(vec![&*prompts], |parts, text| {
                parts.into_iter().flat_map(|part| part.splitn(2, text)).collect()
            });
            parts.len() > 1 && !parts.into_iter().any(has_quote)
        };
        return stateful.iter().all(|call| !call.is_spliced) || stateful.iter().any(is_given_by);
    }
    // The next conversation of a batch starts as the earlier ones did, and quotes none of them.
    let began_alike = |turn: &Turn| {
        turn.request.parent.is_none() && turn.request.setup == request.setup && !turn.calls().is_empty()
    };
    request.is_opening()
        && !visits.has_answered_a_part_of(request)
        && history.turns.all().iter().any(began_alike)
        && !has_quote(&prompts)
}
