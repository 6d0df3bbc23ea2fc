//! Whole workers: they start, park, are unparked and exit. And the list that scans visit.

use super::mock_pool::MockPool;
use super::{explore_both_orders, spawn};
use crate::registry::notify::spawn_idle_worker;
use crate::registry::thread_status::State;
use crate::registry::transitions::*;
use crate::sync::parker::Parker;
use loom::thread::JoinHandle;
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

/// A pool whose threads are loom's.
struct Workers {
    pool: Arc<MockPool>,
    handles: RefCell<Vec<JoinHandle<()>>>,
    finished_count: Cell<usize>,
    /// That of the model's first thread.
    parker: Parker,
}

impl Workers {
    fn new(pool: Arc<MockPool>) -> Arc<Self> {
        let (handles, finished_count) = Default::default();
        let workers = Arc::new(Self { pool, handles, finished_count, parker: Parker::new() });
        let weak = Arc::downgrade(&workers);
        *workers.pool.thread_spawner.borrow_mut() = Box::new(move |id| {
            let workers = weak.upgrade().expect("a model outlives its threads");
            let handle = spawn(&workers, move |workers| workers.run_worker(id));
            workers.handles.borrow_mut().push(handle);
        });
        workers
    }

    /// Mirrors `worker::run_worker`.
    fn run_worker(&self, id: usize) {
        let pool = &*self.pool;
        let local = begin_worker(&pool.threads, id);
        while park_until_notified(&pool.threads, local.thread(), Duration::MAX) {
            while pool.try_pop() {
                transition_from_searching(pool, local.thread());
                self.finished_count.update(|count| count + 1);
                self.parker.unpark();
                assert!(transition_to_searching(pool, local.thread()));
            }
            transition_to_idle(pool, local.thread());
        }
        end_worker(pool, local);
    }

    fn wait_for_tasks(&self, task_count: usize) {
        while self.finished_count.get() < task_count {
            self.parker.park();
        }
    }

    fn join_all(&self) {
        let pop_handle = || self.handles.borrow_mut().pop();
        std::iter::from_fn(pop_handle).for_each(|handle| handle.join().unwrap());
    }

    fn close_and_join(&self) {
        close(&self.pool.threads);
        self.join_all();
        self.pool.assert_counts_are_zero();
    }
}

#[test]
fn worker_runs_task_that_arrives_as_it_parks() {
    explore_both_orders(2, || {
        let workers = Workers::new(MockPool::with_parallelism(1));
        for task_count in 1..=2 {
            workers.pool.inject();
            workers.wait_for_tasks(task_count);
        }
        workers.close_and_join();
    });
}

#[test]
fn close_stops_threads_that_start_concurrently() {
    explore_both_orders(2, || {
        let workers = Workers::new(MockPool::with_parallelism(1));
        let spawner = spawn(&workers, |workers| spawn_idle_worker(&*workers.pool));
        close(&workers.pool.threads);
        spawner.join().unwrap();
        workers.join_all();
        workers.pool.assert_counts_are_zero();
    });
}

/// The thread without a slot may take that of the worker that has not woken yet.
#[test]
fn cancelled_wake_loses_no_task() {
    explore_both_orders(2, || {
        let pool = MockPool::with_parallelism(1);
        let computing = pool.add_worker(State::Computing);
        let workers = Workers::new(pool);
        let pool = &*workers.pool;
        spawn_idle_worker(pool);
        pool.inject();
        let has_task = transition_to_searching(pool, computing.thread()) && pool.try_pop();
        if has_task {
            transition_from_searching(pool, computing.thread());
            workers.finished_count.set(1);
        } else {
            // A blocked thread is not woken, so the other worker must run the task.
            transition_to_blocked(pool, computing.thread(), false);
        }
        workers.wait_for_tasks(1);
        close(&pool.threads);
        pool.finish_poll(computing.thread());
        end_worker(pool, computing);
        workers.close_and_join();
    });
}

#[test]
fn scan_visits_thread_that_stays_listed() {
    explore_both_orders(3, || {
        let pool = MockPool::with_parallelism(1);
        let [first, second, last] = [(); 3].map(|()| begin_external(&*pool));
        let expected_id = last.thread().id;
        let scanner =
            spawn(&pool, move |pool| pool.threads.listed().any(|thread| thread.id == expected_id));
        // Each removal moves an id towards the front, and the insertion overwrites its old index.
        end_external(&*pool, first);
        let _third = begin_external(&*pool);
        end_external(&*pool, second);
        assert!(scanner.join().unwrap());
    });
}
