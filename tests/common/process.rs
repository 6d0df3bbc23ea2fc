//! Child processes, for tests that touch process-wide state or could overflow a stack.
//!
//! That includes the global pool in `tests/pool`. Its threads never end, and that suite starts so
//! many others that thread ids wrap. LeakSanitizer skips the stack of a thread whose id it has seen
//! before, and reports what it holds.

use std::env;
use std::fmt::Debug;
use std::process::Command;

use super::{thread_name, watchdog};

/// Set in the child, to the index of the environment that it was started with.
const CHILD: &str = "TINES_TEST_CHILD";

/// Runs `test` alone in a new process.
pub fn in_own_process(test: impl FnOnce() + Send + 'static) {
    in_own_process_with(&[&[]], |_| test());
}

/// Runs `test` on each case, alone in a new process and under its own watchdog.
pub fn run_isolated_cases<C: Debug + Send + 'static>(
    cases: impl IntoIterator<Item = C>,
    test: impl FnOnce(C) + Send + 'static,
) {
    let mut cases = Vec::from_iter(cases);
    in_own_process_with(&vec![&[][..]; cases.len()], move |index| {
        let case = cases.swap_remove(index);
        println!("case {case:?}");
        test(case);
    });
}

/// Starts the calling test again once per environment, and there runs `test` with that
/// environment's index. Returns what each child wrote to standard error.
///
/// A test may call this only once, and from its own thread, which bears its name.
pub fn in_own_process_with(
    environments: &[&[(&str, &str)]],
    test: impl FnOnce(usize) + Send + 'static,
) -> Vec<String> {
    if let Ok(index) = env::var(CHILD) {
        watchdog(move || test(index.parse().unwrap()));
        return Vec::new();
    }
    let run_child = |(index, environment): (usize, &&[(&str, &str)])| {
        let output = Command::new(env::current_exe().unwrap())
            .args([&thread_name(), "--exact", "--nocapture", "--include-ignored"])
            .env_remove("TINES_PARALLELISM")
            .env(CHILD, index.to_string())
            .envs(environment.iter().copied())
            .output()
            .unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && stdout.contains(" 1 passed"),
            "the child with {environment:?} ended with {}\n{stdout}\n{stderr}",
            output.status
        );
        stderr.into_owned()
    };
    environments.iter().enumerate().map(run_child).collect()
}
