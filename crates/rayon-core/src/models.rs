//! loom models of the idle protocol and the latch. A lost notification shows as a deadlock or a
//! failed assertion.

#![allow(unsafe_code)]

use loom::cell::UnsafeCell;
use loom::sync::Arc;

use crate::idle::{IdleThreads, WorkSource};
use crate::job::{CountLatch, ScopedJob};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sync::thread;

struct MockPool {
    idle: IdleThreads,
    job_count: AtomicUsize,
    helper_count: AtomicUsize,
    is_done: AtomicBool,
}

impl MockPool {
    fn new(vacant_count: usize) -> Arc<Self> {
        Arc::new(Self {
            idle: IdleThreads::new(vacant_count),
            job_count: AtomicUsize::new(0),
            helper_count: AtomicUsize::new(0),
            is_done: AtomicBool::new(false),
        })
    }

    fn push_job(&self) {
        self.job_count.fetch_add(1, Relaxed);
        self.idle.notify_new_work(self);
    }

    fn take_job(&self) -> bool {
        self.job_count.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_ok()
    }

    /// Searches and sleeps until it has taken one job or `is_done` is set.
    fn wait_for_job(&self, index: usize) {
        let is_done = || self.is_done.load(Relaxed);
        self.idle.begin_search();
        while !(self.take_job() || is_done()) {
            self.idle.sleep(index, self, is_done, thread::park);
        }
        self.idle.end_search(self);
    }
}

impl WorkSource for MockPool {
    fn has_pending_work(&self) -> bool {
        self.job_count.load(Relaxed) > 0
    }

    fn spawn_helper(&self) {
        self.helper_count.fetch_add(1, Relaxed);
    }
}

fn spawn_with(pool: &Arc<MockPool>, f: fn(&MockPool)) -> thread::JoinHandle<()> {
    let pool = pool.clone();
    thread::spawn(move || f(&pool))
}

fn check_model(model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(model);
}

#[test]
fn each_job_reaches_a_thread() {
    check_model(|| {
        let pool = MockPool::new(0);
        let first = spawn_with(&pool, |pool| pool.wait_for_job(0));
        let second = spawn_with(&pool, |pool| pool.wait_for_job(1));
        pool.push_job();
        pool.push_job();
        first.join().unwrap();
        second.join().unwrap();
    });
}

#[test]
fn unpark_index_wakes_its_holder() {
    check_model(|| {
        let pool = MockPool::new(0);
        let waiter = spawn_with(&pool, |pool| pool.wait_for_job(0));
        pool.is_done.store(true, Relaxed);
        pool.idle.unpark_index(0);
        waiter.join().unwrap();
    });
}

#[test]
fn job_pushed_while_caller_leaves_schedules_one_helper() {
    check_model(|| {
        let pool = MockPool::new(0);
        let caller = spawn_with(&pool, |pool| pool.idle.vacate_index(pool));
        pool.push_job();
        caller.join().unwrap();
        assert_eq!(pool.helper_count.load(Relaxed), 1);
    });
}

#[test]
fn job_that_helper_misses_schedules_another() {
    check_model(|| {
        let pool = MockPool::new(2);
        pool.push_job();
        let helper = spawn_with(&pool, |pool| {
            pool.idle.occupy_index();
            pool.idle.begin_helper_search();
            assert!(pool.take_job());
            pool.idle.end_search(pool);
        });
        pool.push_job();
        helper.join().unwrap();
        assert_eq!(pool.helper_count.load(Relaxed), 2);
    });
}

#[test]
fn latch_is_set_after_writes_of_every_job() {
    struct Output(UnsafeCell<u8>);
    // SAFETY: loom checks every access.
    unsafe impl Sync for Output {}

    check_model(|| {
        let (latch, outputs) = (CountLatch::new(), [0; 2].map(|n| Output(UnsafeCell::new(n))));
        let threads = outputs.each_ref().map(|output| {
            // SAFETY: loom checks the access.
            let write_output = move || output.0.with_mut(|value| unsafe { *value = 1 });
            // SAFETY: the threads are joined before `latch` and `outputs` are dropped.
            let job = unsafe { ScopedJob::new(&latch, write_output) };
            thread::spawn(|| job.run())
        });
        // SAFETY: this is the initial count.
        unsafe { CountLatch::decrement(&latch) };
        while !latch.is_set() {
            thread::park();
        }
        // SAFETY: loom checks the access.
        assert!(outputs.iter().all(|output| output.0.with(|value| unsafe { *value == 1 })));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
