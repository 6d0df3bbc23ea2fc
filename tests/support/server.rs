//! Runs the example `service`, or its twin, on a free loopback port.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// Dropping it ends the process.
pub struct Server {
    pub process: Child,
    pub url: String,
    /// A process that is killed cannot remove its database.
    _files: TempDir,
}

impl Server {
    pub fn start(command: &mut Command, timeout_ms: &str) -> Self {
        let files = tempfile::tempdir().unwrap();
        command.args(["0", timeout_ms]).env("TMPDIR", files.path()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let url = line.trim().strip_prefix("listening on ").expect("the server starts").into();
        Self { process, url, _files: files }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
