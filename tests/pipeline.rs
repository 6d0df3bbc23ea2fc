//! The `pipeline` example, run as a process. The system's `gzip` checks its output.

#![cfg(target_os = "linux")]

#[path = "support/example.rs"]
mod example;
#[path = "support/process.rs"]
#[allow(dead_code, reason = "the output is binary, so only some helpers apply")]
mod process;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

const BLOCK_SIZE: usize = 256 << 10;

fn build_command(parallelism: usize) -> Command {
    let mut command = Command::new(example::executable("pipeline"));
    command.env("TINES_PARALLELISM", parallelism.to_string()).stderr(Stdio::piped());
    command
}

/// Returns the exit code and standard error.
fn wait_for_exit(mut child: Child) -> (Option<i32>, String) {
    let (mut stderr, mut message) = (child.stderr.take().unwrap(), String::new());
    let code = process::wait(child);
    stderr.read_to_string(&mut message).unwrap();
    (code, message)
}

fn decompress(path: &Path) -> Vec<u8> {
    let output = Command::new("gzip").arg("-dc").arg(path).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Every block differs, so a block out of order changes the result.
fn generate_text(length: usize) -> Vec<u8> {
    (0..).flat_map(|line| format!("line {line}\n").into_bytes()).take(length).collect()
}

#[test]
fn gzip_restores_file_of_any_length() {
    let directory = tempfile::tempdir().unwrap();
    let [input_path, output_path] = ["input", "output.gz"].map(|name| directory.path().join(name));
    for (length, parallelism) in [(0, 2), (1, 1), (BLOCK_SIZE, 2), (6 * BLOCK_SIZE + 1, 8)] {
        let text = generate_text(length);
        fs::write(&input_path, &text).unwrap();
        let mut command = build_command(parallelism);
        command.arg(&input_path).stdout(File::create(&output_path).unwrap());
        assert_eq!(wait_for_exit(command.spawn().unwrap()), (Some(0), String::new()));
        assert!(decompress(&output_path) == text, "the text of length {length} changed");
    }
}

#[test]
fn gzip_restores_standard_input_that_arrives_in_pieces() {
    let (output, text) =
        (tempfile::NamedTempFile::new().unwrap(), generate_text(2 * BLOCK_SIZE + 7));
    let mut command = build_command(2);
    let mut child = command.stdin(Stdio::piped()).stdout(output.reopen().unwrap()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    text.chunks(1000).for_each(|piece| stdin.write_all(piece).unwrap());
    drop(stdin);
    assert_eq!(wait_for_exit(child), (Some(0), String::new()));
    assert!(decompress(output.path()) == text);
}

#[test]
fn unreadable_input_is_reported_with_its_path() {
    let directory = tempfile::tempdir().unwrap();
    for path in [directory.path().join("missing"), directory.path().to_owned()] {
        let run = process::finish(build_command(2).arg(&path));
        assert_eq!((run.code, run.stdout.as_str()), (Some(1), ""));
        assert!(run.stderr.contains(&format!("cannot read {}", path.display())), "{}", run.stderr);
    }
}

#[test]
fn full_disk_is_reported() {
    for input_path in ["/dev/null", "/dev/zero"] {
        let mut command = build_command(2);
        command.arg(input_path).stdout(File::options().write(true).open("/dev/full").unwrap());
        let (code, message) = wait_for_exit(command.spawn().unwrap());
        assert_eq!(code, Some(1));
        assert!(message.contains("cannot write the output: No space left"), "{message}");
    }
}

#[test]
fn closed_pipe_ends_endless_input_quietly() {
    let mut child = build_command(2).arg("/dev/zero").stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 2]).unwrap();
    assert_eq!(wait_for_exit(child), (Some(0), String::new()));
}

#[test]
fn extra_argument_prints_usage() {
    let run = process::finish(build_command(2).args(["a", "b"]));
    assert_eq!(run.code, Some(1));
    assert!(run.stderr.starts_with("usage: pipeline"), "{}", run.stderr);
}
