//! Every kind of work gets a share of a pool that another kind keeps busy.
//!
//! Each limit is several times what the `fairness/*` benchmark rows allow, and far below what a
//! scheduler needs that serves the starved queue once in some hundred polls.

use std::time::Duration;

use async_io::Timer;
use futures::future::BoxFuture;
use tines::Priority::{High, Low, Normal};
use tines::{Handle, Priority, spawn, yield_now};

use crate::common::*;

/// Exchanges requests and replies with a new task while `should_continue` returns true.
async fn exchange_messages(
    should_continue: impl Fn() -> bool,
    on_request: impl Fn() + Send + 'static,
) {
    let (request_sender, requests) = async_channel::bounded(1);
    let (reply_sender, replies) = async_channel::bounded(1);
    spawn(async move {
        while requests.recv().await.is_ok() {
            on_request();
            _ = reply_sender.send(()).await;
        }
    });
    while should_continue() {
        request_sender.send(()).await.unwrap();
        replies.recv().await.unwrap();
    }
}

fn compute_200_micros() {
    compute_for(Duration::from_micros(200));
}

/// Runs `work` beside 8 tasks at `priority` that may yield `limit` times, once every 200 µs.
#[track_caller]
fn assert_finishes_beside_load(priority: Priority, limit: usize, work: impl FnOnce(&Handle)) {
    let (pool, budget) = (build_pool(2), WorkBudget::new(limit, 200));
    budget.spawn_yielding_tasks(&pool, priority);
    budget.assert_sufficient_for(|| work(&pool));
}

#[test]
fn request_reply_pairs_do_not_starve_timers() {
    watchdog(|| {
        let (pool, budget) = (build_pool(2), WorkBudget::new(20_000, 50));
        for _ in 0..4 {
            pool.spawn(exchange_messages(
                with!(budget => move || budget.run_unit()),
                with!(budget => move || _ = budget.run_unit()),
            ));
        }
        let tick_three_times = || async {
            for _ in 0..3 {
                Timer::after(Duration::from_millis(10)).await;
            }
        };
        budget.assert_sufficient_for(|| {
            wait_all((0..500).map(|_| pool.spawn(tick_three_times())));
        });
    });
}

#[test]
fn yielding_tasks_do_not_starve_blocking_calls() {
    watchdog(|| {
        assert_finishes_beside_load(Normal, 5000, |pool| {
            wait_all((0..200).map(|_| pool.spawn_blocking(|| {})));
        });
    });
}

#[test]
fn yielding_tasks_do_not_starve_computations() {
    watchdog(|| {
        assert_finishes_beside_load(Normal, 4000, |pool| {
            wait_all((0..200).map(|_| pool.spawn_compute(compute_200_micros)));
        });
    });
}

#[test]
fn yielding_tasks_do_not_starve_a_join_tree() {
    watchdog(|| {
        assert_finishes_beside_load(Normal, 4000, |pool| {
            assert_eq!(spawn_and_wait(pool, async_tree(500, &compute_200_micros)), 500);
        });
    });
}

#[test]
fn high_priority_tree_gets_more_time_than_low_priority_tasks() {
    watchdog(|| {
        assert_finishes_beside_load(Low, 1000, |pool| {
            wait_all([pool.task().priority(High).spawn(async_tree(1000, &compute_200_micros))]);
        });
    });
}

#[test]
fn high_priority_work_stays_ahead_after_many_time_slices() {
    /// 15 units of the load, which is longer than a time slice.
    fn run_long_step() {
        compute_for(Duration::from_millis(3));
    }
    const STEP_COUNT: usize = 100;
    let cases = pairs([Normal, Low], ["long polls", "join tree", "computations"]);
    run_cases(cases, |(load_priority, work)| {
        // With one thread, the load's share is exactly the time that the `High` work does not get.
        let (pool, budget) = (pool_without_spares(1), WorkBudget::new(15 * STEP_COUNT, 200));
        budget.spawn_yielding_tasks(&pool, load_priority);
        let high = || pool.task().priority(High);
        budget.assert_sufficient_for(|| match work {
            "long polls" => drop(wait_all([high().spawn(async {
                for _ in 0..STEP_COUNT {
                    run_long_step();
                    yield_now().await;
                }
            })])),
            "join tree" => {
                wait_all([high().spawn(async_tree(15 * STEP_COUNT as u64, &compute_200_micros))]);
            }
            _ => drop(wait_all((0..STEP_COUNT).map(|_| high().spawn_compute(run_long_step)))),
        });
    });
}

#[test]
fn clients_that_spawn_and_await_jobs_are_all_served() {
    const CLIENT_COUNT: usize = 1000;
    watchdog(|| {
        let (pool, budget) = (build_pool(2), WorkBudget::new(40_000, 50));
        let served_count = Counter::new();
        let create_client = with!(budget, served_count => move || {
            with!(budget, served_count => async move {
                let run_job = || spawn(with!(budget => async move { budget.run_unit() }));
                let mut should_continue = run_job().await.unwrap();
                served_count.increment();
                while should_continue {
                    should_continue = run_job().await.unwrap();
                }
            })
        });
        budget.assert_sufficient_for(|| {
            pool.spawn(async move { (0..CLIENT_COUNT).for_each(|_| drop(spawn(create_client()))) });
            wait_until(|| served_count.get() == CLIENT_COUNT);
        });
        wait(pool.quiescent());
    });
}

#[test]
fn ping_pong_does_not_starve_tasks_that_were_queued_earlier() {
    const TASK_COUNT: usize = 200;
    /// Shares go by time, and a slow or preempted poll costs its queue up to a time slice of 2 ms.
    /// This makes that at most 100 round trips, however fast the machine is.
    const REQUEST_TIME: Duration = Duration::from_micros(20);
    run_cases(["local queue", "global queue"], |queue| {
        let (pool, finished_count, round_trips) = (build_pool(1), Counter::new(), Counter::new());
        let handle = pool.handle();
        let root = with!(round_trips => async move {
            let queue_tasks = || {
                for _ in 0..TASK_COUNT {
                    handle.spawn(with!(finished_count => async move { finished_count.increment() }));
                }
            };
            match queue {
                "local queue" => queue_tasks(),
                _ => std::thread::scope(|scope| drop(scope.spawn(queue_tasks))),
            }
            let should_continue = || finished_count.get() < TASK_COUNT;
            let on_request = move || {
                round_trips.increment();
                compute_for(REQUEST_TIME);
            };
            exchange_messages(should_continue, on_request).await;
        });
        spawn_and_wait(&pool, root);
        assert!(round_trips.get() < 1000, "{} round trips", round_trips.get());
    });
}

/// Computes `fib(n)` with a task for each call, and checks that under a tenth are alive at once.
fn assert_traversal_is_depth_first(n: u32, run_step: fn()) {
    /// Returns the number of tasks in the tree.
    fn count_tasks(n: u32, run_step: fn(), alive: Gauge) -> BoxFuture<'static, usize> {
        let guard = alive.enter();
        Box::pin(async move {
            let _guard = guard;
            run_step();
            if n < 2 {
                return 1;
            }
            let [left, right] =
                [n - 1, n - 2].map(|n| spawn(count_tasks(n, run_step, alive.clone())));
            1 + left.await.unwrap() + right.await.unwrap()
        })
    }
    run_cases([1, 2], move |parallelism| {
        let (pool, alive) = (build_pool(parallelism), Gauge::new());
        let task_count = spawn_and_wait(&pool, count_tasks(n, run_step, alive.clone()));
        assert!(alive.peak() < task_count / 10, "{} of {task_count} were alive", alive.peak());
    });
}

#[test]
fn task_tree_is_traversed_depth_first() {
    assert_traversal_is_depth_first(if cfg!(debug_assertions) { 24 } else { 30 }, || {});
}

#[test]
fn tree_of_slow_tasks_is_traversed_depth_first() {
    assert_traversal_is_depth_first(18, || compute_for(Duration::from_micros(100)));
}
