//! Joins are cancel points, and a handle resolves only when all of its task has stopped.

use std::pin::pin;
use std::thread;
use std::time::Duration;

use futures::future::{Either, select};
use tines::{block_on, block_on_managed, is_cancelled};

use crate::common::*;

const LEAVES: u64 = 100_000;

/// A tree of slow leaves that knows nothing of cancellation. It waits for `go` in its first leaves.
#[derive(Clone, Default)]
struct Job {
    go: Flag,
    started: Counter,
    running: Gauge,
}

impl Job {
    async fn run(self) {
        let _root = self.running.enter();
        let leaf = || {
            let _leaf = self.running.enter();
            self.started.increment();
            self.go.spin();
            compute_for(Duration::from_micros(100));
        };
        async_tree(LEAVES, &leaf).await;
    }

    #[track_caller]
    fn assert_stopped_before(&self, leaves: usize) {
        let started = self.started.get();
        assert_eq!(self.running.now(), 0);
        assert!(started < leaves, "{started} leaves ran");
        thread::sleep(NEGATIVE_CHECK_DELAY);
        assert_eq!(self.started.get(), started);
    }
}

#[test]
pub fn an_abort_stops_a_tree_before_the_handle_resolves() {
    each_pool(|pool| {
        let job = Job::default();
        let task = pool.spawn(job.clone().run());
        wait_until(|| job.started.get() > 0);
        task.abort();
        thread::sleep(NEGATIVE_CHECK_DELAY);
        assert!(!task.is_finished(), "a leaf is still running");
        job.go.set();
        assert!(wait(task).unwrap_err().is_cancelled());
        job.assert_stopped_before(1000);
    });
}

#[test]
fn dropping_an_aborting_handle_stops_a_tree() {
    each_pool(|pool| {
        let job = Job::default();
        let task = pool.spawn(job.clone().run()).abort_on_drop();
        wait_until(|| job.started.get() > 0);
        drop(task);
        job.go.set();
        wait(pool.quiescent());
        job.assert_stopped_before(1000);
    });
}

/// Another crate's timeout is no cancellation scope. It sees its timer when the slice ends.
#[test]
fn foreign_timeout_drops_tree_at_end_of_slice() {
    /// A slice lasts at most 50 ms. The rest allows for a monitor that is scheduled late.
    const MAX_LATE_LEAF_COUNT: usize = 500;
    async fn count_late_leaves(due_index: usize) -> usize {
        let (started_count, is_due) = (Counter::new(), Flag::new());
        let leaf = || {
            if started_count.increment() == due_index {
                is_due.set();
            }
            compute_for(Duration::from_millis(1));
        };
        let (tree, timer) = (pin!(async_tree(LEAVES, &leaf)), pin!(is_due.suspend()));
        assert!(matches!(select(tree, timer).await, Either::Right(_)));
        started_count.get() - due_index
    }
    run_cases([1, 100], |due_index| {
        // One thread, so that no yield request can expire while a sibling is descheduled.
        let pool = pool_without_spares(1);
        let in_task = spawn_and_wait(&pool, count_late_leaves(due_index));
        assert!(in_task <= MAX_LATE_LEAF_COUNT, "{in_task} leaves ran late");
    });
}

#[test]
fn synchronous_work_sees_an_abort_in_stolen_forks_too() {
    run_cases(
        pairs(pairs(PARALLELISMS, JoinKind::BOTH), [true, false]),
        |((n, join_kind), compute)| {
            let (pool, started, noticed) = (build_pool(n), Counter::new(), Counter::new());
            let side = with!(started, noticed => move || {
                assert!(!is_cancelled());
                started.increment();
                spin_until(is_cancelled);
                noticed.increment();
            });
            let both = async move { join_kind.join_stolen(&side, &side).await };
            let task = match compute {
                true => pool.spawn_compute(|| block_on(both)),
                false => pool.spawn(both),
            };
            wait_until(|| started.get() == 2);
            task.abort();
            drop(wait(task));
            assert_eq!(noticed.get(), 2);
        },
    );
}

#[test]
fn only_the_aborted_task_is_cancelled() {
    each_pool(|pool| {
        let (started, aborted) = (Flag::new(), Flag::new());
        let seen = Log::new();
        let task = pool.spawn(with!(started, aborted, seen => async move {
            started.set();
            aborted.block();
            seen.push(is_cancelled());
            seen.push(block_on(tines::spawn(async { is_cancelled() })).unwrap());
            seen.push(is_cancelled());
        }));
        started.sleep();
        task.abort();
        aborted.set();
        drop(wait(task));
        assert_eq!(seen.entries(), [true, false, true]);
        assert!(!is_cancelled() && !pool.install(is_cancelled));
        assert!(!spawn_and_wait(&pool, async { is_cancelled() }));
    });
}

#[test]
fn an_abort_does_not_interrupt_a_blocking_call() {
    each_pool(|pool| {
        let (entered, release, returned) = (Counter::new(), Flag::new(), Counter::new());
        let call = with!(entered, release, returned => move || {
            entered.increment();
            release.sleep();
            returned.increment();
        });
        let managed = pool.spawn(with!(call => async move { block_on_managed(call) }));
        let tasks = [managed, pool.spawn_blocking(call)];
        wait_until(|| entered.get() == 2);
        tasks.iter().for_each(|task| task.abort());
        thread::sleep(NEGATIVE_CHECK_DELAY);
        assert!(tasks.iter().all(|task| !task.is_finished()));
        release.set();
        tasks.into_iter().for_each(|task| drop(wait(task)));
        assert_eq!(returned.get(), 2);
    });
}

/// Runs a tree to its end under our `block_on` and under another crate's.
fn trees_under_block_on() -> [u64; 2] {
    [block_on(async_tree(1000, &|| {})), wait(async_tree(1000, &|| {}))]
}

#[test]
fn an_aborted_task_can_finish_a_join_under_block_on() {
    each_pool(|pool| {
        let (started, results) = (Flag::new(), Log::new());
        let task = pool.spawn(with!(started, results => async move {
            started.set();
            spin_until(is_cancelled);
            results.push(trees_under_block_on());
        }));
        started.sleep();
        task.abort();
        drop(wait(task));
        assert_eq!(results.entries(), [[1000; 2]]);
    });
}

#[test]
fn a_task_whose_slice_is_over_can_finish_a_join_under_block_on() {
    run_cases(PARALLELISMS, |n| {
        let pool = pool_without_spares(n);
        let overdue = || async {
            compute_for(NEGATIVE_CHECK_DELAY);
            trees_under_block_on()
        };
        assert_eq!(wait_all((0..=n).map(|_| pool.spawn(overdue()))), vec![[1000; 2]; n + 1]);
    });
}
