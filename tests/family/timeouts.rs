//! `time::timeout` is a cancellation scope, and our own futures are yield and cancel points.

use std::future::pending;
use std::pin::pin;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt, stream};
use tines::stream::ParallelStreamExt;
use tines::time::{interval, sleep, sleep_until, timeout, timeout_at};
use tines::{JoinSet, block_on_managed, is_cancelled, join, par, try_join};

use crate::common::*;

const SHORT_TIMEOUT: Duration = Duration::from_millis(10);

/// What polls the timeout.
#[derive(Clone, Copy, Debug)]
enum Executor {
    Task,
    BlockOn,
    /// Another crate's, which leaves the joins to the global pool.
    Foreign,
}

impl Executor {
    fn run<T: Send + 'static>(self, future: impl Future<Output = T> + Send + 'static) -> T {
        match self {
            Self::Task => spawn_and_wait(&build_pool(2), future),
            Self::BlockOn => build_pool(2).block_on(future),
            Self::Foreign => wait(future),
        }
    }
}

fn run_on_each_executor(test: fn(Executor)) {
    run_cases([Executor::Task, Executor::BlockOn, Executor::Foreign], test);
}

#[test]
fn timeout_drops_suspended_sender_and_hides_the_resulting_error() {
    run_on_each_executor(|executor| {
        let (sender, receiver) = mpsc::channel::<()>();
        let idle = pending::<()>().map(move |()| sender.send(()).or(Err(mpsc::RecvError)));
        let blocker = async move { block_on_managed(move || receiver.recv()) };
        assert!(executor.run(timeout(SHORT_TIMEOUT, try_join(idle, blocker))).is_err());
    });
}

#[test]
fn timeout_cancels_nothing_before_its_deadline() {
    run_on_each_executor(|executor| {
        let deadline = Instant::now() + NEGATIVE_CHECK_DELAY;
        assert!(executor.run(timeout_at(deadline, pending::<()>())).is_err());
        assert!(Instant::now() >= deadline);

        let (deadline, cancelled_at) = (Instant::now() + NEGATIVE_CHECK_DELAY, Log::new());
        let guard = with!(cancelled_at => OnDrop::new(move || cancelled_at.push(Instant::now())));
        let idle = pending::<()>().map(move |()| drop(guard));
        let observer = with!(cancelled_at => async move {
            spin_until(is_cancelled);
            cancelled_at.push(Instant::now());
        });
        assert!(executor.run(timeout_at(deadline, join(idle, observer))).is_err());
        assert!(cancelled_at.entries().into_iter().min().unwrap() >= deadline);
    });
}

#[test]
fn timeout_stops_writer_beside_blocked_child() {
    run_on_each_executor(|executor| {
        let (is_dropped, late_write_count) = (Flag::new(), Counter::new());
        let guard = with!(is_dropped => OnDrop::new(move || is_dropped.set()));
        let writer = with!(late_write_count => async move {
            let _guard = guard;
            loop {
                let was_cancelled = is_cancelled();
                sleep(Duration::from_millis(1)).await;
                if was_cancelled {
                    late_write_count.increment();
                }
            }
        });
        let blocker = async move {
            is_dropped.block();
            assert!(is_cancelled());
        };
        assert!(executor.run(timeout(SHORT_TIMEOUT, join(writer, blocker))).is_err());
        assert_eq!(late_write_count.get(), 0);
    });
}

#[test]
fn timeout_stops_par_loop_that_checks_is_cancelled() {
    run_on_each_executor(|executor| {
        let check = |_| if is_cancelled() { Err("cut short") } else { Ok(()) };
        let search = async move { par::try_for_each(0..1u64 << 50, check) };
        assert!(executor.run(timeout(SHORT_TIMEOUT, search)).is_err());
    });
}

#[test]
fn timeout_stops_endless_tree_and_endless_stream() {
    run_on_each_executor(|executor| {
        assert!(executor.run(timeout(SHORT_TIMEOUT, async_tree(1 << 50, &|| ()))).is_err());
        let items = stream::repeat(()).par_map(4, async |()| ());
        assert!(executor.run(timeout(SHORT_TIMEOUT, items.consume(StreamExt::count))).is_err());
    });
}

#[test]
fn future_that_never_saw_cancellation_keeps_its_output() {
    run_on_each_executor(|executor| {
        let deadline = Instant::now() + SHORT_TIMEOUT;
        let write = async move {
            block_on_managed(|| wait_until(|| Instant::now() > deadline + SHORT_TIMEOUT));
            "written"
        };
        assert_eq!(executor.run(timeout_at(deadline, write)), Ok("written"));
    });
}

#[test]
fn inner_cancellation_does_not_turn_output_into_elapsed() {
    run_on_each_executor(|executor| {
        let deadline = Instant::now() + SHORT_TIMEOUT;
        let work = async move {
            // The inner timeout has expired by the time that its future checks.
            let inner = timeout(Duration::ZERO, async {
                block_on_managed(|| std::thread::sleep(3 * SHORT_TIMEOUT));
                assert!(is_cancelled());
            });
            inner.await.is_err()
        };
        assert_eq!(executor.run(timeout_at(deadline, work)), Ok(true));
    });
}

#[test]
fn timeout_cancels_only_its_own_future() {
    run_on_each_executor(|executor| {
        let has_elapsed = Flag::new();
        let timed = with!(has_elapsed => async move {
            assert!(timeout(SHORT_TIMEOUT, async { spin_until(is_cancelled) }).await.is_err());
            has_elapsed.set();
            is_cancelled()
        });
        let sibling = has_elapsed.suspend().map(|()| is_cancelled());
        assert_eq!(executor.run(join(timed, sibling)), (false, false));
    });
}

#[test]
fn timeout_of_borrowed_join_leaves_it_usable() {
    run_on_each_executor(|executor| {
        let outputs = executor.run(async {
            let (may_send, (sender, receiver)) = (Flag::new(), mpsc::channel());
            let producer = may_send.suspend().map(move |()| sender.send(7).unwrap());
            let consumer = async move {
                block_on_managed(|| std::thread::sleep(3 * SHORT_TIMEOUT));
                may_send.set();
                (block_on_managed(move || receiver.recv()), is_cancelled())
            };
            let mut both = pin!(join(producer, consumer));
            loop {
                if let Ok(((), outputs)) = timeout(SHORT_TIMEOUT, &mut both).await {
                    break outputs;
                }
            }
        });
        assert_eq!(outputs, (Ok(7), false));
    });
}

/// Aborts a task whose loop awaits only futures that are ready.
fn assert_abort_stops_loop<F: Future<Output = ()> + Send + 'static>(
    run_loop: impl FnOnce(Flag) -> F + Clone + Send + 'static,
) {
    each_pool(move |pool| {
        let has_started = Flag::new();
        let task = pool.spawn(run_loop(has_started.clone()));
        has_started.sleep();
        task.abort();
        assert!(wait(task).unwrap_err().is_cancelled());
    });
}

#[test]
fn abort_stops_loop_on_overdue_interval() {
    assert_abort_stops_loop(async |has_started: Flag| {
        let mut ticks = interval(Duration::from_nanos(1));
        loop {
            ticks.tick().await;
            has_started.set();
        }
    });
}

#[test]
fn abort_stops_loop_on_expired_timers() {
    assert_abort_stops_loop(async |has_started: Flag| {
        let deadline = Instant::now();
        loop {
            sleep_until(deadline).await;
            has_started.set();
        }
    });
    assert_abort_stops_loop(async |has_started: Flag| {
        loop {
            timeout(Duration::ZERO, pending::<()>()).await.unwrap_err();
            has_started.set();
        }
    });
}

#[test]
fn abort_stops_loop_on_finished_handles() {
    assert_abort_stops_loop(async |has_started: Flag| {
        loop {
            let handle = tines::spawn(async {});
            block_on_managed(|| wait_until(|| handle.is_finished()));
            handle.await.unwrap();
            has_started.set();
        }
    });
    assert_abort_stops_loop(async |has_started: Flag| {
        let mut set = JoinSet::<()>::new();
        loop {
            set.spawn(async {});
            block_on_managed(|| std::thread::sleep(Duration::from_micros(200)));
            set.join_next().await.unwrap().unwrap();
            has_started.set();
        }
    });
}

#[test]
fn timeout_stops_loop_on_overdue_interval() {
    run_on_each_executor(|executor| {
        let tick_count = interval(Duration::from_nanos(1)).count();
        assert!(executor.run(timeout(SHORT_TIMEOUT, tick_count)).is_err());
    });
}
