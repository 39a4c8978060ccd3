//! `agentrun test`: one unattended run with the crashes that a test has named, and a report for that test.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::Context;

use super::{KeyPattern, Options, run::Runner, script::Moment};
use crate::{local::LocalRunRequest, util::process};

pub async fn test(
    request: LocalRunRequest,
    options: Options,
    crashes: Vec<(Moment, KeyPattern)>,
    report: &Path,
) -> anyhow::Result<ExitCode> {
    let interrupted = process::termination()?;
    let cannot_write = || format!("cannot write --report {}", report.display());
    let mut file = BufWriter::new(File::create(report).with_context(cannot_write)?);
    let mut runner = Runner::new(request, options)?;
    let found = tokio::select! {
        found = runner.run_script(crashes) => found?,
        () = interrupted => return Ok(ExitCode::from(130)),
    };
    serde_json::to_writer(&mut file, &found).with_context(cannot_write)?;
    file.flush().with_context(cannot_write)?;
    Ok(ExitCode::SUCCESS)
}
