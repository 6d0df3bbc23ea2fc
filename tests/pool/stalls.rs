//! The monitor notices a worker that is stuck in one poll, compensates and reports it.

use std::panic::Location;
use std::time::{Duration, Instant};

use tines::{JoinHandle, Pool};

use crate::common::*;

#[test]
#[cfg(target_os = "linux")]
fn tasks_that_block_unannounced_are_compensated() {
    run_cases(PARALLELISMS, |n| {
        // More than the short-work threads could cover.
        let stuck = 3 * n;
        let (pool, asleep, release) = (build_pool(n), Counter::new(), Flag::new());
        let sleeper = || {
            with!(asleep, release => async move {
                asleep.increment();
                release.sleep();
            })
        };
        let sleepers: Vec<_> = (0..stuck).map(|_| pool.spawn(sleeper())).collect();
        wait_until(|| asleep.get() == stuck);
        assert_eq!(spawn_and_wait(&pool, async { 7 }), 7);
        let meeting = SpinBarrier::new(n);
        wait_all((0..n).map(|_| pool.spawn_compute(with!(meeting => move || meeting.wait()))));
        release.set();
        wait_all(sleepers);
        wait_until(|| pool.metrics().blocked == 0);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn sleeps_locks_and_reads_are_all_noticed() {
    use std::io::Read;
    use std::sync::{Arc, Mutex};

    run_cases(["sleep", "lock", "read"], |call| {
        let (pool, stuck, released) = (build_pool(2), Counter::new(), Flag::new());
        let (mutex, (reader, writer)) = (Arc::new(Mutex::new(())), std::io::pipe().unwrap());
        let held = mutex.lock().unwrap();
        for _ in 0..6 {
            let mut reader = reader.try_clone().unwrap();
            drop(pool.spawn(with!(stuck, released, mutex => async move {
                stuck.increment();
                match call {
                    "lock" => drop(mutex.lock()),
                    "read" => drop(reader.read(&mut [0])),
                    _ => {
                        while !released.is_set() {
                            std::thread::sleep(NEGATIVE_CHECK_DELAY);
                        }
                    }
                }
            })));
        }
        let _release = OnDrop::new(|| drop((released.set(), held, writer)));
        wait_until(|| stuck.get() == 6 && pool.metrics().blocked == 6);
        assert_eq!(spawn_and_wait(&pool, async { 7 }), 7);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn an_outside_caller_that_blocks_unannounced_is_compensated() {
    watchdog(|| {
        build_pool(1).block_on(async {
            let ran = Flag::new();
            drop(tines::spawn(with!(ran => async move { ran.set() })));
            ran.sleep();
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
pub fn the_pending_forks_of_an_unannounced_blocker_are_run() {
    run_cases(pairs(PARALLELISMS, JoinKind::BOTH), |(n, join_kind)| {
        spawn_and_wait(&build_pool(n), async move {
            let barrier = std::sync::Barrier::new(12);
            join_kind.tree(12, &|| _ = barrier.wait()).await
        });
    });
}

#[test]
fn forks_of_long_polls_add_few_threads() {
    run_isolated_cases(PARALLELISMS, |n| {
        let (pool, computing, limit) = (build_pool(n), Gauge::new(), ThreadLimit::start(2 * n));
        let end = Instant::now() + Duration::from_millis(300);
        let compute = with!(computing => move || {
            let _computing = computing.enter();
            compute_for(end.saturating_duration_since(Instant::now()));
        });
        let run_tree = || with!(compute => async move { sync_tree(4, &compute) });
        wait_all((0..4 * n + 8).map(|_| pool.spawn(run_tree())));
        limit.assert_allows(computing.peak());
    });
}

#[derive(Clone, Debug)]
struct Report {
    thread: String,
    duration: Duration,
    spawned_at: &'static Location<'static>,
    is_asleep: bool,
    text: String,
}

fn pool_with_stall_log() -> (Pool, Log<Report>) {
    let reports = Log::new();
    let settings = builder(2).on_stall(with!(reports => move |stall| {
        reports.push(Report {
            thread: stall.thread_name().to_owned(),
            duration: stall.duration(),
            spawned_at: stall.spawned_at(),
            is_asleep: stall.is_asleep(),
            text: stall.to_string(),
        });
    }));
    (settings.build().unwrap(), reports)
}

/// Stalls a task in `stall` until it is reported, and checks what every report has to say.
fn get_first_report(stall: fn(&Flag)) -> Report {
    let ((pool, reports), release) = (pool_with_stall_log(), Flag::new());
    let stuck = with!(release => async move {
        stall(&release);
        thread_name()
    });
    let start = Instant::now();
    let (task, line): (JoinHandle<_>, _) = (pool.spawn(stuck), line!());
    wait_until(|| !reports.entries().is_empty());
    release.set();

    let report = reports.entries().remove(0);
    assert_eq!(report.thread, wait(task).unwrap());
    assert_eq!((report.spawned_at.file(), report.spawned_at.line()), (file!(), line));
    assert!(Duration::ZERO < report.duration && report.duration <= start.elapsed());
    assert!(report.text.contains(&report.thread) && report.text.contains(file!()), "{report:?}");
    assert!(pool.metrics().stalls > 0);
    report
}

#[test]
#[cfg(target_os = "linux")]
fn on_stall_reports_a_sleeping_task() {
    assert!(watchdog(|| get_first_report(Flag::sleep)).is_asleep);
}

#[test]
fn on_stall_reports_a_computing_task() {
    assert!(!watchdog(|| get_first_report(Flag::spin)).is_asleep);
}

#[test]
fn on_stall_ignores_announced_blocking_and_spawn_compute() {
    watchdog(|| {
        let ((pool, reports), release) = (pool_with_stall_log(), Flag::new());
        let tasks = [
            pool.spawn(with!(release => async move { release.block() })),
            pool.spawn(with!(release => async move { tines::block_on(release.suspend()) })),
            pool.spawn(tines::run_blocking(with!(release => move || release.sleep()))),
            pool.spawn_blocking(with!(release => move || release.sleep())),
            pool.spawn_compute(with!(release => move || release.spin())),
        ];
        std::thread::sleep(15 * NEGATIVE_CHECK_DELAY);
        release.set();
        wait_all(tasks);
        assert!(reports.entries().is_empty(), "{:?}", reports.entries());
    });
}

#[test]
fn the_monitor_survives_a_panic_in_on_stall() {
    watchdog(|| {
        let stalls = Counter::new();
        let on_stall = with!(stalls => move |_: &tines::Stall| {
            stalls.increment();
            panic_with_label("on_stall");
        });
        let pool = builder(1).on_stall(on_stall).panic_handler(drop).build().unwrap();
        for _ in 0..2 {
            let before = stalls.get();
            spawn_and_wait(
                &pool,
                with!(stalls => async move { spin_until(|| stalls.get() > before) }),
            );
        }
    });
}
