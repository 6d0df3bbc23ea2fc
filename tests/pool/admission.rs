//! The number of threads that compute stays near the parallelism, and new tasks still start.
//!
//! A test that bounds the thread count runs in a process of its own. The pool reads the CPU usage
//! of the process, and replaces a thread that sleeps on an allocator lock that another test holds.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use tines::{Pool, block_on_managed, par};

use crate::common::*;

/// The ways to run one closure for each of many items.
#[derive(Clone, Copy, Debug)]
enum Driver {
    ParLoop,
    JoinAll,
    Tasks,
}

impl Driver {
    fn run_items(self, pool: &Pool, count: usize, item: impl Fn() + Clone + Send + Sync + 'static) {
        match self {
            Self::ParLoop => pool.install(|| par::for_each(0..count, |_| item())),
            Self::JoinAll => {
                drop(pool.block_on(tines::join_all((0..count).map(|_| async { item() }))))
            }
            Self::Tasks => {
                wait_all((0..count).map(|_| pool.spawn(with!(item => async move { item() }))));
            }
        }
    }
}

#[test]
fn threads_that_return_from_blocking_calls_do_not_all_compute_at_once() {
    run_isolated_cases([Driver::ParLoop, Driver::JoinAll, Driver::Tasks], |driver| {
        let (pool, computing, limit) = (build_pool(2), Gauge::new(), ThreadLimit::start(6));
        let read_and_compute = with!(computing => move || {
            block_on_managed(|| thread::sleep(Duration::from_millis(10)));
            let _computing = computing.enter();
            consume_cpu_time(Duration::from_millis(5));
        });
        driver.run_items(&pool, 100, read_and_compute);
        limit.assert_allows(computing.peak());
    });
}

#[test]
fn returning_thread_proceeds_while_every_running_task_needs_its_lock() {
    run_cases(pairs([None, Some(4)], ["spin", "sleep"]), |(max_spares, wait_kind)| {
        let settings = max_spares.into_iter().fold(builder(2), tines::Builder::max_spares);
        let (pool, mutex) = (settings.build().unwrap(), Arc::new(Mutex::new(0)));
        let (is_locked, contender_count) = (Flag::new(), Counter::new());
        let holder = pool.spawn(with!(mutex, is_locked, contender_count => async move {
            let mut guard = mutex.lock().unwrap();
            block_on_managed(|| {
                is_locked.set();
                wait_until(|| contender_count.get() >= 4);
            });
            // A thread that has used up its time slice may also wait at a fork.
            *guard += sync_tree(100, &|| compute_for(Duration::from_micros(200)));
        }));
        is_locked.sleep();
        let contend = || {
            with!(mutex, contender_count => async move {
                contender_count.increment();
                if wait_kind == "spin" {
                    spin_until(|| mutex.try_lock().is_ok());
                }
                *mutex.lock().unwrap() += 1;
            })
        };
        wait_all((0..8).map(|_| pool.spawn(contend())).chain([holder]));
        assert_eq!(*mutex.lock().unwrap(), 108);
    });
}

#[test]
fn thread_that_waits_for_a_compute_permit_proceeds_while_its_holder_needs_its_lock() {
    watchdog(|| {
        let (pool, mutex) = (build_pool(1), Arc::new(Mutex::new(())));
        let holder = async move {
            let (_guard, is_spinning) = (mutex.lock().unwrap(), Flag::new());
            let contender = tines::spawn_compute(with!(mutex, is_spinning => move || {
                is_spinning.set();
                // It never sleeps, so it keeps the only compute permit.
                while mutex.try_lock().is_err() {
                    std::hint::spin_loop();
                }
            }));
            is_spinning.block();
            (sync_tree(200, &|| consume_cpu_time(Duration::from_micros(500))), contender)
        };
        let (leaf_count, contender) = spawn_and_wait(&pool, holder);
        wait(contender).unwrap();
        assert_eq!(leaf_count, 200);
    });
}

#[test]
fn new_task_starts_beside_any_number_of_tasks_in_par_loops() {
    // More loops than threads could be added for at doubling intervals.
    const LOOP_COUNT: usize = 24;
    in_own_process(|| {
        let (pool, limit) = (build_pool(2), ThreadLimit::start(4));
        let (started, computing, stop) = (Counter::new(), Gauge::new(), Flag::new());
        let _stop = OnDrop::new(|| stop.set());
        let run_loops = || {
            with!(started, computing, stop => async move {
                started.increment();
                while !stop.is_set() {
                    par::for_each(0..200, |_| {
                        let _computing = computing.enter();
                        compute_for(Duration::from_micros(50));
                    });
                }
            })
        };
        let loops: Vec<_> = (0..LOOP_COUNT).map(|_| pool.spawn(run_loops())).collect();
        wait_until(|| started.get() == LOOP_COUNT);
        for index in 0..20 {
            assert_eq!(spawn_and_wait(&pool, async move { index }), index);
        }
        stop.set();
        wait_all(loops);
        limit.assert_allows(computing.peak());
    });
}

#[test]
fn new_task_starts_beside_tasks_that_never_return_pending() {
    run_isolated_cases([4, 5], |task_count| {
        let (threads, limit) = (Threads::new(), ThreadLimit::start(4));
        let pool = threads.watch(builder(2)).build().unwrap();
        let release = occupy_workers(&pool, task_count);
        assert_eq!(spawn_and_wait(&pool, async { 7 }), 7);
        release.set();
        limit.assert_allows(threads.get_peak_worker_count());
    });
}

/// Runs `work` on a default pool of 2, and checks that it had about `base_count` threads at most.
#[track_caller]
fn assert_thread_count(base_count: usize, work: impl FnOnce(&Pool)) {
    let (threads, limit) = (Threads::new(), ThreadLimit::start(base_count));
    work(&threads.watch(builder(2)).build().unwrap());
    limit.assert_allows(threads.get_peak_worker_count());
}

#[test]
fn long_polls_add_few_threads() {
    in_own_process(|| {
        let compute = || compute_for(Duration::from_millis(200));
        assert_thread_count(4, |pool| Driver::Tasks.run_items(pool, 40, compute));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn waiting_for_a_rayon_pool_adds_few_threads() {
    in_own_process(|| {
        let rayon = Arc::new(rayon::ThreadPoolBuilder::new().build().unwrap());
        let call_rayon = move || {
            rayon.broadcast(|_| consume_cpu_time(Duration::from_millis(3)));
        };
        for driver in [Driver::Tasks, Driver::ParLoop] {
            println!("case {driver:?}");
            assert_thread_count(8, |pool| driver.run_items(pool, 200, call_rayon.clone()));
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn contended_mutex_in_a_par_loop_adds_few_threads() {
    in_own_process(|| {
        let mutex = Arc::new(Mutex::new(()));
        let compute_under_lock = move || {
            let _guard = mutex.lock().unwrap();
            consume_cpu_time(Duration::from_millis(2));
        };
        assert_thread_count(8, |pool| Driver::ParLoop.run_items(pool, 400, compute_under_lock));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn par_loop_runs_few_subprocesses_at_once() {
    in_own_process(|| {
        let (running, limit) = (Gauge::new(), ThreadLimit::start(4));
        let run_subprocess = with!(running => move || {
            let _running = running.enter();
            let script = "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done";
            assert!(std::process::Command::new("sh").args(["-c", script]).status().unwrap().success());
        });
        Driver::ParLoop.run_items(&build_pool(2), 40, run_subprocess);
        limit.assert_allows(running.peak());
    });
}

#[test]
fn try_map_over_trivial_items_adds_few_threads() {
    const ITEM_COUNT: usize = if cfg!(debug_assertions) { 200_000 } else { 1_000_000 };
    in_own_process(|| {
        assert_thread_count(4, |pool| {
            let outputs = tines::try_map(0..ITEM_COUNT, 256, async |index| Ok::<_, ()>(index));
            assert!(spawn_and_wait(pool, outputs).unwrap().into_iter().eq(0..ITEM_COUNT));
        });
    });
}

#[test]
fn tasks_that_wait_for_timers_add_few_threads() {
    const TASK_COUNT: usize = 100_000;
    in_own_process(|| {
        assert_thread_count(4, |pool| {
            let waiting = Counter::new();
            for _ in 0..TASK_COUNT {
                pool.spawn(with!(waiting => async move {
                    waiting.increment();
                    async_io::Timer::after(10 * TEST_TIMEOUT).await;
                }));
            }
            wait_until(|| waiting.get() == TASK_COUNT);
            assert_eq!(pool.metrics().live_tasks, TASK_COUNT);
        });
    });
}

#[test]
fn tasks_that_run_long_trees_synchronously_do_not_all_compute_at_once() {
    run_isolated_cases(pairs([1, 2], JoinKind::BOTH), |(parallelism, join_kind)| {
        let (computing, limit) = (Gauge::new(), ThreadLimit::start(2 * parallelism));
        let run_tree = with!(computing => move || {
            let leaf = || {
                let _computing = computing.enter();
                consume_cpu_time(Duration::from_micros(500));
            };
            assert_eq!(tines::block_on(join_kind.tree(32, &leaf)), 32);
        });
        Driver::Tasks.run_items(&build_pool(parallelism), 24, run_tree);
        limit.assert_allows(computing.peak());
    });
}
