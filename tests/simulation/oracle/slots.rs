//! What may be in the next slot, given all those before it.

use agentrun::{
    api::DecisionAction,
    journal::{
        Charge, Decision, EffectKind, EndReason, Ending, FailureClass, Next, Record, RequestKind, Verdict,
    },
    util::ambient::Id,
};
use bytes::Bytes;

use super::{Book, Effect, Oracle, Work};
use crate::{
    machine::{Process, Tenant},
    releases::Release,
    settings::Theme,
    tally::Event,
    world::{Invariant::*, say},
};

impl Oracle {
    /// Returns the records that it has entered.
    pub fn slot_created(
        &mut self,
        writer: &Process,
        (key, number): (&str, u64),
        object: &Bytes,
    ) -> Vec<Record> {
        let (id, slot) = self.read(number, object).unwrap();
        say!(
            self.world,
            writer,
            "{} slot {number}: {}",
            self.name,
            slot.records.iter().map(brief).collect::<Vec<_>>().join(", ")
        );
        let again = !self.slots.insert(key.to_owned());
        let mut book = self.books.remove(&id).unwrap_or_default();
        // A purge frees the names of slots, which late requests may take again. Nothing reads those.
        let counts = !(self.wiped || (again && book.deleted));
        if counts {
            match writer.pod.as_deref() {
                Some(pod) => {
                    self.require(book.admits(pod), Fencing, || {
                        format!("{writer} has written slot {number}, after it was fenced")
                    });
                    self.enter_work(&mut book, pod, &slot.records);
                    self.enter_for_gateway(&mut book, writer, &slot.records);
                    self.check_for_holes(pod);
                }
                None if let Some(Record::Forked(fork)) = slot.records.last() => {
                    book = self.enter_fork(id, &slot.records[0], fork);
                }
                None => slot.records.iter().for_each(|record| self.enter_ruling(&mut book, id, record)),
            }
            if self.world.settings.theme == Theme::Fork {
                self.pages.insert(number, (id, book.clone()));
            }
        }
        self.books.insert(id, book);
        if counts { slot.records } else { Vec::new() }
    }

    fn enter_work(&mut self, book: &mut Book, tenant: &Tenant, records: &[Record]) {
        if records.iter().filter(|record| matches!(record, Record::Step { .. })).count() > 1 {
            self.world.count(Event::SharedSlot);
        }
        let mut op = 0;
        for record in records {
            self.enter_for_children(book, tenant.journal, record);
            self.enter_for_forks(book, tenant.journal, record);
            self.enter_for_messages(book, record);
            let pod = tenant.uid.clone();
            let what = match record {
                Record::Bind(_) => {
                    book.pod = Some(pod);
                    match (book.release.replace(tenant.release), tenant.release) {
                        (Some(Release::Earlier), Release::Present) => {
                            self.world.count(Event::ResumedAfterUpgrade)
                        }
                        (Some(Release::Present), Release::Earlier) => {
                            self.world.count(Event::ResumedAfterRollback)
                        }
                        _ => {}
                    }
                    "binding".to_owned()
                }
                Record::Step { key, result, .. } => {
                    if self.world.settings.long_results && !serde_json::json!(result)["base"].is_null() {
                        self.world.count(Event::ResultShared);
                    }
                    self.require(book.step(key).is_none(), NothingRepeated, || {
                        format!("{key} is recorded twice")
                    });
                    book.work.push(Work::Step { key: key.clone(), pod });
                    key.clone()
                }
                Record::Checkpoint { number, step, .. } => {
                    self.require(*number > book.last_checkpoint, Durability, || {
                        format!("the checkpoint number {number} is used again")
                    });
                    book.last_checkpoint = *number;
                    book.work.push(Work::Checkpoint { number: *number, op: step.parse().unwrap(), pod });
                    self.enter_once(tenant, format!("checkpoint at {step}"));
                    format!("checkpoint {number} at {step}")
                }
                Record::Put { key, .. } if let Some(number) = key.strip_prefix("op/") => {
                    op = number.parse().unwrap();
                    key.clone()
                }
                Record::Put { key, .. } | Record::Delete { key } => {
                    let put = matches!(record, Record::Put { .. }).then_some((op, pod));
                    book.work.push(Work::Value { key: key.clone(), put });
                    continue;
                }
                Record::Verdict(verdict) => {
                    book.failed_for_good |=
                        matches!(verdict, Verdict::Fail { class: FailureClass::Final, .. });
                    "verdict".to_owned()
                }
                other => {
                    self.enter_effect(book, tenant, other);
                    continue;
                }
            };
            self.enter_once(tenant, what);
        }
    }

    /// An agent does each thing once, however often its call is sent.
    fn enter_once(&mut self, pod: &Tenant, what: String) {
        self.enter_for_lag(pod, &what);
        let first = self.written.insert((pod.uid.clone(), what.clone()), 1).is_none();
        self.require(first, NothingRepeated, || format!("{} has written {what} twice", pod.uid));
    }

    fn enter_effect(&mut self, book: &mut Book, pod: &Tenant, record: &Record) {
        match record {
            Record::Intent(intent) => {
                let (key, unknown) = (&intent.key, Effect::Unknown(intent.kind, intent.idempotency_key));
                let before = book.effects.insert(key.clone(), unknown);
                let may = before.is_none_or(|before| {
                    before == Effect::NotApplied
                        || (before == unknown && intent.kind == EffectKind::Idempotent)
                });
                self.require(may, NothingRepeated, || {
                    format!("{key} is begun again, though it is {before:?}")
                });
                self.enter_for_lag(pod, key);
                *self.written.entry((pod.uid.clone(), key.clone())).or_default() += 1;
            }
            Record::Applied { key, .. } => drop(book.effects.insert(key.clone(), Effect::Applied)),
            Record::NotApplied { key } => drop(book.effects.insert(key.clone(), Effect::NotApplied)),
            Record::Asked { request, .. } => match request.kind {
                RequestKind::UnknownEffect => self.world.count(Event::UnknownEffect),
                RequestKind::DivergedEffect => self.world.count(Event::DivergedEffect),
                _ => self.enter_for_lag(pod, &request.key),
            },
            _ => {}
        }
    }

    fn enter_ruling(&mut self, book: &mut Book, id: Id, record: &Record) {
        self.require(!book.deleted, Fencing, || format!("the deleted journal {id} is written to"));
        self.enter_for_children(book, id, record);
        self.enter_for_messages(book, record);
        match record {
            Record::Claim { owner, ending } => {
                if !book.owner.is_empty() && book.owner != *owner {
                    self.world.count(Event::Adoption);
                }
                book.owner = owner.clone();
                ending.iter().for_each(|ending| self.enter_ending(book, ending));
            }
            Record::Message(_) | Record::ChildrenEnded(_) => {}
            Record::Decided(decision) if !self.requests.contains_key(&decision.uid) => {
                assert_eq!(decision.action, DecisionAction::Cancel, "nobody has decided this");
                self.cancelled_by_parent();
                book.cancelled = true;
            }
            Record::Decided(decision) => self.enter_decision(book, decision),
            Record::Tombstone => book.deleted = true,
            other => unreachable!("an operator has written {other:?}"),
        }
    }

    fn enter_ending(&self, book: &mut Book, ending: &Ending) {
        let (attempt, reason, pod) = (ending.attempt.0, ending.cause.reason, book.pod.take());
        book.ended += 1;
        self.require(attempt == book.ended, ExactAccounts, || format!("attempt {attempt} ends out of turn"));
        let succeeds = matches!(ending.next, Next::Succeed { .. });
        self.require(
            !succeeds || pod.as_ref().is_some_and(|pod| self.finished.contains(pod)),
            HonestResult,
            || format!("attempt {attempt} succeeds, and its agent has not finished"),
        );
        pod.iter().for_each(|pod| self.check_what_is_lost(pod, succeeds));
        let own_fault = pod.is_some_and(|pod| self.failed.contains(&pod));
        match ending.charge {
            Some(Charge::Failure) => {
                self.require(own_fault, ExactAccounts, || {
                    format!("attempt {attempt} is charged a failure ({reason}), and its agent did not fail")
                });
                book.spent[0] += 1;
            }
            Some(Charge::Disruption) => book.spent[1] += 1,
            _ => {}
        }
        if reason == EndReason::NodeLost {
            self.world.count(Event::Takeover);
        }
        if self.world.settings.theme == Theme::Outages {
            let unharmed = own_fault || matches!(reason, EndReason::Stopped | EndReason::Completed);
            self.require(unharmed, FreeOutages, || {
                format!("an outage has ended attempt {attempt}: {reason}")
            });
        }
    }

    fn enter_decision(&mut self, book: &mut Book, decision: &Decision) {
        let Decision { uid, action, .. } = decision;
        let first = self.journalled.insert(uid.clone());
        self.require(first, ExactAccounts, || format!("{uid} is journalled twice"));
        // A Cancel that could not read the journal goes by the token that the status showed.
        let named = self.requests[uid].clone();
        // Signals share a token, and each key is checked below to be answered only once.
        let is_early_signal =
            *action == DecisionAction::Signal && decision.request.as_ref().is_none_or(|it| it.id != named);
        let fresh = self.used_requests.insert(named.clone())
            || self.cancelled_in_status.contains(uid)
            || is_early_signal;
        self.require(fresh, ExactAccounts, || format!("{uid} acts on {named}, which has been decided"));
        let request = decision.request.as_ref();
        let as_seen = *action == DecisionAction::Signal || request.is_none_or(|request| request.id == named);
        self.require(as_seen, ExactAccounts, || format!("{uid} answers what its author did not see"));
        let key = request.map(|request| request.key.clone()).or(decision.key.clone()).unwrap_or_default();
        match action {
            DecisionAction::Approve | DecisionAction::Reject | DecisionAction::Signal => {
                let first = book.answers.insert(key.clone(), *action).is_none();
                self.require(first, ExactAccounts, || format!("{key} is answered twice"));
            }
            DecisionAction::MarkApplied => drop(book.effects.insert(key, Effect::Applied)),
            DecisionAction::MarkNotApplied => drop(book.effects.insert(key, Effect::NotApplied)),
            DecisionAction::Retry => book.spent = [0, 0],
            DecisionAction::Cancel => book.cancelled = true,
            DecisionAction::Rewind => {
                let to = decision.checkpoint.unwrap();
                let is_it = |work: &Work| matches!(work, Work::Checkpoint { number, .. } if *number == to);
                let kept = book.work.iter().position(is_it).map_or(0, |position| position + 1);
                self.require((to == 0 || kept > 0) && book.pod.is_none(), Durability, || {
                    format!("the run is rewound to {to}, which is gone, or under a running attempt")
                });
                book.work.truncate(kept);
                if self.world.settings.script.is_some() {
                    self.world.count(Event::ConversationRewound);
                }
            }
        }
        self.world.count(match action {
            DecisionAction::Approve => Event::Approved,
            DecisionAction::Reject => Event::Rejected,
            DecisionAction::Signal => Event::Signalled,
            DecisionAction::MarkApplied => Event::MarkedApplied,
            DecisionAction::MarkNotApplied => Event::MarkedNotApplied,
            DecisionAction::Retry => Event::Retried,
            DecisionAction::Rewind => Event::Rewound,
            DecisionAction::Cancel => return,
        });
    }
}

fn brief(record: &Record) -> String {
    match record {
        Record::Claim { owner, ending: None } => format!("claim for {owner}"),
        Record::Claim { owner, ending: Some(ending) } => {
            let Ending { attempt, cause, charge, next, .. } = &**ending;
            format!(
                "claim for {owner}; attempt {attempt} ends: {} ({}), {charge:?}, {next:?}",
                cause.reason, cause.message
            )
        }
        Record::Bind(pod) => format!("bind {}", pod.uid),
        Record::Checkpoint { number, step, .. } => format!("checkpoint {number} at {step}"),
        Record::Step { key, .. } => key.clone(),
        Record::Intent(intent) => format!("intent {} ({:?})", intent.key, intent.kind),
        Record::Applied { key, .. } => format!("applied {key}"),
        Record::StepFailed { key, .. } => format!("failed {key}"),
        Record::Put { key, .. } => format!("put {key}"),
        Record::Asked { request, .. } => format!("ask {} {} as {}", request.kind, request.key, request.id),
        Record::Decided(decision) => {
            format!("{} by {} {:?}", decision.action, decision.uid, decision.checkpoint)
        }
        Record::ModelRequest(request) => format!("request {} after {:?}", request.turn.0, request.parent),
        Record::ModelAnswer(answer) => {
            format!("answer {} {:?}", answer.turn.0, Vec::from_iter(answer.calls.iter().map(|call| &call.id)))
        }
        Record::Message(message) => format!("message {:?}", message.value),
        Record::Spawned(spawn) => format!("spawn {} with {:?}", spawn.run_id, spawn.allowance.usage),
        other => format!("{other:?}"),
    }
}
