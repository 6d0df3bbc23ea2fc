//! A busy worker, or a task that awaits what it has just spawned, hides no task and no wake.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::task::Poll;

use futures::future::{BoxFuture, Either, select};
use tines::{Handle, Priority, spawn, yield_now};

use crate::common::*;

/// Keeps the worker polling without parking, so that it checks each of its queues several times.
async fn yield_repeatedly() {
    for _ in 0..600 {
        yield_now().await;
    }
}

#[test]
pub fn a_worker_that_falls_idle_sees_the_task_of_a_busy_one() {
    watchdog(|| {
        let pool = pool_without_spares(2);
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..200 {
            let (other, ran) = (occupy_workers(&pool, 1), Flag::new());
            let pause = std::time::Duration::from_nanos(random.u64(..100_000));
            spawn_and_wait(&pool, async move {
                yield_repeatedly().await;
                other.set();
                compute_for(pause);
                spawn(with!(ran => async move { ran.set() }));
                ran.spin();
            });
        }
    });
}

#[test]
pub fn a_busy_worker_that_blocks_is_made_up_for() {
    run_cases([Flag::sleep, Flag::block], |wait| {
        spawn_and_wait(&build_pool(1), async move {
            for _ in 0..5 {
                yield_repeatedly().await;
                let ran = Flag::new();
                spawn(with!(ran => async move { ran.set() }));
                wait(&ran);
            }
        });
    });
}

#[test]
fn a_task_that_awaits_a_fresh_handle_still_hears_its_other_wakers() {
    run_cases([build_pool(1), pool_without_spares(2)], |pool| {
        spawn_and_wait(&pool, async {
            let (started, release) = (Flag::new(), Flag::new());
            let child = spawn(with!(started, release => async move {
                started.set();
                release.spin();
            }));
            let Either::Right((_, child)) = select(child, pin!(started.suspend())).await else {
                panic!("the child cannot have finished");
            };
            release.set();
            child.await.unwrap();
        });
    });
}

#[test]
fn a_task_that_awaits_a_fresh_handle_goes_to_sleep_and_can_be_aborted() {
    run_cases(pairs(PARALLELISMS, 0..6), |(parallelism, newer)| {
        let (pool, polls) = (build_pool(parallelism), Counter::new());
        let parent = pool.spawn(with!(polls => async move {
            let mut child = spawn(pending::<()>());
            (0..newer).for_each(|_| drop(spawn(async {})));
            poll_fn(|cx| {
                polls.increment();
                Pin::new(&mut child).poll(cx)
            })
            .await
        }));
        wait_until(|| polls.get() > 0);
        std::thread::sleep(NEGATIVE_CHECK_DELAY);
        parent.abort();
        assert!(wait(parent).unwrap_err().is_cancelled());
        assert!(polls.get() <= 2, "polled {} times", polls.get());
    });
}

#[test]
fn awaiting_a_fresh_handle_keeps_the_order_of_tasks() {
    watchdog(|| {
        let log = Log::new();
        let note = |name| with!(log => async move { log.push(name) });
        let (first, second, third, urgent) = (note("1"), note("2"), note("3"), note("high"));
        spawn_and_wait(&pool_without_spares(1), async {
            let tasks = [spawn(first), spawn(second), spawn(third)];
            Handle::current().task().priority(Priority::High).spawn(urgent);
            futures::future::join_all(tasks).await;
        });
        assert_eq!(log.entries(), ["high", "3", "2", "1"]);
    });
}

#[test]
fn tasks_that_each_await_the_next_leave_others_their_turns() {
    fn descend(depth: usize, max_depth: usize, stop: Flag) -> BoxFuture<'static, usize> {
        Box::pin(async move {
            if stop.is_set() || depth == max_depth {
                return depth;
            }
            spawn(descend(depth + 1, max_depth, stop)).await.unwrap()
        })
    }
    // The turn of a `Low` task comes after some milliseconds, and its chain takes far longer.
    run_cases([(Priority::Normal, 10_000), (Priority::Low, 2_000_000)], |(priority, max_depth)| {
        let depth = spawn_and_wait(&pool_without_spares(1), async move {
            let stop = Flag::new();
            let other = with!(stop => async move { stop.set() });
            Handle::current().task().priority(priority).spawn(other);
            descend(0, max_depth, stop).await
        });
        assert!(depth < max_depth, "the other task had no turn");
    });
}

#[test]
fn a_slot_that_passes_from_blocker_to_blocker_starves_no_task() {
    const LONGEST: usize = 2000;
    /// Each link lends its slot to the thread that runs the next.
    fn relay(links: Counter, stop: Flag) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            if links.increment() == LONGEST {
                stop.set();
            }
            if !stop.is_set() {
                let started = Flag::new();
                spawn(with!(started => async move {
                    started.set();
                    relay(links, stop).await;
                }));
                tines::block_on(started.suspend());
            }
        })
    }
    run_cases([2, 1], |parallelism| {
        let (pool, links, stop) = (build_pool(parallelism), Counter::new(), Flag::new());
        if parallelism == 2 {
            let started = Flag::new();
            pool.spawn(with!(started, stop => async move {
                started.set();
                while !stop.is_set() {
                    compute_for(std::time::Duration::from_micros(100));
                    yield_now().await;
                }
            }));
            started.sleep();
        }
        pool.spawn(with!(links, stop => async move {
            spawn(with!(stop => async move { stop.set() }));
            relay(links, stop).await;
        }));
        stop.sleep();
        // Dropping the pool would cancel the link that the last blocker waits for.
        wait(pool.quiescent());
        assert!(links.get() < LONGEST, "the oldest task had no turn");
    });
}

#[test]
fn a_task_that_yields_beside_a_fresh_handle_goes_behind_the_others() {
    run_cases([true, false], |is_handle_first| {
        spawn_and_wait(&pool_without_spares(1), async move {
            let (older, fresh) = (spawn(async {}), spawn(async {}));
            match is_handle_first {
                true => drop(futures::future::join(fresh, yield_now()).await),
                false => drop(futures::future::join(yield_now(), fresh).await),
            }
            assert!(older.is_finished());
        });
    });
}

#[test]
fn parent_is_woken_while_its_child_is_in_a_long_poll_and_the_other_worker_is_busy() {
    watchdog(|| {
        let (pool, budget) = (pool_without_spares(2), WorkBudget::new(1000, 200));
        let [started, is_due, stop] = std::array::from_fn(|_| Flag::new());
        budget.spawn_yielding_tasks(&pool, Priority::Normal);
        let parent = pool.spawn(with!(started, is_due => async move {
            let child = spawn(with!(stop => async move {
                started.set();
                stop.spin();
            }));
            select(child, pin!(is_due.suspend())).await;
            stop.set();
        }));
        started.sleep();
        is_due.set();
        budget.assert_sufficient_for(|| wait(parent).unwrap());
    });
}

#[test]
fn a_task_that_is_aborted_beside_a_fresh_handle_stops_at_its_await() {
    watchdog(|| {
        let pool = pool_without_spares(1);
        let (started, aborted, went_on) = (Flag::new(), Flag::new(), Flag::new());
        let task = pool.spawn(with!(started, aborted, went_on => async move {
            let due = Flag::new();
            let waits = async {
                due.suspend().await;
                went_on.set();
            };
            let works = async {
                started.set();
                aborted.spin();
                due.set();
            };
            drop(futures::future::join3(spawn(async {}), waits, works).await);
        }));
        started.sleep();
        task.abort();
        aborted.set();
        assert!(wait(task).unwrap_err().is_cancelled());
        assert!(!went_on.is_set());
    });
}

#[test]
fn a_task_that_meets_a_fresh_handle_in_every_poll_leaves_others_their_turns() {
    watchdog(|| {
        let elsewhere = build_pool(1);
        spawn_and_wait(&pool_without_spares(1), async move {
            let (other, mut call) = (spawn(async {}), elsewhere.spawn(async {}));
            let mut polls = 0;
            poll_fn(|cx| {
                polls += 1;
                assert!(polls < 100, "the other task had no turn");
                spin_until(|| call.is_finished());
                assert!(Pin::new(&mut call).poll(cx).is_ready());
                if other.is_finished() {
                    return Poll::Ready(());
                }
                assert!(Pin::new(&mut spawn(async {})).poll(cx).is_pending());
                let answer = Flag::new();
                call = elsewhere.spawn(answer.suspend());
                assert!(Pin::new(&mut call).poll(cx).is_pending());
                answer.set();
                Poll::Pending
            })
            .await;
        });
    });
}

#[test]
fn a_child_that_yields_beside_a_fresh_handle_lets_the_others_run() {
    watchdog(|| {
        spawn_and_wait(&pool_without_spares(1), async {
            let (older, fresh) = (spawn(async {}), spawn(async {}));
            let yields = async {
                tines::join(yield_now(), async {}).await;
                assert!(older.is_finished());
            };
            futures::future::join(fresh, yields).await.0.unwrap();
        });
    });
}
