//! Resumes an agent that knows nothing of runs. `docs/gateway.md` numbers the rules that these files keep.
//!
//! The agent starts from the top, and a request that the journal has gets its recorded answer. Where that answer
//! only calls tools that have finished, the gateway moves on to the next recorded answer, so that they do not run
//! again. The agent's history then lacks those turns, and the gateway splices them into its later requests.

mod difference;
mod files;
mod matching;
mod own_resume;
pub(super) mod quotes;
mod skipping;
mod splicing;
mod waiting;
