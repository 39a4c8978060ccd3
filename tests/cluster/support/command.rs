//! Running other programs.

use std::{
    ffi::OsStr,
    io::{Seek, Write},
    process::{self, Child, ChildStdout, Stdio},
};

#[must_use]
pub struct Command(process::Command);

impl Command {
    /// The program runs in the root of the checkout.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = process::Command::new(program);
        command.current_dir(env!("CARGO_MANIFEST_DIR")).stdin(Stdio::null());
        Self(command)
    }

    /// Adds an argument for each word.
    pub fn words(mut self, words: &str) -> Self {
        self.0.args(words.split_whitespace());
        self
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn input(mut self, input: impl ToString) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.to_string().as_bytes()).unwrap();
        file.rewind().unwrap();
        self.0.stdin(file);
        self
    }

    /// Standard output, or an account of the failure.
    pub fn try_run(self) -> Result<String, String> {
        let description = format!("{:?}", self.0);
        self.finish().map_err(|said| format!("{description} failed: {said}"))
    }

    #[track_caller]
    pub fn run(self) -> String {
        match self.try_run() {
            Ok(output) => output,
            Err(failure) => panic!("{failure}"),
        }
    }

    /// What a program that has to fail says.
    #[track_caller]
    pub fn refusal(self) -> String {
        let description = format!("{:?}", self.0);
        match self.finish() {
            Ok(output) => panic!("{description} should have failed, and said: {output}"),
            Err(said) => said,
        }
    }

    /// Starts a server. The caller keeps its output open, as a write to a closed pipe would kill it.
    pub fn start(mut self) -> (Daemon, ChildStdout) {
        let started = self.0.stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut daemon = Daemon(started.unwrap_or_else(|error| panic!("{:?}: {error}", self.0)));
        let output = daemon.0.stdout.take().unwrap();
        (daemon, output)
    }

    fn finish(mut self) -> Result<String, String> {
        let output = self.0.output().map_err(|error| error.to_string())?;
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        if output.status.success() {
            return Ok(stdout);
        }
        Err(format!("{stdout}{}", String::from_utf8_lossy(&output.stderr)))
    }
}

/// A process that is killed when this is dropped.
pub struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
