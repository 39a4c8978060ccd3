//! The web view's files and its HTTP API, which `web/openapi.yaml` describes.
//!
//! The plugin, local mode and the server each serve this with a [`Backend`] of their own, which reaches the
//! runs, and an [`Access`], which knows who is asking and what they may do.

mod app;
mod assets;
mod deciding;
mod events;
mod forking;
mod loopback;
mod problem;
mod readers;
mod reading;
mod routes;
mod runs;
mod schedules;
mod target;
mod workspace;

pub use app::{Access, App, Backend, Right, Schedules, Session, User};
pub use loopback::Loopback;
pub use problem::Problem;
pub use routes::serve;
pub use runs::Runs;
