//! The queue of a scope's jobs. Allocating one costs as much as all the rest of a small scope, so
//! each thread caches a few.

use crate::registry::local_queues::retry_steal;
use crossbeam_deque::Injector;
use std::cell::RefCell;

/// Enough for a recursion of scopes, at under 2 KiB each.
const MAX_CACHED_QUEUE_COUNT: usize = 32;

pub(super) enum Job {
    Call(Box<dyn FnOnce() + Send>),
    Poll(async_task::Runnable),
}

type Jobs = Box<Injector<Job>>;

thread_local! {
    static CACHED_QUEUES: RefCell<Vec<Jobs>> = const { RefCell::new(Vec::new()) };
}

/// `None` only while it is dropped.
pub(super) struct JobQueue(Option<Jobs>);

impl JobQueue {
    pub(super) fn new() -> Self {
        let cached = CACHED_QUEUES.try_with(|cached| cached.borrow_mut().pop());
        Self(Some(cached.ok().flatten().unwrap_or_default()))
    }

    fn get_jobs(&self) -> &Injector<Job> {
        self.0.as_ref().expect("the queue is alive")
    }

    pub(super) fn push(&self, job: Job) {
        self.get_jobs().push(job);
    }

    pub(super) fn pop(&self) -> Option<Job> {
        if self.is_empty() { None } else { retry_steal(|| self.get_jobs().steal()) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.get_jobs().is_empty()
    }
}

impl Drop for JobQueue {
    fn drop(&mut self) {
        let jobs = self.0.take().filter(|jobs| jobs.is_empty());
        let _ = CACHED_QUEUES.try_with(|cached| {
            let mut cached = cached.borrow_mut();
            if cached.len() < MAX_CACHED_QUEUE_COUNT {
                cached.extend(jobs);
            }
        });
    }
}
