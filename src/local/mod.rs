//! Local mode: the operator's decision function and the pod's runtime, over a child process.
//!
//! | On a cluster | Here |
//! |---|---|
//! | The AgentRun and its decisions | Files in the run's [`Folder`] |
//! | The Lease | A lock on that folder. The journal still fences whoever has another folder |
//! | A pod | A process group, and a runtime in this process |

mod asking;
mod attempt;
mod child;
mod deciding;
mod driver;
mod export;
mod folder;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod launch;

mod narration;
mod place;
mod prompt;
pub mod rehearse;
mod replay;
mod running;
mod script;
mod wish;

pub use deciding::decide;
pub use export::Export;
pub use folder::Folder;
pub use narration::describe;
pub use replay::{Replay, replay};
pub use running::{Options, run};
pub use wish::Wish;
