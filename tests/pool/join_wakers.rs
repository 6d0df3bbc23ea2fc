//! Each child of a join has its own waker, which is precise, prompt and safe to keep.

use std::future::poll_fn;
use std::ops::Range;
use std::pin::pin;
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use async_io::Timer;
use tines::{block_on_managed, join, yield_now};

use crate::common::*;

/// A balanced tree of joins with one leaf for each index.
#[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proven `Send`")]
fn tree<F: Future<Output = ()> + Send>(
    indices: Range<usize>,
    leaf: &(impl Fn(usize) -> F + Sync),
) -> impl Future<Output = ()> + Send {
    async move {
        let Range { start, end } = indices;
        if end - start == 1 {
            return leaf(start).await;
        }
        let middle = start.midpoint(end);
        join(|| tree(start..middle, leaf), || tree(middle..end, leaf)).await;
    }
}

async fn count_polls(polls: &Counter, future: impl Future) {
    let mut future = pin!(future);
    poll_fn(|context| {
        polls.increment();
        future.as_mut().poll(context).map(drop)
    })
    .await;
}

/// Never finishes, and logs the waker of each poll.
async fn log_wakers(wakers: &Log<Waker>) {
    poll_fn(|context| {
        wakers.push(context.waker().clone());
        Poll::Pending
    })
    .await
}

#[test]
fn each_of_2000_leaves_on_timers_is_polled_at_most_three_times() {
    each_pool(|pool| {
        let most = spawn_and_wait(&pool, async {
            let polls: Vec<_> = (0..2000).map(|_| Counter::new()).collect();
            let timer = |index| Timer::after(Duration::from_micros(index as u64 * 7919 % 100_000));
            tree(0..2000, &|index| count_polls(&polls[index], timer(index))).await;
            polls.iter().map(Counter::get).max().unwrap()
        });
        assert!(most <= 3, "{most} polls");
    });
}

#[test]
fn a_wake_polls_no_other_leaf() {
    each_pool(|pool| {
        let leaves: Arc<[_]> = (0..64).map(|_| (Flag::new(), Counter::new())).collect();
        let task = pool.spawn(with!(leaves => async move {
            tree(0..64, &|index| count_polls(&leaves[index].1, leaves[index].0.suspend())).await;
        }));
        wait_until(|| leaves.iter().all(|(_, polls)| polls.get() == 1));
        thread::sleep(NEGATIVE_CHECK_DELAY);
        for (go, polls) in leaves.iter() {
            assert_eq!(polls.get(), 1);
            go.set();
            wait_until(|| polls.get() == 2);
        }
        wait(task).unwrap();
    });
}

#[derive(Clone, Copy, Debug)]
enum Pause {
    Timer,
    Yield,
}

/// Joins `waiter` with a side that suspends a few times and then sends to it.
async fn send_to_sibling(pause: Pause, waiter_is_left: bool, waiter: fn(mpsc::Receiver<()>)) {
    let (sender, receiver) = mpsc::channel();
    let waiter = async move { waiter(receiver) };
    let sender = async move {
        for _ in 0..3 {
            match pause {
                Pause::Timer => _ = Timer::after(Duration::from_millis(1)).await,
                Pause::Yield => yield_now().await,
            }
        }
        sender.send(()).unwrap();
    };
    match waiter_is_left {
        true => join(waiter, sender).await,
        false => join(sender, waiter).await,
    };
}

fn pauses_and_sides() -> impl Iterator<Item = (Pause, bool)> + Clone {
    pairs([Pause::Timer, Pause::Yield], [true, false]).collect::<Vec<_>>().into_iter()
}

#[test]
pub fn a_woken_child_runs_while_its_sibling_blocks() {
    run_cases(pairs(PARALLELISMS, pauses_and_sides()), |(n, (pause, left))| {
        let pool = build_pool(n);
        let waiter = |receiver: mpsc::Receiver<()>| block_on_managed(|| receiver.recv().unwrap());
        spawn_and_wait(&pool, send_to_sibling(pause, left, waiter));
        pool.block_on(send_to_sibling(pause, left, waiter));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_woken_child_runs_while_its_sibling_blocks_unannounced() {
    run_cases(pairs(PARALLELISMS, pauses_and_sides()), |(n, (pause, left))| {
        spawn_and_wait(
            &build_pool(n),
            send_to_sibling(pause, left, |receiver| receiver.recv().unwrap()),
        );
    });
}

#[test]
pub fn a_woken_child_runs_while_its_sibling_computes() {
    run_cases(pairs([2, 8], pauses_and_sides()), |(n, (pause, left))| {
        let waiter = |receiver: mpsc::Receiver<()>| spin_until(|| receiver.try_recv().is_ok());
        spawn_and_wait(&build_pool(n), send_to_sibling(pause, left, waiter));
        spawn_and_wait(&pool_without_spares(n), send_to_sibling(pause, left, waiter));
    });
}

#[test]
fn parked_joiner_polls_its_child_after_each_wake_when_no_thread_is_free() {
    watchdog(|| {
        let [is_stolen, is_done] = [(); 2].map(|()| Flag::new());
        spawn_and_wait(&pool_without_spares(2), async move {
            let sleeper = async {
                is_stolen.spin();
                for _ in 0..3 {
                    Timer::after(Duration::from_millis(5)).await;
                }
                is_done.set();
            };
            let spinner = async {
                is_stolen.set();
                is_done.spin();
            };
            join(sleeper, spinner).await;
        });
    });
}

#[test]
fn a_woken_leaf_runs_while_a_distant_leaf_blocks() {
    run_cases(pairs(PARALLELISMS, [(0, 15), (15, 0), (6, 9)]), |(n, (blocker, sleeper))| {
        spawn_and_wait(&build_pool(n), async move {
            let woke = &Flag::new();
            let leaf = |index| async move {
                if index == blocker {
                    woke.block();
                } else if index == sleeper {
                    Timer::after(Duration::from_millis(2)).await;
                    woke.set();
                }
            };
            tree(0..16, &leaf).await;
        });
    });
}

#[test]
fn two_threads_clone_and_wake_a_childs_waker_at_once() {
    async fn woken_by_two_threads() {
        let mut woken = false;
        poll_fn(|context| {
            if std::mem::replace(&mut woken, true) {
                return Poll::Ready(());
            }
            let (waker, start) = (context.waker(), SpinBarrier::new(2));
            let race = || {
                start.wait();
                let clone = waker.clone();
                clone.wake_by_ref();
                clone.wake();
            };
            thread::scope(|scope| {
                scope.spawn(race);
                race();
            });
            Poll::Pending
        })
        .await;
    }
    each_pool(|pool| {
        for _ in 0..50 {
            spawn_and_wait(&pool, join(woken_by_two_threads, join(woken_by_two_threads, async {})));
        }
    });
}

#[test]
fn a_suspended_join_outlives_the_thread_that_first_polled_it() {
    each_pool(|pool| {
        let (go, started, finished) = (Flag::new(), Counter::new(), Counter::new());
        let leaf = |_| async {
            started.increment();
            go.suspend().await;
            finished.increment();
        };
        let mut suspended = Box::pin(tree(0..32, &leaf));
        while started.get() < 32 {
            let poll = || assert!(pool.install(|| poll_once(suspended.as_mut())).is_pending());
            thread::scope(|scope| scope.spawn(poll).join().unwrap());
        }
        drop(pool);
        go.set();
        crate::common::build_pool(2).block_on(suspended);
        assert_eq!(finished.get(), 32);
    });
}

#[test]
fn nothing_touches_the_children_of_a_leaked_join() {
    /// Keeps the leaks reachable, so that a leak checker does not report them.
    static LEAKED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    each_pool(|pool| {
        spawn_and_wait(&pool, async {
            let wakers = Box::new(Log::new());
            let mut both = Box::pin(join(log_wakers(&wakers), || log_wakers(&wakers)));
            while wakers.entries().len() < 2 {
                assert!(futures::poll!(both.as_mut()).is_pending());
            }
            LEAKED.lock().unwrap().push((&raw const *both).addr());
            std::mem::forget(both);

            // The borrow has ended, so the children now hold a dangling reference.
            let survivor = Log::clone(&wakers);
            drop(wakers);
            survivor.entries().into_iter().for_each(Waker::wake);
            Timer::after(NEGATIVE_CHECK_DELAY).await;
            assert_eq!(survivor.entries().len(), 2);
        });
    });
}

#[test]
fn wakes_may_race_the_polls_and_the_drop_of_their_join() {
    each_pool(|pool| {
        let (wakers, stop) = (Mutex::new(Log::<Waker>::new()), Flag::new());
        let start = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| {
                start.wait();
                while !stop.is_set() {
                    let latest = wakers.lock().unwrap().entries();
                    latest.into_iter().for_each(Waker::wake);
                }
            });
            let _stop = OnDrop::new(|| stop.set());
            start.wait();
            for _ in 0..1000 {
                let log = Log::new();
                *wakers.lock().unwrap() = log.clone();
                let leaf = |_| log_wakers(&log);
                let mut joins = pin!(tree(0..4, &leaf));
                for _ in 0..4 {
                    assert!(pool.install(|| poll_once(joins.as_mut())).is_pending());
                }
            }
        });
    });
}

#[test]
fn a_wake_reaches_the_waker_of_the_latest_poll() {
    struct Foreign(Counter);
    impl Wake for Foreign {
        fn wake(self: Arc<Self>) {
            self.0.increment();
        }
    }
    each_pool(|pool| {
        let wakers = Log::new();
        let leaf = |_| log_wakers(&wakers);
        let mut joins = pin!(tree(0..4, &leaf));
        while wakers.entries().len() < 4 {
            assert!(pool.install(|| poll_once(joins.as_mut())).is_pending());
        }
        for child in wakers.entries() {
            let wakes = Counter::new();
            let parent = Waker::from(Arc::new(Foreign(wakes.clone())));
            let poll = pool.install(|| joins.as_mut().poll(&mut Context::from_waker(&parent)));
            assert!(poll.is_pending());
            child.wake();
            assert!(wakes.get() > 0);
        }
    });
}
