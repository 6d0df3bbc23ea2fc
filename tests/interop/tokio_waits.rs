//! tokio's cooperative budget, its deferred wakes and its rules on blocking.

use std::future::pending;
use std::sync::{Arc, mpsc as std_mpsc};
use std::time::Duration;

use tines::{block_on, block_on_managed, join};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::task::LocalSet;

use crate::common::*;

/// More operations than tokio's budget of 128 allows in one poll.
const MESSAGE_COUNT: usize = 200;

/// Where tokio can poll a future.
#[derive(Clone, Copy, Debug)]
enum TokioSite {
    Worker,
    MainThread,
    LocalSetTask,
    LocalSetBody,
    CurrentThreadTask,
    CurrentThreadBody,
}

impl TokioSite {
    const ALL: [Self; 6] = [
        Self::Worker,
        Self::MainThread,
        Self::LocalSetTask,
        Self::LocalSetBody,
        Self::CurrentThreadTask,
        Self::CurrentThreadBody,
    ];

    fn run<T: Send + 'static>(self, future: impl Future<Output = T> + Send + 'static) -> T {
        let runtime = match self {
            Self::CurrentThreadTask | Self::CurrentThreadBody => {
                Builder::new_current_thread().enable_all().build().unwrap()
            }
            _ => build_runtime(),
        };
        let local_set = LocalSet::new();
        match self {
            Self::Worker | Self::CurrentThreadTask => {
                runtime.block_on(runtime.spawn(future)).unwrap()
            }
            Self::MainThread | Self::CurrentThreadBody => runtime.block_on(future),
            Self::LocalSetTask => {
                local_set.block_on(&runtime, local_set.spawn_local(future)).unwrap()
            }
            Self::LocalSetBody => local_set.block_on(&runtime, future),
        }
    }
}

/// With one worker, a blocked worker stops every other task.
fn build_runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

async fn receive_ready_messages() -> usize {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    (0..MESSAGE_COUNT).for_each(|_| sender.send(()).unwrap());
    drop(sender);
    let mut count = 0;
    while receiver.recv().await.is_some() {
        count += 1;
    }
    count
}

/// Never returns `Pending` unless it has a budget.
async fn drain_endless_backlog(started: Flag) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    started.set();
    loop {
        sender.send(()).unwrap();
        receiver.recv().await;
    }
}

async fn yield_to_tokio() -> usize {
    for _ in 0..3 {
        tokio::task::yield_now().await;
    }
    MESSAGE_COUNT
}

/// Checks that each way of waiting completes `create_future`, which returns `MESSAGE_COUNT`.
fn check_nested_waits<F: Future<Output = usize> + Send>(create_future: fn() -> F) {
    assert_eq!(block_on(create_future()), MESSAGE_COUNT);
    assert_eq!(block_on(join(create_future, create_future)), (MESSAGE_COUNT, MESSAGE_COUNT));
    let mut count = 0;
    tines::scope(|scope| scope.spawn_future(async { count = create_future().await }));
    assert_eq!(count, MESSAGE_COUNT);
}

#[test]
fn nested_waits_on_a_tokio_thread_need_no_deferred_wake() {
    run_cases(pairs(PARALLELISMS, TokioSite::ALL), |(parallelism, site)| {
        let pool = build_pool(parallelism);
        let handle = pool.handle();
        site.run(async move {
            handle.install(|| check_nested_waits(receive_ready_messages));
            handle.install(|| check_nested_waits(yield_to_tokio));
        });
    });
}

#[test]
fn deferred_wake_survives_a_nested_wait_or_join() {
    run_cases(TokioSite::ALL, |site| {
        site.run(async {
            block_on(async {
                futures::join!(tokio::task::yield_now(), async { block_on(async {}) });
            });
            let (sender, receiver) = futures::channel::oneshot::channel();
            let send = async {
                tokio::task::yield_now().await;
                sender.send(7).unwrap();
            };
            let receive = async { join(receiver, async {}).await.0 };
            assert_eq!(block_on(async { futures::join!(send, receive).1 }), Ok(7));
        });
    });
}

#[test]
fn nested_wait_resumes_a_backlog_under_a_combinator_with_its_own_wakers() {
    use futures::stream::{FuturesUnordered, StreamExt};
    run_cases(TokioSite::ALL, |site| {
        let mut set = FuturesUnordered::from_iter([receive_ready_messages()]);
        assert_eq!(site.run(async move { block_on(set.next()) }), Some(MESSAGE_COUNT));
    });
}

#[test]
fn nested_waits_in_a_task_are_not_limited_by_its_budget() {
    each_pool(|pool| {
        let runtime = build_runtime();
        let _guard = runtime.enter();
        let foreign_wait = || wait(receive_ready_messages());
        let tasks = [
            pool.spawn(async move {
                check_nested_waits(receive_ready_messages);
                block_on_managed(foreign_wait)
            }),
            pool.spawn_blocking(foreign_wait),
            pool.spawn_compute(foreign_wait),
            pool.spawn_compute(move || wait(JoinKind::Sync.join_stolen(|| (), foreign_wait)).1),
        ];
        assert_eq!(wait_all(tasks), [MESSAGE_COUNT; 4]);
    });
}

#[test]
fn blocked_child_receives_from_a_sibling_that_tokio_defers() {
    run_cases(pairs(TokioSite::ALL, [false, true]), |(site, yields)| {
        let count = site.run(async move {
            let (sender, receiver) = std_mpsc::channel();
            let send = async move {
                let semaphore = Semaphore::new(1);
                for _ in 0..MESSAGE_COUNT {
                    drop(semaphore.acquire().await);
                    if yields {
                        tokio::task::yield_now().await;
                    }
                    sender.send(()).unwrap();
                }
            };
            join(send, async move { block_on_managed(move || receiver.iter().count()) }).await.1
        });
        assert_eq!(count, MESSAGE_COUNT);
    });
}

#[test]
fn suspended_join_on_a_tokio_thread_is_not_polled_in_a_loop() {
    run_cases(TokioSite::ALL, |site| {
        let polls = Counter::new();
        let count_polls = polls.clone();
        site.run(async move {
            let mut timer = Box::pin(tokio::time::sleep(NEGATIVE_CHECK_DELAY));
            let counted = std::future::poll_fn(|cx| {
                count_polls.increment();
                timer.as_mut().poll(cx)
            });
            join(counted, async {}).await;
        });
        assert!(polls.get() <= 3, "{} polls", polls.get());
    });
}

#[test]
fn task_that_drains_a_backlog_yields_and_can_be_aborted() {
    run_cases([false, true], |has_own_runtime| {
        let (runtime, builder) = (build_runtime(), builder(1).max_spares(0));
        let (builder, _guard) = match has_own_runtime {
            true => (builder.tokio_handle(runtime.handle().clone()), None),
            false => (builder, Some(runtime.enter())),
        };
        let (pool, started) = (builder.build().unwrap(), Flag::new());
        let task = pool.spawn(drain_endless_backlog(started.clone()));
        started.sleep();
        assert_eq!(spawn_and_wait(&pool, async { 1 }), 1);
        task.abort();
        assert!(wait(task).unwrap_err().is_cancelled());
    });
}

#[test]
fn timeout_stops_a_task_and_its_stolen_child_that_drain_backlogs() {
    each_pool(|pool| {
        let runtime = build_runtime();
        let _guard = runtime.enter();
        spawn_and_wait(&pool, async {
            let limit = Duration::from_millis(5);
            let after_blocking = async {
                block_on_managed(|| ());
                drain_endless_backlog(Flag::new()).await;
            };
            assert!(tokio::time::timeout(limit, after_blocking).await.is_err());
            let stolen = Flag::new();
            let tree = join(async || stolen.block(), drain_endless_backlog(stolen.clone()));
            assert!(tokio::time::timeout(limit, tree).await.is_err());
        });
    });
}

#[test]
fn timeout_stops_a_join_on_a_tokio_thread_that_drains_backlogs() {
    run_cases(TokioSite::ALL, |site| {
        let drain = || drain_endless_backlog(Flag::new());
        let limited =
            async move { tokio::time::timeout(Duration::from_millis(5), join(drain, drain)).await };
        assert!(site.run(limited).is_err());
    });
}

#[test]
fn timeout_stops_a_block_on_that_drains_a_backlog() {
    let drain_until_timeout = || async {
        let drain = drain_endless_backlog(Flag::new());
        tokio::time::timeout(Duration::from_millis(5), drain).await
    };
    watchdog(move || {
        let runtime = build_runtime();
        let pool = builder(1).tokio_handle(runtime.handle().clone()).build().unwrap();
        assert!(pool.block_on(drain_until_timeout()).is_err());
        assert!(TokioSite::MainThread.run(async move { block_on(drain_until_timeout()) }).is_err());
    });
}

#[test]
fn managed_call_frees_the_tokio_worker() {
    watchdog(|| {
        TokioSite::Worker.run(async {
            let released = Flag::new();
            let release = released.clone();
            tokio::spawn(async move { release.set() });
            released.block();
            assert_eq!(block_on(tokio::spawn(async { 1 })).unwrap(), 1);
        });
    });
}

#[test]
fn blocking_lock_works_in_a_managed_call_on_a_tokio_thread() {
    run_cases([TokioSite::Worker, TokioSite::MainThread], |site| {
        assert_eq!(site.run(async { block_on_managed(|| *Mutex::new(1).blocking_lock()) }), 1);
    });
}

#[test]
fn managed_call_runs_once_and_propagates_its_panic_at_every_site() {
    run_cases(TokioSite::ALL, |site| {
        site.run(async {
            let calls = Counter::new();
            assert_eq!(block_on_managed(|| calls.increment()), 1);
            let call = || (calls.increment(), panic_with_label("call"));
            assert_eq!(label_of(panic_of(|| block_on_managed(call))), "call");
            assert_eq!(calls.get(), 2);
        });
    });
}

#[test]
fn blocking_lock_and_nested_runtimes_work_on_the_pool() {
    each_pool(|pool| {
        let runtime = build_runtime();
        let _guard = runtime.enter();
        let mutex = Arc::new(Mutex::new(1));
        let read = move || {
            tokio::runtime::Handle::current().block_on(async {});
            *mutex.blocking_lock()
        };
        let (managed, blocking) = (read.clone(), read.clone());
        let tasks = [
            pool.spawn(async move { block_on_managed(managed) }),
            pool.spawn_blocking(blocking),
            pool.spawn_compute(read),
        ];
        assert_eq!(wait_all(tasks), [1; 3]);
    });
}

#[test]
fn task_without_a_runtime_has_no_budget() {
    watchdog(|| {
        let (runtime, pool) = (build_runtime(), pool_without_spares(1));
        let with_runtime = {
            let _guard = runtime.enter();
            pool.spawn(async { (receive_ready_messages().await, pending::<()>().await) })
        };
        with_runtime.abort();
        assert!(wait(with_runtime).is_err());
        assert_eq!(spawn_and_wait(&pool, async { wait(receive_ready_messages()) }), MESSAGE_COUNT);
    });
}
