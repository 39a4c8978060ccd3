//! The decision function: from a run, what was observed and the time to one action and a status.
//!
//! It sees no client and no clock. Its caller carries out the action, notes the result in what was
//! observed, and asks again until told to rest. Every action is safe to repeat and leaves a trace
//! in the Lease, the journal or the pods, so the caller may die between any two.

mod action;
mod advice;
mod blocked;
mod child_run;
mod children;
mod context;
mod decide;
mod decisions;
mod deletion;
mod ending;
mod events;
mod family;
mod fork;
mod gate;
mod input;
mod messages;
mod notifications;
mod observed;
mod open_requests;
mod ownership;
mod parent;
mod past;
mod queue;
mod start;
mod status;
mod supervise;
mod view;

pub use action::Action;
pub use advice::without_commands;
pub use child_run::child_run;
pub use children::{children_need, children_to_start};
pub use decide::decide;
pub use events::{Event, events};
pub use family::{ChildView, ChildViews, Family, ParentOrder, ParentView};
pub use input::input_matters;
pub use notifications::notifications;
pub use observed::*;
pub use past::past_status;
pub use view::is_blocked;

pub use crate::deprecated::plan::*;
