//! Runs a child process under a watchdog.

use std::io::{Read, Seek};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// Far longer than any run takes on a loaded machine.
const WATCHDOG: Duration = Duration::from_secs(120);

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// The output of a run that has to succeed with nothing on standard error.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!((self.code, self.stderr.as_str()), (Some(0), ""));
        self.stdout
    }
}

pub fn finish(command: &mut Command) -> Finished {
    // Files, unlike pipes, never fill up while we wait.
    let [out, err] = [(); 2].map(|()| tempfile::tempfile().unwrap());
    command.stdout(out.try_clone().unwrap());
    command.stderr(err.try_clone().unwrap());
    let code = wait(command.spawn().unwrap());
    let [stdout, stderr] = [out, err].map(|mut file| {
        let mut text = String::new();
        file.rewind().unwrap();
        file.read_to_string(&mut text).unwrap();
        text
    });
    Finished { code, stdout, stderr }
}

/// A command that runs `program` with at most `limit` open file descriptors.
#[allow(dead_code, reason = "not every test binary that includes this file needs it")]
pub fn limit_descriptors(program: &std::path::Path, limit: usize) -> Command {
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!(r#"ulimit -n {limit} && exec "$0" "$@""#)).arg(program);
    command
}

/// The child's exit code.
pub fn wait(mut child: Child) -> Option<i32> {
    let start = Instant::now();
    loop {
        if let Some(status) = child.try_wait().unwrap() {
            return status.code();
        }
        if start.elapsed() > WATCHDOG {
            child.kill().unwrap();
            panic!("the process hangs");
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
