//! Runs long agent workflows on Kubernetes to their end. `docs/architecture.md` tells how.
//!
//! | Module | Job |
//! |---|---|
//! | [`api`] | The custom resources |
//! | [`store`] | Object storage with create-if-absent |
//! | [`journal`] | A run's append-only log in a store |
//! | [`plan`] | Pure: from a run and what was observed to the next action and status |
//! | [`enact`] | Carries out those of its actions that write the journal |
//! | [`lease`] | Holding and timing Leases |
//! | [`operator`] | Observes the cluster for `plan`, and carries out its actions |
//! | [`runtime`] | The sidecar: serves the agent and writes the journal |
//! | [`local`] | `plan` and `runtime` over a child process, with no cluster |
//! | [`workspace`] | Saves and restores an agent's files, as the agent's user |
//! | [`handoff`] | What the operator and the runtime tell each other; neither imports the other |
//! | [`cli`] | The command line, and the verbs that agents call |
//! | [`plugin`] | `kubectl agentrun`, and the server of its web view |

mod access;
pub mod ambient;
mod answer;
pub mod api;
mod blocking;
mod buffer;
pub mod cli;
pub mod enact;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
pub mod handoff;
pub mod journal;
mod json_text;
mod k8s;
pub mod latency;
pub mod lease;
pub mod local;
mod manifest;
pub mod operator;
pub mod plan;
pub mod plugin;
mod process;
pub mod runtime;
pub mod store;
mod text;
mod turns;
pub mod workspace;
