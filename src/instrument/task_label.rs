//! How diagnostics identify a task, and which task each thread is running.

use crate::sync::Mutex;
use crossbeam_utils::atomic::AtomicCell;
use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A thread reserves this many ids at a time, so that a spawn needs no atomic instruction.
const ID_BLOCK_SIZE: u64 = 1024;

/// Identifies a task. No two tasks of a process ever have the same id, and ids imply no order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(u64);

impl TaskId {
    /// Never zero.
    #[inline]
    pub(crate) fn allocate() -> Self {
        static RESERVED_COUNT: AtomicU64 = AtomicU64::new(0);
        thread_local!(static LAST_ID: Cell<u64> = const { Cell::new(0) });
        let mut last_id = LAST_ID.get();
        if last_id.is_multiple_of(ID_BLOCK_SIZE) {
            std::hint::cold_path();
            last_id = RESERVED_COUNT.fetch_add(ID_BLOCK_SIZE, Relaxed);
        }
        LAST_ID.set(last_id + 1);
        Self(last_id + 1)
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A copy of a task's identity, which may outlive the task.
#[derive(Clone, Debug)]
pub(crate) struct TaskLabel {
    pub(crate) id: TaskId,
    pub(crate) name: Option<Arc<str>>,
    pub(crate) spawned_at: &'static Location<'static>,
    /// False for `spawn_compute` and `spawn_blocking`, whose long polls are no stalls.
    pub(crate) is_async: bool,
}

impl fmt::Display for TaskLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task {} ", self.id)?;
        if let Some(name) = &self.name {
            write!(f, "{name:?} ")?;
        }
        write!(f, "spawned at {}", self.spawned_at)
    }
}

const IS_ASYNC: u64 = 1;
const IS_NAMED: u64 = 2;
const ID_SHIFT: u32 = 2;

/// The task that a thread is running. Only that thread writes it, and any thread may read it.
#[derive(Default)]
pub(crate) struct CurrentTask {
    /// The id and the flags, or zero for no task. It is zero while the other fields change.
    tagged_id: AtomicU64,
    spawned_at: AtomicCell<Option<&'static Location<'static>>>,
    /// Stale unless `IS_NAMED` is set.
    name: Mutex<Option<Arc<str>>>,
}

impl CurrentTask {
    /// The thread must have no current task.
    #[inline(always)]
    pub(crate) fn set(&self, TaskLabel { id, name, spawned_at, is_async }: TaskLabel) {
        let mut tagged_id = id.0 << ID_SHIFT | if is_async { IS_ASYNC } else { 0 };
        if let Some(name) = name {
            self.store_name(name);
            tagged_id |= IS_NAMED;
        }
        self.spawned_at.store(Some(spawned_at));
        // Pairs with the first load in `get`.
        self.tagged_id.store(tagged_id, Release);
    }

    #[cold]
    #[inline(never)]
    fn store_name(&self, name: Arc<str>) {
        *self.name.lock() = Some(name);
    }

    #[inline(always)]
    pub(crate) fn clear(&self) {
        self.tagged_id.store(0, Relaxed);
    }

    /// Returns the previous task.
    pub(crate) fn replace(&self, task: Option<TaskLabel>) -> Option<TaskLabel> {
        let previous = self.get();
        self.clear();
        task.into_iter().for_each(|task| self.set(task));
        previous
    }

    /// `None` also if the thread changes its task during the call.
    pub(crate) fn get(&self) -> Option<TaskLabel> {
        // Pairs with the store in `set`.
        let tagged_id = Some(self.tagged_id.load(Acquire)).filter(|&tagged_id| tagged_id != 0)?;
        let label = TaskLabel {
            id: TaskId(tagged_id >> ID_SHIFT),
            name: (tagged_id & IS_NAMED != 0).then(|| self.name.lock().clone()).flatten(),
            spawned_at: self.spawned_at.load()?,
            is_async: tagged_id & IS_ASYNC != 0,
        };
        // Both fields were read with `Acquire`, so a newer value implies that `clear` is visible.
        (self.tagged_id.load(Relaxed) == tagged_id).then_some(label)
    }
}
