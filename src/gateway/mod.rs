//! The model gateway: serves the providers' own APIs to an agent, and records each call in the journal.
//!
//! | Module | Job |
//! |---|---|
//! | `http`, `reply` | Take an agent's request, and answer it |
//! | `wire` | Reads and writes each API's requests, answers and streams. It knows nothing of runs |
//! | `call` | Takes one request through the steps below |
//! | `policy`, `mistakes` | Refuse what cannot be metered or belongs to another run, and mistyped limits |
//! | `resume`, `visits` | Knows a request again, skips finished tool calls, and puts them back into later requests |
//! | `admission`, `forward`, `relay`, `provider`, `no_reply`, `keep_alive`, `stand_in` | Call the provider within the budget |
//! | `record`, `release` | Commit a request and its answer, and decide whether the agent gets the tool calls |
//! | `tokens`, `span` | Tell those who follow the run, and its trace, of a call |
//! | `transcript` | Reads the conversation back from a journal |

mod admission;
mod call;
mod failure;
mod forward;
mod http;
mod keep_alive;
mod mistakes;
mod no_reply;
mod opening;
mod passthrough;
mod policy;
mod pricing;
mod provider;
mod record;
mod relay;
mod release;
mod reply;
mod resume;
mod rules;
mod span;
mod stand_in;
mod state;
mod tokens;
mod transcript;
mod visits;
pub(crate) mod wire;

pub use provider::{Key, NoReply, Provider, read_key};
pub use stand_in::{Pieces, STAND_IN, StandIn};
pub use state::{Gateway, Observer};
pub use transcript::Transcript;
