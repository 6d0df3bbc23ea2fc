//! A worker's run queues: a deque of fresh spawns, a cell for the task to run next, and a FIFO.

use crate::config::Order;
use crate::context::task_header::{Runnable, TaskHeader};
use crate::policy::constants::LOCAL_QUEUE_CAPACITY;
use crate::raw::task_cell::TaskCell;
use crossbeam_deque::{Steal, Stealer, Worker};
use std::sync::Arc;

/// The owner's side.
pub(crate) struct LocalQueues {
    pub(crate) next: Arc<NextTask>,
    pub(crate) spawned: Worker<Runnable>,
    pub(crate) woken: Worker<Runnable>,
}

/// The side that other threads steal from.
pub(crate) struct RemoteQueues {
    next: Arc<NextTask>,
    pub(crate) spawned: Stealer<Runnable>,
    woken: Stealer<Runnable>,
}

type NextTask = crossbeam_utils::CachePadded<TaskCell<TaskHeader>>;

impl LocalQueues {
    pub(super) fn new(order: Order) -> (Self, RemoteQueues) {
        let spawned = match order {
            Order::Lifo => Worker::new_lifo(),
            Order::Fifo => Worker::new_fifo(),
        };
        let (next, woken) = (Arc::new(NextTask::new(TaskCell::new())), Worker::new_fifo());
        let remote =
            RemoteQueues { next: next.clone(), spawned: spawned.stealer(), woken: woken.stealer() };
        (Self { next, spawned, woken }, remote)
    }
}

/// Returns `task` if `queue` is full.
#[inline]
pub(crate) fn try_push(queue: &Worker<Runnable>, task: Runnable) -> Result<(), Runnable> {
    if queue.len() >= LOCAL_QUEUE_CAPACITY {
        return Err(task);
    }
    queue.push(task);
    Ok(())
}

/// `Steal::Retry` does not mean empty, so no thread may park on it.
#[inline]
pub(crate) fn retry_steal<T>(steal: impl FnMut() -> Steal<T>) -> Option<T> {
    std::iter::repeat_with(steal).find(|attempt| !attempt.is_retry())?.success()
}

impl RemoteQueues {
    pub(crate) fn len(&self) -> usize {
        usize::from(!self.next.is_empty()) + self.spawned.len() + self.woken.len()
    }

    /// It reads `woken` last. The owner requeues a yielded task there without a notification, and
    /// then takes another task, so a reader that misses the second sees the first.
    pub(crate) fn is_empty(&self) -> bool {
        self.next.is_empty() && self.spawned.is_empty() && self.woken.is_empty()
    }

    /// Takes the oldest task.
    pub(crate) fn steal(&self) -> Option<Runnable> {
        let steal_from = |queue: &Stealer<Runnable>| {
            if queue.is_empty() { None } else { retry_steal(|| queue.steal()) }
        };
        steal_from(&self.spawned).or_else(|| steal_from(&self.woken)).or_else(|| self.next.take())
    }

    /// Moves up to half of each queue. The tasks are invisible for a moment, so a notification
    /// must follow.
    pub(crate) fn steal_batch_into(&self, thief: &LocalQueues) {
        let _ = self.spawned.steal_batch(&thief.spawned);
        let _ = self.woken.steal_batch(&thief.woken);
    }
}
