//! A job of a scope reaches a helper, and an owner that waits. `child_set` models the gate.

use super::{explore, spawn};
use crate::fork::scope_notifier::ScopeNotifier;
use crate::sync::latch::Latch;
use crate::sync::parker::Parker;
use crate::sync::{AtomicUsize, Mutex, Relaxed};
use std::cell::Cell;
use std::sync::Arc;

struct Scope {
    /// The weakest possible queue: it orders nothing.
    job_count: AtomicUsize,
    notifier: ScopeNotifier,
    lock: Mutex<()>,
    latch: Latch,
    owner: Parker,
    /// Invisible to loom.
    request_count: Cell<usize>,
}

impl Scope {
    fn new(job_count: usize) -> Arc<Self> {
        Arc::new(Self {
            job_count: AtomicUsize::new(job_count),
            notifier: ScopeNotifier::new(),
            lock: Mutex::default(),
            latch: Latch::new(0),
            owner: Parker::new(),
            request_count: Cell::new(0),
        })
    }

    fn has_jobs(&self) -> bool {
        self.job_count.load(Relaxed) > 0
    }

    fn request_helper_if(&self, has_jobs: impl FnOnce() -> bool) {
        if self.notifier.claim_request(has_jobs) {
            self.request_count.update(|count| count + 1);
        }
    }

    /// Follows `ScopeState::push_job`.
    fn push_job(self: &Arc<Self>) {
        self.job_count.fetch_add(1, Relaxed);
        if self.notifier.publish_job() {
            let _lock = self.lock.lock();
            if self.notifier.end_wait() {
                self.latch.set();
                self.owner.unpark();
            }
        }
        self.request_helper_if(|| true);
    }

    /// Follows `ScopeState::run_as_helper`, up to a first job that never ends.
    fn run_as_helper(self: &Arc<Self>) {
        self.notifier.accept_request();
        if self.has_jobs() {
            self.job_count.fetch_sub(1, Relaxed);
            self.request_helper_if(|| self.has_jobs());
        }
    }

    /// Follows `ScopeState::wait_or_close`, while a future is suspended.
    fn wait_for_job(&self) {
        let lock = self.lock.lock();
        self.latch.reset(0);
        if self.notifier.begin_wait(|| self.has_jobs()) {
            drop(lock);
            while !self.latch.is_set() {
                self.owner.park();
            }
        }
    }
}

#[test]
fn nonempty_queue_has_one_pending_helper() {
    for job_count in [0, 1] {
        explore(3, move || {
            let scope = Scope::new(job_count);
            let threads = [spawn(&scope, Scope::push_job), spawn(&scope, Scope::run_as_helper)];
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            let min_request_count = usize::from(scope.has_jobs());
            assert!((min_request_count..=1).contains(&scope.request_count.get()));
        });
    }
}

#[test]
fn each_job_reaches_owner_that_is_about_to_wait() {
    explore(3, || {
        let scope = Scope::new(0);
        spawn(&scope, |scope| (0..2).for_each(|_| scope.push_job()));
        for _ in 0..2 {
            while !scope.has_jobs() {
                scope.wait_for_job();
            }
            scope.job_count.fetch_sub(1, Relaxed);
        }
    });
}
