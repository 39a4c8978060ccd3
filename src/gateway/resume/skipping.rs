//! Decides what becomes of a recorded turn that a request has matched: it is skipped, or its answer is given again.

use crate::{
    api::ToolKind,
    gateway::{
        reply::Refusal,
        rules::{Rules, undeclared},
        state::{Call, Gateway, Mode},
        visits::Visits,
    },
    journal::{History, Record, Turn, TurnId},
};

const LATER_FILES: &str = "a tool call must run again, but the workspace was saved for another conversation after it \
                           had begun, so its edits may be there already";
const OTHER_BRANCH: &str = "a call to a model failed in an earlier attempt, and the agent went on to other once tools. \
                            Now that the call has succeeded, the agent has not come back to those, and may repeat them \
                            in another way";
const SKIPPING: &str = "warning: finished tool calls are skipped. The model still gets them, but code that reads the \
                        agent's own history does not. `agentrun rehearse` shows whether that matters";

enum Step {
    Stay,
    Skip(TurnId),
    Stop(String),
}

/// The turn that is `turn` plus its answer and the results, unless the conversation branches there. A request that
/// failed gives way to one that was sent in its place, as to a fallback model.
fn successor<'a>(history: &'a History, turn: &Turn) -> Option<&'a Turn> {
    let children = turn.children.iter().filter_map(|child| history.turns.get(*child));
    let answered: Vec<_> = children.clone().filter(|child| child.answer.is_some()).collect();
    match answered[..] {
        [] => children.into_iter().find(|child| child.request.follows),
        [only] => only.request.follows.then_some(only),
        _ => None,
    }
}

fn step(history: &History, rules: &Rules, turn: &Turn) -> Step {
    let (calls, is_finished) = (turn.calls(), !turn.results.is_empty());
    let was_released = turn.released.is_some_and(|(_, attempt)| attempt != history.head.ledger.attempt);
    if !was_released && !is_finished {
        return Step::Stay;
    }
    let kinds: Vec<_> = (0..calls.len()).map(|at| rules.kind_of(history, turn.id(), calls, at)).collect();
    let first = |kind| kinds.iter().position(|it| *it == kind).map(|at| &calls[at].name);
    if let Some(name) = first(None) {
        return Step::Stop(undeclared(name));
    }
    let has_later_files =
        history.files.last().zip(turn.released).is_some_and(|(files, (at, _))| files.changes > at);
    match (first(Some(ToolKind::Once)).filter(|_| is_finished), first(Some(ToolKind::Stateful))) {
        (Some(once), Some(stateful)) => Step::Stop(format!(
            "one answer called both the once tool {once:?} and the stateful tool {stateful:?}, so it can be neither \
             skipped nor given again. Turn off parallel tool calls"
        )),
        (_, None) if let Some(next) = successor(history, turn) => Step::Skip(next.id()),
        (Some(once), None) => Step::Stop(format!(
            "the once tool {once:?} has finished, but the agent then sent more than its history and the results, as \
             after a summary or with another prompt, so the call cannot be skipped"
        )),
        _ if has_later_files && first(Some(ToolKind::Repeatable)).is_some() => Step::Stop(match is_finished {
            true => "a repeatable tool has finished, and its turn cannot be skipped: it has a stateful call too, or the \
                     agent then sent more than its history and the results. Its edits may be in the workspace already"
                .into(),
            false => LATER_FILES.into(),
        }),
        _ => Step::Stay,
    }
}

/// Excuses the plain questions that were put to a model between two turns. A skipped tool may have asked them.
fn excuse_between(history: &History, visits: &mut Visits, from: &Turn, to: &Turn) {
    let is_plain = |id: &TurnId| history.turns.get(*id).is_some_and(|turn| turn.calls().is_empty());
    let excused: Vec<_> =
        visits.unvisited.range(from.at..to.at).filter(|(_, id)| is_plain(id)).map(|(at, _)| *at).collect();
    for at in excused {
        visits.unvisited.remove(&at);
    }
    let is_finished = |id: &TurnId| history.turns.get(*id).is_some_and(|turn| !turn.results.is_empty());
    let between = visits.unvisited.range(from.at..to.at).filter(|(_, id)| is_finished(id));
    visits.skipped_over.extend(between.map(|(at, _)| *at));
}

impl Gateway {
    /// Moves on from `first` over the turns whose tools have finished, and returns the turn that it comes to.
    pub(in crate::gateway) async fn skip_finished(
        &self,
        call: &mut Call<'_>,
        first: TurnId,
    ) -> Result<Turn, Refusal> {
        let reached = self.visit(|history, visits| {
            let mut turn = history.turns.get(first).ok_or("a recorded turn is gone")?;
            loop {
                let next = match step(history, &self.rules, turn) {
                    _ if self.mode != Mode::Replay => break,
                    Step::Stay => break,
                    Step::Skip(next) => history.turns.get(next).ok_or("a recorded turn is gone")?,
                    Step::Stop(why) => return Err(why),
                };
                excuse_between(history, visits, turn, next);
                visits.claim(next.id(), next.at);
                call.path.push(next.id());
                if !std::mem::replace(&mut visits.has_skipped, true) {
                    self.session.warn(SKIPPING);
                }
                turn = next;
            }
            let has_failed = turn.answer.is_none() && turn.failure.is_some();
            let was_never_delivered = !turn.calls().is_empty() && turn.released.is_none();
            if turn.attempt != history.head.ledger.attempt && (has_failed || was_never_delivered) {
                visits.revived = Some(visits.revived.map_or(turn.at, |earlier| earlier.min(turn.at)));
            }
            Ok::<_, String>(turn.clone())
        });
        self.note_change();
        let turn = match reached {
            Ok(turn) => turn,
            Err(why) => return Err(self.diverge(why).await),
        };
        if self.visit(|history, visits| history.head.ledger.replaying && visits.has_caught_up()) {
            self.record_replaying(false).await?;
        }
        Ok(turn)
    }

    /// Lets the operator know whether the agent's exit could be the end of its work.
    pub(in crate::gateway) async fn record_replaying(&self, replaying: bool) -> Result<(), Refusal> {
        let plan = move |history: &History| {
            let is_news = history.head.ledger.replaying != replaying;
            (is_news.then(|| Record::Replaying(replaying).into()).into_iter().collect(), ())
        };
        Ok(self.session.decide("gateway".into(), plan).await?)
    }

    /// Stops the attempt before a `once` call is released on a branch that the agent did not take before, while
    /// the branch that it did take has acted already.
    pub(in crate::gateway) async fn stop_on_another_branch(&self) {
        let doubt = self.lasting_doubt(false, |history, visits| {
            let later =
                visits.unvisited.range(visits.revived?..).filter_map(|(_, id)| history.turns.get(*id));
            let is_once = |turn: &Turn, at| {
                self.rules.kind_of(history, turn.id(), turn.calls(), at) == Some(ToolKind::Once)
            };
            let mut released = later.filter(|turn| turn.released.is_some());
            released.any(|turn| (0..turn.calls().len()).any(|at| is_once(turn, at))).then_some(())
        });
        if doubt.await.is_some() {
            self.diverge(OTHER_BRANCH.into()).await;
        }
    }
}
