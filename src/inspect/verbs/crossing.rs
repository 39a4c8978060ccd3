//! Shows a person what a fork crosses, and asks whether to go on.

use super::tables::table;
use crate::{api::ForkFrom, inspect::reader::Reader, terminal, user_input::fork::ForkArgs};

/// Fails if the source cannot be forked like this. With `is_agreed`, the effects are only listed.
pub fn confirm_fork(source: &Reader, fork: &ForkArgs, is_agreed: bool) -> anyhow::Result<bool> {
    let (number, effects) = (fork.checkpoint, source.effects_since(fork.checkpoint)?);
    source.check_fork(fork)?;
    let repeats = |key: &str| fork.repeat.iter().any(|pattern| ForkFrom::names(pattern, key));
    let (again, staying): (Vec<_>, Vec<_>) =
        effects.iter().cloned().partition(|it| it.key.as_deref().is_some_and(repeats));
    let titles = [
        "These effects stay happened, and are replayed if the fork asks for them:",
        "These effects may happen again:",
    ];
    for (title, effects) in
        titles.into_iter().zip([staying, again]).filter(|(_, effects)| !effects.is_empty())
    {
        terminal::note(format!("{title}\n{}", table(&effects)).trim_end());
    }
    if effects.is_empty() {
        terminal::note(&format!("No effect has happened since checkpoint {number}."));
    }
    source.fork_warnings().iter().for_each(|warning| terminal::note(warning));
    Ok(is_agreed
        || effects.is_empty()
        || terminal::confirm(&format!("Fork at checkpoint {number}?"), "the fork crosses effects")?)
}
