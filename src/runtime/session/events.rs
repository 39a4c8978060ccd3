//! Publishing progress events.

use super::Session;
use crate::{
    journal::{Annotation, History, ProgressEvent},
    protocol::{CallError, EmptyReply, MAX_ITEMS_KEPT, PublishRequest, check_name},
    util::ambient::Id,
};

const LARGEST_EVENT: usize = 64 << 10;
const LARGEST_BATCH: usize = 1 << 20;
/// The limit on a run's events. A resume reads them with the rest of the journal.
const LARGEST_TOTAL: usize = 256 << 20;

impl Session {
    /// `id` is the call's id, if the agent may resend it.
    pub async fn publish_events(
        &self,
        request: PublishRequest,
        id: Option<Id>,
    ) -> Result<EmptyReply, CallError> {
        let _call = self.enter()?;
        let too_large = |what: &str| Err(CallError::TooLarge(format!("{what}; none was published")));
        if request.events.len() >= MAX_ITEMS_KEPT {
            return too_large(&format!("events has too many items; the limit is {}", MAX_ITEMS_KEPT - 1));
        }
        let (mut events, mut size) = (Vec::new(), 0);
        for event in request.events {
            check_name("an event's type", &event.kind)?;
            let data = event.data.unwrap_or_default();
            size += data.size();
            if data.size() > LARGEST_EVENT {
                return too_large(&format!(
                    "an event's data is over the limit of {} KiB",
                    LARGEST_EVENT >> 10
                ));
            } else if size > LARGEST_BATCH {
                return too_large(&format!(
                    "the events' data is over the limit of {} MiB",
                    LARGEST_BATCH >> 20
                ));
            }
            events.push(ProgressEvent { kind: event.kind, data: data.text().to_owned() });
        }
        self.note_sensitive(request.sensitive).await?;
        self.commit_events(events, id).await.map(|()| EmptyReply {})
    }

    /// Commits events, unless the call `id` has done so already.
    pub(crate) async fn commit_events(
        &self,
        events: Vec<ProgressEvent>,
        id: Option<Id>,
    ) -> Result<(), CallError> {
        let batch = Annotation { events, call: id, ..Annotation::default() };
        let plan = move |history: &History| {
            let is_done = batch.events.is_empty() || id.is_some_and(|id| history.calls.contains_key(&id));
            let fits = history.events_size + batch.events_size() <= LARGEST_TOTAL;
            ((fits && !is_done).then(|| batch.clone().into()).into_iter().collect(), fits || is_done)
        };
        // Batches do not depend on each other, so each has its own subject and they can share a slot.
        let subject = format!("events/{}", id.unwrap_or_else(|| self.writer.journal().ambient().random_id()));
        let limit = || format!("the run's events are over the limit of {} MiB", LARGEST_TOTAL >> 20);
        self.decide(subject, plan).await?.then_some(()).ok_or_else(|| CallError::TooLarge(limit()))
    }
}
