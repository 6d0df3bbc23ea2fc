//! The record of one thread inside a pool: a worker, a spare or an outside caller.
//!
//! Records are reused but live as long as the pool, so any thread may read any `ThreadState`.

use super::counters::{Counters, Statistic};
use super::local_queues::{LocalQueues, RemoteQueues};
use super::thread_status::{AtomicStatus, State};
use crate::config::{Order, Priority};
use crate::instrument::{CurrentTask, Timeline};
use crate::policy::queue_selection::{QueueClass, QueueSelector};
use crate::raw::fork_stack::ForkStack;
use crate::sync::Mutex;
use crate::sync::parker::Parker;
use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

/// Values of `ThreadState::yield_check`. Joins obey both; ready futures obey only the second.
pub(crate) const CHECK_AT_NEXT_JOIN: u8 = 1;
pub(crate) const CHECK_REQUESTED: u8 = 2;

/// The part that other threads see.
pub(crate) struct ThreadState {
    /// Its entries are the job headers of `scheduler::fork`.
    pub(crate) forks: CachePadded<ForkStack<()>>,
    pub(crate) queues: CachePadded<RemoteQueues>,
    pub(crate) id: usize,
    pub(crate) status: AtomicStatus,
    pub(crate) counters: Counters,
    /// Nonzero if the thread must ask whether to yield.
    pub(crate) yield_check: AtomicU8,
    /// See `notify::suppress_notifications`.
    pub(super) is_notification_suppressed: crate::sync::AtomicBool,
    /// The polls left in its turn. The monitor ends a turn that takes too long by storing zero.
    pub(crate) remaining_polls: AtomicU32,
    /// The `poll_id` of a poll whose next synchronous fork must ask for a compute permit.
    pub(crate) long_poll_id: AtomicUsize,
    /// Workers leave its forks alone, because too many threads of its tree sleep unannounced.
    pub(crate) are_forks_paused: AtomicBool,
    /// Workers leave its forks alone, because their concurrency limit had no free index.
    pub(crate) are_forks_refused: AtomicBool,
    /// How often it has gone from not running to running.
    pub(super) resume_count: AtomicUsize,
    /// Odd inside a managed blocking call.
    pub(crate) call_sequence: SequenceCounter,
    /// The index in `CallSites` of the call in progress.
    pub(crate) call_site: AtomicUsize,
    pub(crate) current_task: CurrentTask,
    /// The priority of the async join tree that it runs for. It may be stale.
    pub(crate) tree_priority: AtomicCell<Option<Priority>>,
    /// The thief that it waits for, or its own id. Joiners follow these to find forks to help with.
    pub(crate) awaited_thief_id: AtomicUsize,
    /// The thread at the root of the join tree that it runs for.
    pub(crate) root_thread_id: AtomicUsize,
    /// It waits in a join or in `block_on`, which is no stall.
    pub(crate) is_waiting: AtomicBool,
    /// Whether it is in the table's list of threads to scan. Written under the table's lock.
    pub(super) is_listed: AtomicBool,
    pub(crate) parker: Arc<Parker>,
    pub(crate) timeline: Timeline,
    pub(crate) os_thread_id: AtomicU32,
    /// That of a pool thread.
    pub(crate) name: Mutex<String>,
}

impl ThreadState {
    #[inline]
    pub(crate) fn has_slot(&self) -> bool {
        self.status.load().is(State::Running)
    }

    #[inline]
    pub(crate) fn request_yield_check(&self) {
        // Pairs with the swap in `check_preemption`.
        self.yield_check.store(CHECK_REQUESTED, Release);
    }

    /// Changes at the start of each poll, and each time that a poll resumes after a wait.
    pub(crate) fn poll_id(&self) -> usize {
        (self.counters.get(Statistic::Polls) as usize).wrapping_add(self.resume_count.load(Relaxed))
    }

    /// Makes the thread's next fork or task notify. Only the owner calls it, which spares a parking
    /// thread the heavy fence.
    #[inline]
    pub(super) fn request_notifications(&self) {
        self.forks.arm();
        if self.is_notification_suppressed.load(Relaxed) {
            self.is_notification_suppressed.swap(false, Relaxed);
        }
    }

    /// Whether a worker may steal a fork here.
    pub(crate) fn has_stealable_forks(&self) -> bool {
        self.forks.has_forks()
            && !self.are_forks_paused.load(Relaxed)
            && !self.are_forks_refused.load(Relaxed)
    }
}

/// The part that only the owning thread uses. Each `ThreadState` has exactly one, which is not
/// `Sync`, so a reference to it proves ownership of the fork stack.
pub(crate) struct LocalState {
    thread: Arc<ThreadState>,
    pub(crate) queues: LocalQueues,
    pub(crate) selector: RefCell<QueueSelector>,
    /// The queue that the current turn takes tasks from.
    pub(crate) turn_class: Cell<QueueClass>,
    /// No `High` task was queued when the turn began, so one that arrives ends it.
    pub(crate) yields_to_high: Cell<bool>,
    /// The task in `queues.next`, if any, was spawned and not woken.
    pub(crate) is_next_spawned: Cell<bool>,
    /// Consecutive woken tasks that came from `queues.next`.
    pub(crate) next_task_streak: Cell<u32>,
    /// Tasks that the current turn has spawned and not started, unless thieves took some.
    pub(crate) fresh_spawn_count: Cell<u32>,
    /// The last batch from a global queue had several tasks, but few: a producer is still spawning.
    pub(crate) is_following_producer: Cell<bool>,
    /// The task that is running has finished, and is not yet counted as finished.
    pub(crate) is_task_finished: Cell<bool>,
    /// When the thread first declined a `spawn_blocking` call for being the last available one.
    pub(crate) blocking_deferred_since: Cell<Option<Instant>>,
    /// The internal task that is about to run comes with a blocking permit.
    pub(crate) has_blocking_permit: Cell<bool>,
    /// Consecutive ready futures that returned `Pending` to make their task yield.
    pub(crate) forced_yield_count: Cell<u32>,
    /// The polls of the listed threads when this thread last parked with a timeout.
    pub(crate) seen_poll_count: Cell<u64>,
    /// How long to spin before parking. It follows whether recent parks were short.
    pub(crate) spin_budget: Cell<Duration>,
}

impl LocalState {
    pub(super) fn new(id: usize, order: Order) -> Self {
        let (queues, remote_queues) = LocalQueues::new(order);
        let thread = ThreadState {
            forks: CachePadded::new(ForkStack::new()),
            queues: CachePadded::new(remote_queues),
            id,
            status: AtomicStatus::new(),
            counters: Counters::default(),
            yield_check: AtomicU8::new(CHECK_AT_NEXT_JOIN),
            remaining_polls: AtomicU32::new(0),
            is_notification_suppressed: crate::sync::AtomicBool::new(false),
            long_poll_id: AtomicUsize::new(0),
            are_forks_paused: AtomicBool::new(false),
            are_forks_refused: AtomicBool::new(false),
            resume_count: AtomicUsize::new(0),
            call_sequence: SequenceCounter::default(),
            call_site: AtomicUsize::new(0),
            current_task: CurrentTask::default(),
            tree_priority: AtomicCell::new(None),
            awaited_thief_id: AtomicUsize::new(id),
            root_thread_id: AtomicUsize::new(id),
            is_waiting: AtomicBool::new(false),
            is_listed: AtomicBool::new(false),
            parker: Arc::new(Parker::new()),
            timeline: Timeline::default(),
            os_thread_id: AtomicU32::new(0),
            name: Mutex::default(),
        };
        Self {
            thread: Arc::new(thread),
            queues,
            selector: RefCell::new(QueueSelector::new()),
            turn_class: Cell::new(QueueClass::Spawned),
            yields_to_high: Cell::new(true),
            is_next_spawned: Cell::new(false),
            next_task_streak: Cell::new(0),
            fresh_spawn_count: Cell::new(0),
            is_following_producer: Cell::new(false),
            is_task_finished: Cell::new(false),
            blocking_deferred_since: Cell::new(None),
            has_blocking_permit: Cell::new(false),
            forced_yield_count: Cell::new(0),
            seen_poll_count: Cell::new(0),
            spin_budget: Cell::new(Duration::ZERO),
        }
    }

    #[inline]
    pub(crate) fn thread(&self) -> &Arc<ThreadState> {
        &self.thread
    }
}

/// Numbers the intervals that a thread spends in one activity, so that the monitor can tell one
/// long interval from many short ones. It is odd inside an interval. Only the owner writes it.
#[derive(Default)]
pub(crate) struct SequenceCounter(AtomicUsize);

impl SequenceCounter {
    /// Returns the number of earlier intervals.
    #[inline]
    pub(crate) fn begin(&self) -> usize {
        let sequence = self.0.load(Relaxed).wrapping_add(1) | 1;
        self.0.store(sequence, Relaxed);
        sequence / 2
    }

    #[inline]
    pub(crate) fn end(&self) {
        self.0.store(self.0.load(Relaxed).wrapping_add(1) & !1, Relaxed);
    }

    #[inline]
    pub(crate) fn current(&self) -> Option<usize> {
        Some(self.0.load(Relaxed)).filter(|sequence| sequence & 1 == 1)
    }
}
