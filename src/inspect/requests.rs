//! What a run is waiting to be told, whole.

use serde::Serialize;

use super::{
    details::{Details, Showing},
    reader::Reader,
    sources::Found,
};
use crate::{
    journal::{Request, RequestKind},
    util::text,
};

/// A pending request. `request -o json` prints these, so fields may be added and none may change.
#[derive(Serialize)]
pub struct Asked {
    pub id: String,
    pub kind: RequestKind,
    pub key: String,
    pub subject: Option<String>,
    pub details: Option<String>,
    pub sensitive: bool,
    /// For a request about an effect: what is known of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Details>,
}

impl Reader {
    /// The requests that need a person. Only an effect in doubt outlasts the run.
    pub fn pending(&self) -> impl Iterator<Item = &Request> {
        let ledger = &self.history.head.ledger;
        ledger.pending.iter().filter(|request| match request.kind {
            RequestKind::Sleep | RequestKind::Children => false,
            kind => kind == RequestKind::UnknownEffect || !ledger.is_finished(),
        })
    }

    pub async fn asked(&self, request: &Request, showing: Showing) -> anyhow::Result<Asked> {
        let mut found = Found::default();
        self.add_request(&mut found, request, self.entry_count())?;
        let found = self.read_found(found, showing).await?;
        let text_of =
            |name: &str| found.parts.iter().find(|part| part.name == name).and_then(|part| part.text.clone());
        Ok(Asked {
            id: request.id.clone(),
            kind: request.kind,
            key: text::printable(&request.key),
            subject: text_of("subject").or(request.subject.as_deref().map(text::printable)),
            details: text_of("details"),
            sensitive: self.history.is_sensitive(request)
                || (request.kind.is_about_an_effect() && self.is_sensitive()),
            effect: request.kind.is_about_an_effect().then_some(found),
        })
    }
}
