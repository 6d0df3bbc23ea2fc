//! A thread while it holds an index of a pool: its queues, and how it finds and awaits work.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, iter, ptr};

use tines::fork_deque::Scheduler;

use crate::idle::WorkSource;
use crate::job::{FifoQueue, Job, catch_panic, retry_steal};
use crate::registry::{LocalQueues, Registry, Slot};
use crate::sync::{abort_on_panic, thread};

/// How long a thread searches without success before it sleeps or returns to its `tines` pool.
pub(crate) const SEARCH_TIMEOUT: Duration = Duration::from_micros(100);

/// The pause between steal attempts doubles within these bounds, because each attempt on a short
/// fork slows its owner (`rayon-core/small-sum`).
const MIN_PAUSE: Duration = Duration::from_micros(1);
const MAX_PAUSE: Duration = Duration::from_micros(16);

thread_local! {
    static CURRENT: Cell<*const Worker<'static>> = const { Cell::new(ptr::null()) };
}

pub(crate) struct Worker<'a> {
    pub(crate) registry: &'a Arc<Registry>,
    pub(crate) index: usize,
    pub(crate) queues: &'a LocalQueues,
    /// The worker that was current before this one, further up the same stack.
    outer: Option<&'a Worker<'a>>,
}

impl Worker<'_> {
    #[inline(always)]
    pub(crate) fn with_current<T>(f: impl FnOnce(Option<&Worker<'_>>) -> T) -> T {
        // SAFETY: the pointer is null, or its worker outlives this call: `enter` is further up this
        // thread's stack, or `enter_permanently` has leaked it.
        f(unsafe { CURRENT.get().as_ref() })
    }

    /// Calls `f` with the current worker if that belongs to `registry`.
    #[inline]
    pub(crate) fn with_current_in<T>(
        registry: &Arc<Registry>,
        f: impl FnOnce(Option<&Worker<'_>>) -> T,
    ) -> T {
        Self::with_current(|worker| f(worker.filter(|w| Arc::ptr_eq(w.registry, registry))))
    }

    /// Runs `f` as the holder of `index`, and tells it whether this thread held that already.
    pub(crate) fn enter<T>(
        registry: &Arc<Registry>,
        index: usize,
        f: impl FnOnce(&Worker<'_>, bool) -> T,
    ) -> T {
        struct RestoreOnDrop(*const Worker<'static>);
        impl Drop for RestoreOnDrop {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        Self::with_current(|outer| {
            // A `tines::block_on` inside a job may poll a helper task on the same thread.
            let holder = iter::successors(outer, |worker| worker.outer)
                .find(|worker| Arc::ptr_eq(worker.registry, registry) && worker.index == index);
            let guard;
            let queues = match holder {
                Some(holder) => holder.queues,
                None => {
                    guard = lock_local_queues(registry, index);
                    &guard
                }
            };
            let worker = Worker { registry, index, queues, outer };
            let _restore = RestoreOnDrop(CURRENT.replace(ptr::from_ref(&worker).cast()));
            f(&worker, holder.is_some())
        })
    }

    /// Makes the calling thread the holder of `index` until it exits, and leaks `registry`.
    pub(crate) fn enter_permanently(registry: Arc<Registry>, index: usize) {
        let registry = &*Box::leak(Box::new(registry));
        let queues = &**Box::leak(Box::new(lock_local_queues(registry, index)));
        CURRENT.set(Box::leak(Box::new(Worker { registry, index, queues, outer: None })));
    }

    pub(crate) fn slot(&self) -> &Slot {
        &self.registry.slots[self.index]
    }

    /// Queues `job` locally. With a `fifo_queue`, it starts after the earlier jobs of that queue.
    #[inline]
    pub(crate) fn push_job(&self, job: Job, fifo_queue: Option<&FifoQueue>) {
        self.queues.jobs.push(match fifo_queue {
            Some(queue) => {
                queue.push(job);
                Job::FifoToken(queue.clone())
            }
            None => job,
        });
        self.registry.idle.notify_new_work(self);
    }

    fn pop_job(&self) -> Option<Job> {
        self.queues.jobs.pop().or_else(|| self.pop_broadcast())
    }

    pub(crate) fn pop_broadcast(&self) -> Option<Job> {
        let broadcasts = &self.slot().broadcasts;
        if broadcasts.is_empty() { None } else { retry_steal(|| broadcasts.steal()) }
    }

    /// Runs one job from this index's own queues, and returns false if there is none.
    #[inline]
    pub(crate) fn run_local_job(&self) -> bool {
        self.pop_job().map(|job| self.run_job(job)).is_some()
    }

    pub(crate) fn run_job(&self, job: Job) {
        match job {
            Job::Scoped(job) => abort_on_panic(|| job.run()),
            Job::Detached(closure) => {
                catch_panic(closure).unwrap_or_else(|payload| self.registry.report_panic(payload));
                self.registry.release_user();
            }
            Job::FifoToken(queue) => {
                self.run_job(retry_steal(|| queue.steal()).expect("each token has a job"));
            }
        }
    }

    /// Runs one job or fork from any queue, after ending the caller's search. Returns false, with
    /// the caller still a searcher, if it finds none.
    fn steal_and_run(&self) -> bool {
        let Registry { slots, injector, idle, .. } = &**self.registry;
        let run_found_job = |job: Option<Job>| {
            job.map(|job| {
                idle.end_search(self);
                self.run_job(job);
            })
            .is_some()
        };
        let steal_from = |index: usize| {
            let Slot { jobs, forks, .. } = &slots[index];
            let steal_jobs = || retry_steal(|| jobs.steal_batch_and_pop(&self.queues.jobs));
            if index != self.index && !jobs.is_empty() && run_found_job(steal_jobs()) {
                return true;
            }
            let has_run = forks.steal_and_run(|| idle.end_search(self));
            if has_run {
                idle.unpark_index(index);
            }
            has_run
        };
        // Its own forks come last: they belong to the frames above this wait.
        let mut victims = (self.index + 1..slots.len()).chain(0..=self.index);
        run_found_job(self.pop_job())
            || victims.any(steal_from)
            || run_found_job(retry_steal(|| injector.steal_batch_and_pop(&self.queues.jobs)))
    }

    /// Runs one job or fork, or stops at `should_stop`, and ends the caller's search. Returns false,
    /// with the caller still a searcher, after `SEARCH_TIMEOUT`.
    pub(crate) fn search(&self, should_stop: &dyn Fn() -> bool) -> bool {
        let (mut deadline, mut pause) = (None, MIN_PAUSE);
        while !self.steal_and_run() {
            let now = Instant::now();
            if now >= *deadline.get_or_insert(now + SEARCH_TIMEOUT) {
                return false;
            }
            // The thread that this one waits for may need its core.
            thread::yield_now();
            while !should_stop() && self.registry.injector.is_empty() && now.elapsed() < pause {
                hint::spin_loop();
            }
            if should_stop() {
                self.registry.idle.end_search(self);
                break;
            }
            pause = MAX_PAUSE.min(2 * pause);
        }
        true
    }

    /// Runs the pool's work until `is_done`. Whoever makes that true must then unpark this thread.
    pub(crate) fn wait_until(&self, is_done: &dyn Fn() -> bool) {
        while !is_done() {
            if !self.run_local_job() {
                self.registry.idle.begin_search();
                while !self.search(is_done) {
                    self.sleep(is_done);
                    if is_done() {
                        return self.registry.idle.end_search(self);
                    }
                }
            }
        }
    }

    fn sleep(&self, is_done: &dyn Fn() -> bool) {
        let should_wake = || is_done() || !self.slot().broadcasts.is_empty();
        self.registry.idle.sleep(self.index, self, should_wake, || match self.registry.shared {
            Some(_) => tines::block_on_managed(thread::park),
            None => thread::park(),
        });
    }

    pub(crate) fn has_pending_tasks(&self) -> bool {
        !self.queues.jobs.is_empty() || self.slot().forks.has_forks()
    }

    pub(crate) fn yield_now(&self) -> Yield {
        self.registry.idle.begin_search();
        if self.steal_and_run() {
            return Yield::Executed;
        }
        self.registry.idle.end_search(self);
        Yield::Idle
    }

    pub(crate) fn yield_local(&self) -> Yield {
        match self.run_local_job() || self.slot().forks.steal_and_run(|| ()) {
            true => Yield::Executed,
            false => Yield::Idle,
        }
    }
}

fn lock_local_queues(registry: &Registry, index: usize) -> MutexGuard<'_, LocalQueues> {
    registry.slots[index].local_queues.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Schedules forks through the thread-local worker, so that a join keeps no pointer to it in a
/// register (`rayon-core/global/fib`).
pub(crate) struct CurrentWorker;

impl Scheduler for CurrentWorker {
    fn notify_fork(&self) {
        Worker::with_current(|worker| {
            let worker = worker.expect("only a worker forks");
            worker.registry.idle.notify_new_work(worker);
        });
    }

    fn wait_until(&self, is_done: &dyn Fn() -> bool) {
        Worker::with_current(|worker| worker.expect("only a worker forks").wait_until(is_done));
    }
}

impl WorkSource for Worker<'_> {
    fn has_pending_work(&self) -> bool {
        self.queues.forks.request_notification();
        self.registry.has_work_or_request_notification(Some(self.index))
    }

    fn spawn_helper(&self) {
        self.registry.spawn_helper();
    }
}

/// Whether [`yield_now`] or [`yield_local`] ran anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    /// It ran one job or fork.
    Executed,
    /// Nothing was pending.
    Idle,
}

/// Returns the index that the calling thread holds in its pool, or `None` outside any pool.
///
/// The index is below [`current_num_threads`](crate::current_num_threads), and no other thread of
/// that pool has it at the same time, even while this one blocks.
#[inline]
pub fn current_thread_index() -> Option<usize> {
    Worker::with_current(|worker| worker.map(|worker| worker.index))
}

/// Returns whether the calling thread has queued jobs or forks, or `None` outside any pool.
#[inline]
pub fn current_thread_has_pending_tasks() -> Option<bool> {
    Worker::with_current(|worker| worker.map(Worker::has_pending_tasks))
}

/// Runs one pending job or fork of the current pool, if any. Returns `None` outside any pool.
pub fn yield_now() -> Option<Yield> {
    Worker::with_current(|worker| worker.map(Worker::yield_now))
}

/// [`yield_now`] for the calling thread's own queues only.
pub fn yield_local() -> Option<Yield> {
    Worker::with_current(|worker| worker.map(Worker::yield_local))
}
