//! Wakes a thread for new work.
//!
//! **The invariant:** while work is pending and a thread is available, some thread is searching or
//! a helper task is scheduled. A thread is available if it sleeps, or, on a shared pool, if an index
//! is vacant. Two mirrored sequences keep the invariant, each with a `SeqCst` fence in the middle:
//!
//! | Function | Follows | Then checks |
//! |---|---|---|
//! | `notify_new_work` | publishing work | for an available thread and no searcher |
//! | `notify_if_work_pending` | ending the last search, or vacating an index | the same, and for work |

use crossbeam_utils::CachePadded;

use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicUsize, fence};
use crate::sync::thread::{self, Thread};
use crate::sync::{Mutex, lock_mutex};

/// What the protocol needs from a pool. The loom models implement it over a mock queue.
pub(crate) trait WorkSource {
    /// After `false`, later work is sure to call `notify_new_work`.
    fn has_pending_work(&self) -> bool;

    /// Starts a task that calls `begin_helper_search`, or else `cancel_helper`.
    fn spawn_helper(&self);
}

pub(crate) struct IdleThreads {
    searcher_count: CachePadded<AtomicUsize>,
    vacant_count: CachePadded<AtomicUsize>,
    is_helper_scheduled: AtomicBool,
    /// The length of `sleepers`.
    sleeper_count: AtomicUsize,
    /// Their indices and threads, in the order in which they slept.
    sleepers: Mutex<Vec<(usize, Thread)>>,
}

impl IdleThreads {
    pub(crate) fn new(vacant_count: usize) -> Self {
        Self {
            searcher_count: CachePadded::new(AtomicUsize::new(0)),
            vacant_count: CachePadded::new(AtomicUsize::new(vacant_count)),
            is_helper_scheduled: AtomicBool::new(false),
            sleeper_count: AtomicUsize::new(0),
            sleepers: Mutex::new(Vec::new()),
        }
    }

    #[inline]
    pub(crate) fn notify_new_work(&self, source: &impl WorkSource) {
        // Pairs with the fence in `notify_if_work_pending`.
        fence(SeqCst);
        if self.needs_searcher() {
            self.wake_one(source);
        }
    }

    fn notify_if_work_pending(&self, source: &impl WorkSource) {
        // Pairs with the fence in `notify_new_work`, and with this one on other threads.
        fence(SeqCst);
        if self.needs_searcher() && source.has_pending_work() {
            self.wake_one(source);
        }
    }

    #[inline]
    fn needs_searcher(&self) -> bool {
        let can_spawn_helper = || self.has_vacancy() && !self.is_helper_scheduled.load(Relaxed);
        (self.sleeper_count.load(Relaxed) > 0 || can_spawn_helper())
            && self.searcher_count.load(Relaxed) == 0
    }

    #[cold]
    fn wake_one(&self, source: &impl WorkSource) {
        let mut sleepers = lock_mutex(&self.sleepers);
        if self.searcher_count.load(Relaxed) > 0 {
            return;
        }
        if let Some((_, thread)) = sleepers.pop() {
            self.begin_search();
            self.sleeper_count.store(sleepers.len(), Relaxed);
            drop(sleepers);
            return thread.unpark();
        }
        drop(sleepers);
        if self.has_vacancy() && !self.is_helper_scheduled.swap(true, Relaxed) {
            source.spawn_helper();
        }
    }

    /// Makes the caller a searcher, which must later call `end_search` or `sleep`.
    pub(crate) fn begin_search(&self) {
        self.searcher_count.fetch_add(1, Relaxed);
    }

    pub(crate) fn end_search(&self, source: &impl WorkSource) {
        // Passes what earlier searchers published, such as their sleep, to the last one.
        if self.searcher_count.fetch_sub(1, SeqCst) == 1 {
            self.notify_if_work_pending(source);
        }
    }

    /// Calls `park`, unless work is pending or `should_wake` is true. The caller holds `index`, and
    /// is a searcher before and after.
    pub(crate) fn sleep(
        &self,
        index: usize,
        source: &impl WorkSource,
        should_wake: impl FnOnce() -> bool,
        park: impl FnOnce(),
    ) {
        let find_entry = |sleepers: &[(usize, Thread)]| sleepers.iter().rposition(|s| s.0 == index);
        let mut sleepers = lock_mutex(&self.sleepers);
        sleepers.push((index, thread::current()));
        self.sleeper_count.store(sleepers.len(), Relaxed);
        drop(sleepers);
        self.end_search(source);
        // Pairs with the fence in `unpark_index`.
        fence(SeqCst);
        if !should_wake() && find_entry(&lock_mutex(&self.sleepers)).is_some() {
            park();
        }
        let mut sleepers = lock_mutex(&self.sleepers);
        // Otherwise `wake_one` has removed the entry and begun the search.
        if let Some(position) = find_entry(&sleepers) {
            sleepers.remove(position);
            self.begin_search();
            self.sleeper_count.store(sleepers.len(), Relaxed);
        }
    }

    /// Call after making the `should_wake` of the holder of `index` true.
    pub(crate) fn unpark_index(&self, index: usize) {
        // Pairs with the fence in `sleep`.
        fence(SeqCst);
        if self.sleeper_count.load(Relaxed) > 0 {
            let sleepers = lock_mutex(&self.sleepers);
            let thread = sleepers.iter().find(|s| s.0 == index).map(|s| s.1.clone());
            drop(sleepers);
            thread.inspect(|thread| thread.unpark());
        }
    }

    #[inline]
    pub(crate) fn has_vacancy(&self) -> bool {
        self.vacant_count.load(Relaxed) > 0
    }

    pub(crate) fn occupy_index(&self) {
        self.vacant_count.fetch_sub(1, Relaxed);
    }

    pub(crate) fn vacate_index(&self, source: &impl WorkSource) {
        self.vacant_count.fetch_add(1, Relaxed);
        self.notify_if_work_pending(source);
    }

    /// Makes the scheduled helper, which now holds an index, a searcher.
    pub(crate) fn begin_helper_search(&self) {
        self.begin_search();
        self.is_helper_scheduled.store(false, Relaxed);
    }

    /// Records that the scheduled helper will not search, and schedules another if one is needed.
    pub(crate) fn cancel_helper(&self, source: &impl WorkSource) {
        self.is_helper_scheduled.store(false, Relaxed);
        self.notify_if_work_pending(source);
    }
}
