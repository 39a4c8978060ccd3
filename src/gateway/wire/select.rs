//! The dialect of each API.

use super::{chat::Chat, dialect::Dialect, embeddings::Embeddings, messages::Messages, responses::Responses};
use crate::journal::ModelApi;

pub fn dialect_of(api: ModelApi) -> &'static dyn Dialect {
    match api {
        ModelApi::Chat => &Chat,
        ModelApi::Responses => &Responses,
        ModelApi::Embeddings => &Embeddings,
        ModelApi::Messages => &Messages,
    }
}
