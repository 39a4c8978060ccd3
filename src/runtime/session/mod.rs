//! The typed core of the runtime. `state` defines [`Session`], and each other file adds a group of calls.

mod begin_step;
mod checkpoints;
mod children;
mod describe;
mod end_step;
mod events;
mod lag;
mod model_calls;
mod results;
mod saving;
mod state;
mod step_pages;
mod values;
mod verdict;
mod waits;

pub(crate) use end_step::LARGEST_ERROR;
pub(crate) use model_calls::{plan_approval, plan_once};
pub use state::Session;
pub use values::ValueChanges;
