//! The state that the threads of one pool share.

use std::io::{self, Write};
use std::process;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crossbeam_deque::{self as deque, Injector};
use crossbeam_utils::CachePadded;
use tines::ConcurrencyLimit;
use tines::fork_deque::{self, ForkDeque};

use crate::idle::{IdleThreads, WorkSource};
use crate::job::{Closure, FifoQueue, Job, Payload};
use crate::sync::abort_on_panic;

pub(crate) type PanicHandler = dyn Fn(Payload) + Send + Sync;
pub(crate) type ThreadHandler = dyn Fn(usize) + Send + Sync;

#[derive(Default)]
pub(crate) struct Handlers {
    pub(crate) panic: Option<Box<PanicHandler>>,
    pub(crate) start: Option<Box<ThreadHandler>>,
    pub(crate) exit: Option<Box<ThreadHandler>>,
}

/// The queues of one index, as its holder sees them.
pub(crate) struct LocalQueues {
    pub(crate) forks: ForkDeque,
    pub(crate) jobs: deque::Worker<Job>,
    /// Orders the holder's `spawn_fifo` calls.
    pub(crate) fifo_jobs: FifoQueue,
}

/// The queues of one index, as other threads see them.
pub(crate) struct Slot {
    pub(crate) forks: fork_deque::Stealer,
    pub(crate) jobs: deque::Stealer<Job>,
    /// Jobs that only the holder of this index runs.
    pub(crate) broadcasts: Injector<Job>,
    pub(crate) is_occupied: CachePadded<AtomicBool>,
    /// Locked by the holder of the index, and so never contended.
    pub(crate) local_queues: std::sync::Mutex<LocalQueues>,
}

/// What a pool needs if it borrows the threads of a `tines` pool.
pub(crate) struct SharedThreads {
    pub(crate) limit: ConcurrencyLimit,
    /// Callers that are waiting for an index, or about to take one.
    pub(crate) entering_count: CachePadded<AtomicUsize>,
    /// Starts a task that enters `limit`: at any index, or at the given one to run its broadcasts.
    pub(crate) spawn_helper: fn(&Arc<Registry>, Option<usize>),
}

pub(crate) struct Registry {
    pub(crate) slots: Box<[Slot]>,
    /// Jobs from threads that hold no index.
    pub(crate) injector: Injector<Job>,
    pub(crate) idle: IdleThreads,
    pub(crate) handlers: Handlers,
    /// `None` if the pool has threads of its own.
    pub(crate) shared: Option<SharedThreads>,
    /// The pool's owner and its unfinished detached jobs. The threads exit at zero.
    user_count: CachePadded<AtomicUsize>,
}

impl Registry {
    pub(crate) fn new(
        thread_count: usize,
        is_breadth_first: bool,
        handlers: Handlers,
        shared: Option<SharedThreads>,
    ) -> Arc<Self> {
        let create_slot = |_| {
            let jobs = match is_breadth_first {
                true => deque::Worker::new_fifo(),
                false => deque::Worker::new_lifo(),
            };
            let queues = LocalQueues { forks: ForkDeque::new(), jobs, fifo_jobs: Arc::default() };
            Slot {
                forks: queues.forks.stealer(),
                jobs: queues.jobs.stealer(),
                broadcasts: Injector::new(),
                is_occupied: CachePadded::new(AtomicBool::new(shared.is_none())),
                local_queues: queues.into(),
            }
        };
        Arc::new(Self {
            slots: (0..thread_count).map(create_slot).collect(),
            injector: Injector::new(),
            idle: IdleThreads::new(if shared.is_some() { thread_count } else { 0 }),
            handlers,
            shared,
            user_count: CachePadded::new(AtomicUsize::new(1)),
        })
    }

    #[inline]
    pub(crate) fn thread_count(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn inject_job(self: &Arc<Self>, job: Job) {
        self.injector.push(job);
        self.idle.notify_new_work(self);
    }

    /// Queues the result of one call of `create_job` at each index.
    pub(crate) fn broadcast_jobs(self: &Arc<Self>, mut create_job: impl FnMut(usize) -> Job) {
        for (index, slot) in self.slots.iter().enumerate() {
            slot.broadcasts.push(create_job(index));
            self.idle.unpark_index(index);
            if let Some(shared) = self.shared.as_ref().filter(|_| !slot.is_occupied.load(Relaxed)) {
                (shared.spawn_helper)(self, Some(index));
            }
        }
    }

    pub(crate) fn has_jobs(&self) -> bool {
        !self.injector.is_empty() || self.slots.iter().any(|slot| !slot.jobs.is_empty())
    }

    /// Checks for jobs and forks. After `false`, the next fork of any index but `own_index` notifies.
    pub(crate) fn has_work_or_request_notification(&self, own_index: Option<usize>) -> bool {
        let has_forks = || self.slots.iter().any(|slot| slot.forks.has_forks());
        has_forks() || self.has_jobs() || {
            // A thread that occupies an index later makes its own request, with no system call.
            let other_holders = (self.slots.iter().enumerate()).filter(|(index, slot)| {
                Some(*index) != own_index && slot.is_occupied.load(Relaxed)
            });
            fork_deque::Stealer::request_notifications(other_holders.map(|(_, slot)| &slot.forks));
            has_forks()
        }
    }

    /// Makes a job that keeps the threads running until it calls `release_user`.
    pub(crate) fn create_detached_job(&self, closure: Closure) -> Job {
        self.user_count.fetch_add(1, Relaxed);
        Job::Detached(closure)
    }

    pub(crate) fn release_user(&self) {
        // Pairs with `is_terminated`, so that exit handlers follow every job.
        if self.user_count.fetch_sub(1, AcqRel) == 1 {
            (0..self.thread_count()).for_each(|index| self.idle.unpark_index(index));
        }
    }

    pub(crate) fn is_terminated(&self) -> bool {
        // Pairs with `release_user`.
        self.user_count.load(Acquire) == 0
    }

    /// Passes on a panic that no caller can receive.
    #[cold]
    pub(crate) fn report_panic(&self, payload: Payload) {
        let Some(handler) = &self.handlers.panic else {
            let message = "rayon: a detached job panicked in a pool with no `panic_handler`";
            _ = writeln!(io::stderr(), "{message}; aborting");
            process::abort();
        };
        abort_on_panic(|| handler(payload));
    }
}

impl WorkSource for Arc<Registry> {
    fn has_pending_work(&self) -> bool {
        self.has_work_or_request_notification(None)
    }

    fn spawn_helper(&self) {
        let shared = self.shared.as_ref().expect("only a shared pool has vacant indices");
        (shared.spawn_helper)(self, None);
    }
}
