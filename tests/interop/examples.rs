//! The examples `fetch` and `timeline`, run as processes.

use std::process::Command;

use crate::example::executable;
use crate::process::finish;

#[test]
#[cfg(feature = "trace")]
fn timeline_writes_a_picture_and_a_trace() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("run.svg");
    let summary = finish(Command::new(executable("timeline")).arg(&path)).success();
    assert!(summary.contains("utilisation"), "{summary}");
    let paths = [path.clone(), path.with_extension("json")];
    let [svg, json] = paths.map(|path| std::fs::read_to_string(path).unwrap());
    assert!(roxmltree::Document::parse(&svg).unwrap().root_element().has_tag_name("svg"));
    assert!(serde_json::from_str::<serde_json::Value>(&json).unwrap()["traceEvents"].is_array());
}

#[test]
fn fetch_gets_every_answer_on_no_more_threads_than_slots() {
    for threads in [1, 2, 8] {
        let mut command = Command::new(executable("fetch"));
        let output =
            finish(command.arg("2000").env("TINES_PARALLELISM", threads.to_string())).success();
        assert!(output.starts_with("2000 of 2000 answers right"), "{output}");
        let used = output.trim().rsplit(' ').next().unwrap().parse().unwrap();
        assert!((1..=threads).contains(&used), "{output}");
    }
}

/// A connection takes two descriptors, so `connect` fails at one limit and `accept` at the other.
#[test]
#[cfg(target_os = "linux")]
fn fetch_continues_with_fewer_connections_after_emfile() {
    for limit in [32, 33] {
        let mut command = crate::process::limit_descriptors(&executable("fetch"), limit);
        let finished = finish(command.arg("200"));
        assert!(finished.stderr.starts_with("continuing with"), "{}", finished.stderr);
        assert!(finished.stdout.starts_with("200 of 200 answers right"), "{}", finished.stdout);
    }
}
