//! The providers' APIs as they are on the wire. Each API has a [`Dialect`], and the rest is shared.

mod answer;
mod chat;
mod dialect;
mod embeddings;
pub mod json;
pub mod lines;
mod messages;
mod request;
mod responses;
mod select;
mod sse;

pub use answer::{Answer, Assembly, LONGEST_NAME};
pub use dialect::{Flow, Role, Tokens};
pub use request::{ItemCache, Request, UnitKind, stored_ids_in};
pub use select::dialect_of;
pub use sse::EventSplitter;
