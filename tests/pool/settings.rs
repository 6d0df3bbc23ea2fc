//! The builder's settings take effect, and bad ones are explained.

use std::hint::black_box;
use std::thread;

use tines::{Builder, Handle, Pool};

use crate::common::*;

const VARIABLE: &str = "TINES_PARALLELISM";

#[track_caller]
fn assert_mentions(text: &str, parts: [&str; 3]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}

fn error_of(builder: Builder) -> String {
    builder.build().map(drop).unwrap_err().to_string()
}

#[test]
fn a_setting_out_of_range_is_named_with_its_value_and_range() {
    for value in [0, 32768, usize::MAX] {
        assert_mentions(
            &error_of(builder(value)),
            ["parallelism", &value.to_string(), "1..=32767"],
        );
    }
    for value in [32768, usize::MAX] {
        let error = error_of(builder(1).max_spares(value));
        assert_mentions(&error, ["max_spares", &value.to_string(), "0..=32767"]);
    }
}

#[test]
fn the_ends_of_each_range_work() {
    run_cases(pairs([1, 32767], [0, 32767]), |(n, spares)| {
        let pool = builder(n).max_spares(spares).build().unwrap();
        assert_eq!(spawn_and_wait(&pool, async { Handle::current().parallelism() }), n);
    });
}

#[test]
fn the_variable_sets_the_default_parallelism() {
    const CASES: [(&str, Option<usize>); 5] =
        [("3", Some(3)), (" 5 ", Some(5)), ("1", Some(1)), ("", None), ("  ", None)];
    let environments = CASES.map(|(value, _)| [(VARIABLE, value)]);
    in_own_process_with(&environments.each_ref().map(|one| &one[..]), |case| {
        let expected = CASES[case].1.unwrap_or(thread::available_parallelism().unwrap().get());
        assert_eq!(Pool::builder().build().unwrap().parallelism(), expected);
        assert_eq!(Handle::global().parallelism(), expected);
        assert_eq!(build_pool(7).parallelism(), 7);
    });
}

#[test]
fn a_bad_variable_fails_build_and_panics_an_implicit_start() {
    const VALUES: [&str; 6] = ["0", "32768", "-1", "many", "2.5", "99999999999999999999999"];
    let environments = VALUES.map(|value| [(VARIABLE, value)]);
    in_own_process_with(&environments.each_ref().map(|one| &one[..]), |case| {
        let error = error_of(Pool::builder());
        assert_mentions(&error, [VARIABLE, VALUES[case], "1..=32767"]);
        for _ in 0..2 {
            let message = panic_of(|| tines::spawn(async {})).downcast::<String>().unwrap();
            assert!(message.contains(&error), "{message}");
        }
        // An explicit setting does not consult the variable.
        builder(3).build_global().unwrap();
        assert_eq!(tines::block_on(async { Handle::current().parallelism() }), 3);
    });
}

#[test]
fn threads_are_numbered_after_the_pools_name() {
    run_cases([None, Some("io")], |name| {
        let names = Log::new();
        let settings =
            builder(2).max_spares(0).thread_spawner(with!(names => move |thread, body| {
                let thread = thread.spawn(body)?;
                names.push(thread.thread().name().unwrap().to_owned());
                Ok(thread)
            }));
        let pool = name.into_iter().fold(settings, Builder::thread_name).build().unwrap();
        occupy_workers(&pool, 2).set();
        drop(pool);
        let mut names = names.entries();
        names.sort();
        let name = name.unwrap_or("tines");
        assert_eq!(names, ["0", "1", "monitor"].map(|suffix| format!("{name}-{suffix}")));
    });
}

#[test]
fn threads_get_the_stack_size_that_was_asked_for() {
    fn use_stack(mebibytes: usize) -> usize {
        let mut block = [1_u8; 1 << 20];
        black_box(&mut block);
        match mebibytes {
            1 => 1,
            _ => use_stack(mebibytes - 1) + usize::from(black_box(&block)[0]),
        }
    }
    in_own_process(|| {
        assert_eq!(spawn_and_wait(&build_pool(1), async { use_stack(6) }), 6);
        let roomy = builder(1).stack_size(32 << 20).build().unwrap();
        assert_eq!(spawn_and_wait(&roomy, async { use_stack(24) }), 24);
    });
}
