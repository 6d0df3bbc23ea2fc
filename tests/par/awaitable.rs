//! The awaitable forms give the serial result, borrow in spawned tasks, yield and can be stopped.

use std::hint::black_box;
use std::time::Duration;

use futures_lite::future::or;
use tines::{block_on, par};

use crate::common::{
    Counter, Flag, build_pool, each_pool, pool_without_spares, run_cases, spawn_and_wait, wait,
    watchdog,
};
use crate::support::{ForceSteal, LENGTHS, Ledger, fail, fails, on_each_pool, on_small_pools};

/// Never completes: a test that awaits it returns only if it yields.
fn run_endless_loop(started: &Flag) -> impl Future<Output = ()> + Send {
    par::for_each_async(0..u64::MAX, |n| {
        if black_box(n) == 0 {
            started.set();
        }
    })
}

#[test]
fn results_match_serial_code_and_borrow_in_spawned_task() {
    each_pool(|pool| {
        spawn_and_wait(&pool, async {
            for len in LENGTHS {
                let mut words: Vec<_> = (0..len).map(|n| n.to_string()).collect();
                let suffix = String::from("!");
                par::for_each_async(&mut words, |word| word.push_str(&suffix)).await;
                let text = par::reduce_async(
                    &words,
                    |part| part.map(|word| word.as_str()).collect::<String>(),
                    |a, b| a + &b,
                );
                assert_eq!(text.await, (0..len).map(|n| format!("{n}!")).collect::<String>());
                let all = par::collect_async(&words, |part| part.map(|word| &word[..])).await;
                assert_eq!(all, words);
                let some =
                    par::collect_async(words.iter(), |part| part.filter(|w| w.contains('7')));
                assert_eq!(some.await, Vec::from_iter(words.iter().filter(|w| w.contains('7'))));
                let check = par::try_for_each_async(par::enumerate(&words), |(index, word)| {
                    if index == 100 { Err(word) } else { Ok(()) }
                });
                assert_eq!(check.await.err(), words.get(100));
            }
        });
    });
}

#[test]
fn parts_run_in_parallel() {
    on_each_pool(|_| {
        let steal = ForceSteal::default();
        block_on(par::for_each_async(0..2, |_| steal.meet()));
    });
}

#[test]
fn nothing_runs_before_first_poll() {
    let ledger = Ledger::default();
    drop(par::for_each_async(ledger.items(10), |_| unreachable!()));
}

#[test]
fn other_tasks_run_during_loop_and_abort_stops_it() {
    watchdog(|| {
        let (pool, started) = (pool_without_spares(1), Flag::new());
        let task_started = started.clone();
        let task = pool.spawn(async move { run_endless_loop(&task_started).await });
        started.sleep();
        spawn_and_wait(&pool, async {});
        task.abort();
        assert!(wait(task).unwrap_err().is_cancelled());
    });
}

#[test]
fn async_io_timeout_stops_loop() {
    async fn run_with_timeout() {
        let timer = async { _ = async_io::Timer::after(Duration::from_millis(10)).await };
        or(run_endless_loop(&Flag::new()), timer).await;
    }
    run_cases([1, 2], |parallelism| {
        let pool = build_pool(parallelism);
        spawn_and_wait(&pool, run_with_timeout());
        pool.block_on(run_with_timeout());
    });
    watchdog(|| wait(run_with_timeout()));
}

#[test]
fn tokio_timeout_stops_loop_on_tokio_thread() {
    watchdog(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let (started, timeout) = (Flag::new(), Duration::from_millis(10));
        let result = runtime
            .block_on(async { tokio::time::timeout(timeout, run_endless_loop(&started)).await });
        assert!(result.is_err());
    });
}

#[test]
fn dropping_suspended_collect_drops_each_item_once() {
    on_small_pools(|| {
        let (ledger, call_count, started) = (Ledger::default(), Counter::new(), Flag::new());
        let collect = par::collect_async(0..20_000, |part| {
            part.map(|n| {
                started.set();
                call_count.increment();
                crate::common::compute_for(Duration::from_millis(1));
                ledger.item(n)
            })
        });
        block_on(or(async { drop(collect.await) }, started.suspend()));
        assert!((1..20_000).contains(&call_count.get()));
    });
}

#[test]
fn error_stops_endless_source() {
    on_small_pools(|| {
        let check =
            par::try_for_each_async(0..u64::MAX, |n| if n == 1000 { Err(n) } else { Ok(()) });
        assert_eq!(block_on(check), Err(1000));
    });
}

#[test]
fn panic_drops_each_input_and_output_once() {
    on_each_pool(|rng| {
        for len in LENGTHS.into_iter().skip(1) {
            let (ledger, failing_value) = (Ledger::default(), rng.usize(..len));
            let collect = par::collect_async(ledger.items(len), |part| {
                part.map(|item| if item.value == failing_value { fail() } else { item })
            });
            assert!(fails(|| block_on(collect)));
        }
    });
}
