//! `tines::time`.

use std::future::pending;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::StreamExt;
use tines::time::{MissedTickBehavior, interval, interval_at, sleep, sleep_until, timeout};

use crate::common::*;

const BRIEF: Duration = Duration::from_millis(3);

#[test]
fn sleeps_are_never_early_and_hold_no_thread() {
    run_cases(PARALLELISMS, |parallelism| {
        let pool = pool_without_spares(parallelism);
        let endless: Vec<_> = (0..100).map(|_| pool.spawn(sleep(TEST_TIMEOUT * 2))).collect();
        let start = Instant::now();
        spawn_and_wait(&pool, sleep(BRIEF));
        assert!(start.elapsed() >= BRIEF);
        spawn_and_wait(&pool, sleep_until(start + 3 * BRIEF));
        assert!(start.elapsed() >= 3 * BRIEF && !endless.iter().any(|task| task.is_finished()));
    });
}

#[test]
fn a_sleep_that_is_over_stays_ready() {
    let mut nap = pin!(sleep(Duration::ZERO));
    assert!(poll_once(nap.as_mut()).is_ready() && poll_once(nap).is_ready());
}

#[test]
fn a_sleep_ends_at_the_deadline_that_it_was_reset_to() {
    run_cases([Duration::ZERO, BRIEF, TEST_TIMEOUT * 2, Duration::MAX], |first| {
        let mut nap = sleep(first);
        let _ = poll_once(std::pin::Pin::new(&mut nap));
        let deadline = Instant::now() + 3 * BRIEF;
        nap.reset(deadline);
        wait(nap);
        assert!(Instant::now() >= deadline);
    });
}

#[test]
fn the_longest_duration_means_never() {
    assert!(poll_once(pin!(sleep(Duration::MAX))).is_pending());
    assert!(poll_once(pin!(async { interval(Duration::MAX).tick().await })).is_pending());
    assert_eq!(watchdog(|| wait(timeout(Duration::MAX, sleep(BRIEF)))), Ok(()));
}

#[test]
fn a_timeout_gives_a_ready_output_or_else_an_error() {
    watchdog(|| {
        assert_eq!(wait(timeout(Duration::ZERO, async { 1 })), Ok(1));
        let error = std::io::Error::from(wait(timeout(BRIEF, pending::<()>())).unwrap_err());
        assert_eq!(error.kind(), std::io::ErrorKind::TimedOut);
    });
}

#[test]
fn a_timeout_stops_an_endless_tree() {
    each_pool(|pool| {
        assert!(spawn_and_wait(&pool, timeout(BRIEF, async_tree(1 << 60, &|| ()))).is_err());
    });
}

#[test]
fn an_interval_keeps_its_beat_when_ticks_are_missed() {
    watchdog(|| {
        let start = Instant::now();
        let mut ticks = interval(BRIEF);
        let first = wait(ticks.tick());
        assert!(first >= start + BRIEF);
        std::thread::sleep(3 * BRIEF);
        let rest: Vec<_> = wait(ticks.take(5).collect());
        assert_eq!(rest, [1, 2, 3, 4, 5].map(|beat| first + beat * BRIEF));
        assert!(Instant::now() >= rest[4]);
    });
}

#[test]
#[should_panic = "longer than zero"]
fn an_interval_of_zero_is_refused() {
    drop(interval(Duration::ZERO));
}

#[test]
fn reset_to_an_earlier_deadline_wakes_the_registered_waker() {
    watchdog(|| {
        let mut timer = sleep(Duration::MAX);
        let mut is_reset = false;
        wait(std::future::poll_fn(|cx| {
            let polled = pin!(&mut timer).poll(cx);
            if !std::mem::replace(&mut is_reset, true) {
                assert!(!timer.is_elapsed());
                let deadline = Instant::now() + BRIEF;
                timer.reset(deadline);
                assert_eq!(timer.deadline(), deadline);
            }
            polled
        }));
        assert!(timer.is_elapsed());
    });
}

#[test]
fn missed_tick_behavior_sets_the_deadline_after_a_missed_tick() {
    use MissedTickBehavior::{Burst, Delay, Skip};
    run_cases([Burst, Delay, Skip], |behavior| {
        let before = Instant::now();
        let start = before - 10 * BRIEF;
        let mut ticks = interval_at(start, BRIEF);
        ticks.set_missed_tick_behavior(behavior);
        assert_eq!((ticks.missed_tick_behavior(), ticks.period()), (behavior, BRIEF));
        assert_eq!(wait(ticks.tick()), start);
        let second = wait(ticks.tick());
        match behavior {
            Burst => assert_eq!(second, start + BRIEF),
            Delay => assert!(second >= before + BRIEF),
            Skip => assert!(
                second > before && (second - start).as_nanos().is_multiple_of(BRIEF.as_nanos())
            ),
        }
    });
}

#[test]
fn interval_reset_discards_overdue_ticks() {
    watchdog(|| {
        let before = Instant::now();
        let mut ticks = interval_at(before - 10 * BRIEF, BRIEF);
        ticks.reset();
        assert!(wait(ticks.tick()) >= before + BRIEF);
        ticks.reset_after(Duration::MAX);
        assert!(poll_once(pin!(ticks.tick())).is_pending());
        ticks.reset_immediately();
        assert!(wait(ticks.tick()) <= Instant::now());
    });
}

#[test]
fn loops_over_ready_timers_and_join_sets_can_be_aborted() {
    run_cases(0..3, |source| {
        let (pool, started) = (pool_without_spares(1), Flag::new());
        let start = started.clone();
        let task = pool.spawn(async move {
            let mut ticks = interval(Duration::from_nanos(1));
            start.set();
            loop {
                match source {
                    0 => _ = ticks.tick().await,
                    1 => sleep(Duration::ZERO).await,
                    _ => drop(tines::JoinSet::<()>::new().join_next().await),
                }
            }
        });
        started.sleep();
        assert_eq!(spawn_and_wait(&pool, async { 1 }), 1);
        task.abort();
        assert!(wait(task).unwrap_err().is_cancelled());
    });
}
