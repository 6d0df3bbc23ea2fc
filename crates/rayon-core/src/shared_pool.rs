//! The implicit pool, which borrows its threads.
//!
//! A caller takes an index of the concurrency limit and runs its own work. Pending work starts a
//! *helper*: a `tines` task that takes a vacant index and steals for a short time.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tines::{ConcurrencyLimit, Handle};

use crate::idle::WorkSource;
use crate::registry::{Handlers, Registry, SharedThreads};
use crate::worker::Worker;

/// A helper starts no further job after this time, so that other tasks get its worker.
const HELPER_TIME_SLICE: Duration = Duration::from_millis(1);

pub(crate) fn create_registry(index_count: usize) -> Arc<Registry> {
    let limit = ConcurrencyLimit::new(index_count);
    let shared = SharedThreads { limit, entering_count: Default::default(), spawn_helper };
    Registry::new(index_count, false, Handlers::default(), Some(shared))
}

fn get_shared_threads(registry: &Registry) -> &SharedThreads {
    registry.shared.as_ref().expect("the registry is from `create_registry`")
}

/// Waits for an index, and runs `f` on the calling thread.
pub(crate) fn enter_as_caller<T>(registry: &Arc<Registry>, f: impl FnOnce(&Worker<'_>) -> T) -> T {
    let SharedThreads { limit, entering_count, .. } = get_shared_threads(registry);
    entering_count.fetch_add(1, Relaxed);
    limit.enter(|| {
        entering_count.fetch_sub(1, Relaxed);
        occupy_index(registry, f)
    })
}

/// Runs `f` as the worker for the index that the caller holds in the limit.
fn occupy_index<T>(registry: &Arc<Registry>, f: impl FnOnce(&Worker<'_>) -> T) -> T {
    struct VacateOnDrop<'a>(&'a Worker<'a>);
    impl Drop for VacateOnDrop<'_> {
        fn drop(&mut self) {
            let Worker { registry, index, .. } = *self.0;
            self.0.slot().is_occupied.store(false, Relaxed);
            // Its fence pairs with that in `broadcast_jobs`, so one of the two spawns the helper.
            registry.idle.vacate_index(registry);
            if !self.0.slot().broadcasts.is_empty() {
                spawn_helper(registry, Some(index));
            }
        }
    }
    let index = tines::current_worker_index().expect("the caller has entered the limit");
    Worker::enter(registry, index, |worker, is_reentry| {
        let _vacate = (!is_reentry).then(|| {
            worker.slot().is_occupied.store(true, Relaxed);
            registry.idle.occupy_index();
            worker.queues.forks.request_notification();
            VacateOnDrop(worker)
        });
        f(worker)
    })
}

fn spawn_helper(registry: &Arc<Registry>, broadcast_index: Option<usize>) {
    let helper = Helper { registry: registry.clone(), broadcast_index, has_started: false };
    drop(tines::spawn(async { helper.run() }));
}

struct Helper {
    registry: Arc<Registry>,
    broadcast_index: Option<usize>,
    has_started: bool,
}

impl Helper {
    /// Waits for an index like any caller, so that callers cannot starve queued jobs.
    fn run(mut self) {
        self.has_started = true;
        let (registry, limit) = (&self.registry, &get_shared_threads(&self.registry).limit);
        match self.broadcast_index {
            Some(index) if registry.slots[index].broadcasts.is_empty() => {}
            Some(index) => limit.enter_at(index, || occupy_index(registry, run_broadcasts)),
            None if registry.idle.has_vacancy() || registry.has_jobs() => {
                limit.enter(|| occupy_index(registry, run_pending_work));
            }
            None => registry.idle.cancel_helper(registry),
        }
    }
}

/// A pool that shuts down cancels its tasks. Queued jobs must still run, so the global pool, which
/// never stops, takes over. Forks need no helper: their owners run them.
impl Drop for Helper {
    fn drop(&mut self) {
        let registry = &self.registry;
        match self.broadcast_index {
            _ if self.has_started => {}
            Some(index) if registry.slots[index].broadcasts.is_empty() => {}
            Some(index) => Handle::global().install(|| spawn_helper(registry, Some(index))),
            None => registry.idle.cancel_helper(&GlobalFallback(registry)),
        }
    }
}

struct GlobalFallback<'a>(&'a Arc<Registry>);

impl WorkSource for GlobalFallback<'_> {
    fn has_pending_work(&self) -> bool {
        self.0.has_jobs()
    }

    fn spawn_helper(&self) {
        Handle::global().install(|| spawn_helper(self.0, None));
    }
}

fn run_broadcasts(worker: &Worker<'_>) {
    while let Some(job) = worker.pop_broadcast() {
        worker.run_job(job);
    }
}

/// Vacating the index afterwards schedules another helper if work remains.
fn run_pending_work(worker: &Worker<'_>) {
    let (idle, shared) = (&worker.registry.idle, get_shared_threads(worker.registry));
    let is_caller_waiting = || !idle.has_vacancy() && shared.entering_count.load(Relaxed) > 0;
    let deadline = Instant::now() + HELPER_TIME_SLICE;
    let should_leave = || is_caller_waiting() || Instant::now() >= deadline;
    idle.begin_helper_search();
    while worker.search(&is_caller_waiting) {
        loop {
            if should_leave() {
                return;
            }
            if !worker.run_local_job() {
                break;
            }
        }
        idle.begin_search();
    }
    idle.end_search(worker);
}
