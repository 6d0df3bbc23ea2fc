//! The small examples, run as processes on inputs that suit a debug build.

#[path = "support/example.rs"]
mod example;
#[path = "support/process.rs"]
mod process;

use std::process::Command;

use process::{Finished, finish};

fn run(name: &str, argument: &str, threads: &str) -> Finished {
    let mut command = Command::new(example::executable(name));
    finish(command.arg(argument).env("TINES_PARALLELISM", threads))
}

/// Checks, on pools of several sizes, that the example's lines begin with `beginnings`.
fn assert_prints(name: &str, argument: &str, beginnings: &[&str]) -> [String; 3] {
    ["1", "2", "8"].map(|threads| {
        let output = run(name, argument, threads).success();
        assert_eq!(output.lines().count(), beginnings.len(), "{output}");
        for (line, beginning) in output.lines().zip(beginnings) {
            assert!(line.starts_with(beginning), "{output}");
        }
        output
    })
}

#[test]
fn sum_adds_the_digits_and_then_the_doubles() {
    let lines = [
        "sum of [3, 1, 4, 1, 5, 9, 2, 6] = 31",
        "sum of 1000000 doubles = 499999500000 in ",
        "on one thread = 499999500000 in ",
    ];
    assert_prints("sum", "1000000", &lines);
}

#[test]
fn fibonacci_runs_on_a_named_thread() {
    assert_prints("fibonacci", "22", &["started on fibonacci-", "fibonacci(22) = 17711 in "]);
}

#[test]
fn blocking_computes_the_same_beside_queries_and_loses_no_row() {
    let lines = [
        "alone: 9592 primes below 100000 in ",
        "beside queries: 9592 primes below 100000 in ",
        "8 clients wrote ",
        "spare threads: ",
    ];
    for output in assert_prints("blocking", "100000", &lines) {
        let words = output.lines().nth(2).unwrap().split(' ');
        let numbers: Vec<u64> = words.filter_map(|word| word.parse().ok()).collect();
        let [clients, written, stored] = numbers[..] else {
            panic!("{output}");
        };
        assert!(written >= clients && written == stored, "{output}");
    }
}

#[test]
fn mergesort_agrees_with_the_sort_of_std() {
    assert_prints("mergesort", "50001", &["merge sort of 50001 numbers in ", "std's sort "]);
}

#[test]
fn nqueens_counts_the_solutions_and_draws_one() {
    assert_prints("nqueens", "3", &["3 queens: 0 solutions in "]);
    let lines = [&["8 queens: 92 solutions in "][..], &[""; 8]].concat();
    for output in assert_prints("nqueens", "8", &lines) {
        let columns: Vec<_> =
            output.lines().skip(1).map(|row| row.find('Q').unwrap() / 2).collect();
        for (a, b) in (0..8).flat_map(|a| (0..a).map(move |b| (a, b))) {
            assert!(![0, a - b].contains(&columns[a].abs_diff(columns[b])), "{output}");
        }
    }
}

#[test]
fn a_bad_argument_is_an_error_that_names_it() {
    let cases = [
        ("sum", "many", "COUNT"),
        ("fibonacci", "94", "0 to 93"),
        ("blocking", "-1", "LIMIT"),
        ("mergesort", "-1", "COUNT"),
        ("nqueens", "0", "1 to 20"),
    ];
    for (name, argument, message) in cases {
        let run = run(name, argument, "2");
        assert_eq!((run.code, run.stdout.as_str()), (Some(1), ""));
        assert!(run.stderr.contains(message), "{}", run.stderr);
    }
}
