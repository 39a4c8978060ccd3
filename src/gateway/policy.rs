//! Refuses what the gateway could not meter or see, and what belongs to another run.

use std::sync::atomic::Ordering::Relaxed;

use super::{
    pricing::{COST, price_of, priced_name},
    provider::Provider,
    reply::Refusal,
    state::{Gateway, Mode},
    wire::{Request, json::list, stored_ids_in},
};
use crate::{
    api::ToolKind,
    journal::{Escalation, History, ModelFailure, ProviderFailure, Record, Usage},
    util::text,
};

/// How many calls in a row may fail or be refused before the attempt is stopped. An agent that catches every
/// error would otherwise go on for ever, with no budget to end it.
pub const MAX_FAILURES_IN_A_ROW: u32 = 100;

impl Gateway {
    pub(super) async fn check_policy(&self, provider: &Provider, request: &Request) -> Result<(), Refusal> {
        if self.session.assignment().budget.usage.contains_key(COST) && price_of(provider, request).is_none()
        {
            let model = priced_name(provider, request);
            let message = format!(
                "spec.budget.usage.{COST} cannot be kept, since the ModelProvider {} has no price for the model {model:?}",
                provider.name
            );
            return Err(self.stop(message, Some(Escalation::PermanentFailure)).await);
        }
        let mut ids = Vec::new();
        stored_ids_in(&request.settings, &mut ids);
        let ids = ids.iter().chain(request.items.iter().flat_map(|(_, item)| &item.stored_ids));
        match self.unseen_feature(request).or_else(|| self.foreign_id(provider, ids.map(String::as_str))) {
            Some(why) => Err(self.refuse_call(why).await),
            None => Ok(()),
        }
    }

    fn unseen_feature(&self, request: &Request) -> Option<String> {
        let settings = &request.settings;
        if !matches!(settings["background"].as_bool(), None | Some(false)) {
            return Some("a background response cannot be metered; leave out background".into());
        }
        if !settings["functions"].is_null() && (self.mode != Mode::Metered || !self.rules.is_empty()) {
            return Some("calls of the deprecated functions have no ids to follow them by; use tools".into());
        }
        let mut tools = request.offers().flat_map(|offer| list(&offer["tools"]));
        if self.mode != Mode::Metered
            && tools.any(|tool| tool["type"].as_str().is_some_and(|it| it.starts_with("wait_")))
        {
            return Some(
                "with the tool wait a call has several results, so that one which a crash cuts off would \
                be taken for finished; leave that tool out"
                    .into(),
            );
        }
        request.offers().flat_map(|offer| request.dialect().hosted_tools(offer)).find_map(|names| {
            let rule = self.rules.naming(&names);
            let name = text::head(names.first()?, 200);
            (!rule.is_some_and(|rule| rule.kind == ToolKind::Repeatable && !rule.needs_approval())).then(|| {
                format!(
                    "the provider would run the tool {name:?} itself, out of the gateway's sight. If it is safe to \
                     repeat and needs no approval, add {{match: {name:?}, kind: repeatable}} to spec.gateway.tools"
                )
            })
        })
    }

    /// Why one of these ids of stored things may not be used.
    pub(super) fn foreign_id<'a>(
        &self,
        provider: &Provider,
        mut ids: impl Iterator<Item = &'a str>,
    ) -> Option<String> {
        if provider.spec.allow_foreign_ids {
            return None;
        }
        let id = text::head(self.look(|history| ids.find(|id| !history.turns.has_stored(id)))?, 200);
        Some(format!(
            "{id:?} names something at the provider that this run has not made. To allow that, set allowForeignIds in \
             the ModelProvider {}",
            provider.name
        ))
    }

    /// Refuses a call to a model. That is recorded as a failure, in case the agent swallows it and exits with 0.
    pub(super) async fn refuse_call(&self, why: String) -> Refusal {
        let message = format!("the gateway has refused a call to a model: {}", text::head(&why, 500));
        let failure = ModelFailure {
            turn: self.new_turn_id(),
            status: 400,
            cause: ProviderFailure { class: None, message, retry_after_ms: None },
            usage: Usage::new(),
            provisional: false,
        };
        let plan = move |_: &History| (vec![Record::ModelFailed(Box::new(failure.clone())).into()], ());
        match self.session.decide("gateway".into(), plan).await {
            Ok(()) => self.refuse(why).await,
            Err(halt) => halt.into(),
        }
    }

    /// Refuses one request, and stops the attempt if the agent keeps on sending such.
    pub(super) async fn refuse(&self, why: String) -> Refusal {
        if self.failures_in_a_row.fetch_add(1, Relaxed) < MAX_FAILURES_IN_A_ROW {
            return Refusal::new(why);
        }
        let last = if self.is_sensitive() { String::new() } else { format!(", the last because {why}") };
        let message = format!("{MAX_FAILURES_IN_A_ROW} calls to a model in a row have failed{last}");
        self.stop(message, Some(Escalation::PermanentFailure)).await
    }
}
