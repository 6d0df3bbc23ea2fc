//! What a pool is doing, in numbers.

use crate::policy::queue_selection::{ClassSet, QueueClass};
use crate::registry::Registry;
use crate::registry::counters::{Statistic, Totals};
use crate::registry::thread_status::State;
use crate::sys::fence;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A snapshot of a pool, from [`Handle::metrics`](crate::Handle::metrics).
///
/// ```
/// let pool = tines::Pool::builder().parallelism(2).build().unwrap();
/// assert_eq!(pool.metrics().threads, 0); // workers start on demand
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Workers and spares that are alive. The monitor is not among them.
    pub threads: usize,
    /// Threads beyond the parallelism.
    pub spares: usize,
    /// Callers in a managed call, and pool threads in `block_on` or found blocking unannounced.
    pub blocked: usize,
    /// Blocking calls so far that found no spare left.
    pub saturations: u64,
    /// Polls so far that the monitor found stuck. See [`on_stall`](crate::Builder::on_stall).
    pub stalls: u64,
    /// Tasks that have been spawned and have not finished.
    pub live_tasks: usize,
    /// Async tasks in the pool-wide queues. Those in a worker's own are in its `queue_depth`.
    pub global_queue_depth: usize,
    /// `spawn_compute` calls that have not started.
    pub queued_compute_count: usize,
    /// `spawn_blocking` calls that have not started.
    pub queued_blocking_count: usize,
    /// How often a thread has been woken or started for work.
    pub wakeups: u64,
    /// `membarrier` calls so far by all the pools of the process. Each interrupts its running threads.
    pub heavy_fences: u64,
    /// How often the pool-wide lock has been taken. Threads take it to park, wake, block and enter.
    pub lock_acquisitions: u64,
    /// How many threads a search for work visits now: those that run or have something to steal.
    pub scanned_threads: usize,
    /// One for each of the `parallelism` workers. Spares and outside callers add to one of them.
    pub workers: Vec<WorkerMetrics>,
}

/// The counters of one of a pool's `parallelism` workers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkerMetrics {
    /// Polls of tasks, and stolen forks, that it has started.
    pub polls: u64,
    /// Tasks and forks that it took from others for want of its own.
    pub steals: u64,
    /// How often it tried to steal from a queue or fork stack that was not empty.
    pub steal_attempts: u64,
    /// Forks that it ran while it waited in a join.
    pub helps: u64,
    /// How often it went to sleep.
    pub parks: u64,
    /// Time spent running work, up to this moment. It leaves out searching, sleeping, and waits
    /// for which the slot was released.
    pub busy: Duration,
    /// Tasks in its own queues now.
    pub queue_depth: usize,
}

impl Metrics {
    pub(crate) fn collect(registry: &Registry) -> Self {
        let (threads, queues) = (&registry.threads, &registry.queues);
        let live_tasks = registry.count_live_tasks();
        let mut state = threads.lock();
        let (workers, counts) = (threads.collect_metrics(&mut state), threads.counts.snapshot());
        // The count of `Blocked` threads omits outside callers, and calls that keep their permit.
        let uncounted_calls = threads.listed().filter(|thread| {
            let status = thread.status.load();
            thread.call_sequence.current().is_some()
                && (status.is_external() || !status.is(State::Blocked))
        });
        Self {
            threads: counts.pool_threads,
            spares: counts.pool_threads.saturating_sub(registry.config.parallelism),
            blocked: counts.blocked + uncounted_calls.count(),
            saturations: registry.saturation_count.load(Relaxed),
            stalls: registry.stall_count.load(Relaxed),
            live_tasks,
            global_queue_depth: queues.count_tasks(ClassSet::SHORT | ClassSet::PREEMPTED),
            queued_compute_count: queues.count_tasks(ClassSet::COMPUTE),
            queued_blocking_count: queues.count_tasks(ClassSet::of(&[QueueClass::Blocking])),
            wakeups: state.wakeup_count,
            heavy_fences: fence::get_heavy_fence_count(),
            lock_acquisitions: state.lock_count,
            scanned_threads: threads.listed_count(),
            workers: workers.into_iter().map(WorkerMetrics::new).collect(),
        }
    }
}

impl WorkerMetrics {
    fn new((totals, queue_depth): (Totals, usize)) -> Self {
        Self {
            polls: totals[Statistic::Polls],
            steals: totals[Statistic::Steals],
            steal_attempts: totals[Statistic::StealAttempts],
            helps: totals[Statistic::Helps],
            parks: totals[Statistic::Parks],
            busy: Duration::from_nanos(totals[Statistic::BusyNanos]),
            queue_depth,
        }
    }
}
