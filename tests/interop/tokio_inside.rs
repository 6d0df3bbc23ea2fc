//! The pool's code uses tokio's timers and sockets.

use std::cell::Cell;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Runtime};

use crate::common::*;
use crate::places::ExecutionSite;

/// The number of its threads tells one from another.
fn runtime(threads: usize) -> Runtime {
    runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build().unwrap()
}

fn runtime_threads() -> Option<usize> {
    runtime::Handle::try_current().ok().map(|runtime| runtime.metrics().num_workers())
}

/// Panics without a runtime.
async fn timer_and_socket() -> u8 {
    tokio::time::sleep(Duration::from_millis(1)).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let mut server = listener.accept().await.unwrap().0;
    let (sent, received) = tines::join(client.write_u8(42), server.read_u8()).await;
    sent.and(received).unwrap()
}

fn probe() -> u8 {
    tines::block_on(timer_and_socket())
}

/// Runs `test` on pools that are told of a runtime, and on pools that are used from inside one.
fn each_way(test: impl FnOnce(tines::Pool) + Clone + Send + 'static) {
    run_cases(pairs(PARALLELISMS, [true, false]), |(parallelism, is_told)| {
        let (runtime, builder) = (runtime(1), builder(parallelism));
        let (builder, _entered) = match is_told {
            true => (builder.tokio_handle(runtime.handle().clone()), None),
            false => (builder, Some(runtime.enter())),
        };
        test(builder.build().unwrap());
    });
}

#[test]
fn timers_and_sockets_work_in_every_kind_of_task() {
    each_way(|pool| {
        let grandchild = async { tines::spawn(timer_and_socket()).await.unwrap() };
        let tasks = [
            pool.spawn(timer_and_socket()),
            pool.spawn(grandchild),
            pool.spawn_compute(probe),
            pool.spawn_blocking(probe),
        ];
        assert_eq!(wait_all(tasks), [42; 4]);
    });
}

#[test]
fn timers_and_sockets_work_in_stolen_children() {
    each_way(|pool| {
        for place in ExecutionSite::ALL {
            assert_eq!(spawn_and_wait(&pool, place.run(probe)), 42, "{place:?}");
            assert_eq!(pool.block_on(place.run(probe)), 42, "{place:?}");
        }
    });
}

#[test]
fn timers_and_sockets_work_on_a_spare() {
    each_way(|pool| {
        let (release, workers) = (Flag::new(), Log::new());
        for _ in 0..pool.parallelism() {
            let (release, workers) = (release.clone(), workers.clone());
            pool.spawn(async move { (workers.push(thread_name()), release.block()) });
        }
        wait_until(|| workers.entries().len() == pool.parallelism());
        let (byte, thread) =
            spawn_and_wait(&pool, async { (timer_and_socket().await, thread_name()) });
        release.set();
        assert!(byte == 42 && !workers.entries().contains(&thread));
    });
}

#[test]
fn a_join_that_tokio_polls_takes_the_runtime_to_its_thief() {
    watchdog(|| {
        let stolen = Flag::new();
        let right = async || (stolen.set(), timer_and_socket().await).1;
        assert_eq!(runtime(1).block_on(tines::join(async || stolen.block(), right)).1, 42);
    });
}

#[test]
fn each_task_has_the_runtime_of_its_spawner_or_none() {
    each_pool(|pool| {
        let runtimes = [Some(runtime(1)), Some(runtime(2)), None];
        let tasks = (0..30).map(|number| {
            let _entered = runtimes[number % 3].as_ref().map(Runtime::enter);
            pool.spawn(async {
                tines::yield_now().await;
                runtime_threads()
            })
        });
        assert_eq!(wait_all(tasks), [Some(1), Some(2), None].repeat(10));
    });
}

#[test]
fn the_pools_own_runtime_goes_before_the_spawners() {
    watchdog(|| {
        let (own, spawners) = (runtime(1), runtime(2));
        let pool = builder(2).tokio_handle(own.handle().clone()).build().unwrap();
        let _entered = spawners.enter();
        assert_eq!(spawn_and_wait(&pool, async { runtime_threads() }), Some(1));
        assert_eq!((pool.install(runtime_threads), runtime_threads()), (Some(1), Some(2)));
    });
}

#[test]
fn a_cancelled_future_is_dropped_inside_its_runtime() {
    each_way(|pool| {
        let seen = Log::new();
        let log = seen.clone();
        let witness = OnDrop::new(move || log.push(runtime_threads()));
        let task = pool.spawn(async move { (std::future::pending::<()>().await, witness) });
        task.abort();
        assert!(wait(task).is_err());
        assert_eq!(seen.entries(), [Some(1)]);
    });
}

#[test]
fn the_pool_works_after_tokios_thread_local_is_gone() {
    type Farewell = OnDrop<Box<dyn FnOnce()>>;
    thread_local!(static LAST: Cell<Option<Farewell>> = const { Cell::new(None) });
    watchdog(|| {
        let runtime = runtime(1);
        let pool = builder(1).tokio_handle(runtime.handle().clone()).build().unwrap();
        let (handle, ran) = (pool.handle(), Flag::new());
        let (late, flag) = (handle.clone(), ran.clone());
        let thread = std::thread::spawn(move || {
            // Destructors run in reverse order of first use.
            LAST.set(Some(OnDrop::new(Box::new(move || late.install(|| flag.set())))));
            handle.install(runtime_threads)
        });
        assert_eq!((thread.join().unwrap(), ran.is_set()), (Some(1), true));
    });
}

#[test]
#[cfg_attr(tines_asan, ignore = "the forgotten guard leaks its runtime")]
fn a_task_that_leaks_a_runtime_guard_keeps_its_result_and_its_worker() {
    watchdog(|| {
        let reports = Counter::new();
        let report = reports.clone();
        let pool = builder(1).max_spares(0).panic_handler(move |_| _ = report.increment());
        let pool = pool.build().unwrap();
        let runtime = runtime(1);
        let _inside = runtime.enter();
        let leak = async {
            std::mem::forget(runtime::Handle::current().enter());
            1
        };
        assert_eq!(spawn_and_wait(&pool, leak), 1);
        assert_eq!(reports.get(), 1);
        assert_eq!(spawn_and_wait(&pool, async { 2 }), 2);
    });
}

#[test]
#[cfg_attr(tines_asan, ignore = "the forgotten guard leaks its runtime")]
fn pool_terminates_after_task_leaks_guard_of_pool_runtime() {
    watchdog(|| {
        let (runtime, report_count) = (runtime(1), Counter::new());
        let counter = report_count.clone();
        let handler = move |_| _ = counter.increment();
        let settings = builder(1).tokio_handle(runtime.handle().clone()).panic_handler(handler);
        let pool = settings.build().unwrap();
        spawn_and_wait(&pool, async { std::mem::forget(runtime::Handle::current().enter()) });
        drop(pool);
        assert_eq!(report_count.get(), 1);
    });
}
