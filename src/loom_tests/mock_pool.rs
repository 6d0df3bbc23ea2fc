//! The real thread table and transitions, around mock queues that order nothing.

use super::spawn;
use crate::config::Order;
use crate::policy::admission::{Admission, BlockingCounts, WorkKind};
use crate::registry::notify::{Pool, notify_new_work};
use crate::registry::thread_state::{LocalState, ThreadState};
use crate::registry::thread_status::{Counter, State};
use crate::registry::thread_table::ThreadTable;
use crate::registry::transitions::*;
use crate::sync::{AtomicUsize, Relaxed};
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

/// Starts the thread with an id.
type ThreadSpawner = Box<dyn Fn(usize)>;

pub(super) struct MockPool {
    pub(super) threads: ThreadTable,
    /// The kind of all work in the global queue.
    kind: WorkKind,
    queue_length: AtomicUsize,
    /// The length of the local queue of thread 0. The other threads have none.
    local_queue_length: AtomicUsize,
    /// How many more threads are granted.
    pub(super) thread_quota: Cell<usize>,
    /// The default runs nothing, so a woken worker stays `Searching`.
    pub(super) thread_spawner: RefCell<ThreadSpawner>,
    last_started_id: Cell<Option<usize>>,
}

impl MockPool {
    pub(super) fn new(parallelism: usize, max_spares: Option<usize>, kind: WorkKind) -> Arc<Self> {
        Arc::new(Self {
            threads: ThreadTable::new(parallelism, max_spares, Order::Lifo),
            kind,
            queue_length: AtomicUsize::new(0),
            local_queue_length: AtomicUsize::new(0),
            thread_quota: Cell::new(usize::MAX),
            thread_spawner: RefCell::new(Box::new(|_| ())),
            last_started_id: Cell::new(None),
        })
    }

    /// A pool of async tasks with the default thread limit.
    pub(super) fn with_parallelism(parallelism: usize) -> Arc<Self> {
        Self::new(parallelism, None, WorkKind::AsyncTask)
    }

    pub(super) fn push_without_notification(&self) {
        self.queue_length.fetch_add(1, Relaxed);
    }

    /// Mirrors `Registry::inject`.
    pub(super) fn inject(&self) {
        self.push_without_notification();
        notify_new_work(self, self.kind);
    }

    /// Mirrors `schedule_spawned` on thread 0.
    pub(super) fn push_local(&self) {
        self.local_queue_length.fetch_add(1, Relaxed);
        notify_new_work(self, WorkKind::AsyncTask);
    }

    /// Like a real queue, it may miss a push that does not happen before it.
    pub(super) fn try_pop(&self) -> bool {
        self.queue_length.try_update(Relaxed, Relaxed, |length| length.checked_sub(1)).is_ok()
    }

    /// Starts a worker that the caller drives. It needs a free slot and no idle thread.
    pub(super) fn add_searcher(&self) -> Box<LocalState> {
        notify_new_work(self, WorkKind::AsyncTask);
        let id = self.last_started_id.take().expect("the notification starts a thread");
        let local = begin_worker(&self.threads, id);
        assert!(park_until_notified(&self.threads, local.thread(), Duration::MAX));
        local
    }

    /// Like `add_searcher`, and then moves the worker to `state`.
    pub(super) fn add_worker(&self, state: State) -> Box<LocalState> {
        let local = self.add_searcher();
        let thread = local.thread();
        if state != State::Searching {
            transition_from_searching(self, thread);
        }
        match state {
            State::Blocked => self.block(thread),
            State::Computing => transition_to_computing(self, thread),
            State::Joining => _ = transition_to_joining(self, thread),
            _ => {}
        }
        assert_eq!(thread.status.load().state(), state);
        local
    }

    pub(super) fn block(&self, thread: &ThreadState) {
        transition_to_blocked(self, thread, false);
    }

    /// Mirrors the end of a poll after which the worker finds no work.
    pub(super) fn finish_poll(&self, thread: &ThreadState) {
        transition_to_searching(self, thread);
        transition_to_idle(self, thread);
    }

    /// Runs `transition` concurrently with `inject`, after which a thread must be searching.
    pub(super) fn assert_new_work_is_notified(self: &Arc<Self>, transition: impl FnOnce()) {
        let producer = spawn(self, |pool| pool.inject());
        transition();
        producer.join().unwrap();
        self.assert_work_has_searcher();
    }

    pub(super) fn assert_work_has_searcher(&self) {
        let admission = self.threads.admission();
        assert!(self.find_pending_work(&admission).is_some(), "no work is pending: {admission:?}");
        assert!(admission.counts.searching > 0, "lost notification: {admission:?}");
        assert!(admission.counts.slots <= self.threads.parallelism, "{admission:?}");
    }

    pub(super) fn assert_counts_are_zero(&self) {
        use Counter::*;
        let waiters = [WaitingToResume, WaitingToCompute, Blocked, Joining];
        let permits = [Slots, Resumed, Computing, ComputeTasks];
        let others = [Searching, External, PoolThreads];
        for counter in waiters.into_iter().chain(permits).chain(others) {
            assert_eq!(self.threads.counts.get(counter), 0, "{counter:?}");
        }
        assert_eq!(self.threads.listed_count(), 0);
        assert_eq!(self.threads.admission().blocking, BlockingCounts::default());
    }
}

impl Pool for MockPool {
    fn threads(&self) -> &ThreadTable {
        &self.threads
    }

    fn find_pending_work(&self, admission: &Admission) -> Option<WorkKind> {
        if admission.admits(self.kind) && self.queue_length.load(Relaxed) > 0 {
            return Some(self.kind);
        }
        let has_local_task = self.local_queue_length.load(Relaxed) > 0
            && self.threads.listed().any(|thread| thread.id == 0);
        has_local_task.then_some(WorkKind::AsyncTask)
    }

    fn release_local_tasks(&self, thread: &ThreadState) {
        if thread.id == 0 && self.local_queue_length.load(Relaxed) > 0 {
            self.queue_length.fetch_add(self.local_queue_length.swap(0, Relaxed), Relaxed);
        }
    }

    fn start_thread(&self, id: usize) {
        let Some(quota) = self.thread_quota.get().checked_sub(1) else {
            return record_spawn_failure(self, id);
        };
        self.thread_quota.set(quota);
        self.last_started_id.set(Some(id));
        record_spawn_success(self, id);
        self.thread_spawner.borrow()(id);
    }

    fn notify_monitor(&self) {}
}
