//! The records of a pool's threads, and the list of those that scans have to visit.
//!
//! A thread is *listed* while it may be running, or may have tasks or forks to steal. Idle threads,
//! and blocked ones without forks, are not. So no scan grows with the threads that a pool once had.

use super::blocking_permits::BlockingPermits;
use super::counters::{Statistic, Totals};
use super::thread_state::{LocalState, ThreadState};
use super::thread_status::{Counter, State, Status, StatusCounts};
use crate::config::Order;
use crate::policy::admission::{Admission, Limits};
use crate::sync::{Acquire, AtomicBool, AtomicUsize, Mutex, MutexGuard, Relaxed, Release};
use crossbeam_utils::CachePadded;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{self, AtomicU64};

pub(crate) struct ThreadTable {
    pub(crate) parallelism: usize,
    max_spares: Option<usize>,
    order: Order,
    pub(crate) standstill_spares: atomic::AtomicUsize,
    pub(crate) is_spawn_refused: AtomicBool,
    records: boxcar::Vec<Arc<ThreadState>>,
    /// The first `listed_count` are the ids of the listed threads. Written under the lock.
    listed_ids: boxcar::Vec<AtomicUsize>,
    listed_count: AtomicUsize,
    /// How often a thread has been listed. Written under the lock.
    pub(crate) listing_count: AtomicU64,
    pub(crate) counts: CachePadded<StatusCounts>,
    pub(super) blocking_permits: CachePadded<BlockingPermits>,
    /// Blocking calls and computations that have ended.
    pub(crate) return_count: CachePadded<AtomicU64>,
    state: CachePadded<Mutex<TableState>>,
}

#[derive(Default)]
pub(crate) struct TableState {
    entries: Vec<Entry>,
    free_ids: BinaryHeap<Reverse<usize>>,
    /// What unlisted threads have counted, by `Entry::metrics_index`.
    totals: Vec<Totals>,
    /// The most that a snapshot has shown. One that races the end of a busy interval misses it.
    reported_totals: Vec<Totals>,
    /// The metrics indices of the core threads that could not be started.
    refused_core_indices: Vec<usize>,
    core_thread_count: usize,
    /// Idle threads, newest last. Reusing the newest lets the oldest spares retire.
    pub(super) idle_core_threads: Vec<usize>,
    pub(super) idle_spares: VecDeque<usize>,
    /// The idle thread that was given a slot last, until it wakes.
    pub(super) waking_thread: Option<usize>,
    /// Threads in `block_on`, which run tasks when the pool is at a hard bound.
    pub(super) fallback_workers: Vec<usize>,
    pub(super) resume_waiters: VecDeque<usize>,
    pub(super) compute_waiters: VecDeque<usize>,
    /// Waiters and queued tasks take turns at the slots that become free.
    pub(super) was_last_slot_for_waiter: bool,
    pub(super) is_closed: bool,
    pub(crate) compute_admission_count: u64,
    pub(crate) wakeup_count: u64,
    pub(crate) lock_count: u64,
}

struct Entry {
    /// `None` while a thread owns it.
    local: Option<Box<LocalState>>,
    list_index: usize,
    /// One of the first `parallelism` pool threads, which never retire.
    is_core: bool,
    /// Whether `blocking_permits` counts the thread.
    is_started: bool,
    /// The entry of `Metrics::workers` that the thread adds to.
    metrics_index: usize,
    /// The thread's counters when they were last added to the totals.
    baseline: Totals,
}

impl TableState {
    pub(super) fn is_core(&self, id: usize) -> bool {
        self.entries[id].is_core
    }

    pub(super) fn push_idle(&mut self, id: usize) {
        match self.is_core(id) {
            true => self.idle_core_threads.push(id),
            false => self.idle_spares.push_back(id),
        }
    }

    pub(super) fn remove_idle(&mut self, id: usize) {
        self.waking_thread.take_if(|waking_id| *waking_id == id);
        self.idle_core_threads.retain(|&idle_id| idle_id != id);
        // The oldest spare retires first, so the search is short.
        if let Some(index) = self.idle_spares.iter().position(|&idle_id| idle_id == id) {
            self.idle_spares.remove(index);
        }
    }

    /// Gives the thread with this `id` its owner's state.
    pub(super) fn take_local_state(&mut self, id: usize) -> Box<LocalState> {
        self.entries[id].local.take().expect("a thread record has one owner")
    }
}

impl ThreadTable {
    pub(crate) fn new(parallelism: usize, max_spares: Option<usize>, order: Order) -> Self {
        Self {
            parallelism,
            max_spares,
            order,
            standstill_spares: Default::default(),
            is_spawn_refused: Default::default(),
            records: boxcar::Vec::new(),
            listed_ids: boxcar::Vec::new(),
            listed_count: AtomicUsize::new(0),
            listing_count: AtomicU64::new(0),
            counts: CachePadded::new(StatusCounts::new()),
            blocking_permits: Default::default(),
            return_count: Default::default(),
            state: Default::default(),
        }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, TableState> {
        let mut state = self.state.lock();
        state.lock_count += 1;
        state
    }

    #[inline]
    pub(crate) fn get(&self, id: usize) -> &ThreadState {
        &self.records[id]
    }

    /// Every record, for diagnostics. The scheduler scans only `listed`.
    pub(crate) fn all(&self) -> impl Iterator<Item = &ThreadState> {
        self.records.iter().map(|(_, thread)| &**thread)
    }

    #[inline]
    pub(crate) fn listed_count(&self) -> usize {
        // Pairs with the stores in `list` and `unlist`.
        self.listed_count.load(Acquire)
    }

    #[inline]
    fn get_listed(&self, index: usize) -> &ThreadState {
        // Pairs with the stores in `list` and `unlist`.
        self.get(self.listed_ids[index].load(Acquire))
    }

    /// Visits every thread that stays listed meanwhile: `unlist` moves ids only towards the front,
    /// and this starts at the back.
    pub(crate) fn listed(&self) -> impl Iterator<Item = &ThreadState> {
        (0..self.listed_count()).rev().map(|index| self.get_listed(index))
    }

    /// Spreads thieves over their victims. It may miss a thread while another is unlisted.
    pub(crate) fn listed_from_random_start(&self) -> impl Iterator<Item = &ThreadState> {
        let count = self.listed_count();
        let start = fastrand::usize(..count.max(1));
        (start..count).chain(0..start).map(|index| self.get_listed(index))
    }

    #[inline]
    pub(crate) fn limits(&self) -> Limits {
        Limits {
            parallelism: self.parallelism,
            max_spares: self.max_spares,
            standstill_spares: self.standstill_spares.load(Relaxed),
            is_spawn_refused: self.is_spawn_refused.load(Relaxed),
        }
    }

    #[inline]
    pub(crate) fn admission(&self) -> Admission {
        let blocking = self.blocking_permits.load();
        Admission { counts: self.counts.snapshot(), blocking, limits: self.limits() }
    }

    /// Whether a thread is parked in a join or in `block_on`, and so waits for work of this pool.
    pub(crate) fn has_thread_waiting_for_pool(&self) -> bool {
        self.counts.get(Counter::Joining) > 0 || !self.lock().fallback_workers.is_empty()
    }

    /// Whether a slot is free and no thread is searching.
    #[inline]
    pub(crate) fn needs_searcher(&self) -> bool {
        self.counts.get(Counter::Slots) < self.parallelism
            && self.counts.get(Counter::Searching) == 0
    }

    /// Allocates an idle, unlisted record.
    pub(super) fn register(&self, state: &mut TableState, is_external: bool) -> &ThreadState {
        let id = state.free_ids.pop().map_or(state.entries.len(), |Reverse(id)| id);
        if id == state.entries.len() {
            let local = Box::new(LocalState::new(id, self.order));
            self.records.push(local.thread().clone());
            self.listed_ids.push(AtomicUsize::new(id));
            let (list_index, is_core, is_started, metrics_index, baseline) = Default::default();
            state.entries.push(Entry {
                local: Some(local),
                list_index,
                is_core,
                is_started,
                metrics_index,
                baseline,
            });
        }
        let is_core = !is_external && state.core_thread_count < self.parallelism;
        let metrics_index = match is_core {
            true => state.refused_core_indices.pop().unwrap_or(state.core_thread_count),
            false => id % self.parallelism,
        };
        state.core_thread_count += usize::from(is_core);
        state.totals.resize(state.totals.len().max(metrics_index + 1), Totals::default());
        (state.entries[id].is_core, state.entries[id].metrics_index) = (is_core, metrics_index);
        if !is_external {
            self.counts.try_increment(Counter::PoolThreads, usize::MAX);
        }
        let thread = self.get(id);
        if thread.status.load() != Status::idle(is_external) {
            self.update_status(thread, None, |_| Status::idle(is_external));
        }
        thread
    }

    pub(super) fn mark_started(&self, state: &mut TableState, id: usize) {
        state.entries[id].is_started = true;
        self.blocking_permits.add_thread();
    }

    /// Undoes `mark_started`, unless blocking calls need the thread.
    pub(crate) fn try_retire(&self, state: &mut TableState, id: usize) -> bool {
        let is_retired = self.blocking_permits.try_remove_thread();
        state.entries[id].is_started = !is_retired;
        is_retired
    }

    /// Frees the record of an idle thread.
    pub(super) fn unregister(&self, state: &mut TableState, local: Box<LocalState>) {
        let thread = self.get(local.thread().id);
        self.unlist(state, thread);
        if !thread.status.load().is_external() {
            self.counts.decrement(Counter::PoolThreads);
        }
        let entry = &mut state.entries[thread.id];
        entry.local = Some(local);
        if std::mem::take(&mut entry.is_started) {
            self.blocking_permits.remove_thread();
        }
        if std::mem::take(&mut entry.is_core) {
            state.core_thread_count -= 1;
            state.refused_core_indices.push(entry.metrics_index);
        }
        state.free_ids.push(Reverse(thread.id));
    }

    pub(super) fn list(&self, state: &mut TableState, thread: &ThreadState) {
        if !thread.is_listed.load(Relaxed) {
            thread.is_listed.store(true, Relaxed);
            let index = self.listed_count.load(Relaxed);
            state.entries[thread.id].list_index = index;
            self.listing_count.store(self.listing_count.load(Relaxed) + 1, Relaxed);
            // Both pair with the loads in `listed`.
            self.listed_ids[index].store(thread.id, Release);
            self.listed_count.store(index + 1, Release);
        }
    }

    /// The thread must have no queued tasks or forks, and an armed fork stack.
    pub(super) fn unlist(&self, state: &mut TableState, thread: &ThreadState) {
        let entry = &mut state.entries[thread.id];
        let (index, counters) = (entry.list_index, thread.counters.load());
        state.totals[entry.metrics_index].add_difference(&counters, &entry.baseline);
        entry.baseline = counters;
        if thread.is_listed.load(Relaxed) {
            thread.is_listed.store(false, Relaxed);
            thread.are_forks_paused.store(false, Relaxed);
            let last_index = self.listed_count.load(Relaxed) - 1;
            let moved_id = self.listed_ids[last_index].load(Relaxed);
            state.entries[moved_id].list_index = index;
            // Both pair with the loads in `listed`.
            self.listed_ids[index].store(moved_id, Release);
            self.listed_count.store(last_index, Release);
        }
    }

    /// Lists the calling thread, which may have been unlisted while it was blocked.
    pub(crate) fn ensure_listed(&self, thread: &ThreadState) {
        if !thread.is_listed.load(Relaxed) {
            self.list(&mut self.lock(), thread);
        }
    }

    /// Returns false if the status is no longer `old`. See [`StatusCounts::try_change`].
    pub(super) fn try_change_status(
        &self,
        thread: &ThreadState,
        (old, new): (Status, Status),
        reserved: Option<Counter>,
    ) -> bool {
        let is_changed = self.counts.try_change(&thread.status, (old, new), reserved);
        match (old.state().runs_user_code(), new.state().runs_user_code()) {
            (false, true) if is_changed => {
                thread.resume_count.store(thread.resume_count.load(Relaxed) + 1, Relaxed);
                thread.counters.start_busy_clock();
            }
            (true, false) if is_changed => thread.counters.stop_busy_clock(),
            _ => {}
        }
        is_changed
    }

    /// Returns the old status.
    pub(super) fn update_status(
        &self,
        thread: &ThreadState,
        reserved: Option<Counter>,
        update: impl Fn(Status) -> Status,
    ) -> Status {
        loop {
            let old = thread.status.load();
            if self.try_change_status(thread, (old, update(old)), reserved) {
                return old;
            }
        }
    }

    pub(super) fn set_state(&self, thread: &ThreadState, state: State) -> Status {
        self.update_status(thread, None, |status| status.with_state(state))
    }

    /// Enters `state` if one of its `parallelism` permits is free.
    pub(super) fn try_acquire(&self, thread: &ThreadState, state: State) -> bool {
        let permit = match state {
            State::Searching | State::Running => Some(Counter::Slots),
            _ if thread.status.load().is_external() => None,
            State::Resumed => Some(Counter::Resumed),
            _ => Some(Counter::Computing),
        };
        let is_acquired =
            permit.is_none_or(|permit| self.counts.try_increment(permit, self.parallelism));
        if is_acquired {
            self.update_status(thread, permit, |status| status.with_state(state));
        }
        is_acquired
    }

    /// One statistic, over all the threads that the pool has had. `state` keeps threads from being
    /// unlisted meanwhile.
    pub(crate) fn sum(&self, state: &TableState, statistic: Statistic) -> u64 {
        let get_unfolded = |thread: &ThreadState| {
            thread.counters.get(statistic) - state.entries[thread.id].baseline[statistic]
        };
        let folded = state.totals.iter().map(|totals| totals[statistic]);
        folded.chain(self.listed().map(get_unfolded)).sum()
    }

    /// The statistics and the queue length of each entry of `Metrics::workers`.
    pub(crate) fn collect_metrics(&self, state: &mut TableState) -> Vec<(Totals, usize)> {
        let mut metrics: Vec<_> = state.totals.iter().map(|&totals| (totals, 0)).collect();
        for thread in self.listed() {
            let entry = &state.entries[thread.id];
            let (totals, queue_length) = &mut metrics[entry.metrics_index];
            totals.add_difference(&thread.counters.load_until_now(), &entry.baseline);
            *queue_length += thread.queues.len();
        }
        state.reported_totals.resize(metrics.len(), Totals::default());
        for ((totals, _), reported) in metrics.iter_mut().zip(&mut state.reported_totals) {
            totals.raise_to(reported);
            *reported = *totals;
        }
        metrics.resize(self.parallelism, Default::default());
        metrics
    }
}
